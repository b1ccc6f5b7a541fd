"""Distillation targets."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from sr_zoo.devices import autocast
from sr_zoo.models.fusion import Fusion
from sr_zoo.models.registry import load
from sr_zoo.models.upscaler import Bicubic
from sr_zoo.training.config import TrainingConfig
from sr_zoo.typing import Precision


class Teacher:
    """A trained model whose outputs replace the HR patches.

    Raises:
        ValueError: The model lacks one of `config.scale`, or is not a single network.
    """

    def __init__(self, name: str, config: TrainingConfig, device: torch.device, precision: Precision) -> None:
        self._models = {scale: load(name, scale, device=device, precision=precision) for scale in sorted(config.scale)}
        self._modules: dict[int, Callable[[Tensor], Tensor]] = {}
        for scale, model in self._models.items():
            if isinstance(model, Bicubic | Fusion):
                raise ValueError(f"teacher must be a single network, got {name!r}")
            self._modules[scale] = torch.compile(model.module, dynamic=False) if config.compile else model.module
        models = self._models.values()
        self.faithful = all(model.faithful for model in models)
        self.weights_hashes = [model.compute_weights_hash() for model in models]
        self.training_image_hashes = {identifier for model in models for identifier in model.training_image_hashes}

    @torch.no_grad()
    def compute_target(self, lr: Tensor, scale: int) -> Tensor:
        """Return the teacher's output for `lr`, in float32 and clamped to [0, 1]."""
        model = self._models[scale]
        with autocast(model.precision, model.device):
            return self._modules[scale](lr).float().clamp(0, 1)
