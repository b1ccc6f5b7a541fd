"""Reference policies that need no training."""
