"""The one specification of what an observation contains, and where."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from sr_env.arguments import ObservationKind

type Observation = NDArray[Any]

MASK_CHANNEL = 3
"""Channels 0 to 2 are red, green and blue. The `planes` follow the mask."""
SPECTRAL_FEATURE_COUNT = 56
FEATURE_BOUND = 6.0
"""Features are clipped to this magnitude."""


@dataclass(frozen=True, kw_only=True)
class ObservationSpec:
    """The layout of a task's observations. `view` counts HR pixels, whatever the `kind`."""

    kind: ObservationKind = "image"
    scale: int = 4
    view: int = 96
    planes: Sequence[str] = ()
    tool_count: int = 0
    chain_count: int = 1
    channels_last: bool = False

    @cached_property
    def zoom(self) -> int:
        """The observation's pixels along the side of one LR pixel."""
        return self.scale if self.kind == "image" else 1

    @cached_property
    def side(self) -> int:
        return max(self.view * self.zoom // self.scale, 1)

    @cached_property
    def channel_slices(self) -> dict[str, slice]:
        plane_widths = {plane: self.tool_count if plane == "tools" else 1 for plane in self.planes}
        return _allocate_slices({"rgb": MASK_CHANNEL, "mask": 1, **plane_widths})

    @cached_property
    def feature_slices(self) -> dict[str, slice]:
        fixed_widths = {
            "region": SPECTRAL_FEATURE_COUNT,
            "surroundings": SPECTRAL_FEATURE_COUNT,
            "area": 1,
            "remaining_area": 1,
        }
        plane_widths = {"tools": self.tool_count, "models": self.chain_count, "budget": 1}
        return _allocate_slices(fixed_widths | {plane: plane_widths[plane] for plane in self.planes})

    @cached_property
    def channel_count(self) -> int:
        return max(int(channels.stop) for channels in self.channel_slices.values())

    @cached_property
    def feature_count(self) -> int:
        return max(int(features.stop) for features in self.feature_slices.values())

    @cached_property
    def models_channel(self) -> int | None:
        return self.channel_slices["models"].start if "models" in self.planes else None

    @cached_property
    def budget_channel(self) -> int | None:
        return self.channel_slices["budget"].start if "budget" in self.planes else None

    @cached_property
    def tool_channels(self) -> range:
        return range(self.channel_count)[self.channel_slices.get("tools", slice(0))]

    @property
    def shape(self) -> tuple[int, ...]:
        if self.kind == "features":
            return (self.feature_count,)
        if self.channels_last:
            return self.side, self.side, self.channel_count
        return self.channel_count, self.side, self.side

    @property
    def space(self) -> spaces.Box[Any]:
        if self.kind == "features":
            return spaces.Box(-FEATURE_BOUND, FEATURE_BOUND, self.shape, np.float32)
        return spaces.Box(0, 255, self.shape, np.uint8)


def get_chain_level(chain: int, chain_count: int) -> int:
    """Returns the `models` plane's value in a region that `chain` has finished. Unfinished regions have 0."""
    return 255 * (chain + 1) // chain_count


def _allocate_slices(widths: Mapping[str, int]) -> dict[str, slice]:
    slices = {}
    start = 0
    for name, width in widths.items():
        slices[name] = slice(start, start + width)
        start += width
    return slices
