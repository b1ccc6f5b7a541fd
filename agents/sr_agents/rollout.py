"""Running episodes to their end."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from sr_agents.policies.adapter import PolicyAdapter
from sr_agents.policies.base import BatchPolicy, EpisodePolicy, Policy, RegionObservations
from sr_env.dataset.pool import EpisodePool
from sr_env.env import SRRegionEnv
from sr_env.episode import Episode

MAX_GROUP_PIXELS = 4_000_000
"""The limit on the HR pixels of the episodes that are in memory together."""
MAX_GROUP_SIZE = 64


class Rollout(NamedTuple):
    episode: Episode
    """The finished episode, with the task's own rewards."""
    env_return: float
    """The sum of the rewards that the environment returned, after its wrappers."""


def run_episodes(policy: Policy, env: gymnasium.Env[Any, Any], numbers: Sequence[int]) -> list[Episode]:
    """Run `policy` on the episodes with these `numbers`, and return them finished."""
    return [rollout.episode for rollout in collect_rollouts(policy, env, numbers)]


def collect_rollouts(policy: Policy, env: gymnasium.Env[Any, Any], numbers: Sequence[int]) -> list[Rollout]:
    """Run `policy` on the episodes with these `numbers`.

    Without wrappers, this package's policies run in lockstep. Everything else steps `env` itself, so that wrappers
    and recurrent policies behave as they do in training.

    Raises:
        ValueError: a wrapper ended an episode early, or did not pass the `episode` option to `reset`.
    """
    base_env = unwrap_env(env)
    episodes = base_env.pool.get_episodes(numbers)
    if env is base_env and isinstance(policy, BatchPolicy | EpisodePolicy):
        return [Rollout(episode, sum(episode.rewards)) for episode in run_in_lockstep(policy, episodes)]
    if isinstance(policy, EpisodePolicy):
        return [replay_in_env(env, episode) for episode in run_in_lockstep(policy, episodes)]
    return [_step_env(policy, env, number) for number in numbers]


def run_in_lockstep(policy: BatchPolicy | EpisodePolicy, episodes: list[Episode]) -> list[Episode]:
    """Finish `episodes` in place, with one call of `select_actions` for each step of all of them."""
    if isinstance(policy, EpisodePolicy):
        for episode in episodes:
            policy.run_episode(episode)
        return episodes
    while running := [episode for episode in episodes if not episode.done]:
        action_masks = None
        if running[0].config.is_masked:
            action_masks = np.array([episode.get_action_mask() for episode in running])
        actions = policy.select_actions([RegionObservations.from_state(episode) for episode in running], action_masks)
        for episode, action in zip(running, actions.tolist(), strict=True):
            episode.take_action(episode.validate_action(action))
    return episodes


def replay_in_env(env: gymnasium.Env[Any, Any], episode: Episode) -> Rollout:
    """Repeat the actions of a finished `episode` in a wrapped `env`.

    Raises:
        ValueError: a wrapper changed the actions.
    """
    rollout = _step_env(_ActionSequence(episode.actions), env, episode.number)
    if rollout.episode.actions != episode.actions:
        raise ValueError(f"a baseline cannot run in {env}, whose wrappers change the actions")
    return rollout


def apply_actions(episode: Episode, actions: Iterable[int]) -> Episode:
    """Take valid `actions` in `episode`, and return it."""
    for action in actions:
        episode.take_action(action)
    return episode


def apply_chain(episode: Episode, chain: int) -> None:
    """Finish the current region with the chain of this index, without the tools that are masked."""
    *tools, upscaler = episode.config.graph.chains[chain]
    for tool in tools:
        if episode.resolve_action(tool) == tool:
            episode.take_action(tool)
    episode.take_action(upscaler)


def get_group_size(pool: EpisodePool) -> int:
    """Return the number of episodes to hold in memory together."""
    if pool.task.crop:
        pixel_count = pool.task.crop**2
    else:
        pixel_count = max(entry.size[0] * entry.size[1] for entry in pool.images.entries)
    return min(max(MAX_GROUP_PIXELS // pixel_count, 1), MAX_GROUP_SIZE)


def iterate_episode_groups(pool: EpisodePool, numbers: Iterable[int]) -> Iterator[list[Episode]]:
    for group in batched(numbers, get_group_size(pool)):
        yield pool.get_episodes(group)


def iterate_episodes(pool: EpisodePool) -> Iterator[Episode]:
    for episodes in iterate_episode_groups(pool, range(pool.episode_count)):
        yield from episodes


def unwrap_env(env: Any) -> SRRegionEnv:
    """Return the environment under all of `env`'s wrappers.

    Raises:
        TypeError: it is not a single environment of this package.
    """
    base_env = getattr(env, "unwrapped", None)
    if not isinstance(base_env, SRRegionEnv):
        raise TypeError(f"env must be a single environment, such as gym.make('SRRegion-v0'), got {env!r}")
    return base_env


class _ActionSequence:
    """A predictor that returns the given actions in order, and then repeats them."""

    def __init__(self, actions: Sequence[int]) -> None:
        self._actions = actions

    def predict(self, observation: Any, state: int | None = None, *_: Any, **__: Any) -> tuple[int, int]:
        step = state or 0
        return self._actions[step % len(self._actions)], step + 1


def _step_env(policy: Policy, env: gymnasium.Env[Any, Any], number: int) -> Rollout:
    base_env = unwrap_env(env)
    adapter = PolicyAdapter(policy)
    observation, _ = env.reset(options={"episode": number})
    episode = base_env.episode
    if episode.number != number:
        raise ValueError(f"the wrappers of {env} must pass options={{'episode': {number}}} to reset")
    rewards = []
    while not episode.done:
        # A wrapper that transforms the observation has transformed only one window, so the policy sees only that.
        if env is base_env or _is_same_array(observation, episode.observe()):
            region = RegionObservations.from_state(episode)
        else:
            region = RegionObservations([observation])
        action = adapter.select_action(region, _get_action_mask(env))
        observation, reward, terminated, truncated, _ = env.step(action)
        rewards.append(float(reward))
        if not episode.done and (terminated or truncated or base_env.episode is not episode):
            raise ValueError(
                f"{env} truncated episode {number} after {len(episode.actions)} steps, before its last region: "
                "remove max_episode_steps or the wrapper that ends episodes"
            )
    return Rollout(episode, sum(rewards))


def _get_action_mask(env: gymnasium.Env[Any, Any]) -> Any:
    """Return the mask of the outermost wrapper that defines one, as sb3-contrib does."""
    return np.asarray(env.get_wrapper_attr("action_masks")(), bool)


def _is_same_array(observation: Any, expected: Any) -> bool:
    return (
        isinstance(observation, np.ndarray)
        and observation.dtype == expected.dtype
        and np.array_equal(observation, expected)
    )
