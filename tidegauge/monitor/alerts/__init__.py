"""What an alert says, and how it reaches each channel."""
