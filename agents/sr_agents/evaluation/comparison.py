"""Evaluating policies on the same episodes."""

from __future__ import annotations

__lazy_modules__ = ["sr_agents.sb3.single_env"]

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched
from typing import Any

import gymnasium
import numpy as np

from sr_agents.baselines.untuned import FixedChain, Oracle, Random
from sr_agents.evaluation.held_out import exclude_training_images
from sr_agents.evaluation.references import make_blind_pool, tune_baselines
from sr_agents.evaluation.results import Results
from sr_agents.policies.arguments import validate_policy
from sr_agents.policies.base import BasePolicy, BatchPolicy, EpisodePolicy, Policy
from sr_agents.rollout import Rollout, collect_rollouts, get_group_size, replay_in_env, run_in_lockstep, unwrap_env
from sr_agents.sb3.single_env import convert_to_single_env
from sr_env.dataset.pool import EpisodePool
from sr_env.episode import Episode
from sr_env.oracle import NoOracleError
from sr_zoo.data.image_set import ImageSources
from sr_zoo.metrics.ssim import SSIM_RADIUS, compute_ssim
from sr_zoo.typing import ProgressCallback

ORACLE_NAME = "oracle"


def evaluate(
    policy: Policy,
    env: Any,
    episodes: int | None = None,
    *,
    include_seen: bool = False,
    ssim: bool = True,
    progress_callback: ProgressCallback | None = None,
) -> Results:
    """Return one policy's results. `compare` documents the arguments and the errors."""
    return compare(
        {"policy": policy},
        env,
        episodes,
        baselines=False,
        include_seen=include_seen,
        ssim=ssim,
        progress_callback=progress_callback,
    )["policy"]


def compare(
    policies: Mapping[str, Policy],
    env: Any,
    episodes: int | None = None,
    *,
    baselines: bool = True,
    tuning_images: ImageSources | None = None,
    include_seen: bool = False,
    ssim: bool = True,
    progress_callback: ProgressCallback | None = None,
) -> dict[str, Results]:
    """Run several policies on the same episodes.

    Args:
        policies: by name. Our DQN follows the environment's cost weight, unless its `cost_weight` was assigned.
        env: one environment with any wrappers, or a Stable-Baselines3 `VecEnv` such as `VecNormalize`.
        episodes: the most episodes to run. Default: the whole pool.
        baselines: add `always <model or chain>`, `random` and `oracle`, and where they apply `pacing rule`,
            `true degradations` and the blind model.
        tuning_images: training images for the tuned baselines. Default: the bundled training photographs.
        include_seen: keep the images that a policy or a model was trained on.
        ssim: compute SSIM.
        progress_callback: called with the progress in [0, 1].

    Returns:
        The results by name.

    Raises:
        ValueError: a policy does not fit `env` or has a baseline's name, a wrapper truncates episodes, or no
            episode remains.
    """
    if hasattr(env, "step_wait") and hasattr(env, "env_method"):
        env = convert_to_single_env(env)
    pool = unwrap_env(env).pool
    policies = {name: prepare_policy(policy, env) for name, policy in policies.items()}
    images = pool.images if include_seen else exclude_training_images(pool.images, policies.values(), pool.models)
    included_entries = set(images.entries)
    numbers = [n for n in range(pool.episode_count) if pool.images.entries[pool.get_image_index(n)] in included_entries]
    if episodes is not None and episodes < 1:
        raise ValueError(f"episodes must be positive, got {episodes}")
    if not (numbers := numbers[:episodes]):
        raise ValueError(f"none of the pool's {pool.episode_count} episodes shows a held-out image: raise its episodes")

    fixed_policies = _make_fixed_policies(pool)
    references: dict[str, BatchPolicy | EpisodePolicy] = {**fixed_policies, ORACLE_NAME: Oracle(env)}
    blind_pool = None
    blind_name = None
    if baselines:
        references = {"random": Random(len(pool.models)), **tune_baselines(pool, tuning_images), **references}
        if blind_pool := make_blind_pool(pool):
            blind_name = f"always {blind_pool.config.model_names[0]}"
    if duplicates := policies.keys() & {*references, blind_name}:
        raise ValueError(f"a baseline is named {duplicates.pop()!r}: give the policy another name")

    table = _ResultTable(ssim)
    for group in batched(numbers, get_group_size(pool)):
        for name, policy in policies.items():
            table.add_rollouts(name, collect_rollouts(policy, env, group))
        new_episodes = pool.get_episodes(group)
        if blind_pool and blind_name:
            table.add_episodes(blind_name, run_in_lockstep(FixedChain([0]), blind_pool.get_episodes(group)))
        for name, reference in list(references.items()):
            try:
                finished = run_in_lockstep(reference, [episode.copy() for episode in new_episodes])
            except NoOracleError:
                del references[name]
                continue
            if not baselines:
                table.add_returns(name, finished)
            elif env is env.unwrapped:
                table.add_episodes(name, finished)
            else:
                table.add_rollouts(name, [replay_in_env(env, episode) for episode in finished])
        if progress_callback:
            progress_callback((numbers.index(group[-1]) + 1) / len(numbers), {})

    names = list(policies)
    if baselines:
        # The blind model is no action of `env`, so its rewards cannot pass through the wrappers.
        names += [blind_name] if blind_name and not table.has_transformed_rewards else []
        names += references
    shared_fields: dict[str, Any] = {
        "fixed_returns": np.array([table.task_returns[name] for name in fixed_policies]).T,
        "oracle_returns": np.array(table.task_returns[ORACLE_NAME]) if ORACLE_NAME in references else None,
        "image_indices": np.array([pool.get_image_index(number) for number in numbers]),
        "left_out": len(pool.images) - len(images),
        "manifest": pool.get_manifest(),
    }
    return {
        name: Results(
            table.rows[name],
            np.array(table.task_returns[name]),
            is_fixed_action=name in fixed_policies,
            **shared_fields,
        )
        for name in names
    }


