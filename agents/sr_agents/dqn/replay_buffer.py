"""A replay buffer that stores how to rebuild an observation, and not the observation: 15 bytes a step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sr_env.dataset.pool import EpisodePool
from sr_env.episode import Episode

TRANSITION_DTYPE = np.dtype([("pool", "u1"), ("episode", "u4"), ("step", "u4"), ("action", "u2"), ("reward", "f4")])
"""Checkpoints store these bytes. `step` is the transition's index in its episode."""


class ReplayBatch(NamedTuple):
    episodes: list[Episode]
    """Each transition's episode, in the state before its action."""
    actions: NDArray[np.int64]
    rewards: NDArray[np.float32]


class ReplayBuffer:
    """A ring buffer in which an episode's transitions are contiguous, so the preceding ones determine a state."""

    def __init__(self, pools: Sequence[EpisodePool], capacity: int) -> None:
        self.pools = pools
        self.max_episode_length = max(pool.task.regions * pool.config.graph.max_depth for pool in pools)
        self.transitions = np.zeros(capacity + self.max_episode_length, TRANSITION_DTYPE)
        self.total_count = 0
        """The number of transitions ever added."""

    def add_episode(self, pool_index: int, episode: Episode) -> None:
        steps = np.arange(len(episode.actions))
        transitions = np.zeros(len(steps), TRANSITION_DTYPE)
        transitions["pool"] = pool_index
        transitions["episode"] = episode.number
        transitions["step"] = steps
        transitions["action"] = episode.actions
        transitions["reward"] = episode.rewards
        self.transitions.put(self.total_count + steps, transitions, mode="wrap")
        self.total_count += len(steps)

    def sample_batch(self, batch_size: int, rng: np.random.Generator) -> ReplayBatch:
        """Sample transitions uniformly, with replacement."""
        # The oldest transitions are excluded, since the start of their episode may have been overwritten.
        first_index = max(0, self.total_count - len(self.transitions) + self.max_episode_length)
        indices = rng.integers(first_index, self.total_count, batch_size)
        transitions = self.transitions[indices % len(self.transitions)]
        episodes = [self._rebuild_episode(index) for index in indices.tolist()]
        return ReplayBatch(episodes, transitions["action"].astype(np.int64), transitions["reward"].copy())

    def _rebuild_episode(self, index: int) -> Episode:
        capacity = len(self.transitions)
        pool_index, number, step, _, _ = self.transitions[index % capacity].item()
        episode = self.pools[pool_index].get_episode(number)
        for action in self.transitions["action"][np.arange(index - step, index) % capacity].tolist():
            episode.apply_action(action)
        return episode
