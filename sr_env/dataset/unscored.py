"""Episodes of an image that has no HR original, for routing."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from sr_env.core.graph import ActionGraph
from sr_env.core.layers import LayerSource
from sr_env.core.regions import RegionMap
from sr_env.core.state import EpisodeConfig, EpisodeState
from sr_env.segment import Labels
from sr_zoo.imaging.resize import upsample, upsample_phase
from sr_zoo.models.upscaler import Upscaler
from sr_zoo.typing import ImageArray


class UnscoredLayers(LayerSource):
    """Layers that are computed when first shown. No upscaler runs: a leaf shows what its parent does."""

    def __init__(
        self, graph: ActionGraph, regions: RegionMap, lr: ImageArray, models: Sequence[Upscaler], scale: int
    ) -> None:
        """`regions.scale` is either `scale`, or 1 for the central HR sample of each LR pixel."""
        super().__init__(graph, regions)
        self._models = models
        self._scale = scale
        self._lr_states = {graph.root: lr}
        self._layers: dict[int, ImageArray] = {}

    def get_lr(self, node: int) -> ImageArray:
        node = self.graph.get_inner_node(node)
        if node not in self._lr_states:
            tool = self._models[self.graph.paths[node][-1]]
            self._lr_states[node] = tool.upscale_rgb(self.get_lr(self.graph.parents[node]))
        return self._lr_states[node]

    def get_layer(self, node: int) -> ImageArray:
        node = self.graph.get_inner_node(node)
        if node not in self._layers:
            lr = self.get_lr(node)
            is_sampled = self.regions.scale == 1
            image = upsample_phase(lr, self._scale, self._scale // 2) if is_sampled else upsample(lr, self._scale)
            self._layers[node] = np.ascontiguousarray(image.transpose(2, 0, 1))
        return self._layers[node]


def create_unscored_state(
    lr: ImageArray, labels: Labels, config: EpisodeConfig, models: Sequence[Upscaler], sampled: bool = False
) -> EpisodeState:
    """Returns the first state of an episode that has observations and a budget, but no rewards.

    Args:
        lr: uint8 RGB of shape (height, width, 3).
        labels: its regions, from `segment_image`.
        config: the result of `create_episode_config(task, models)`.
        models: one for each action. Only tools are run, each on the whole LR image.
        sampled: whether "image" observations hold only `[:, scale // 2 :: scale, scale // 2 :: scale]`.
    """
    spec = config.observation_spec
    scale = spec.scale
    if sampled and spec.kind == "image":
        spec = dataclasses.replace(spec, scale=1, view=max(spec.view // scale, 1))
    source = UnscoredLayers(config.graph, RegionMap(labels, spec.scale), lr, models, scale)
    return EpisodeState(dataclasses.replace(config, observation_spec=spec), source)
