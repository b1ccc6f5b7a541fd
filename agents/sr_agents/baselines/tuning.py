"""What the tuned baselines share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sr_agents.policies.base import BatchPolicy, EpisodePolicy
from sr_agents.rollout import iterate_episode_groups, run_in_lockstep
from sr_env.dataset.pool import EpisodePool
from sr_env.episode import Episode

MAX_TUNING_EPISODES = 256
"""The number of episodes on which candidate policies are compared."""


def get_reward_table(pool: EpisodePool, episode: Episode) -> NDArray[np.float64]:
    """Return the reward of each chain in each region, as (regions, chains).

    Raises:
        ValueError: the pool's reward is not a table.
    """
    table_reward = pool.reward.region_table
    if table_reward is None:
        raise ValueError(f"tuning requires a reward that is a table, such as 'region_gain', got {pool.task.reward!r}")
    return table_reward.get_table(episode.scene)


def get_shadow_prices(pool: EpisodePool, rewards: NDArray[np.float64], costs: NDArray[np.float64]) -> list[float]:
    """Return candidate prices of a unit of budget, around the ratio of the chains' ranges of `rewards` and `costs`."""
    if pool.task.budget is None or not np.ptp(costs):
        return [0.0]
    return [0.0, *(np.ptp(rewards) / np.ptp(costs) * np.geomspace(1 / 16, 8, 15)).tolist()]


def select_best_policy[P: BatchPolicy | EpisodePolicy](candidates: Sequence[P], pool: EpisodePool) -> P:
    """Return the candidate with the highest return on the pool's first episodes."""
    if len(candidates) == 1:
        return candidates[0]
    returns = np.zeros(len(candidates))
    for episodes in iterate_episode_groups(pool, range(min(pool.episode_count, MAX_TUNING_EPISODES))):
        for index, candidate in enumerate(candidates):
            finished = run_in_lockstep(candidate, [episode.copy() for episode in episodes])
            returns[index] += sum(sum(episode.rewards) for episode in finished)
    return candidates[int(returns.argmax())]
