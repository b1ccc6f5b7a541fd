"""Image sets: discovery, pairing, splits and named downloads."""
