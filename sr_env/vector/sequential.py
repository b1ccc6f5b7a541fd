"""The backend for any reward, view and size of pool: one `Episode` for each environment."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from sr_env.core.observation import Observation
from sr_env.dataset.pool import EpisodePool
from sr_env.dataset.store import UpcomingNumbers
from sr_env.episode import Episode
from sr_env.vector.backend import ArrayLibrary, Indices, PendingStep
from sr_zoo.typing import BoolArray


class SequentialBackend:
    """Implements `Backend` with a loop over the episodes."""

    def __init__(self, pool: EpisodePool, env_count: int) -> None:
        self.arrays = ArrayLibrary()
        self.numbers = np.zeros(env_count, np.int64)
        self.episodes: dict[int, Episode] = {}
        self._pool = pool

    @property
    def done(self) -> BoolArray:
        return np.array([episode.done for episode in self.episodes.values()])

    @property
    def region_indices(self) -> Indices:
        return np.array([episode.region_index for episode in self.episodes.values()])

    def prepare_reset(
        self, env_indices: Indices, numbers: Indices, get_upcoming: UpcomingNumbers
    ) -> Callable[[], None]:
        episodes = self._pool.get_episodes(numbers, get_upcoming)

        def commit() -> None:
            self.episodes.update(zip(env_indices.tolist(), episodes, strict=True))
            self.numbers[env_indices] = numbers

        return commit

    def prepare_step(self, requested_actions: Indices) -> PendingStep:
        actions = requested_actions.tolist()
        vector_rewards = [(0.0, 0.0)] * len(actions)
        terminated = np.zeros(len(actions), bool)
        running_episodes = {index: episode for index, episode in self.episodes.items() if not episode.done}
        last_region = self._pool.task.regions - 1
        for index, episode in running_episodes.items():
            actions[index] = episode.resolve_action(actions[index])
            vector_rewards[index] = episode.compute_vector_reward(actions[index])
            if episode.region_index == last_region:
                terminated[index] = actions[index] in episode.config.graph.upscalers

        def commit() -> None:
            for index, episode in running_episodes.items():
                episode.apply_action(actions[index])

        return PendingStep(np.array(vector_rewards), np.array(actions), terminated, commit)

    def observe(self) -> Observation:
        return np.stack([episode.observe() for episode in self.episodes.values()])

    def observe_finished(self, env_indices: Indices) -> Observation:
        return np.stack([self.episodes[index].observe() for index in env_indices.tolist()])

    def get_action_masks(self) -> BoolArray:
        return np.array([episode.get_action_mask() for episode in self.episodes.values()])

    def get_outcomes(self, env_indices: Indices) -> NDArray[np.float64]:
        return np.array([(self.episodes[index].psnr, self.episodes[index].cost) for index in env_indices.tolist()])
