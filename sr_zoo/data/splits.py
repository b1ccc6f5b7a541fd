"""Assign images to the training, validation and test splits by their content."""

from __future__ import annotations

__lazy_modules__ = ["scipy.sparse", "scipy.sparse.csgraph"]

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import get_args

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sr_zoo.data.entry import ImageEntry
from sr_zoo.data.signature import decode_signatures, find_near_duplicates
from sr_zoo.typing import Split

SPLITS: tuple[Split, ...] = get_args(Split.__value__)
HELD_OUT_FRACTION = 0.1
"""Expected fraction of the groups in each of `val` and `test`."""
MIN_HELD_OUT_FRACTION = 0.06
MAX_HELD_OUT_FRACTION = 0.14
KEY_COEFFICIENT_COUNT = 24


def assign_splits(entries: Sequence[ImageEntry]) -> dict[ImageEntry, Split]:
    """Return the split of each entry. Near-duplicates share a split.

    Each group of near-duplicates has a key in [0, 1) that depends on its own content alone. Keys under 0.1 are `test`
    and keys over 0.9 are `val`, so adding images moves no others. Only where that would leave a split empty or far from
    a tenth, as in small sets, its boundary shifts.

    Raises:
        ValueError: If there are fewer than three groups.
    """
    groups = group_near_duplicates(entries)
    if len(groups) < len(SPLITS):
        raise ValueError(
            f"split needs at least {len(SPLITS)} different images, got {len(groups)} (near-duplicates count once): "
            "pass separate images for training and testing, without a split"
        )
    # A group with most of the images, such as the frames of one video, is never held out.
    eligible_groups = [group for group in groups if 2 * len(group) <= len(entries)]
    eligible_groups.sort(key=_compute_sort_key)
    keys = [_compute_sort_key(group)[0] for group in eligible_groups]
    test_count = _clamp_count(sum(key < HELD_OUT_FRACTION for key in keys), len(groups))
    validation_count = _clamp_count(sum(key >= 1 - HELD_OUT_FRACTION for key in keys), len(groups))

    splits: dict[ImageEntry, Split] = dict.fromkeys(entries, "train")
    for group in eligible_groups[:test_count]:
        splits.update(dict.fromkeys(group, "test"))
    for group in eligible_groups[-validation_count:]:
        splits.update(dict.fromkeys(group, "val"))
    return splits


def group_near_duplicates(entries: Sequence[ImageEntry]) -> list[list[ImageEntry]]:
    """Return the connected components of the near-duplicate relation, whatever the order of `entries`."""
    signatures = sorted({entry.signature for entry in entries})
    first, second = find_near_duplicates(signatures, signatures).T
    adjacency = coo_array((np.ones(len(first), bool), (first, second)), shape=(len(signatures), len(signatures)))
    _, component_labels = connected_components(adjacency, directed=False)
    component_by_signature = dict(zip(signatures, component_labels.tolist(), strict=True))
    is_constant = dict(zip(signatures, ~decode_signatures(signatures).any(axis=1), strict=True))
    groups = defaultdict(list)
    for entry in entries:
        # Constant images share the zero signature, so only their pixels tell them apart.
        key = entry.pixel_hash if is_constant[entry.signature] else component_by_signature[entry.signature]
        groups[key].append(entry)
    return list(groups.values())


def _compute_sort_key(group: Sequence[ImageEntry]) -> tuple[float, str]:
    """Return a pseudorandom number in [0, 1) and a tie-breaker, both from the group's largest image.

    The number hashes the signs of a few low frequencies, which usually survive re-encoding.
    """
    largest = max(group, key=lambda entry: (math.prod(entry.size), entry.pixel_hash))
    signs = decode_signatures([largest.signature])[0, :KEY_COEFFICIENT_COUNT] > 0
    digest = hashlib.sha256(signs.tobytes()).digest()
    return int.from_bytes(digest[:4]) / 2**32, largest.pixel_hash


def _clamp_count(count: int, group_count: int) -> int:
    minimum = math.ceil(MIN_HELD_OUT_FRACTION * group_count)
    maximum = math.floor(MAX_HELD_OUT_FRACTION * group_count)
    return max(minimum, min(count, maximum))
