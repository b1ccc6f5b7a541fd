"""Feature encoders and Q-networks."""