def prepare_policy(policy: Policy, env: gymnasium.Env[Any, Any]) -> Policy:
    """Validate `policy` against `env`, and return it with `env`'s cost weight as its default."""
    pool = unwrap_env(env).pool
    validate_policy(policy, pool.task, pool.models, env.action_space)
    # A user-defined reward does not charge the task's cost weight.
    if isinstance(policy, BasePolicy) and pool.reward.cost_weight == pool.task.cost_weight:
        return policy.with_default_cost_weight(pool.task.cost_weight)
    return policy


def _make_fixed_policies(pool: EpisodePool) -> dict[str, FixedChain]:
    chain_names = pool.config.chain_names
    policies = {}
    for index, (name, chain) in enumerate(zip(chain_names, pool.config.graph.chains, strict=True)):
        suffix = f" ({index})" if chain_names.count(name) > 1 else ""
        policies[f"always {name}{suffix}"] = FixedChain(chain)
    return policies


class _ResultTable:
    """Collects each policy's rows and returns."""

    def __init__(self, ssim: bool) -> None:
        self._ssim = ssim
        self.rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self.task_returns: dict[str, list[float]] = defaultdict(list)
        self.has_transformed_rewards = False

    def add_returns(self, name: str, episodes: Iterable[Episode]) -> None:
        self.task_returns[name] += [sum(episode.rewards) for episode in episodes]

    def add_episodes(self, name: str, episodes: Iterable[Episode]) -> None:
        self.add_rollouts(name, [Rollout(episode, sum(episode.rewards)) for episode in episodes])

    def add_rollouts(self, name: str, rollouts: Sequence[Rollout]) -> None:
        self.add_returns(name, [rollout.episode for rollout in rollouts])
        self.rows[name] += map(self._build_row, rollouts)
        self.has_transformed_rewards |= any(total != sum(episode.rewards) for episode, total in rollouts)

    def _build_row(self, rollout: Rollout) -> dict[str, Any]:
        episode = rollout.episode
        scene = episode.scene
        row: dict[str, Any] = {"episode": episode.number, "image": scene.image_name, "psnr": episode.psnr}
        if self._ssim and min(scene.hr.shape[:2]) > 2 * (scene.scale + SSIM_RADIUS):
            row["ssim"] = compute_ssim(episode.picture, scene.hr, scene.scale)
        return row | {"cost": episode.cost, "return": rollout.env_return, "actions": episode.actions}
