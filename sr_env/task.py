"""Everything that defines an environment, as one validated and frozen value."""

from __future__ import annotations

import math
import numbers
import os
import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack, get_args

from sr_env.arguments import ARGUMENTS, ModelSource, NameOrFunction, ObservationKind, TaskArguments
from sr_env.arguments import TaskName as TaskName
from sr_zoo.typing import Precision, Split
from sr_zoo.validation import check_choice

if TYPE_CHECKING:
    from sr_zoo.data.image_set import ImageSources

DEFAULT_COST_WEIGHT = 2.0
"""SRRegion-v0's, in dB for a cost of 1."""
CHAIN_COST_WEIGHT = 1.0
"""SRRegionChain-v0's. A shipped tool then costs about 0.03 dB."""
SSIM_PER_DECIBEL = 0.02
"""Converts a task's default cost weight for `ssim_gain`, whose gains are this much smaller than gains in dB."""
DEFAULT_VIEW = 96

GENERALISTS = ("bicubic", "edsr-xs", "edsr-s", "srrdn", "mrdn", "edsr", "mdcn")
SPECIALISTS = ("edsr-s-clean", "edsr-s-noise", "edsr-s-blur", "edsr-s-jpeg")
CHAIN_TASK = "SRRegionChain-v0"

TASKS: dict[str, dict[str, Any]] = {
    "SRRegion-v0": {"models": GENERALISTS, "cost_weight": DEFAULT_COST_WEIGHT},
    "SRRegionMixed-v0": {"models": SPECIALISTS, "cost_weight": 0.0, "degradation": "zones"},
    "SRRegionBudget-v0": {"models": GENERALISTS, "cost_weight": 0.0, "budget": 0.3},
    CHAIN_TASK: {
        "models": ("deblur", "denoise", "dejpeg", "edsr-s"),
        "cost_weight": CHAIN_COST_WEIGHT,
        "degradation": "stacked",
        "budget": None,
        "episodes": 1024,  # With 32 nodes in a scene, this many fit the default `cache_memory` at every scale.
    },
}
"""Each task's defaults. A task accepts `budget` only if it has that key."""

