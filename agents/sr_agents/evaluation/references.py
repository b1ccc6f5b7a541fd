"""The baselines that apply only to some tasks."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sr_agents.baselines.tuned import InformedPolicy, PacingRule
from sr_agents.baselines.tuning import MAX_TUNING_EPISODES
from sr_agents.policies.base import EpisodePolicy
from sr_env.dataset.pool import EpisodePool
from sr_env.env import SRRegionEnv
from sr_env.task import DEFAULT_VIEW
from sr_zoo.data.image_set import ImageSources
from sr_zoo.models.registry import list_models

BLIND_MODELS = {"zones": "edsr-s-blind", "stacked": "edsr-m-stacked"}
"""For each built-in degradation, the single model that was trained on all of its kinds."""
MIN_TUNING_EPISODES = 16


def tune_baselines(pool: EpisodePool, tuning_images: ImageSources | None) -> dict[str, EpisodePolicy]:
    """Return the tuned baselines that apply to the pool's task, by name.

    They are tuned on crops of `tuning_images`, or else of the bundled training photographs.
    """
    task = pool.task
    classes: dict[str, type[PacingRule | InformedPolicy]] = {}
    if task.budget is not None:
        classes["pacing rule"] = PacingRule
    if pool.config.graph.has_tools and task.degradation == "stacked":
        classes["true degradations"] = InformedPolicy
    if not classes:
        return {}

    crop = min(task.crop or DEFAULT_VIEW, DEFAULT_VIEW)
    tuning_task = replace(
        task,
        images=tuning_images,
        lr_images=None,
        annotations=None,
        split=None,
        models=pool.models,
        crop=crop,
        regions=min(task.regions, (crop // task.scale) ** 2),
        episodes=int(np.clip(pool.episode_count, MIN_TUNING_EPISODES, MAX_TUNING_EPISODES)),
    )
    # Tuning needs a table, and the tuning images have no annotations.
    if pool.reward.region_table is None or task.annotations is not None:
        tuning_task = replace(tuning_task, reward="region_gain", reward_kwargs={})
    env = SRRegionEnv(pool=EpisodePool(tuning_task))
    return {name: policy_class.tune(env) for name, policy_class in classes.items()}


def make_blind_pool(pool: EpisodePool) -> EpisodePool | None:
    """Return the same episodes with the degradation's blind model as the only action, or None if there is none."""
    task = pool.task
    model = BLIND_MODELS.get(task.degradation) if isinstance(task.degradation, str) else None
    # A user-defined reward may depend on the list of actions.
    has_built_in_reward = isinstance(task.reward, str) and ":" not in task.reward
    if model not in list_models(task.scale) or model in pool.config.model_names or not has_built_in_reward:
        return None
    return EpisodePool(replace(task, models=(model,), planes=(), budget=None), pool.images)
