"""The images and the models that a task names."""

from __future__ import annotations

import copy
import importlib.metadata
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from sr_env.arguments import ModelSource
from sr_env.core.budget import CostModel
from sr_env.core.graph import ActionGraph
from sr_env.core.observation import ObservationSpec
from sr_env.core.state import EpisodeConfig
from sr_env.task import CHAIN_TASK, Task
from sr_zoo.data.entry import ImageEntry
from sr_zoo.data.image_set import ImageSet
from sr_zoo.models.cost import get_cost_unit
from sr_zoo.models.registry import load_upscaler_or_tool
from sr_zoo.models.upscaler import Bicubic, Upscaler

BUNDLED_IMAGES = {
    "train": {
        "astronaut": "astronaut.png",
        "rocket": "rocket.jpg",
        "retina": "retina.jpg",
        "hubble_deep_field": "hubble_deep_field.jpg",
    },
    "val": {"immunohistochemistry": "ihc.png"},
    "test": {"chelsea": "chelsea.png", "coffee": "coffee.png"},
}
"""For each split, the names of scikit-image's photographs and of their files."""
MIN_LR_SIDE = 3
"""PSNR excludes one LR pixel at each border, so smaller images have none."""


@cache
def get_bundled_images(split: str) -> ImageSet:
    """Returns photographs that come with scikit-image. As files, they are not decoded while their scenes are cached."""
    files = {file.name: file for file in importlib.metadata.files("scikit-image") or ()}
    return ImageSet(
        ImageEntry(name, Path(files[file_name].locate())) for name, file_name in BUNDLED_IMAGES[split].items()
    )


def open_images(task: Task) -> ImageSet:
    """Returns the images of the task's split that are large enough, having checked their files and pairs."""
    if task.images is None:
        images = get_bundled_images(task.split or "train")
    else:
        images = ImageSet.open(task.images, task.lr_images, task.annotations)
        if task.split:
            images = images.select_split(task.split)
    if task.crop:
        images = images.exclude_smaller_than(task.crop, "the crop")
    else:
        images = images.exclude_smaller_than(MIN_LR_SIDE * task.scale, "an episode")
    images.validate_pairs(task.scale)
    return images


def open_models(task: Task) -> list[Upscaler]:
    """Returns one model for each action. `Upscaler` objects are copied, so that later edits cannot reach a cache.

    Raises:
        TypeError: if a model is neither a name, a path nor an `Upscaler`.
        ValueError: if a model cannot be loaded or has the wrong scale.
    """
    return [_open_model(source, task) for source in task.models]


def create_episode_config(task: Task, models: Sequence[Upscaler]) -> EpisodeConfig:
    """Returns the action graph, costs and observation layout of `task` with these `models`.

    Raises:
        ValueError: if the models do not suit the task.
    """
    graph = ActionGraph([model.scale == 1 for model in models])
    bicubic_actions = [action for action, model in enumerate(models) if isinstance(model, Bicubic)]
    if task.allows_tools or task.budget is None:
        fallback_action = graph.upscalers[-1]
    elif bicubic_actions:
        fallback_action = bicubic_actions[0]
    else:
        raise ValueError("a budget needs 'bicubic' among the models, for the regions that it cannot pay for")

    macs = [model.macs_per_pixel for model in models]
    cost_model = CostModel(graph, macs, get_cost_unit(task.scale), task.budget, fallback_action, task.allows_tools)
    observation_spec = ObservationSpec(
        kind=task.observation,
        scale=task.scale,
        view=task.view,
        planes=task.planes,
        tool_count=len(graph.tools),
        chain_count=graph.chain_count,
        channels_last=task.channels_last,
    )
    return EpisodeConfig([model.name for model in models], cost_model, observation_spec)


def _open_model(source: ModelSource, task: Task) -> Upscaler:
    if isinstance(source, str | os.PathLike):
        model = load_upscaler_or_tool(source, task.scale, device=task.device, precision=task.precision)
    elif isinstance(source, Upscaler):
        model = copy.deepcopy(source)
    else:
        raise TypeError(f"models must be names, paths or sr_zoo.Upscaler objects, got {type(source).__name__}")
    if model.scale == 1 and not task.allows_tools:
        raise ValueError(f"model {model.name!r} is a tool of scale 1, which only {CHAIN_TASK} accepts")
    if model.scale not in (1, task.scale):
        raise ValueError(f"model {model.name!r} upscales by {model.scale}, expected scale={task.scale}")
    return model
