"""Tiled inference: the rectangles on which a model runs, and the context around them."""

from __future__ import annotations

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import batched, pairwise
from typing import NamedTuple

import numpy as np

from sr_zoo.typing import BoolArray, ImageArray

MIN_TILE_SIZE = 8
"""Mask boundaries closer than this many pixels share a tile."""


class Box(NamedTuple):
    """A rectangle in pixels. `bottom` and `right` are exclusive."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def width(self) -> int:
        return self.right - self.left

    def to_slices(self, scale: int = 1, origin: Box | None = None) -> tuple[slice, slice]:
        """Return the row and column slices of this box in an image upscaled by `scale`.

        With `origin`, the slices index an array that holds only that enclosing box.
        """
        top, left, bottom, right = self if origin is None else self.translate(-origin.top, -origin.left)
        return slice(top * scale, bottom * scale), slice(left * scale, right * scale)

    def translate(self, rows: int, columns: int) -> Box:
        """Return the box moved down by `rows` and right by `columns`."""
        return Box(self.top + rows, self.left + columns, self.bottom + rows, self.right + columns)

    def expand(self, margin: int, height: int, width: int) -> Box:
        """Return the box with `margin` added on every side, clipped to an image of `height` × `width`."""
        return Box(
            top=max(self.top - margin, 0),
            left=max(self.left - margin, 0),
            bottom=min(self.bottom + margin, height),
            right=min(self.right + margin, width),
        )


def tile_image(height: int, width: int, tile_size: int) -> list[Box]:
    """Partition an image into the fewest boxes of nearly equal size with sides of at most `tile_size`."""
    row_edges = _divide_evenly(0, height, tile_size)
    column_edges = _divide_evenly(0, width, tile_size)
    return [
        Box(top, left, bottom, right) for top, bottom in pairwise(row_edges) for left, right in pairwise(column_edges)
    ]


def tile_mask(mask: BoolArray, tile_size: int) -> list[Box]:
    """Cover a mask with disjoint boxes. Large boxes are preferred, since each needs its own context.

    Args:
        mask: Boolean array of shape (height, width).
        tile_size: Maximum side of a box.

    Returns:
        Boxes that contain every true pixel. They contain false pixels only where the mask has features finer than
        `MIN_TILE_SIZE`.
    """
    row_edges = _find_row_edges(mask, tile_size)
    column_edges = _find_row_edges(mask.T, tile_size)
    # The edges form a grid. pending[row, column]: that cell has a true pixel and no box yet.
    pending = np.logical_or.reduceat(mask, row_edges[:-1], axis=0)
    pending = np.logical_or.reduceat(pending, column_edges[:-1], axis=1)
    boxes = []
    for row, column in np.argwhere(pending).tolist():
        if not pending[row, column]:
            continue
        row_limit = bisect(row_edges, row_edges[row] + tile_size) - 1
        column_limit = bisect(column_edges, column_edges[column] + tile_size) - 1
        row_count, column_count = _find_largest_rectangle(pending[row:row_limit, column:column_limit])
        end_row = row + row_count
        end_column = column + column_count
        pending[row:end_row, column:end_column] = False
        boxes.append(Box(row_edges[row], column_edges[column], row_edges[end_row], column_edges[end_column]))
    return boxes


def upscale_tiles(
    upscale_batch: Callable[[ImageArray], ImageArray],
    lr: ImageArray,
    boxes: Iterable[Box],
    scale: int,
    context: int,
    batch_pixels: int,
) -> Iterator[tuple[Box, ImageArray]]:
    """Upscale boxes of an image, batching those of equal shape.

    Args:
        upscale_batch: Maps (batch, height, width, channels) to (batch, scale * height, scale * width, channels).
        lr: The whole LR image.
        boxes: The rectangles to upscale, in LR pixels.
        scale: The upscaling factor.
        context: LR pixels on each side of a box that the model also receives.
        batch_pixels: Approximate number of LR pixels in a batch.

    Yields:
        Each box with its upscaled pixels, without the context.
    """
    tiles_by_shape = defaultdict(list)
    for box in boxes:
        padded = box.expand(context, *lr.shape[:2])
        tiles_by_shape[padded.height, padded.width].append((box, padded))
    for (height, width), tiles in tiles_by_shape.items():
        batch_size = max(1, batch_pixels // (height * width))
        for batch in batched(tiles, batch_size):
            outputs = upscale_batch(np.stack([lr[padded.to_slices()] for _, padded in batch]))
            for (box, padded), output in zip(batch, outputs, strict=True):
                yield box, output[box.to_slices(scale, origin=padded)]


def _find_largest_rectangle(cells: BoolArray) -> tuple[int, int]:
    """Return the row and column counts of the largest all-true rectangle that starts at `cells[0, 0]`."""
    run_lengths = cells.cumprod(axis=1).sum(axis=1)
    widths = np.minimum.accumulate(run_lengths)  # widths[i]: the widest rectangle of i + 1 rows
    areas = widths * np.arange(1, len(widths) + 1)
    best_index = int(areas.argmax())
    return best_index + 1, int(widths[best_index])


def _find_row_edges(mask: BoolArray, tile_size: int) -> list[int]:
    """Return the rows at which `mask` changes, merged or subdivided to be `MIN_TILE_SIZE` to `tile_size` apart."""
    height = len(mask)
    changed_rows = np.flatnonzero((mask[1:] != mask[:-1]).any(axis=1)) + 1
    edges = [0]
    for row in [*changed_rows.tolist(), height]:
        if row - edges[-1] >= MIN_TILE_SIZE or row == height:
            edges += _divide_evenly(edges[-1], row, tile_size)[1:]
    return edges


def _divide_evenly(start: int, stop: int, max_length: int) -> list[int]:
    """Return the edges of the fewest nearly equal intervals of at most `max_length` from `start` to `stop`."""
    length = stop - start
    interval_count = -(-length // max_length)
    return [start + length * index // interval_count for index in range(interval_count + 1)]
