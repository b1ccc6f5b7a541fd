"""SOAP, the optimizer of the default training recipe.

Stable-Baselines3 archives pickle the path `sr_zoo.soap.SOAP`, and checkpoints store the keys of its state.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MAX_JOINT_FAN_IN = 600
"""A convolution with a larger fan-in gets separate bases for its input channels and its taps, which is cheaper."""
COVARIANCE_INTERVAL = 4
"""Steps between updates of the gradient covariances."""
CPU_REFRESH_INTERVAL = 40
"""Steps between updates of the eigenbases."""
GPU_REFRESH_INTERVAL = 256
"""The same on a GPU, where the QR factorizations cost as much as tens of steps."""
MAX_UPDATE = 3.0
"""Bound on the rotated Adam update: just after a refresh, the two moments can disagree about a direction."""


class SOAP(torch.optim.Optimizer):
    """Adam in the eigenbases of each layer's gradient covariances (Vyas et al., 2024).

    Neighbouring pixels are strongly correlated, so low frequencies dominate a convolution's gradient. The rotation
    gives the high frequencies, which super-resolution has to restore, their own step size. Biases get plain Adam.
    Parameters of equal shape form a group and are updated as one stack, so every parameter needs a gradient.

    Args:
        parameters: The tensors to optimize.
        lr: The learning rate.
        weight_decay: Decoupled weight decay, applied to all parameters but biases.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float = 0.0) -> None:
        parameters_by_shape = defaultdict(list)
        for parameter in parameters:
            parameters_by_shape[parameter.shape].append(parameter)
        groups = [{"params": group} for group in parameters_by_shape.values()]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay, "betas": (0.9, 0.99)})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Update the parameters from their gradients."""
        for group in self.param_groups:
            parameters = [_to_channels_last(parameter) for parameter in group["params"]]
            gradients = torch.stack([_to_channels_last(parameter.grad) for parameter in group["params"]])
            state = self.state[group["params"][0]]
            update = _compute_update(_merge_axes(gradients), state, *group["betas"])
            if gradients.ndim > 2:
                torch._foreach_mul_(parameters, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(parameters, update.view(gradients.shape).unbind(), alpha=-group["lr"])


def _to_channels_last(tensor: Tensor) -> Tensor:
    """View a convolution weight as (outputs, height, width, inputs), its memory order during training."""
    return tensor.permute(0, 2, 3, 1) if tensor.ndim == 4 else tensor


def _merge_axes(stack: Tensor) -> Tensor:
    """Reshape (stack, outputs, height, width, inputs) so that every axis after the first gets one basis."""
    if stack.ndim <= 3:
        return stack
    fan_in = stack[0, 0].numel()
    if fan_in <= MAX_JOINT_FAN_IN:
        return stack.flatten(2)  # (stack, outputs, fan_in)
    return stack.flatten(2, -2)  # (stack, outputs, taps, inputs)


def _initialize_state(gradient: Tensor, state: dict[str, Any]) -> None:
    stack_size = len(gradient)
    axis_lengths = gradient.shape[1:] if gradient.ndim > 2 else ()
    state["count"] = 0
    state["mean"] = torch.zeros_like(gradient)
    state["square"] = torch.zeros_like(gradient)
    state["covariances"] = [gradient.new_zeros(stack_size, length, length) for length in axis_lengths]
    state["bases"] = [torch.eye(length, device=gradient.device).repeat(stack_size, 1, 1) for length in axis_lengths]


def _compute_update(gradient: Tensor, state: dict[str, Any], beta1: float, beta2: float) -> Tensor:
    """Advance `state` by one step, and return the update for a learning rate of 1."""
    if not state:
        _initialize_state(gradient, state)
    state["count"] += 1
    step = state["count"]

    refresh_interval = GPU_REFRESH_INTERVAL if gradient.is_cuda else CPU_REFRESH_INTERVAL
    is_early_power_of_two = step < refresh_interval and step.bit_count() == 1
    is_refresh_step = step % refresh_interval == 0 or is_early_power_of_two
    if is_refresh_step or step % COVARIANCE_INTERVAL == 0:
        for axis, covariance in enumerate(state["covariances"], 1):
            rows = gradient.movedim(axis, 1).flatten(2)  # (stack, axis length, other axes)
            covariance.baddbmm_(rows, rows.mT, beta=0.97, alpha=0.03)
    if is_refresh_step:
        _refresh_bases(state, damping=1e-7 + 0.03 / step**2)

    rotated = _rotate_axes(gradient, state["bases"])
    state["mean"].lerp_(rotated, 1 - beta1)
    state["square"].mul_(beta2).addcmul_(rotated, rotated, value=1 - beta2)
    update = (state["mean"] / state["square"].sqrt().add_(1e-12)).clamp_(-MAX_UPDATE, MAX_UPDATE)
    update *= (1 - beta2**step) ** 0.5 / (1 - beta1**step)
    return _rotate_axes(update, [basis.mT for basis in state["bases"]])


def _rotate_axes(stack: Tensor, bases: list[Tensor]) -> Tensor:
    """Multiply each axis after the first by its basis."""
    for basis in bases:
        # The product rotates axis 1 and moves it last, so the axes end in their original order.
        stack = torch.bmm(stack.flatten(2).mT, basis).view(len(stack), *stack.shape[2:], -1)
    return stack


def _refresh_bases(state: dict[str, Any], damping: float) -> None:
    """Apply one step of power iteration to each basis, and express the moments in the new bases."""
    mean = _rotate_axes(state["mean"], [basis.mT for basis in state["bases"]])
    for axis, (basis, covariance) in enumerate(zip(state["bases"], state["covariances"], strict=True)):
        trace = covariance.diagonal(0, 1, 2).sum(1).clamp(min=1e-30)
        # Without damping, rounding errors would determine the directions that have had no gradient yet.
        product = covariance @ basis / trace[:, None, None] + damping * basis
        eigenvalues = (product * basis).sum(1)  # (stack, axis length)
        order = eigenvalues.argsort(descending=True)
        state["bases"][axis] = torch.linalg.qr(product.take_along_dim(order[:, None], 2)).Q.contiguous()
        index_shape = [len(order), *(-1 if other == axis else 1 for other in range(mean.ndim - 1))]
        state["square"] = state["square"].take_along_dim(order.view(index_shape), axis + 1)
    state["mean"] = _rotate_axes(mean, state["bases"])
