"""The machinery behind the kernel tests: kernel sums between bins, and KT-Compress."""
