"""Everything expensive about an episode. A scene never changes, so environments share it."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from sr_env.core.budget import CostModel
from sr_env.core.layers import LayerSource
from sr_env.core.regions import RegionMap
from sr_env.segment import Labels
from sr_zoo.imaging.resize import upsample
from sr_zoo.imaging.tiling import Box
from sr_zoo.metrics.luma import LUMA_WEIGHTS
from sr_zoo.typing import ImageArray

type Table = NDArray[np.float64]

MAX_COPIED_REGIONS = 64
MAX_COPIED_PIXELS = 128 * 128
"""Beyond either limit, a copy of a scene's patches would take more memory and time than it saves."""


@dataclass(frozen=True)
class ModelOutputs:
    """The read-only arrays of a scene that do not depend on its regions."""

    hr: ImageArray
    lr_states: ImageArray
    """The LR image at the root and at each later inner node, as (inner nodes, LR height, LR width, 3)."""
    layers: ImageArray
    """Each chain's output, and then bicubic's for the root, as (chains + 1, 3, height, width)."""
    errors: NDArray[np.float32]
    """`compute_error_maps` of the leaves and the root, as (chains + 1, LR height, LR width)."""
    placement: NDArray[np.int64]
    """The crop's top, left, bottom and right in the HR image, and then its orientation."""
    annotations: ImageArray | None = None
    degradation_map: ImageArray | None = None

    def __post_init__(self) -> None:
        for array in self.get_arrays().values():
            array.flags.writeable = False

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelOutputs, tuple(vars(self).values())

    def get_arrays(self) -> dict[str, NDArray[Any]]:
        return {name: array for name, array in vars(self).items() if array is not None}

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.get_arrays().values())


