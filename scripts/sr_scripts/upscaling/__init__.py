"""The implementation of `sr-region upscale`."""
