"""Running every chain of models on a batch of crops."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from sr_env.core.graph import ActionGraph
from sr_env.core.scene import ModelOutputs, compute_error_maps
from sr_env.dataset.crops import Crop
from sr_env.task import Task
from sr_zoo.imaging.resize import upsample
from sr_zoo.models.upscaler import Bicubic, Upscaler
from sr_zoo.typing import ImageArray

BATCH_PIXELS = 8 * 24 * 24
"""The LR pixels in one call of a model."""


class SceneBuilder:
    """Runs models on batches of one fixed size.

    The size of a batch can change an output pixel by one level, but its other members cannot. A partial batch is
    therefore padded, and no scene depends on which others were built with it.
    """

    def __init__(self, task: Task, models: Sequence[Upscaler], graph: ActionGraph) -> None:
        self._models = models
        self._graph = graph
        self._scale = task.scale
        self.batch_size = 1
        if task.crop:
            self.batch_size = max(1, min(BATCH_PIXELS // (task.crop // task.scale) ** 2, task.episodes))
        fingerprints = [model.compute_fingerprint() for model in models]
        self.settings = None if None in fingerprints else (fingerprints, self.batch_size)
        """All that decides the outputs beside the crop, or None if a model runs a user's code."""

    def build(self, crops: Sequence[Crop], on_progress: Callable[[float], object]) -> list[ModelOutputs]:
        """Returns the outputs of up to `batch_size` crops. The arguments of `on_progress` sum to their number."""
        graph = self._graph
        hr_height, hr_width = crops[0].hr.shape[:2]
        layers = [np.empty((graph.chain_count + 1, 3, hr_height, hr_width), np.uint8) for _ in crops]
        errors = [np.empty((graph.chain_count + 1, *crop.lr.shape[:2]), np.float32) for crop in crops]
        node_progress = len(crops) / graph.node_count

        padding = [crops[-1].lr] * (self.batch_size - len(crops))
        lr_batches = {graph.root: np.stack([crop.lr for crop in crops] + padding)}
        for node in range(graph.root + 1, graph.node_count):  # Numbered by depth, so a parent precedes its children.
            lr_batches[node] = self._run_model(node, lr_batches[graph.parents[node]])
            on_progress(node_progress)

        for node in range(graph.root + 1):
            lr_batch = lr_batches[graph.parents[node]]
            images: Sequence[ImageArray] | ImageArray
            if node == graph.root or isinstance(self._get_model(node), Bicubic):
                images = [upsample(lr, self._scale) for lr in lr_batch[: len(crops)]]
            else:
                images = self._run_model(node, lr_batch)
            for index, crop in enumerate(crops):
                cv2.split(images[index], list(layers[index][node]))
                errors[index][node] = compute_error_maps([images[index]], crop.hr, self._scale)[0]
            on_progress(node_progress)

        return [
            ModelOutputs(
                hr=crop.hr,
                lr_states=np.stack([lr_batch[index] for lr_batch in lr_batches.values()]),
                layers=layers[index],
                errors=errors[index],
                placement=np.array([*crop.box, crop.orientation]),
                annotations=crop.annotations,
                degradation_map=crop.degradation_map,
            )
            for index, crop in enumerate(crops)
        ]

    def _get_model(self, node: int) -> Upscaler:
        return self._models[self._graph.paths[node][-1]]

    def _run_model(self, node: int, lr_batch: ImageArray) -> ImageArray:
        """Runs the model that leads to `node`. A single image may be large, so it is tiled."""
        model = self._get_model(node)
        return model.upscale_batch(lr_batch) if self.batch_size > 1 else model.upscale_rgb(lr_batch[0])[None]
