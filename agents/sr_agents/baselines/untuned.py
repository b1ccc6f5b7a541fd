"""Policies that need neither training nor tuning."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from sr_agents.policies.base import ActionMasks, Actions, BatchPolicy, EpisodePolicy, RegionObservations
from sr_agents.rollout import apply_actions, apply_chain, unwrap_env
from sr_env.episode import Episode
from sr_env.task import Task
from sr_zoo.models.upscaler import Upscaler


class Fixed(BatchPolicy):
    """Selects the same action at every step."""

    def __init__(self, action: int) -> None:
        self.action = action

    def select_actions(self, regions: Sequence[RegionObservations], action_masks: ActionMasks | None = None) -> Actions:
        return np.full(len(regions), self.action)


class FixedChain(EpisodePolicy):
    """Applies the same `actions`, tools and then an upscaler, to every region. It skips unaffordable tools."""

    def __init__(self, actions: Sequence[int]) -> None:
        self.actions = tuple(actions)

    def run_episode(self, episode: Episode) -> None:
        chains = episode.config.graph.chains
        if self.actions not in chains:
            raise ValueError(f"actions must be one of the task's chains {chains}, got {self.actions}")
        chain = chains.index(self.actions)
        while not episode.done:
            apply_chain(episode, chain)


class Random(BatchPolicy):
    """Selects uniformly among the unmasked actions. `actions` is the size of the action space."""

    def __init__(self, actions: int, seed: int | np.random.Generator = 0) -> None:
        self.action_count = actions
        self._rng = np.random.default_rng(seed)

    def validate_task(self, task: Task, models: Sequence[Upscaler]) -> None:
        if len(models) != self.action_count:
            raise ValueError(f"the policy has {self.action_count} actions, but the environment has {len(models)}")

    def select_actions(self, regions: Sequence[RegionObservations], action_masks: ActionMasks | None = None) -> Actions:
        priorities = self._rng.random((len(regions), self.action_count))
        if action_masks is not None:
            priorities += action_masks
        return np.asarray(priorities.argmax(1))


class Oracle(EpisodePolicy):
    """Takes the optimal actions. It reads the HR image, so it is an upper bound and not a competitor.

    `predict` answers for the current episode of `env`. In an evaluation it is optimal for the evaluated environment.
    """

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        self._env = unwrap_env(env)
        self._planned_episode: Episode | None = None
        self._planned_actions: list[int] = []

    def run_episode(self, episode: Episode) -> None:
        apply_actions(episode, episode.get_oracle_actions())

    def predict(self, observation: Any, *_: Any, **__: Any) -> tuple[int, None]:
        episode = self._env.episode
        if episode is not self._planned_episode:
            self._planned_actions = episode.get_oracle_actions()
            self._planned_episode = episode
        return self._planned_actions[len(episode.actions)], None
