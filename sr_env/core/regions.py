"""The geometry of an image's regions: their pixels, bounding boxes and observation windows."""

from __future__ import annotations

__lazy_modules__ = ["scipy"]

from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from sr_env.segment import Labels
from sr_zoo.imaging.tiling import Box, tile_image
from sr_zoo.typing import ImageArray


class RegionPart(NamedTuple):
    box: Box
    pixel_count: int
    """The number of the region's LR pixels in `box`."""


class RegionMap:
    """The regions of an image that is shown at `scale` times its LR size.

    `labels`, `sizes` and `boxes` count LR pixels. `shape` and windows count the pixels that are shown.
    """

    def __init__(self, labels: Labels, scale: int) -> None:
        self.labels = labels
        self.scale = scale
        self.shape = labels.shape[0] * scale, labels.shape[1] * scale
        self.sizes: list[int] = np.bincount(labels.ravel()).tolist()

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def boxes(self) -> list[Box]:
        slices = scipy.ndimage.find_objects(self.labels + 1)
        return [Box(rows.start, columns.start, rows.stop, columns.stop) for rows, columns in slices]

    @cached_property
    def pixel_indices(self) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """For each region, its indices in `view_as_words` of three planes, and of one plane.

        A last, empty region follows, which is the current one when the episode has ended.
        """
        height, width = self.labels.shape
        plane_words = height * self.scale * width
        lr_indices = self.labels.ravel().argsort(stable=True)  # Grouped by region.
        top_row_indices = lr_indices + lr_indices // width * width * (self.scale - 1)
        offsets = np.add.outer(np.arange(3) * plane_words, np.arange(self.scale) * width)  # (3, scale)

        indices = []
        for start, stop in pairwise([0, *accumulate([*self.sizes, 0])]):
            rgb_indices = offsets[..., None] + top_row_indices[start:stop]  # (3, scale, region size)
            indices.append((rgb_indices.ravel(), rgb_indices[0].ravel()))
        return indices

    def split_region(self, region: int, view: int) -> list[RegionPart]:
        """Returns the region's bounding box in non-empty parts that each fit a window of side `view`."""
        box = self.boxes[region]
        lr_view = max(view // self.scale, 1)
        if box.height <= lr_view and box.width <= lr_view:
            return [RegionPart(box, self.sizes[region])]
        tiles = [tile.translate(box.top, box.left) for tile in tile_image(box.height, box.width, lr_view)]
        parts = [RegionPart(tile, int(np.count_nonzero(self.labels[tile.to_slices()] == region))) for tile in tiles]
        return [part for part in parts if part.pixel_count]

    def get_window(self, box: Box, view: int) -> Box:
        """Returns the window of side `view` that is centred on an LR `box`, and inside the image if it fits."""

        def get_start(low: int, high: int, length: int) -> int:
            centred_start = (low + high - view // self.scale) // 2 * self.scale
            return max(0, min(centred_start, length - view))

        top = get_start(box.top, box.bottom, self.shape[0])
        left = get_start(box.left, box.right, self.shape[1])
        return Box(top, left, top + view, left + view)


def view_as_words(planes: ImageArray, scale: int) -> NDArray[Any]:
    """Returns a flat view of contiguous uint8 `planes` in words: the `scale` bytes of a row under one LR pixel.

    Regions consist of whole LR pixels, so copying words takes `scale` times fewer indices than copying bytes.
    """
    return planes.reshape(-1).view("V3" if scale == 3 else f"u{scale}")
