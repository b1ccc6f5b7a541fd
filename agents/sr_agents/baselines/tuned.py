"""Baselines whose few parameters are tuned on training episodes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import product
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from sr_agents.baselines.tuning import get_reward_table, get_shadow_prices, select_best_policy
from sr_agents.policies.base import EpisodePolicy
from sr_agents.rollout import apply_chain, iterate_episodes, unwrap_env
from sr_env.core.scene import Scene
from sr_env.episode import Episode

FINAL_SHARES = (0.0, 0.1, 0.25, 1.0)
"""The values of `PacingRule.final_share` that tuning tries."""
DEGRADATION_CODE_COUNT = 8
"""The values of `scene.degradation_map` lie below this."""


class PacingRule(EpisodePolicy):
    """Spreads a budget over the regions without reading the image.

    A region gets the last chain of `ladder` if the remaining area can then still afford the first, and else the first.
    In the last `final_share` of the area the chains between them are used too, so that little budget is left over.

    Args:
        ladder: chain indices (without tools, actions) in order of increasing cost.
    """

    def __init__(self, ladder: Sequence[int], final_share: float = 0.0, seen: Collection[str] = ()) -> None:
        self.ladder = list(ladder)
        self.final_share = final_share
        self.seen = frozenset(seen)

    @classmethod
    def tune(cls, env: gymnasium.Env[Any, Any]) -> PacingRule:
        """Return the rule with the highest return in `env`'s pool.

        Raises:
            ValueError: `env` has no budget, or its reward is not a table.
        """
        pool = unwrap_env(env).pool
        if pool.task.budget is None:
            raise ValueError(f"PacingRule requires a budget, got {pool.task.task} with budget=None")
        cost_model = pool.config.cost_model
        macs = cost_model.chain_budgeted_macs
        mean_rewards = np.mean([get_reward_table(pool, episode).sum(0) for episode in iterate_episodes(pool)], axis=0)

        pareto_chains: list[int] = []
        for chain in sorted(range(len(macs)), key=lambda chain: (macs[chain], -mean_rewards[chain])):
            if not pareto_chains or mean_rewards[chain] > mean_rewards[pareto_chains[-1]]:
                pareto_chains.append(chain)
        affordable_count = sum(macs[chain] <= pool.task.budget * cost_model.unit for chain in pareto_chains)
        starts = range(affordable_count)
        stops = range(affordable_count, len(pareto_chains) + 1)
        candidates = [
            cls(pareto_chains[start:stop], final_share, pool.images.pixel_hashes)
            for start, stop, final_share in product(starts, stops, FINAL_SHARES)
        ]
        return select_best_policy(candidates, pool)

    def run_episode(self, episode: Episode) -> None:
        cost_model = episode.config.cost_model
        macs = cost_model.chain_budgeted_macs
        pixel_count = episode.regions.labels.size
        remaining_macs = cost_model.get_limit(pixel_count)
        if remaining_macs is None:
            raise ValueError("PacingRule requires an environment with a budget, got budget=None")
        base_chain = self.ladder[0]
        remaining_pixels = pixel_count
        for size in episode.regions.sizes:
            is_final = remaining_pixels <= self.final_share * pixel_count or remaining_pixels == size
            remaining_pixels -= size
            available_macs = remaining_macs - remaining_pixels * macs[base_chain]
            options = reversed(self.ladder if is_final else self.ladder[-1:])
            apply_chain(episode, next((c for c in options if size * macs[c] <= available_macs), base_chain))
            remaining_macs -= size * macs[episode.chains[-1]]


class InformedPolicy(EpisodePolicy):
    """Selects each region's chain from its true degradations, which no agent observes.

    Args:
        scores: shape (DEGRADATION_CODE_COUNT, chains): each chain's net reward per unit of area with that degradation.
    """

    def __init__(self, scores: NDArray[np.float64], seen: Collection[str] = ()) -> None:
        self.scores = scores
        self.seen = frozenset(seen)

    @classmethod
    def tune(cls, env: gymnasium.Env[Any, Any]) -> InformedPolicy:
        """Fit the scores to `env`'s pool by least squares. Under a budget, subtract the best price for costs.

        Raises:
            ValueError: `env`'s degradation is user-defined, or its reward is not a table.
        """
        pool = unwrap_env(env).pool
        coverages = []
        tables = []
        for episode in iterate_episodes(pool):
            coverages.append(_compute_coverage(episode.scene))
            tables.append(get_reward_table(pool, episode))
        scores = np.linalg.lstsq(np.concatenate(coverages), np.concatenate(tables))[0]
        cost_model = pool.config.cost_model
        costs = np.array(cost_model.chain_budgeted_macs) / cost_model.unit
        prices = get_shadow_prices(pool, scores.mean(0), costs)
        return select_best_policy([cls(scores - price * costs, pool.images.pixel_hashes) for price in prices], pool)

    def run_episode(self, episode: Episode) -> None:
        for chain in (_compute_coverage(episode.scene) @ self.scores).argmax(1).tolist():
            apply_chain(episode, chain)


def _compute_coverage(scene: Scene) -> NDArray[np.float64]:
    """Return each degradation's area in each region, in mean regions, as (regions, DEGRADATION_CODE_COUNT)."""
    if scene.degradation_map is None:
        raise ValueError("InformedPolicy requires a built-in degradation, got a user-defined function")
    labels = scene.regions.labels
    region_count = len(scene.regions)
    bins = labels.ravel().astype(np.intp) * DEGRADATION_CODE_COUNT + scene.degradation_map.ravel()
    pixel_counts = np.bincount(bins, minlength=region_count * DEGRADATION_CODE_COUNT).reshape(region_count, -1)
    return pixel_counts * (region_count / labels.size)
