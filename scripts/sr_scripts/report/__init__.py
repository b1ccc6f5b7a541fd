"""The sections of `sr-region report`."""
