"""The action graph, budget, state, observations and scene of an episode."""
