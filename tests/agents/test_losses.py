import math

import pytest
import torch
from torch import tensor

from sr_agents.dqn import losses


def test_td_target_is_the_reward_plus_the_discounted_best_unmasked_value():
    next_q = tensor([[1.0, 4.0, 2.0]] * 3)
    masks = tensor([[True, True, True], [True, False, True], [True, True, True]])
    targets = losses.compute_td_targets(tensor([1.0, 1.0, -3.0]), next_q, masks, tensor([0.5, 0.5, 0.0]))
    assert targets.tolist() == [3.0, 2.0, -3.0]


def test_td_loss_and_its_gradient_involve_only_the_taken_actions():
    q = tensor([[1.0, 5.0], [2.0, 7.0]], requires_grad=True)
    loss = losses.compute_td_loss(q, tensor([1, 0]), tensor([2.0, 3.0]))
    loss.backward()
    assert loss.item() == (3**2 + 1**2) / 2
    assert q.grad.tolist() == [[0, 3], [-1, 0]]


def test_gains_are_centered_on_the_median_of_the_valid_chains():
    gains = tensor([[1.0, 2.0, 4.0, 9.0]] * 2)
    valid = tensor([[True] * 4, [True, True, True, False]])
    assert losses.center_gains(gains, valid).tolist() == [[-2, -1, 1, 6], [-1, 0, 2, 7]]


def test_gain_loss_is_the_weighted_sum_of_regression_and_ranking():
    # Row 0: equal predictions give a cross-entropy of ln 2; the errors 0 and 0.6 give a Huber mean of 0.09.
    # Row 1: exact predictions with the probabilities 1/4 and 3/4. The third chain is invalid in both.
    gap = 0.3 * math.log(3)
    predicted = tensor([[0.0, 0.0, 50.0], [0.0, gap, -7.0]], requires_grad=True)
    targets = tensor([[0.0, 0.6, 0.0], [0.0, gap, 99.0]])
    loss = losses.compute_gain_loss(predicted, targets, tensor([[True, True, False]] * 2), tensor([3.0, 1.0]), 0.3)
    entropy = -(0.25 * math.log(0.25) + 0.75 * math.log(0.75))
    assert loss.item() == pytest.approx((3 * (0.09 + 3 * math.log(2)) + 3 * entropy) / 4)
    loss.backward()
    assert torch.allclose(predicted.grad[1], torch.zeros(3), atol=1e-6)
    assert predicted.grad[0, 2] == 0


def test_planner_loss_weights_differences_above_the_common_error():
    q = tensor([[3.0, 5.0, 100.0], [2.0, 2.0, 2.0]])
    valid = tensor([[True, True, False], [True] * 3])
    # The rows' variances are 1 and 0, and their means 4 and 2.
    expected = (1 + 0) / 2 + 0.05 * (16 + 4) / 2
    assert losses.compute_planner_loss(q, torch.zeros(2, 3), valid).item() == pytest.approx(expected)
