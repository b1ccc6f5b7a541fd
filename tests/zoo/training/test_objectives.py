from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from sr_zoo.networks.toolbox import Toolbox
from sr_zoo.training.diagnostics import compute_dead_unit_fraction
from sr_zoo.training.objectives.pixel import ChainObjective, Objective
from sr_zoo.training.objectives.vgg import VGGFeatures
from sr_zoo.training.patch_sampler import Batch
from sr_zoo.training.recipe import resolve_recipe

CPU = torch.device("cpu")


def test_pixel_loss_is_l1_plus_optionally_the_luma_error():
    errors = torch.tensor([0.3, -0.6, 0.0]).view(1, 3, 1, 1).expand(2, 3, 4, 4)
    assert Objective(CPU).compute_pixel_loss(errors).item() == pytest.approx(0.3)
    expected = 0.3 * 0.3 + abs(0.299 * 0.3 - 0.587 * 0.6)
    assert Objective(CPU, favour_luma=True).compute_pixel_loss(errors).item() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("degradation_bits", "expected"), [(0b000, 15 * 0.01), (0b010, 1 + 14 * 0.01), (0b111, 1 + 5 * 0.3 + 9 * 0.01)]
)
def test_chain_loss_weights_the_chains_that_match(degradation_bits, expected):
    toolbox = Toolbox([nn.Identity()] * 3)  # All 15 chains have an error of 1.
    batch = Batch(torch.zeros(1, 3, 2, 2), torch.ones(1, 3, 2, 2), torch.full((1, 2, 2), degradation_bits))
    assert ChainObjective(CPU).compute_loss(toolbox, batch)[1].item() == pytest.approx(expected)


def test_vgg_features_precede_the_last_activation(vgg):
    layers, path = vgg
    image = torch.rand(1, 3, 8, 8)
    mean = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
    std = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)
    assert torch.allclose(VGGFeatures(path)(image), layers[:-1]((image - mean) / std), atol=1e-6)


@pytest.mark.parametrize("activation", [nn.ReLU(inplace=True), nn.SiLU(inplace=True)])
def test_dead_units_are_active_on_under_a_thousandth_of_the_pixels(activation):
    features = -torch.ones(1, 4, 50, 40)
    features[0, 1, 0, :1] = 1
    features[0, 2, 0, :3] = 1
    features[0, 3] = 1
    assert compute_dead_unit_fraction(nn.Sequential(activation), features) == 0.5


@pytest.mark.parametrize(
    ("options", "step", "progress", "expected"),
    [
        ({}, 4, 0, 0.1),
        ({}, 500, 0.75, 0.25),
        ({"decay_fraction": 0.2}, 500, 0.75, 1),
        ({"decay_fraction": 0.2}, 500, 0.95, 0.25),
        ({"decay_fraction": 0}, 500, 0.99, 1),
        ({"recipe": "paper"}, 400_000, 0.99, 0.25),
    ],
)
def test_learning_rate_schedule(config, options, step, progress, expected):
    recipe = resolve_recipe(replace(config, learning_rate=1, **options), CPU)
    assert recipe.compute_learning_rate(step, progress) == pytest.approx(expected)


def test_mdcn_paper_recipe_draws_scales_at_random_with_48_hr_pixels(config):
    recipe = resolve_recipe(replace(config, model="mdcn", recipe="paper", scale=(2, 3, 4), patch=None), CPU)
    assert recipe.patch_sizes == [24, 16, 12]
    scales = np.array([recipe.select_scale(step, np.random.default_rng(step)) for step in range(300)])
    assert np.bincount(scales)[2:] == pytest.approx([100] * 3, abs=25)
    assert (scales[1:] == scales[:-1]).mean() == pytest.approx(1 / 3, abs=0.1)
