"""The benchmarks of `sr-region bench`."""
