"""The kernel two-sample tests, with their kernel sums between bins and KT-Compress."""