NEW_ARGUMENT_DEFAULTS: dict[str, Any] = {
    "observation": "image",
    "channels_last": False,
    "annotations": None,
    "degradation_kwargs": {},
}
"""The values of the arguments that a record written by release 0.1.0 does not have."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """`TaskArguments` with every default resolved. Create one with `Task.from_arguments`."""

    task: str
    models: Sequence[ModelSource]
    cost_weight: float
    view: int
    planes: Sequence[str]
    images: ImageSources | None
    lr_images: ImageSources | None
    annotations: ImageSources | None
    split: Split | None
    episodes: int
    scale: int
    regions: int
    segmenter: NameOrFunction
    reward: Any
    reward_kwargs: Mapping[str, Any]
    crop: int | None
    observation: ObservationKind
    channels_last: bool
    budget: float | None
    degradation: NameOrFunction | None
    degradation_kwargs: Mapping[str, Any]
    device: str
    precision: Precision
    cache_memory: float
    cache_disk: float

    @classmethod
    def from_arguments(cls, **arguments: Unpack[TaskArguments]) -> Task:
        """Resolves the defaults. An argument that is None takes its default, except that `crop=None` is a value.

        Raises:
            TypeError: if an argument's name is unknown.
            ValueError: if an argument's value is invalid.
        """
        for name in arguments:
            if name not in ARGUMENTS:
                raise TypeError(f"unexpected keyword argument {name!r}: the arguments are {', '.join(ARGUMENTS)}")
        given: dict[str, Any] = {
            name: value for name, value in arguments.items() if value is not None or name == "crop"
        }
        values: dict[str, Any] = {name: argument.default for name, argument in ARGUMENTS.items()}
        values |= _get_task_defaults(given.get("task", values["task"])) | given

        if values["reward"] == "ssim_gain" and "cost_weight" not in given:
            values["cost_weight"] *= SSIM_PER_DECIBEL
        if values["view"] is None:
            values["view"] = values["crop"] or DEFAULT_VIEW
        if values["planes"] is None:
            is_needed = {
                "tools": values["task"] == CHAIN_TASK,
                "models": values["reward"] == "neighbour",
                "budget": values["budget"] is not None,
            }
            values["planes"] = [plane for plane in is_needed if is_needed[plane]]
        for name in ("models", "planes"):
            values[name] = tuple(values[name]) if isinstance(values[name], list | tuple) else (values[name],)
        for name in ("reward_kwargs", "degradation_kwargs"):
            if not isinstance(values[name], Mapping | None):
                raise ValueError(f"{name} must be a dict, got {values[name]!r}")
            values[name] = dict(values[name] or {})
        for name, value in values.items():
            if isinstance(value, numbers.Integral) and not isinstance(value, bool):
                values[name] = int(value)
        return cls(**values)

    def __post_init__(self) -> None:
        for name in ("scale", "episodes", "regions", "view", "crop"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and value > 0):
                raise ValueError(f"{name} must be a positive integer, got {value!r}")
        for name in ("cost_weight", "budget", "cache_memory", "cache_disk"):
            if (value := getattr(self, name)) is not None:
                check_non_negative(name, value)
        check_choice("scale", self.scale, (2, 3, 4))
        check_choice("split", self.split, (None, *get_args(Split.__value__)))
        check_choice("observation", self.observation, get_args(ObservationKind))
        check_choice("channels_last", self.channels_last, (False, True))

        if self.budget is not None and "budget" not in _get_task_defaults(self.task):
            raise ValueError(f"{self.task} has no budget: use SRRegionBudget-v0 or {CHAIN_TASK}")
        is_available = {"tools": self.allows_tools, "models": True, "budget": self.budget is not None}
        for plane in self.planes:
            check_choice("plane", plane, [name for name in is_available if is_available[name]])
        if len(set(self.planes)) < len(self.planes):
            raise ValueError(f"planes must not repeat a name, got {list(self.planes)}")
        if not self.models:
            raise ValueError("models is empty: name at least one")
        if self.crop is not None:
            if self.crop % self.scale or self.crop < 3 * self.scale:
                raise ValueError(f"crop must be a multiple of the scale, {3 * self.scale} or more, got {self.crop}")
            check_region_count(self.regions, self.crop // self.scale, self.crop // self.scale)
        for name in ("lr_images", "annotations"):
            if getattr(self, name) is not None and self.images is None:
                raise ValueError(f"{name} needs the HR images that they belong to: pass images too")
        if self.degradation_kwargs and self.degradation is None:
            raise ValueError(f"degradation_kwargs={self.degradation_kwargs!r} needs a degradation, got None")

    @property
    def allows_tools(self) -> bool:
        """Whether `models` may have scale 1. `budget` then limits the cost of those models only."""
        return self.task == CHAIN_TASK

    def get_arguments(self) -> dict[str, Any]:
        """Returns the keyword arguments with which `Task.from_arguments` creates this task again."""
        return dict(vars(self))

    def describe(self) -> dict[str, Any]:
        """Returns the arguments as JSON-ready data. Functions, arrays and model objects appear by name."""
        return {name: _convert_to_json(value) for name, value in vars(self).items()}


def default_models(task: str = "SRRegion-v0") -> list[str]:
    """Returns the names of a task's default models, in action order."""
    return list(_get_task_defaults(task)["models"])


def resolve_callable(parameter_name: str, value: Any, registry: Mapping[str, Any]) -> Any:
    """Returns the object that a key of `registry` or a `package.module:name` names, or `value` if it is no string.

    Raises:
        ValueError: if the name is unknown or cannot be imported.
    """
    if not isinstance(value, str):
        return value
    if value in registry:
        return registry[value]
    if ":" not in value:
        raise ValueError(
            f"unknown {parameter_name} {value!r}: use {', '.join(registry)}, a function or 'package.module:name'"
        )
    try:
        return pkgutil.resolve_name(value)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"cannot import the {parameter_name} {value!r}: {error}") from error


def check_region_count(region_count: int, height: int, width: int, image_name: str = "the LR image") -> None:
    if not 0 < region_count <= height * width:
        raise ValueError(f"cannot make {region_count} regions from the {width}×{height} LR pixels of {image_name}")


def check_non_negative(name: str, value: object) -> None:
    if not (isinstance(value, numbers.Real) and 0 <= float(value) < math.inf):
        raise ValueError(f"{name} must be a finite, non-negative number, got {value!r}")


def _get_task_defaults(task: str) -> dict[str, Any]:
    check_choice("task", task, tuple(TASKS))
    return TASKS[task]


def _convert_to_json(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, Mapping):
        return {str(key): _convert_to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_to_json(item) for item in value]
    return f"<{getattr(value, 'name', None) or getattr(value, '__qualname__', type(value).__name__)}>"
