"""`Canvas` for a batch of environments whose view is the whole crop."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sr_env.core.observation import MASK_CHANNEL, get_chain_level
from sr_env.core.state import EpisodeConfig
from sr_env.vector.backend import Array, ArrayLibrary
from sr_env.vector.tables import SceneTables, get_word_dtype

ALL_BITS_SET = -1
"""A signed word whose bytes are all 255."""


class _Selection(NamedTuple):
    """The LR pixels of every environment's current region."""

    pixels: Array
    """`environment * lr_pixel_count + LR pixel`, as (pixels,)."""
    envs: Array
    """Each pixel's environment."""
    words: Array
    """The pixels' word indices in the batch's first channel, as (words of a block's plane, pixels)."""


class BatchedCanvas:
    """Holds each environment's colors and `models` plane. The other channels are drawn into each observation.

    All writes are scatters of words (see `view_as_words`) to the LR pixels of the current regions. Every channel
    uses the same word indices, on a view of the batch that starts at that channel.
    """

    def __init__(self, config: EpisodeConfig, tables: SceneTables, arrays: ArrayLibrary, env_count: int) -> None:
        self._spec = spec = config.observation_spec
        self._graph = graph = config.graph
        self._tables = tables
        self._arrays = arrays
        self._word_dtype = get_word_dtype(spec.zoom)
        lr_side = spec.side // spec.zoom
        self._lr_pixel_count = lr_side**2
        self._planes = arrays.zeros("uint8", env_count, spec.channel_count, spec.side, spec.side)
        self._labels = arrays.xp.tile(tables["labels"][:1], (env_count, 1))
        self._selection: _Selection | None = None

        self._plane_words = spec.side**2 // np.dtype(self._word_dtype).itemsize
        # (LR row, row in the block, LR column, word in the block's row)
        word_indices = np.arange(self._plane_words).reshape(lr_side, spec.zoom, lr_side, -1)
        env_offsets = np.arange(env_count) * spec.channel_count * self._plane_words
        self._block_offsets = arrays.asarray(word_indices[0, :, 0].reshape(-1, 1))  # (words of a block's plane, 1)
        # The next two are indexed by `environment * lr_pixel_count + LR pixel`.
        self._block_starts = arrays.asarray(np.add.outer(env_offsets, word_indices[:, 0, :, 0]).ravel())
        self._pixel_envs = arrays.asarray(np.arange(env_count).repeat(self._lr_pixel_count))
        self._env_pixel_starts = arrays.asarray(np.arange(env_count) * self._lr_pixel_count)

        # For each node, a word of its level in the `models` plane, and whether it has used each tool.
        levels = [get_chain_level(node, graph.chain_count) * (node < graph.root) for node in range(graph.node_count)]
        level_bytes = np.array(levels, np.uint8).repeat(np.dtype(self._word_dtype).itemsize)
        self._level_words = arrays.asarray(level_bytes.view(self._word_dtype))
        self._tool_usage = [arrays.asarray([tool in path for path in graph.paths]) for tool in graph.tools]

    def reset(self, env_indices: Array, numbers: Array) -> None:
        """Starts the scenes `numbers` in the environments `env_indices`."""
        take = self._arrays.take
        self._planes[env_indices, :MASK_CHANNEL] = take(self._tables["first_images"], numbers)
        self._labels[env_indices] = take(self._tables["labels"], numbers)
        if self._spec.models_channel is not None:
            self._planes[env_indices, self._spec.models_channel] = 0
        self._selection = None

    def enter_nodes(self, numbers: Array, regions: Array, nodes: Array) -> None:
        """Pastes the layer of each environment's node into its current region."""
        take = self._arrays.take
        selection = self._select_regions(regions)
        if "blocks" in self._tables:
            table = self._tables["blocks"]
            layer_starts = (numbers * self._graph.node_count + nodes) * self._lr_pixel_count
            block_indices = take(layer_starts - self._env_pixel_starts, selection.envs) + selection.pixels
            blocks = take(table.reshape(-1, table.shape[-1]), block_indices)  # (pixels, words of a block)
            colors = self._arrays.transpose(blocks).reshape(MASK_CHANNEL, -1)
            for channel in range(MASK_CHANNEL):
                self._write_words(self._planes, channel, selection.words, colors[channel])
        if self._spec.models_channel is not None:
            levels = take(take(self._level_words, nodes), selection.envs)
            block_levels = self._arrays.xp.tile(levels, (len(selection.words),))
            self._write_words(self._planes, self._spec.models_channel, selection.words, block_levels)
        self._selection = None

    def observe(self, regions: Array, nodes: Array, budget_levels: Array) -> Array:
        spec = self._spec
        xp = self._arrays.xp
        take = self._arrays.take
        selection = self._select_regions(regions)
        observations = xp.empty_like(self._planes)
        observations[:, :MASK_CHANNEL] = self._planes[:, :MASK_CHANNEL]
        observations[:, MASK_CHANNEL:] = 0
        self._write_words(observations, MASK_CHANNEL, selection.words, ALL_BITS_SET)
        for channel, tool_usage in zip(spec.tool_channels, self._tool_usage, strict=False):
            (marked_pixels,) = xp.where(take(take(tool_usage, nodes), selection.envs))
            marked_words = self._block_offsets + take(selection.words[0], marked_pixels)
            self._write_words(observations, channel, marked_words, ALL_BITS_SET)
        if spec.models_channel is not None:
            observations[:, spec.models_channel] = self._planes[:, spec.models_channel]
        if spec.budget_channel is not None:
            observations[:, spec.budget_channel] = xp.asarray(budget_levels, dtype=xp.uint8)[:, None, None]
        return self._arrays.move_channels_last(observations) if spec.channels_last else observations

    def observe_finished(self, env_indices: Array) -> Array:
        """Once an episode has ended, all the channels that `observe` would draw are 0."""
        observations = self._arrays.take(self._planes, env_indices)
        return self._arrays.move_channels_last(observations) if self._spec.channels_last else observations

    def _select_regions(self, regions: Array) -> _Selection:
        """One selection serves an observation and the step that follows it."""
        if self._selection is None:
            xp = self._arrays.xp
            take = self._arrays.take
            is_current = self._labels == xp.asarray(regions, dtype=self._labels.dtype)[:, None]
            (pixels,) = xp.where(is_current.reshape(-1))
            words = self._block_offsets + take(self._block_starts, pixels)
            self._selection = _Selection(pixels, take(self._pixel_envs, pixels), words)
        return self._selection

    def _write_words(self, planes: Array, channel: int, indices: Array, words: Array) -> None:
        """NumPy's fast scatter needs one-dimensional indices and values."""
        all_words = planes.reshape(-1).view(getattr(self._arrays.xp, self._word_dtype))
        all_words[channel * self._plane_words :][indices.reshape(-1)] = words
