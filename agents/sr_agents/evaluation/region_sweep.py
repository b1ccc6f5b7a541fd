"""PSNR against the number of regions, on whole images."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import batched
from statistics import fmean
from typing import Any, Unpack

import gymnasium
import numpy as np
from numpy.typing import NDArray

from sr_agents.config import REGION_COUNTS
from sr_agents.evaluation.bootstrap import bootstrap_metrics
from sr_agents.evaluation.comparison import prepare_policy
from sr_agents.evaluation.held_out import make_held_out_env
from sr_agents.evaluation.references import make_blind_pool
from sr_agents.policies.base import Policy
from sr_agents.rollout import Rollout, collect_rollouts, get_group_size
from sr_env.arguments import EpisodeArguments, NameOrFunction
from sr_env.core.scene import Scene
from sr_env.dataset.pool import EpisodePool
from sr_env.env import SRRegionEnv
from sr_zoo.metrics.psnr import mse_to_psnr
from sr_zoo.typing import ProgressCallback

type Wrapper = Callable[[gymnasium.Env[Any, Any]], gymnasium.Env[Any, Any]]
type Row = dict[str, Any]


class SweepArguments(EpisodeArguments, total=False):
    segmenter: NameOrFunction | None
    cost_weight: float | None


@dataclass(frozen=True)
class Curve:
    """One policy's metrics against the number of regions."""

    rows: list[Row]
    """For each count: `regions`; the policy's mean `psnr`, with its 95% interval `psnr_low` and `psnr_high`, `cost`
    and `return`; and `_psnr` and `_cost` of `best_model`, `oracle` and, where the degradation has one, `blind`."""
    image_rows: list[Row] = field(repr=False)
    """For each count and episode: `regions`, `episode`, `image`, `psnr`, `cost` and `return`."""
    best_model: str
    """The single model or chain with the highest PSNR."""
    left_out: int
    manifest: dict[str, Any] = field(repr=False)

    def column(self, name: str) -> list[Any]:
        return [row[name] for row in self.rows]

    @property
    def regions(self) -> list[int]:
        return self.column("regions")

    @property
    def psnr(self) -> list[float]:
        return self.column("psnr")

    @property
    def cost(self) -> list[float]:
        return self.column("cost")


def sweep(
    policy: Policy,
    regions: Sequence[int] = REGION_COUNTS,
    *,
    wrappers: Sequence[Wrapper] = (),
    include_seen: bool = False,
    progress_callback: ProgressCallback | None = None,
    **arguments: Unpack[SweepArguments],
) -> Curve:
    """Return one policy's curve. `sweep_policies` documents the arguments and the errors."""
    return sweep_policies(
        {"policy": policy},
        regions,
        wrappers=wrappers,
        include_seen=include_seen,
        progress_callback=progress_callback,
        **arguments,
    )["policy"]


