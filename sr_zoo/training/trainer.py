"""The state of a supervised training run, and one update of it."""

from __future__ import annotations

__lazy_modules__ = ["sr_zoo.training.objectives.adversarial"]

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sr_zoo.data.image_set import ImageSet
from sr_zoo.devices import describe_device
from sr_zoo.imaging.degradation import Degradation, StackedDegradation, ZonedDegradation
from sr_zoo.metrics.psnr import compute_psnr
from sr_zoo.models.cpu_kernels import select_kernels
from sr_zoo.models.upscaler import Upscaler
from sr_zoo.models.weights_file import Weights
from sr_zoo.networks.mrdn import MRDN
from sr_zoo.presets import Design, build_network
from sr_zoo.soap import SOAP
from sr_zoo.training.config import TrainingConfig
from sr_zoo.training.cuda_graph import CudaGraphFunction
from sr_zoo.training.diagnostics import compute_dead_unit_fraction
from sr_zoo.training.distributed import average_gradients, get_rank, get_world_size
from sr_zoo.training.objectives.adversarial import AdversarialObjective, PerceptualObjective
from sr_zoo.training.objectives.pixel import ChainObjective, MixtureObjective, Objective
from sr_zoo.training.objectives.teacher import Teacher
from sr_zoo.training.patch_sampler import Batch, PatchSampler
from sr_zoo.training.recipe import Recipe
from sr_zoo.training.schedule import set_learning_rate

ZONE_DEGRADATIONS: dict[str | None, Degradation] = {
    "all": ZonedDegradation(),
    "specialists": ZonedDegradation(),
    "stacked": StackedDegradation(),
    "tools": StackedDegradation(),
}
DIAGNOSTIC_PATCH_COUNT = 16


