"""Maps of which model or chain each region got."""

from __future__ import annotations

__lazy_modules__ = ["matplotlib.pyplot"]

import colorsys
from collections import defaultdict
from collections.abc import Sequence

import cv2
import matplotlib.pyplot as plt
import numpy as np

from sr_env.core.state import CHAIN_SEPARATOR
from sr_env.segment import Labels
from sr_zoo.typing import ImageArray

PALETTE = ("#D9D9D9", "#F0E442", "#56B4E9", "#009E73", "#E69F00", "#CC79A7", "#332288", "#B2182B")
"""Light gray, five of Okabe and Ito's colors, indigo and red: each differs from the next in both hue and lightness."""
PANEL_SIDE = 384
GAP = 6
LEGEND_ROW_HEIGHT = 23
BORDER_GRAY = 40
FONT = cv2.FONT_HERSHEY_SIMPLEX
FONT_SCALE = 0.45
NUMBER_RADIUS = 9
"""A region shows its chain's number only if it has room for a circle of this radius."""


def get_chain_colors(chain_names: Sequence[str]) -> ImageArray:
    """Returns uint8 RGB of shape (chains, 3). Chains that differ only in their order are shades of one hue."""
    groups: dict[object, list[int]] = defaultdict(list)
    for index, name in enumerate(chain_names):
        groups[frozenset(name.split(CHAIN_SEPARATOR)) if CHAIN_SEPARATOR in name else index].append(index)

    colors = np.empty((len(chain_names), 3), np.uint8)
    for group_index, members in enumerate(groups.values()):
        if group_index < len(PALETTE):
            color = np.array(list(bytes.fromhex(PALETTE[group_index][1:])))
        else:
            golden_ratio_hue = group_index * 0.618 % 1
            color = 255 * np.array(colorsys.hsv_to_rgb(golden_ratio_hue, 0.8, 0.6))
        for rank, index in enumerate(members):
            colors[index] = color + (255 - color) * 0.5 * rank / len(members)
    return colors


