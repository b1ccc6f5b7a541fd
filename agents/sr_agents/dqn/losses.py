"""The DQN's targets and losses, as pure functions of tensors."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

RANKING_WEIGHT = 3.0
"""The weight of the ranking term against the regression term."""
COMMON_ERROR_WEIGHT = 0.05
"""The weight of the error that all actions share against the differences between their errors."""


def compute_td_targets(rewards: Tensor, next_q: Tensor, next_masks: Tensor, discounts: Tensor) -> Tensor:
    """Return the Bellman targets `reward + discount × max(next_q)`.

    Args:
        rewards: shape (...).
        next_q: the target network's values of the next state, (..., actions).
        next_masks: the actions that the next state allows, (..., actions). Each row allows at least one.
        discounts: broadcastable to (...); 0 where there is no next state.
    """
    return rewards + discounts * next_q.masked_fill(~next_masks, -torch.inf).amax(-1)


def compute_td_loss(q: Tensor, actions: Tensor, targets: Tensor) -> Tensor:
    """Return the mean squared error of `q` (N, actions) at the `actions` (N,) that were taken."""
    return F.mse_loss(q.gather(1, actions[:, None])[:, 0], targets)


def center_gains(gains: Tensor, valid: Tensor) -> Tensor:
    """Subtract the median over the `valid` chains (last axis). No action changes it, so it only adds variance."""
    masked = gains.masked_fill(~valid, torch.nan)
    lower_median = masked.nanmedian(-1, keepdim=True).values
    upper_median = -(-masked).nanmedian(-1, keepdim=True).values
    return gains - (lower_median + upper_median) / 2


def compute_gain_loss(predicted: Tensor, targets: Tensor, valid: Tensor, weights: Tensor, temperature: float) -> Tensor:
    """Return a regression loss plus the cross-entropy between the softmax rankings of the chains.

    Args:
        predicted: net gains of shape (..., chains).
        targets: the true net gains, of the same shape.
        valid: the chains that count, of the same shape. Each row has at least one.
        weights: the weight of each row in the mean, (...).
        temperature: the difference in gain beyond which mostly the order of two chains matters.
    """
    regression = (F.smooth_l1_loss(predicted, targets, reduction="none") * valid).sum(-1) / valid.sum(-1)
    target_probabilities = (targets / temperature).masked_fill(~valid, -torch.inf).softmax(-1)
    log_probabilities = (predicted / temperature).masked_fill(~valid, -torch.inf).log_softmax(-1)
    ranking = -(target_probabilities * log_probabilities.masked_fill(~valid, 0)).sum(-1)
    return ((regression + RANKING_WEIGHT * ranking) * weights).sum() / weights.sum()


def compute_planner_loss(q: Tensor, targets: Tensor, valid: Tensor) -> Tensor:
    """Return the variance of each row's errors, plus a small multiple of their squared mean.

    A row holds the alternatives in one situation. Their differences decide the action, and are small beside the noise
    that they share.

    Args:
        q: shape (N, alternatives).
        targets: of the same shape.
        valid: the alternatives that count, of the same shape. Each row has at least one.
    """
    weights = valid / valid.sum(1, keepdim=True)
    errors = q - targets
    common_errors = (errors * weights).sum(1)
    variances = ((errors - common_errors[:, None]).square() * weights).sum(1)
    return variances.mean() + COMMON_ERROR_WEIGHT * common_errors.square().mean()