def sweep_policies(
    policies: Mapping[str, Policy],
    regions: Sequence[int] = REGION_COUNTS,
    *,
    wrappers: Sequence[Wrapper] = (),
    include_seen: bool = False,
    progress_callback: ProgressCallback | None = None,
    **arguments: Unpack[SweepArguments],
) -> dict[str, Curve]:
    """Run each policy on each held-out image, once for each region count.

    The oracle and the best model in the result maximize PSNR alone: they ignore the cost weight and any budget.

    Args:
        policies: by name.
        regions: the region counts.
        wrappers: callables from an environment to a wrapped one, innermost first.
        include_seen: keep the images that a policy or a model was trained on.
        progress_callback: called with the progress in [0, 1].
        **arguments: the environment's. Default: those of the first trained agent, with `crop=None`.

    Returns:
        The curves by name.

    Raises:
        ValueError: `regions` is empty, a policy does not fit the environment, or no image remains.
    """
    region_counts = sorted(set(regions))
    if not region_counts:
        raise ValueError("regions must hold at least one count, got none")
    env_arguments: dict[str, Any] = {"crop": None, **arguments, "regions": region_counts[0]}
    base_env, left_out = make_held_out_env(policies.values(), include_seen=include_seen, **env_arguments)
    pool = base_env.pool
    pools = {count: pool.with_regions(count) for count in region_counts}
    envs = {count: _wrap_env(SRRegionEnv(pool=pools[count]), wrappers) for count in region_counts}
    policies = {name: prepare_policy(policy, envs[region_counts[0]]) for name, policy in policies.items()}
    blind_pool = make_blind_pool(pool)

    policy_rows: dict[tuple[str, int], list[Row]] = defaultdict(list)
    # Lists of (PSNR, cost), one for each episode.
    oracle_outcomes: dict[int, list[tuple[float, float]]] = defaultdict(list)
    fixed_outcomes: list[list[tuple[float, float]]] = []
    blind_outcomes: list[tuple[float, float]] = []
    finished_count = 0
    # The counts are the inner loop, so that the models run once for each image whatever the cache holds.
    for group in batched(range(pool.episode_count), get_group_size(pool)):
        fixed_outcomes += map(_compute_fixed_outcomes, pool.get_scenes(group))
        for count in region_counts:
            oracle_outcomes[count] += map(_compute_oracle_outcome, pools[count].get_scenes(group))
            for name, policy in policies.items():
                policy_rows[name, count] += map(_build_image_row, collect_rollouts(policy, envs[count], group))
            finished_count += len(group)
            if progress_callback:
                progress_callback(finished_count / (pool.episode_count * len(region_counts)), {})
        if blind_pool:
            blind_outcomes += [_compute_fixed_outcomes(scene)[0] for scene in blind_pool.get_scenes(group)]

    best_chain = int(np.mean(fixed_outcomes, axis=0)[:, 0].argmax())
    best_model_columns = _average_outcomes("best_model", [outcomes[best_chain] for outcomes in fixed_outcomes])
    blind_columns = _average_outcomes("blind", blind_outcomes) if blind_pool else {}
    manifest = pool.get_manifest()
    manifest["arguments"]["regions"] = region_counts
    curves = {}
    for name in policies:
        rows = [
            _summarize_rows(policy_rows[name, count], pool)
            | best_model_columns
            | _average_outcomes("oracle", oracle_outcomes[count])
            | blind_columns
            for count in region_counts
        ]
        image_rows = [row for count in region_counts for row in policy_rows[name, count]]
        curves[name] = Curve(rows, image_rows, pool.config.chain_names[best_chain], left_out, manifest)
    return curves


def _wrap_env(env: gymnasium.Env[Any, Any], wrappers: Sequence[Wrapper]) -> gymnasium.Env[Any, Any]:
    for wrapper in wrappers:
        env = wrapper(env)
    return env


def _build_image_row(rollout: Rollout) -> Row:
    episode = rollout.episode
    return {
        "regions": len(episode.regions),
        "episode": episode.number,
        "image": episode.scene.image_name,
        "psnr": episode.psnr,
        "cost": episode.cost,
        "return": rollout.env_return,
    }


def _summarize_rows(rows: Sequence[Row], pool: EpisodePool) -> Row:
    """Return the means of one region count's rows. With a single image, the interval's bounds are None."""
    psnrs = np.array([row["psnr"] for row in rows])
    images, row_images = np.unique([pool.get_image_index(row["episode"]) for row in rows], return_inverse=True)
    psnr_sums = np.bincount(row_images, psnrs)
    row_counts = np.bincount(row_images)

    def compute_mean_psnr(image_sample: NDArray[np.int64], _: NDArray[np.int64]) -> list[float]:
        return [psnr_sums[image_sample].sum() / row_counts[image_sample].sum()]

    (interval,) = bootstrap_metrics(compute_mean_psnr, len(images))
    return {
        "regions": rows[0]["regions"],
        "psnr": interval.mean,
        "psnr_low": None if math.isnan(interval.low) else interval.low,
        "psnr_high": None if math.isnan(interval.high) else interval.high,
        "cost": fmean(row["cost"] for row in rows),
        "return": fmean(row["return"] for row in rows),
    }


def _compute_fixed_outcomes(scene: Scene) -> list[tuple[float, float]]:
    """Return the PSNR and the cost of each chain on the whole image."""
    errors = scene.image_mse[:, : len(scene.costs)].sum(0)
    return list(zip(map(mse_to_psnr, errors), scene.costs.tolist(), strict=True))


def _compute_oracle_outcome(scene: Scene) -> tuple[float, float]:
    """Return the PSNR and the cost when each region gets the chain with the lowest error."""
    errors = scene.image_mse[:, : len(scene.costs)]
    return mse_to_psnr(errors.min(1).sum()), float(scene.areas @ scene.costs[errors.argmin(1)])


def _average_outcomes(prefix: str, outcomes: Sequence[tuple[float, float]]) -> dict[str, float]:
    psnr, cost = np.mean(outcomes, axis=0).tolist()
    return {f"{prefix}_psnr": psnr, f"{prefix}_cost": cost}
