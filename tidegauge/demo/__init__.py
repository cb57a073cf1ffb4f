"""What the demo checks, and where its alert goes."""
