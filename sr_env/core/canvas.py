"""The observations "image" and "lr": planes of bytes that are updated one region at a time."""

from __future__ import annotations

from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from sr_env.core.layers import LayerSource
from sr_env.core.observation import MASK_CHANNEL, Observation, ObservationSpec, get_chain_level
from sr_env.core.regions import view_as_words
from sr_zoo.imaging.tiling import Box


class Canvas:
    """The whole image's channels, of which an observation is a window. A step writes only its own region."""

    def __init__(self, spec: ObservationSpec, source: LayerSource) -> None:
        self._spec = spec
        self._source = source
        self._graph = source.graph
        view = source.hr_view if spec.kind == "image" else source.lr_view
        self._get_layer = source.get_layer if spec.kind == "image" else source.get_lr_layer
        self._regions = view.regions
        self._patches = view.patches
        self._indices = view.regions.pixel_indices
        self._is_whole_view = view.regions.shape == (spec.side, spec.side)
        self._is_final_layout = spec.budget_channel is None and not spec.channels_last
        self._region = 0

        self._planes = np.empty((spec.channel_count, *view.regions.shape), np.uint8)
        self._planes[:MASK_CHANNEL] = self._get_layer(self._graph.root)
        self._planes[MASK_CHANNEL:].fill(0)
        self._words = view_as_words(self._planes, spec.zoom)
        self._channel_words = self._words.reshape(len(self._planes), -1)
        self._mask_words = self._channel_words[MASK_CHANNEL]
        self._models_channel = spec.models_channel
        self._off = _repeat_byte(0, spec.zoom)
        self._on = _repeat_byte(255, spec.zoom)
        self._mask_words[self._indices[0][1]] = self._on
        self._used_tool_words: list[NDArray[Any]] = []

    def enter_node(self, node: int) -> None:
        """Pastes the layer of `node` into the current region. At a leaf, moves the mask to the next region."""
        graph = self._graph
        rgb_indices, plane_indices = self._indices[self._region]
        try:
            patches = self._patches[node]
        except KeyError:
            patches = self._source.find_changed_patches(node, self._regions, self._get_layer)
            self._patches[node] = patches
        if patches is not None:
            self._words[rgb_indices] = patches[self._region]

        if node >= graph.chain_count:
            if tool_channels := self._spec.tool_channels:
                tool_words = self._channel_words[tool_channels[graph.tools.index(graph.paths[node][-1])]]
                tool_words[plane_indices] = self._on
                self._used_tool_words.append(tool_words)
            return

        while self._used_tool_words:
            self._used_tool_words.pop()[plane_indices] = self._off
        if self._models_channel is not None:
            level = get_chain_level(node, graph.chain_count)
            self._channel_words[self._models_channel][plane_indices] = _repeat_byte(level, self._spec.zoom)
        self._mask_words[plane_indices] = self._off
        self._region += 1
        self._mask_words[self._indices[self._region][1]] = self._on

    def observe(self, budget_level: int) -> Observation:
        """Returns the whole image if it is the view's size, or else the window with the most of the region."""
        if self._is_whole_view:
            planes = self._planes.copy()
            return planes if self._is_final_layout else self._finish_observation(planes, budget_level)
        parts = self._regions.split_region(min(self._region, len(self._regions) - 1), self._spec.side)
        largest_part = max(parts, key=lambda part: part.pixel_count)
        window = self._regions.get_window(largest_part.box, self._spec.side)
        return self._finish_observation(self._crop_window(window), budget_level)

    def get_region_observations(self, budget_level: int) -> list[Observation]:
        """Returns observations whose masks partition the current region, however large it is."""
        parts = [] if self._is_whole_view else self._regions.split_region(self._region, self._spec.side)
        if len(parts) < 2:
            return [self.observe(budget_level)]
        observations = []
        for part in parts:
            window = self._regions.get_window(part.box, self._spec.side)
            planes = self._crop_window(window)
            is_outside_part = np.ones(planes.shape[1:], bool)
            is_outside_part[Box(*(self._spec.zoom * edge for edge in part.box)).to_slices(origin=window)] = False
            for channel in (MASK_CHANNEL, *self._spec.tool_channels):
                planes[channel, is_outside_part] = 0
            observations.append(self._finish_observation(planes, budget_level))
        return observations

    def _crop_window(self, window: Box) -> Observation:
        """Copies `window`. Beyond a small image, RGB repeats the border and the other channels are 0."""
        side = self._spec.side
        planes = self._planes[:, *window.to_slices()].copy()
        _, height, width = planes.shape
        if (height, width) != (side, side):
            planes = np.pad(planes, [(0, 0), (0, side - height), (0, side - width)], "edge")
            planes[MASK_CHANNEL:, height:] = 0
            planes[MASK_CHANNEL:, :, width:] = 0
        return planes

    def _finish_observation(self, planes: Observation, budget_level: int) -> Observation:
        spec = self._spec
        if spec.budget_channel is not None:
            planes[spec.budget_channel].fill(budget_level)
        return cv2.merge(list(planes)) if spec.channels_last else planes


@cache
def _repeat_byte(value: int, count: int) -> NDArray[Any]:
    """Returns one word of `count` bytes that all equal `value`."""
    return view_as_words(np.full(count, value, np.uint8), count).reshape(())
