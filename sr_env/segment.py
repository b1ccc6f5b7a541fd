"""Segmenting an LR image into an exact number of regions."""

from __future__ import annotations

__lazy_modules__ = ["scipy", "skimage.segmentation"]

import heapq
import math
from collections.abc import Callable

import cv2
import numpy as np
import scipy
from numpy.typing import NDArray
from skimage.segmentation import felzenszwalb, slic

from sr_env.task import check_region_count, resolve_callable
from sr_zoo.typing import ImageArray

type Labels = NDArray[np.int32]
type Segmenter = Callable[[ImageArray, int], ImageArray]


def segment_image(lr: ImageArray, region_count: int, segmenter: str | Segmenter = "slic") -> Labels:
    """Segments an RGB image into exactly `region_count` regions.

    Segmenters seldom return the requested count, so the smallest regions are merged or the largest are halved.

    Args:
        lr: uint8 of shape (height, width, 3).
        region_count: from 1 to the number of pixels.
        segmenter: a key of `SEGMENTERS`, a `package.module:name`, or `f(lr, region_count) -> labels`.

    Returns:
        Labels from 0 to `region_count` − 1, numbered by each region's first pixel in reading order.

    Raises:
        ValueError: if an argument or the segmenter's result is invalid.
    """
    check_region_count(region_count, *lr.shape[:2])
    proposal = np.asarray(resolve_callable("segmenter", segmenter, SEGMENTERS)(lr, region_count))
    if proposal.shape != lr.shape[:2] or proposal.dtype.kind not in "biu":
        raise ValueError(
            f"the segmenter must return integer labels of the LR image's shape {lr.shape[:2]}, "
            f"got {proposal.dtype} of shape {proposal.shape}"
        )
    labels = _renumber_in_reading_order(proposal)
    proposed_count = int(labels.max()) + 1
    if proposed_count > region_count:
        return _renumber_in_reading_order(_merge_smallest_regions(labels, lr, region_count))
    if proposed_count < region_count:
        return _renumber_in_reading_order(_halve_largest_regions(labels, region_count))
    return labels


def find_borders(labels: Labels) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Returns the (earlier, later) pairs of adjacent regions as (pairs, 2), and each border's length in pixels."""
    first = np.concatenate([labels[:, :-1].ravel(), labels[:-1].ravel()])  # Each pixel...
    second = np.concatenate([labels[:, 1:].ravel(), labels[1:].ravel()])  # ...and its right or lower neighbour.
    is_border = first != second
    earlier = np.minimum(first, second)[is_border].astype(np.int64)
    later = np.maximum(first, second)[is_border]
    pair_codes, lengths = np.unique(earlier * labels.size + later, return_counts=True)
    return np.stack(np.divmod(pair_codes, labels.size), 1), lengths


def _segment_slic(lr: ImageArray, region_count: int) -> ImageArray:
    lab = cv2.cvtColor(lr, cv2.COLOR_RGB2LAB).astype(np.float32)
    # SLIC scales its input to [0, 1]. In the units of Lab, this compactness is about 20.
    compactness = 40 / max(float(np.ptp(lab)), 1)
    return np.asarray(slic(lab, region_count, compactness, max_num_iter=5, convert2lab=False, min_size_factor=0.25))


def _segment_felzenszwalb(lr: ImageArray, region_count: int) -> ImageArray:
    area = lr.shape[0] * lr.shape[1] / region_count
    return np.asarray(felzenszwalb(lr, scale=math.sqrt(area), sigma=0.5, min_size=max(1, int(area / 6))))


def _segment_grid(lr: ImageArray, region_count: int) -> ImageArray:
    """Rows of nearly square cells. Where `region_count` does not factor, some rows have one more cell."""
    height, width = lr.shape[:2]
    square_row_count = round(math.sqrt(region_count * height / width))
    min_row_count = math.ceil(region_count / width)
    row_count = min(max(square_row_count, min_row_count), height, region_count)
    first_labels = np.arange(row_count + 1) * region_count // row_count
    cell_counts = np.diff(first_labels)
    rows = np.arange(height)[:, None] * row_count // height  # (height, 1): each pixel row's row of cells.
    return np.asarray(first_labels[rows] + np.arange(width) * cell_counts[rows] // width)


SEGMENTERS: dict[str, Segmenter] = {"slic": _segment_slic, "felzenszwalb": _segment_felzenszwalb, "grid": _segment_grid}


def _renumber_in_reading_order(labels: ImageArray) -> Labels:
    """Works on runs of equal labels, which are far fewer than the pixels."""
    flat_labels = labels.ravel()
    run_starts = np.flatnonzero(np.concatenate([[True], flat_labels[1:] != flat_labels[:-1]]))
    run_lengths = np.diff(run_starts, append=flat_labels.size)
    _, first_runs, run_labels = np.unique(flat_labels[run_starts], return_index=True, return_inverse=True)
    ranks = first_runs.argsort().argsort().astype(np.int32)
    return np.repeat(ranks[run_labels], run_lengths).reshape(labels.shape)


def _merge_smallest_regions(labels: Labels, lr: ImageArray, region_count: int) -> Labels:
    """Repeatedly merges the smallest region into its neighbour with the nearest mean color."""
    flat_labels = labels.ravel()
    sizes = np.bincount(flat_labels).tolist()
    color_sums = np.stack([np.bincount(flat_labels, channel) for channel in lr.reshape(-1, 3).T], 1)
    neighbours: list[set[int]] = [set() for _ in sizes]
    for earlier, later in find_borders(labels)[0].tolist():
        neighbours[earlier].add(later)
        neighbours[later].add(earlier)

    heap = sorted(zip(sizes, range(len(sizes)), strict=True))
    merges: list[tuple[int, int]] = []
    while len(sizes) - len(merges) > region_count:
        size, source = heapq.heappop(heap)
        if size != sizes[source]:  # The region has grown or was merged since this entry was pushed.
            continue
        color = color_sums[source] / size
        target = min(sorted(neighbours[source]), key=lambda other: math.dist(color_sums[other] / sizes[other], color))
        for other in neighbours[source]:
            neighbours[other].discard(source)
            if other != target:
                neighbours[other].add(target)
                neighbours[target].add(other)
        sizes[target] += size
        sizes[source] = 0
        color_sums[target] += color_sums[source]
        heapq.heappush(heap, (sizes[target], target))
        merges.append((source, target))

    final_labels = np.arange(len(sizes), dtype=np.int32)
    for source, target in reversed(merges):
        final_labels[source] = final_labels[target]
    return final_labels[labels]


def _halve_largest_regions(labels: Labels, region_count: int) -> Labels:
    """Repeatedly splits the largest region across its longer side, in place."""
    coordinates = scipy.ndimage.value_indices(labels)
    heap = [(-len(rows), int(label), rows, columns) for label, (rows, columns) in coordinates.items()]
    heapq.heapify(heap)
    for new_label in range(len(coordinates), region_count):
        _, label, rows, columns = heapq.heappop(heap)
        order = np.lexsort((columns, rows) if np.ptp(rows) >= np.ptp(columns) else (rows, columns))
        first_half, second_half = np.split(order, [len(order) // 2])
        labels[rows[second_half], columns[second_half]] = new_label
        heapq.heappush(heap, (-len(first_half), label, rows[first_half], columns[first_half]))
        heapq.heappush(heap, (-len(second_half), new_label, rows[second_half], columns[second_half]))
    return labels
