"""The native vector environment and its two backends."""
