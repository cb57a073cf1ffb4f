"""The order of steps, and where and when they run."""
