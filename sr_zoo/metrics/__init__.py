"""Image quality metrics, one per module, and their means over an image set."""
