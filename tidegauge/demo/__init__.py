"""What the demo checks, the model that it watches, and where its alerts go."""
