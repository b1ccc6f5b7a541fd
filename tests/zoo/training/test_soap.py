import copy

import pytest
import torch

from sr_zoo.soap import SOAP


def run_steps(optimizer, parameter, gradients):
    for gradient in gradients:
        parameter.grad = gradient
        optimizer.step()


def test_bias_follows_adam_without_weight_decay():
    gradients = torch.randn(50, 7, generator=torch.Generator().manual_seed(0))
    actual = torch.ones(7)
    expected = torch.ones(7)
    run_steps(SOAP([actual], lr=0.01, weight_decay=0.5), actual, gradients)
    run_steps(torch.optim.Adam([expected], lr=0.01, betas=(0.9, 0.99), eps=1e-12), expected, gradients)
    torch.testing.assert_close(actual, expected)


def test_weight_decay_is_decoupled():
    weight = torch.full((2, 3, 3, 3), 2.0)
    run_steps(SOAP([weight], lr=0.1, weight_decay=0.5), weight, torch.zeros(3, 2, 3, 3, 3))
    torch.testing.assert_close(weight, torch.full_like(weight, 2 * 0.95**3))


@pytest.mark.parametrize("shape", [(4, 6), (4, 3, 3, 3), (2, 70, 3, 3)])
def test_bases_are_orthonormal_and_cover_each_axis(shape):
    weight = torch.zeros(shape)
    optimizer = SOAP([weight], lr=0.01)
    run_steps(optimizer, weight, torch.randn(45, *shape, generator=torch.Generator().manual_seed(0)))
    bases = [basis[0] for basis in optimizer.state[weight]["bases"]]
    expected_sizes = {(4, 6): [4, 6], (4, 3, 3, 3): [4, 27], (2, 70, 3, 3): [2, 9, 70]}[shape]
    assert [len(basis) for basis in bases] == expected_sizes
    for basis in bases:
        torch.testing.assert_close(basis.T @ basis, torch.eye(len(basis)), rtol=0, atol=1e-5)


def test_first_basis_vector_is_the_dominant_gradient_direction():
    generator = torch.Generator().manual_seed(0)
    direction = torch.tensor([1.0, 2, 2]) / 3
    gradients = direction[:, None] * torch.randn(80, 1, 5, generator=generator)
    gradients += 0.01 * torch.randn(80, 3, 5, generator=generator)
    weight = torch.zeros(3, 5)
    optimizer = SOAP([weight], lr=0.01)
    run_steps(optimizer, weight, gradients)
    assert abs(optimizer.state[weight]["bases"][0][0, :, 0] @ direction) > 0.999


def test_converges_faster_than_adam_on_correlated_inputs():
    generator = torch.Generator().manual_seed(0)
    inputs = torch.randn(256, 1, generator=generator) + 0.03 * torch.randn(256, 8, generator=generator)
    solution = torch.randn(4, 8, generator=generator)

    def compute_error(optimizer_class):
        weight = torch.zeros(4, 8, requires_grad=True)
        optimizer = optimizer_class([weight], lr=0.03)
        for step in range(400):
            optimizer.zero_grad()
            (inputs[step % 16 :: 16] @ (weight - solution).T).square().mean().backward()
            optimizer.step()
        return (weight - solution).norm().item()

    assert compute_error(SOAP) < 0.5 * compute_error(torch.optim.Adam)


def test_stacked_parameters_update_as_separate_ones_and_resume_exactly():
    gradients = torch.randn(10, 2, 4, 5, generator=torch.Generator().manual_seed(0))
    pair = [torch.zeros(4, 5), torch.zeros(4, 5)]
    optimizer = SOAP(pair, lr=0.01)
    for step, gradient_pair in enumerate(gradients):
        if step == 5:
            state = copy.deepcopy(optimizer.state_dict())
            optimizer = SOAP(pair, lr=0.01)
            optimizer.load_state_dict(state)
        pair[0].grad, pair[1].grad = gradient_pair
        optimizer.step()
    alone = torch.zeros(4, 5)
    run_steps(SOAP([alone], lr=0.01), alone, gradients[:, 1])
    torch.testing.assert_close(pair[1], alone, rtol=0, atol=1e-4)
