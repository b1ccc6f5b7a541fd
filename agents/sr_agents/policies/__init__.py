"""Policy interfaces, and the base class of trained agents."""