def draw_region_map(
    picture: ImageArray, labels: Labels, chains: Sequence[int], colors: ImageArray, size: tuple[int, int]
) -> ImageArray:
    """Draws finished regions in flat colors and the others as the dimmed image, with the current one outlined.

    Args:
        picture: uint8 RGB.
        labels: the regions, at any resolution.
        chains: the index in `colors` of each finished region.
        colors: uint8 RGB of shape (count, 3).
        size: the result's width and height.
    """
    labels = _resize_labels(labels, size)
    gray = cv2.cvtColor(_resize_picture(picture, size), cv2.COLOR_RGB2GRAY)
    region_map: ImageArray = cv2.cvtColor(gray // 2 + 20, cv2.COLOR_GRAY2RGB)
    is_finished = labels < len(chains)
    region_map[is_finished] = colors[np.array(chains, int)][labels[is_finished]]

    # Borders would hide the colors of very small regions.
    if labels.size / (labels.max() + 1) >= NUMBER_RADIUS**2:
        region_map[_find_border_pixels(labels)] = BORDER_GRAY
    current_mask = (labels == len(chains)).view(np.uint8)
    region_map[cv2.morphologyEx(current_mask, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0] = 255
    return region_map


def draw_frame(
    picture: ImageArray, labels: Labels, chains: Sequence[int], chain_names: Sequence[str], side: int = PANEL_SIDE
) -> ImageArray:
    """Returns `picture`, its region map and a legend side by side, `side` pixels high.

    Args:
        picture: uint8 RGB.
        labels: the regions, at any resolution.
        chains: the index in `chain_names` of each finished region, which is also written in the region.
        chain_names: the names of all models or chains.
        side: the frame's height.
    """
    width = min(max(round(side * picture.shape[1] / picture.shape[0]), side // 2), 4 * side)
    size = width, side
    colors = get_chain_colors(chain_names)
    region_map = draw_region_map(picture, labels, chains, colors, size)
    _write_chain_numbers(region_map, _resize_labels(labels, size), chains, colors)
    gap = np.full((side, GAP, 3), 255, np.uint8)
    return np.hstack([_resize_picture(picture, size), gap, region_map, _draw_legend(chain_names, colors, chains, side)])


class Window:
    """Shows frames for `render_mode="human"`."""

    def __init__(self, frames_per_second: float) -> None:
        self._frame_seconds = 1 / frames_per_second
        self._figure, self._axes = plt.subplots(figsize=(10, 4), layout="constrained")

    def show(self, frame: ImageArray) -> None:
        self._axes.clear()
        self._axes.set_axis_off()
        self._axes.imshow(frame)
        plt.pause(self._frame_seconds)

    def close(self) -> None:
        plt.close(self._figure)


def _resize_picture(picture: ImageArray, size: tuple[int, int]) -> ImageArray:
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA if len(picture) > size[1] else cv2.INTER_NEAREST)


def _resize_labels(labels: Labels, size: tuple[int, int]) -> Labels:
    return np.asarray(cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT), np.int32)


def _find_border_pixels(labels: Labels) -> ImageArray:
    differs_below = np.diff(labels, axis=0, append=labels[-1:]) != 0
    differs_right = np.diff(labels, axis=1, append=labels[:, -1:]) != 0
    return np.asarray(differs_below | differs_right)


def _write_chain_numbers(region_map: ImageArray, labels: Labels, chains: Sequence[int], colors: ImageArray) -> None:
    """Writes each finished region's chain at the point that is farthest from its border."""
    interior = np.pad(~_find_border_pixels(labels), 1).view(np.uint8)
    distances = cv2.distanceTransform(interior, cv2.DIST_L2, 3)[1:-1, 1:-1]
    rows, columns = np.nonzero((distances >= NUMBER_RADIUS) & (labels < len(chains)))
    order = np.argsort(-distances[rows, columns], kind="stable")
    regions, first_indices = np.unique(labels[rows, columns][order], return_index=True)
    for region, index in zip(regions.tolist(), order[first_indices], strict=True):
        _write_number(region_map, chains[region], int(columns[index]), int(rows[index]), colors[chains[region]])


def _write_number(image: ImageArray, number: int, x: int, y: int, background: ImageArray) -> None:
    """Writes `number` centred on (x, y), in black or white to contrast with `background`."""
    (width, height), _ = cv2.getTextSize(str(number), FONT, FONT_SCALE, 1)
    level = 0 if background @ np.array([0.3, 0.59, 0.11]) > 120 else 255
    cv2.putText(image, str(number), (x - width // 2, y + height // 2), FONT, FONT_SCALE, (level,) * 3, 1, cv2.LINE_AA)


def _draw_legend(chain_names: Sequence[str], colors: ImageArray, chains: Sequence[int], height: int) -> ImageArray:
    """Lists all chains if they fit, and else the most used ones. Its width depends only on `chain_names`."""
    swatch_width = 28
    text_left = GAP + swatch_width + GAP
    text_width = max(cv2.getTextSize(name, FONT, FONT_SCALE, 1)[0][0] for name in chain_names)
    legend = np.full((height, (text_left + text_width + GAP) // 2 * 2, 3), 255, np.uint8)  # Video needs even widths.

    use_counts = np.bincount(np.array(chains, int), minlength=len(chain_names))
    listed_chains = np.argsort(-use_counts, kind="stable")[: (height - GAP) // LEGEND_ROW_HEIGHT]
    for row, chain in enumerate(sorted(listed_chains.tolist())):
        top = GAP + row * LEGEND_ROW_HEIGHT
        bottom = top + LEGEND_ROW_HEIGHT - 4
        legend[top:bottom, GAP : GAP + swatch_width] = colors[chain]
        _write_number(legend, chain, GAP + swatch_width // 2, (top + bottom) // 2, colors[chain])
        cv2.putText(legend, chain_names[chain], (text_left, bottom - 5), FONT, FONT_SCALE, (0, 0, 0), 1, cv2.LINE_AA)
    return legend
