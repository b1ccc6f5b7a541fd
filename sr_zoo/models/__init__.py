"""Inference: the `Upscaler` interface, weight files, and loading by name or path."""
