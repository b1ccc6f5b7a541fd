"""Measurements of a network's health during training."""

from __future__ import annotations

from contextlib import ExitStack

import torch
from torch import Tensor, nn

from sr_zoo.networks.layers import ACTIVATIONS

MIN_ACTIVE_FRACTION = 0.001


@torch.no_grad()
def compute_dead_unit_fraction(network: nn.Module, lr: Tensor) -> float:
    """Return the fraction of ReLU and SiLU channels whose input is positive on under 0.1% of the pixels of `lr`.

    A layer that the network applies several times counts once for each application.
    """
    is_dead: list[bool] = []

    def record_activity(_: nn.Module, inputs: tuple[Tensor]) -> None:
        active_fractions = (inputs[0] > 0).float().mean((0, 2, 3))  # (channels,)
        is_dead.extend((active_fractions < MIN_ACTIVE_FRACTION).tolist())

    with ExitStack() as hooks:
        for layer in network.modules():
            if type(layer) in ACTIVATIONS.values():
                hooks.enter_context(layer.register_forward_pre_hook(record_activity))
        network(lr)
    return sum(is_dead) / max(len(is_dead), 1)
