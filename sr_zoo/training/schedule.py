"""Learning-rate schedules."""

from __future__ import annotations

import torch

WARMUP_STEPS = 50
HALVING_INTERVAL = 200_000


def compute_linear_decay(step: int, progress: float, decay_fraction: float) -> float:
    """Return the factor of the `fast` recipe: a warm-up, then 1, then a linear decay over the last `decay_fraction`."""
    warmup = min(1, (step + 1) / WARMUP_STEPS)
    decay = min(1, (1 - progress) / decay_fraction) if decay_fraction else 1
    return warmup * decay


def compute_step_decay(step: int) -> float:
    """Return the factor of the `paper` recipe, which halves every `HALVING_INTERVAL` steps."""
    return 0.5 ** (step // HALVING_INTERVAL)


def set_learning_rate(optimizer: torch.optim.Optimizer, learning_rate: float) -> None:
    """Set the learning rate of all parameter groups."""
    for group in optimizer.param_groups:
        group["lr"] = learning_rate