class Scene(LayerSource):
    """An LR image, its HR original, its regions, and the result of each chain of models.

    Without tools, a chain is one model. All arrays are read-only.

    Attributes:
        lr, hr, bicubic: (height, width, 3).
        chains: the actions of each complete chain. They are the columns of `outputs`, `mse` and `costs`.
        outputs: each chain applied to the whole of `lr`.
        labels: the regions at HR size, numbered in step order.
        areas: each region's share of the image.
        mse: (regions, chains), on luma. `bicubic_mse` has bicubic's, whether or not it is among the models.
        image_mse: (regions, chains + 1): what each adds to the whole image's MSE. The last column is bicubic's.
        costs: each chain's cost.
        image_name, crop_box, orientation: `hr` is `apply_orientation(image[crop_box.to_slices()], orientation)`.
        annotations: the integer labels of `hr`'s pixels, or None.
        degradation_map: each LR pixel's degradation. It is 0 where there is none, and None for a user's function.
    """

    def __init__(self, model_outputs: ModelOutputs, labels: Labels, cost_model: CostModel, image_name: str) -> None:
        self.hr = model_outputs.hr
        self.lr = model_outputs.lr_states[0]
        self.scale = len(self.hr) // len(self.lr)
        super().__init__(cost_model.graph, RegionMap(_freeze(labels), self.scale))
        self.copies_patches = self.hr.size // 3 <= MAX_COPIED_PIXELS and len(self.regions) <= MAX_COPIED_REGIONS
        self.model_outputs = model_outputs
        self.cost_model = cost_model
        self.layers = model_outputs.layers
        self.costs = _freeze(np.array(cost_model.chain_costs))

        self.image_name = image_name
        *edges, self.orientation = model_outputs.placement.tolist()
        self.crop_box = Box(*edges)
        self.annotations = model_outputs.annotations
        self.degradation_map = model_outputs.degradation_map

        self.areas = _freeze(np.array(self.regions.sizes) / labels.size)
        mse = _freeze(self.average_by_region(model_outputs.errors))
        self.mse = mse[:, :-1]
        self.bicubic_mse = mse[:, -1]
        # PSNR excludes `scale` pixels at each border, which is one LR pixel.
        inner_labels = labels[1:-1, 1:-1]
        inner_sums = self._sum_by_region(inner_labels, model_outputs.errors[:, 1:-1, 1:-1])
        self.image_mse = _freeze(inner_sums / inner_labels.size)
        self.reward_terms: weakref.WeakKeyDictionary[object, Any] = weakref.WeakKeyDictionary()
        """What each reward has precomputed for this scene."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Scene, (self.model_outputs, self.regions.labels, self.cost_model, self.image_name)

    def __deepcopy__(self, memo: object) -> Scene:
        return self

    @property
    def chains(self) -> list[tuple[int, ...]]:
        return list(self.graph.chains)

    @property
    def outputs(self) -> ImageArray:
        return self.layers[: self.graph.chain_count].transpose(0, 2, 3, 1)

    @property
    def bicubic(self) -> ImageArray:
        return self.get_layer(self.graph.root).transpose(1, 2, 0)

    @cached_property
    def labels(self) -> Labels:
        return _freeze(self.regions.labels.repeat(self.scale, 1).repeat(self.scale, 0))

    @property
    def nbytes(self) -> int:
        """An estimate of the memory beside `model_outputs`, once the scene has been played."""
        hr_pixel_count = self.hr.size // 3
        region_count = len(self.regions)
        inner_node_count = len(self.model_outputs.lr_states)
        if self.copies_patches:
            image_bytes = (self.graph.node_count - 1) * (self.hr.size + 130 * region_count)
        else:
            image_bytes = (inner_node_count - 1) * self.hr.size  # The tool states' layers.
        feature_bytes = 460 * inner_node_count * region_count + 32 * self.regions.labels.size
        index_bytes = (4 + 24 // self.scale + 1) * hr_pixel_count  # `labels`, word indices and LR labels.
        table_bytes = (1000 + 32 * self.graph.node_count) * region_count
        return max(image_bytes, feature_bytes) + index_bytes + table_bytes + 4000

    def get_lr(self, node: int) -> ImageArray:
        return self.model_outputs.lr_states[self.graph.get_inner_node(node) - self.graph.root, :]

    def get_layer(self, node: int) -> ImageArray:
        if node <= self.graph.root:
            return self.layers[node, :]
        return np.ascontiguousarray(upsample(self.get_lr(node), self.scale).transpose(2, 0, 1))

    def average_by_region(self, maps: NDArray[Any]) -> Table:
        """Returns the means of (count, LR height, LR width) `maps` in each region, as (regions, count)."""
        return self._sum_by_region(self.regions.labels, maps) / np.array(self.regions.sizes)[:, None]

    def _sum_by_region(self, labels: Labels, maps: NDArray[Any]) -> Table:
        flat_labels = labels.ravel().astype(np.intp)
        return np.array([np.bincount(flat_labels, values.ravel(), len(self.regions)) for values in maps]).T


def compute_error_maps(
    images: Sequence[ImageArray], hr: ImageArray, scale: int, pixel_weights: NDArray[np.float32] | None = None
) -> NDArray[np.float32]:
    """Returns each image's mean squared luma error under each LR pixel, as (images, LR height, LR width)."""
    lr_height = hr.shape[0] // scale
    lr_width = hr.shape[1] // scale
    error_maps = np.empty((len(images), lr_height, lr_width), np.float32)
    for image, error_map in zip(images, error_maps, strict=True):
        luma_difference = cv2.transform(cv2.subtract(image, hr, dtype=cv2.CV_32F), LUMA_WEIGHTS[None])
        squared_errors = luma_difference * luma_difference
        if pixel_weights is not None:
            squared_errors = squared_errors * pixel_weights
        cv2.resize(squared_errors, (lr_width, lr_height), error_map, interpolation=cv2.INTER_AREA)
    return error_maps


def _freeze[T: np.generic](array: NDArray[T]) -> NDArray[T]:
    array.flags.writeable = False
    return array
