"""Atomic file writes, cache directories and the stored document format."""
