"""The environments' keyword arguments: each one's type, default and description, for Python and the command line."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypedDict, get_type_hints

if TYPE_CHECKING:
    from sr_zoo.data.image_set import ImageSources
    from sr_zoo.models.upscaler import Upscaler
    from sr_zoo.typing import Precision, Split
else:
    # At run time only `ARGUMENTS` reads the annotations, and importing these two would import torch.
    from sr_zoo.typing import Precision, Split

    ImageSources = Upscaler = Any

TaskName = Literal["SRRegion-v0", "SRRegionMixed-v0", "SRRegionBudget-v0", "SRRegionChain-v0"]
ObservationKind = Literal["image", "lr", "features"]
PlaneName = Literal["tools", "models", "budget"]
type ModelSource = str | os.PathLike[str] | Upscaler
type NameOrFunction = str | Callable[..., Any]


@dataclass(frozen=True)
class Argument:
    """What a command line needs to offer an argument as a flag."""

    flag_type: Any
    """The type of the values that can be written as text."""
    default: Any
    """None where the task or the other arguments decide."""
    help: str


class EpisodeArguments(TypedDict, total=False):
    """`TaskArguments` without `regions`, `segmenter` and `cost_weight`, for functions that declare those."""

    task: Annotated[str | None, Argument(TaskName, "SRRegion-v0", "The environment's id.")]
    images: Annotated[
        ImageSources | None,
        Argument(list[str], None, "HR images: directories, files, globs or named sets. Default: bundled photographs."),
    ]
    lr_images: Annotated[
        ImageSources | None,
        Argument(list[str], None, "Ready-made LR images, paired by name. Default: bicubic downsampling."),
    ]
    annotations: Annotated[
        ImageSources | None,
        Argument(list[str], None, "Integer label images of HR size, paired by name, for the reward roi_gain."),
    ]
    split: Annotated[
        Split | None,
        Argument(Split.__value__, None, "The subset of the images. val and test play their episodes in order."),
    ]
    episodes: Annotated[
        int | None,
        Argument(int, 2048, "The maximum number of episodes in the pool. SRRegionChain-v0's default is 1024."),
    ]
    scale: Annotated[int | None, Argument(int, 4, "The upscaling factor: 2, 3 or 4.")]
    models: Annotated[
        Sequence[ModelSource] | ModelSource | None,
        Argument(list[str], None, "One action each: zoo names or checkpoint paths. Default: the task's."),
    ]
    reward: Annotated[Any, Argument(str, "region_gain", "A built-in reward's name, or package.module:name.")]
    reward_kwargs: Annotated[Mapping[str, Any] | None, Argument(dict, None, "The reward's parameters.")]
    crop: Annotated[int | None, Argument(int | None, 96, "The side of an episode's HR image. None: whole images.")]
    view: Annotated[int | None, Argument(int, None, "The observation's side in HR pixels. Default: crop, or 96.")]
    observation: Annotated[
        ObservationKind | None,
        Argument(ObservationKind, "image", "Planes at HR size, planes at LR size, or a vector of features."),
    ]
    channels_last: Annotated[bool | None, Argument(bool, False, "Observations are height × width × planes.")]
    planes: Annotated[
        Sequence[str] | None,
        Argument(list[PlaneName], None, "Extra observation planes. Default: those that make the task Markov."),
    ]
    budget: Annotated[
        float | None,
        Argument(float, None, "The maximum cost of an episode (SRRegionBudget-v0) or its tools (SRRegionChain-v0)."),
    ]
    degradation: Annotated[
        NameOrFunction | None,
        Argument(str, None, "Applied to the LR image: zones, stacked or package.module:name. Default: the task's."),
    ]
    degradation_kwargs: Annotated[Mapping[str, Any] | None, Argument(dict, None, "The degradation's parameters.")]
    device: Annotated[str | None, Argument(str, "auto", "Where named models run: auto, cpu, cuda or cuda:N.")]
    precision: Annotated[Precision | None, Argument(Precision.__value__, "auto", "The named models' precision.")]
    cache_memory: Annotated[float | None, Argument(float, 2048, "Megabytes of scenes to keep in memory.")]
    cache_disk: Annotated[float | None, Argument(float, 4096, "Megabytes of scenes to keep on disk.")]


class TaskArguments(EpisodeArguments, total=False):
    """The keyword arguments of `gym.make`. None selects the default, except that `crop=None` is a value."""

    regions: Annotated[int | None, Argument(int, 16, "The exact number of regions in an episode.")]
    segmenter: Annotated[
        NameOrFunction | None, Argument(str, "slic", "slic, felzenszwalb, grid or package.module:name.")
    ]
    cost_weight: Annotated[
        float | None,
        Argument(float, None, "The quality given up for a cost of 1. Default: the task's."),
    ]


ARGUMENTS: dict[str, Argument] = {
    name: annotation.__metadata__[0] for name, annotation in get_type_hints(TaskArguments, include_extras=True).items()
}
