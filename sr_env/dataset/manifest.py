"""A JSON-ready record of everything that decides an environment's episodes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from sr_env.task import Task
from sr_zoo.data.entry import ImageEntry
from sr_zoo.data.image_set import ImageSet
from sr_zoo.models.upscaler import Upscaler

LIBRARIES = ("sr-region", "gymnasium", "numpy", "opencv-python-headless", "scikit-image", "scipy", "torch")


def create_manifest(
    task: Task, images: ImageSet, models: Sequence[Upscaler], costs: Sequence[float], episode_count: int
) -> dict[str, Any]:
    """Returns the resolved arguments, the hashes of images and weights, the precisions and the library versions."""
    return {
        "arguments": task.describe(),
        "episode_count": episode_count,
        "images": _describe_entries(images.entries),
        "lr_images": _describe_entries(images.lr_entries),
        "annotations": _describe_entries(images.annotation_entries),
        "models": [_describe_model(model, cost) for model, cost in zip(models, costs, strict=True)],
        "versions": {name: get_version(name) for name in LIBRARIES},
    }


def _describe_entries(entries: Iterable[ImageEntry]) -> list[dict[str, str]]:
    return [{"name": entry.name, "hash": entry.pixel_hash} for entry in entries]


def _describe_model(model: Upscaler, cost: float) -> dict[str, Any]:
    return {
        "name": model.name,
        "hash": model.compute_weights_hash(),
        "cost": cost,
        "precision": model.precision,
        "device": model.device.type,
    }


@cache
def get_version(distribution_name: str) -> str | None:
    """Returns the installed version, or None."""
    try:
        return version(distribution_name)
    except PackageNotFoundError:
        return None
