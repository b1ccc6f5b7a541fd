"""The hyperparameters that a recipe supplies for the options that a configuration leaves unset."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from sr_zoo.training.config import TrainingConfig
from sr_zoo.training.schedule import compute_linear_decay, compute_step_decay
from sr_zoo.typing import Precision

MDCN_HR_PATCH_SIZE = 48


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Resolved hyperparameters. A run stores them, so it resumes unchanged after the defaults change."""

    is_fast: bool
    """SOAP, linear decay, a luma-weighted loss and sampling by detail. Otherwise Adam, step decay and plain L1."""
    batch_size: int
    scales: list[int]
    patch_sizes: list[int]
    """The side of a patch in LR pixels, for each of `scales`."""
    learning_rate: float
    precision: Precision
    decay_fraction: float = 1.0
    weight_decay: float = 0.0
    randomize_scale: bool = False
    """Whether each step draws its scale at random. Otherwise the scales alternate."""
    sampler_offset: int = 0
    """The step count of the initial weights, so that a continued run does not repeat their batches."""

    def compute_learning_rate(self, step: int, progress: float) -> float:
        if self.is_fast:
            return self.learning_rate * compute_linear_decay(step, progress, self.decay_fraction)
        return self.learning_rate * compute_step_decay(step)

    def select_scale(self, step: int, rng: np.random.Generator) -> int:
        index = int(rng.integers(len(self.scales))) if self.randomize_scale else step % len(self.scales)
        return self.scales[index]


def resolve_recipe(config: TrainingConfig, device: torch.device, sampler_offset: int = 0) -> Recipe:
    """Return the hyperparameters of a new run."""
    is_fast = config.recipe == "fast"
    follows_mdcn_paper = not is_fast and config.model.startswith("mdcn")
    if is_fast:
        batch_size, patch_size = (32, 48) if device.type == "cuda" else (16, 24)
        learning_rate = 3e-4 if config.preset.startswith("paper") else 1.5e-3
    else:
        batch_size, patch_size = 16, 32
        learning_rate = 1e-4
    patch_sizes = [MDCN_HR_PATCH_SIZE // scale if follows_mdcn_paper else patch_size for scale in config.scale]
    return Recipe(
        is_fast=is_fast,
        batch_size=config.batch or batch_size,
        scales=list(config.scale),
        patch_sizes=[config.patch or size for size in patch_sizes],
        learning_rate=config.learning_rate or learning_rate,
        precision=config.precision or ("auto" if is_fast else "float32"),
        decay_fraction=config.decay_fraction,
        weight_decay=0.02 if is_fast else 0.0,
        randomize_scale=follows_mdcn_paper,
        sampler_offset=sampler_offset,
    )
