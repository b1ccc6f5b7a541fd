"""The losses that training minimizes, and their targets."""
