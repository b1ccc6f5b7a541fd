"""Excluding the images that a policy or a model was trained on."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Unpack

from sr_agents.policies.arguments import resolve_arguments
from sr_agents.policies.base import BasePolicy, Policy
from sr_env.arguments import TaskArguments
from sr_env.dataset.pool import EpisodePool
from sr_env.dataset.sources import open_images, open_models
from sr_env.env import SRRegionEnv
from sr_env.task import Task
from sr_zoo.data.image_set import ImageSet
from sr_zoo.models.upscaler import Upscaler

MIN_EPISODE_COUNT = 512


def make_held_out_env(
    policies: Collection[Policy], *, include_seen: bool = False, **arguments: Unpack[TaskArguments]
) -> tuple[SRRegionEnv, int]:
    """Create an environment like the first trained agent's, on images that no policy or model was trained on.

    Args:
        policies: the policies that will be evaluated.
        include_seen: keep the training images.
        **arguments: the environment's. Without `images`, it uses the bundled test photographs. Without `episodes`,
            its pool reaches every image.

    Returns:
        The environment, and the number of images that were excluded.
    """
    default_split = "test" if arguments.get("images") is None else None
    task = Task.from_arguments(**resolve_arguments(policies, {"split": default_split, **arguments}))
    images = open_images(task)
    models = open_models(task)
    held_out = images if include_seen else exclude_training_images(images, policies, models)
    episode_count = max(MIN_EPISODE_COUNT, len(held_out)) if task.crop else len(held_out)
    pool = EpisodePool(replace(task, episodes=arguments.get("episodes") or episode_count), held_out, models=models)
    return SRRegionEnv(pool=pool), len(images) - len(held_out)


def exclude_training_images(images: ImageSet, policies: Iterable[Policy], models: Iterable[Upscaler]) -> ImageSet:
    """Return the images that no policy or model was trained on, with a warning if any are excluded.

    Raises:
        ValueError: no image remains.
    """
    identifiers: set[str] = set()
    for policy in policies:
        identifiers.update(
            policy.get_training_identifiers() if isinstance(policy, BasePolicy) else getattr(policy, "seen", ())
        )
    for model in models:
        identifiers.update(model.training_image_hashes)
    held_out = images.exclude(identifiers)
    if not held_out.entries:
        raise ValueError(
            f"the agent or one of its models was trained on all {len(images)} of these images: "
            "pass other images, or split='test'"
        )
    if excluded_count := len(images) - len(held_out):
        warnings.warn(
            f"left out {excluded_count} of {len(images)} images that the agent or one of its models was trained on",
            stacklevel=3,
        )
    return held_out
