"""The images that an episode can show: one layer for each node of the action graph."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from sr_env.core.graph import ActionGraph
from sr_env.core.observation import FEATURE_BOUND, SPECTRAL_FEATURE_COUNT
from sr_env.core.regions import RegionMap, view_as_words
from sr_env.core.spectrum import SpectralPooling
from sr_zoo.typing import ImageArray

type PatchSequence = Patches | list[NDArray[Any]]


class Patches:
    """Indexed by region: the words of a layer in the order of `RegionMap.pixel_indices`, gathered on demand."""

    def __init__(self, layer: ImageArray, regions: RegionMap) -> None:
        self._words = view_as_words(layer, regions.scale)
        self._indices = regions.pixel_indices

    def __getitem__(self, region: int) -> NDArray[Any]:
        rgb_indices, _ = self._indices[region]
        patch: NDArray[Any] = self._words[rgb_indices]
        return patch


class LayerView(NamedTuple):
    """What all canvases of one source and one resolution share."""

    regions: RegionMap
    patches: dict[int, PatchSequence | None]
    """The results of `find_changed_patches` so far, by node."""


class LayerSource(ABC):
    """All that observations are made from. It has no HR image, so no observation can depend on one."""

    copies_patches = False
    """Whether a view copies every node's patches when it is created. That saves a fifth of each later step."""

    def __init__(self, graph: ActionGraph, regions: RegionMap) -> None:
        self.graph = graph
        self.regions = regions
        self._features: dict[int, NDArray[np.float32]] = {}

    @abstractmethod
    def get_lr(self, node: int) -> ImageArray:
        """Returns the LR image after the tools on the path to `node`, as (height, width, 3)."""

    @abstractmethod
    def get_layer(self, node: int) -> ImageArray:
        """Returns what a region at `node` shows, as contiguous (3, height, width) of `regions.shape`."""

    def get_lr_layer(self, node: int) -> ImageArray:
        """Returns `get_lr(node)` as contiguous (3, height, width)."""
        return np.ascontiguousarray(self.get_lr(node).transpose(2, 0, 1))

    @cached_property
    def hr_view(self) -> LayerView:
        return self._create_view(self.regions, self.get_layer)

    @cached_property
    def lr_view(self) -> LayerView:
        return self._create_view(RegionMap(self.regions.labels, 1), self.get_lr_layer)

    def _create_view(self, regions: RegionMap, get_layer: Callable[[int], ImageArray]) -> LayerView:
        view = LayerView(regions, {})
        get_layer_once = cache(get_layer)
        for node in range(self.graph.node_count) if self.copies_patches else ():
            patches = self.find_changed_patches(node, regions, get_layer_once)
            view.patches[node] = patches and [patches[region] for region in range(len(regions))]
        return view

    def find_changed_patches(
        self, node: int, regions: RegionMap, get_layer: Callable[[int], ImageArray]
    ) -> Patches | None:
        """Returns None if `node` shows what its parent does: bicubic, or any upscaler at LR size or in routing."""
        layer = get_layer(node)
        parent_layer = get_layer(self.graph.parents[node])
        if layer is parent_layer or np.array_equal(layer, parent_layer):
            return None
        return Patches(layer, regions)

    def get_features(self, node: int) -> NDArray[np.float32]:
        """Returns the features "region", "surroundings", "area" and "remaining_area" at an inner `node`.

        There is one row for each region, and a last row of zeros for the end of the episode.
        """
        if (features := self._features.get(node)) is None:
            areas = np.array(self.regions.sizes) / self.regions.labels.size
            features = np.zeros((len(areas) + 1, 2 * SPECTRAL_FEATURE_COUNT + 2), np.float32)
            features[:-1, :-2] = self._pooling.compute_features(self.get_lr(node))
            features[:-1, -2] = np.log(areas * len(areas)).clip(-FEATURE_BOUND, FEATURE_BOUND)
            features[:-1, -1] = areas[::-1].cumsum()[::-1]
            self._features[node] = features
        return features

    @cached_property
    def _pooling(self) -> SpectralPooling:
        return SpectralPooling(self.regions)

    def compose(self, actions: Iterable[int]) -> ImageArray:
        """Returns the image after an episode's first `actions`, as (height, width, 3)."""
        scale = self.regions.scale
        planes = self.get_layer(self.graph.root).copy()
        words = view_as_words(planes, scale)
        for region, node in dict(self.graph.traverse(actions)).items():
            rgb_indices, _ = self.regions.pixel_indices[region]
            words[rgb_indices] = Patches(self.get_layer(node), self.regions)[region]
        return np.asarray(cv2.merge(list(planes)))