class Trainer:
    """Holds the network, the optimizer and the data. One step is `compute_gradients`, then `apply_gradients`.

    Attributes:
        step: The number of updates so far.
        seconds: The time spent on them, without validation, checkpoints and compilation.
        scores: The latest validation PSNR, by name.
        inherited: The `history`, `terms` and `training_image_hashes` of the initial weights.
    """

    def __init__(self, config: TrainingConfig, design: Design, recipe: Recipe, device: torch.device) -> None:
        self.config = config
        self.design = design
        self.recipe = recipe
        self.device = device
        self.step = 0
        self.seconds = 0.0
        self.scores: dict[str, float] = {}
        self.inherited: dict[str, Any] = {"history": [], "terms": "", "training_image_hashes": []}

        self._network_scales = sorted({config.get_network_scale(scale) for scale in config.scale})
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(config.seed)
            self.network = build_network(design, max(self._network_scales))
            self.objective = self._build_objective()
        if not set(self._network_scales) <= set(self.network.scales):
            raise ValueError(f"one {config.model} does not support all of scale={config.scale}: train each separately")
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._parameters = list(self.network.parameters())
        optimizer_class = SOAP if recipe.is_fast else torch.optim.Adam
        self.optimizer = optimizer_class(self._parameters, lr=recipe.learning_rate, weight_decay=recipe.weight_decay)
        self.teacher = Teacher(config.teacher, config, device, recipe.precision) if config.teacher else None

        patch_sizes = dict(zip(recipe.scales, recipe.patch_sizes, strict=True))
        max_hr_size = max(scale * size for scale, size in patch_sizes.items())
        images = ImageSet.open(config.images, config.lr_images or None)
        self.images = images.exclude_smaller_than(max_hr_size // 2, "half a training patch")
        self._image_identifiers = self.images.identifiers
        self._validation_images = ImageSet.open(config.validation) if config.validation else None
        self._degradation = ZONE_DEGRADATIONS.get(config.zones)
        self._sampler = PatchSampler(self.images, patch_sizes, device, self._degradation, config.zones == "tools")

        self._compute_loss = self.objective.compute_loss
        if config.compile:
            self._compute_loss = torch.compile(self.objective.compute_loss, dynamic=False)
        self._uncompiled_scales = set(config.scale) if config.compile else set()
        self._backward_passes = {scale: CudaGraphFunction(partial(self._run_backward, scale)) for scale in config.scale}

    def _build_objective(self) -> Objective:
        config = self.config
        if config.objective != "pixel":
            feature_class = PerceptualObjective if config.objective == "perceptual" else AdversarialObjective
            return feature_class(config.features, config.objective_weight, self.device, self.recipe.precision)
        pixel_class = {"specialists": MixtureObjective, "tools": ChainObjective}.get(config.zones or "", Objective)
        return pixel_class(self.device, favour_luma=self.recipe.is_fast)

    @contextmanager
    def _count_time(self) -> Iterator[None]:
        start_time = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - start_time

    def compute_gradients(self) -> None:
        """Compute the gradients on this step's batch. Every process samples the global batch and keeps its shard."""
        rng = np.random.default_rng([self.config.seed, self.recipe.sampler_offset + self.step])
        scale = self.recipe.select_scale(self.step, rng)
        world_size = get_world_size()
        with self._count_time():
            batch = self._sampler.sample_batch(scale, self.recipe.batch_size * world_size, rng, self.recipe.is_fast)
            shard = [tensor[get_rank() :: world_size] for tensor in batch]
        if scale in self._uncompiled_scales:
            self._backward_passes[scale](*shard)  # Compiles, outside the timed block.
            self._uncompiled_scales.remove(scale)
        with self._count_time():
            self._batch, self._sr, self._loss, gradients = self._backward_passes[scale](*shard)
            for parameter, gradient in zip(self._parameters, gradients, strict=True):
                parameter.grad = gradient
            average_gradients(self._parameters)

    def _run_backward(
        self, scale: int, lr: Tensor, target: Tensor, degradation_map: Tensor
    ) -> tuple[Batch, Tensor, Tensor, tuple[Tensor, ...]]:
        """Return the batch as trained on, the network's output, the loss and its gradients."""
        self.network.scale = self.config.get_network_scale(scale)
        lr = lr.contiguous(memory_format=torch.channels_last)
        with select_kernels(self.recipe.precision, self.device, allow_cpu_kernels=not self.config.compile):
            if self.teacher:
                target = self.teacher.compute_target(lr, scale)
            batch = Batch(lr, target, degradation_map)
            sr, loss = self._compute_loss(self.network, batch)
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        return batch, sr.detach(), loss.detach(), gradients

    def read_loss(self) -> float:
        """Return the loss of the last `compute_gradients`. This synchronizes with the GPU.

        Raises:
            FloatingPointError: The loss or a gradient is not finite.
        """
        with self._count_time():
            gradients = [parameter.grad for parameter in self._parameters if parameter.grad is not None]
            if not (self._loss + torch.nn.utils.get_total_norm(gradients)).isfinite():
                raise FloatingPointError(
                    f"the loss or its gradient became NaN or infinite by step {self.step}. The last finite checkpoint "
                    f"is in {self.config.output}: start from it with --init and a lower --learning-rate"
                )
            return self._loss.item()

    def apply_gradients(self, progress: float) -> None:
        """Update the parameters, at the learning rate for `progress`."""
        with self._count_time():
            learning_rate = self.recipe.compute_learning_rate(self.step, progress)
            set_learning_rate(self.optimizer, learning_rate)
            self.optimizer.step()
            self.objective.update_parameters(self._sr, self._batch, learning_rate)
            self.step += 1

    def _make_upscaler(self, network_scale: int) -> Upscaler:
        self.network.scale = network_scale
        return Upscaler(self.network, network_scale, context=8, device=self.device, precision=self.recipe.precision)

    def compute_validation_scores(self) -> dict[str, float]:
        """Update and return `scores`: the mean PSNR on the validation images at each scale."""
        if self._validation_images is None:
            return self.scores
        for scale in sorted(set(self.config.scale)):
            model = self._make_upscaler(self.config.get_network_scale(scale))
            rng = np.random.default_rng(0)
            values = []
            for index in range(len(self._validation_images)):
                lr, hr = self._validation_images.read_pair(index, scale)
                target = lr if self.config.zones == "tools" else hr
                if self._degradation is not None:
                    lr, _ = self._degradation(lr, rng)
                values.append(compute_psnr(model.upscale(lr), target, model.scale))
            self.scores[f"psnr_x{scale}"] = fmean(values)
        return self.scores

    def measure_dead_units(self) -> float:
        """Return the fraction of dead units on a fixed sample of training patches."""
        scale = self.config.scale[0]
        batch = self._sampler.sample_batch(scale, DIAGNOSTIC_PATCH_COUNT, np.random.default_rng(0), favour_detail=True)
        self.network.scale = self.config.get_network_scale(scale)
        return compute_dead_unit_fraction(self.network, batch.lr)

    def build_record(self, command: str) -> dict[str, Any]:
        """Return the fields of `Weights` that need no inference, with this run appended to the history."""
        config = self.config
        hardware = describe_device(self.device)
        run = {
            "command": command,
            "data": list(config.images),
            "images": len(self.images),
            "steps": self.step,
            "seconds": round(self.seconds),
            "hardware": hardware if get_world_size() == 1 else f"{get_world_size()} × {hardware}",
            "validation": self.scores,
        }
        scales = self._network_scales
        if isinstance(self.network, MRDN) and {2, 4} <= set(scales):
            scales = list(self.network.scales)  # The stages of these two scales also produce the others.
        image_hashes = {*self._image_identifiers, *self.inherited["training_image_hashes"]}
        faithful = config.objective == "pixel" and not (config.zones or config.lr_images)
        if self.teacher:
            image_hashes |= self.teacher.training_image_hashes
            faithful &= self.teacher.faithful
        return {
            "design": self.design,
            "scales": scales,
            "history": [*self.inherited["history"], run],
            "terms": config.terms or self.inherited["terms"],
            "faithful": faithful,
            "training_image_hashes": sorted(image_hashes),
        }

    def export_weights(self, command: str) -> Weights:
        """Return the current weights with their complete record."""
        weights = Weights(tensors=self.network.state_dict(), **self.build_record(command))
        weights.history[-1]["dead_unit_fraction"] = self.measure_dead_units()
        return replace(weights, macs={scale: self._make_upscaler(scale).macs_per_pixel for scale in weights.scales})

    def state_dict(self) -> dict[str, Any]:
        return {
            "network": self.network.state_dict(),
            "optimiser": self.optimizer.state_dict(),
            "objective": self.objective.state_dict(),
            "step": self.step,
            "seconds": self.seconds,
            "scores": self.scores,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self.optimizer.load_state_dict(state["optimiser"])
        self.objective.load_state_dict(state["objective"])
        self.step = state["step"]
        self.seconds = state["seconds"]
        self.scores = state["scores"]
