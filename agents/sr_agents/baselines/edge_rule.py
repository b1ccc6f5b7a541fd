"""A heuristic that selects a model by the strength of the region's edges."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import cv2
import gymnasium
import numpy as np

from sr_agents.baselines.tuning import get_reward_table, get_shadow_prices, select_best_policy
from sr_agents.policies.base import ActionMasks, Actions, BatchPolicy, RegionObservations
from sr_agents.rollout import iterate_episodes, unwrap_env
from sr_env.core.observation import MASK_CHANNEL
from sr_env.task import Task
from sr_zoo.models.upscaler import Upscaler

GREEN_CHANNEL = 1


class EdgeRule(BatchPolicy):
    """Selects `choices[i]` where the edge strength lies between `thresholds[i − 1]` and `thresholds[i]`."""

    def __init__(
        self, thresholds: Sequence[float], choices: Sequence[int], scale: int, seen: Collection[str] = ()
    ) -> None:
        self.thresholds = np.array(thresholds)
        self.choices = np.array(choices)
        self.scale = scale
        self.seen = frozenset(seen)

    @classmethod
    def tune(cls, env: gymnasium.Env[Any, Any], bands: int = 12) -> EdgeRule:
        """Assign each of `bands` quantiles of edge strength the model with the highest reward in `env`'s pool.

        Raises:
            ValueError: the reward is not a table, the task has tools, or its observation is not the default.
        """
        pool = unwrap_env(env).pool
        scale = pool.task.scale
        _validate_task(pool.task, pool.models, scale)
        strengths = []
        tables = []
        area_weights = []
        for episode in iterate_episodes(pool):
            table = get_reward_table(pool, episode)
            tables.append(table)
            area_weights.append(episode.scene.areas * len(table))
            for best_action in table.argmax(1).tolist():
                strengths.append(compute_edge_strength(RegionObservations.from_state(episode), scale))
                episode.apply_action(episode.resolve_action(best_action))

        thresholds = np.quantile(strengths, np.arange(1, bands) / bands)
        membership = np.searchsorted(thresholds, strengths) == np.arange(bands)[:, None]  # (bands, regions)
        band_rewards = membership @ np.concatenate(tables)  # (bands, models)
        band_costs = np.outer(membership @ np.concatenate(area_weights), pool.config.cost_model.costs)
        candidates = [
            cls(thresholds.tolist(), (band_rewards - price * band_costs).argmax(1), scale, pool.images.pixel_hashes)
            for price in get_shadow_prices(pool, band_rewards.sum(0), band_costs.sum(0))
        ]
        return select_best_policy(candidates, pool)

    def validate_task(self, task: Task, models: Sequence[Upscaler]) -> None:
        _validate_task(task, models, self.scale)

    def select_actions(self, regions: Sequence[RegionObservations], action_masks: ActionMasks | None = None) -> Actions:
        strengths = [compute_edge_strength(region, self.scale) for region in regions]
        return np.asarray(self.choices[np.searchsorted(self.thresholds, strengths)])


def compute_edge_strength(region: RegionObservations, scale: int) -> float:
    """Return the mean absolute Laplacian of the green channel under the mask, at LR size."""
    total = 0.0
    pixel_count = 0
    for window in region.windows:
        samples = window[:, scale // 2 :: scale, scale // 2 :: scale]
        mask = samples[MASK_CHANNEL] > 0
        total += np.abs(cv2.Laplacian(samples[GREEN_CHANNEL], cv2.CV_16S))[mask].sum()
        pixel_count += int(np.count_nonzero(mask))
    return total / max(pixel_count, 1)


def _validate_task(task: Task, models: Sequence[Upscaler], scale: int) -> None:
    expected = {"scale": scale, "observation": "image", "channels_last": False}
    for name, value in expected.items():
        if getattr(task, name) != value:
            raise ValueError(f"EdgeRule requires {name}={value!r}, got {getattr(task, name)!r}")
    if tools := [model.name for model in models if model.scale == 1]:
        raise ValueError(f"EdgeRule requires models without tools, got the tools {tools}")
