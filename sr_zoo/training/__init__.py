"""Supervised training of the networks, and the run directories that agent training shares."""
