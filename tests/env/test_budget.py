import math
from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sb3_contrib import MaskablePPO
from torch import nn

import sr_zoo
from helpers import play_episode
from sr_env.core.budget import CostModel
from sr_env.core.graph import ActionGraph
from sr_zoo.models.cost import get_cost_unit


@given(budget=st.sampled_from([0, 0.01, 0.03, 0.08]), actions=st.lists(st.integers(0, 2), min_size=16, max_size=16))
def test_no_episode_exceeds_its_budget(make_env, budget, actions):
    env = make_env("SRRegionBudget-v0", budget=budget)
    _, info = env.reset(seed=actions[0])
    scene = env.scene
    spent = 0
    for region, action in enumerate(actions):
        is_affordable = spent + scene.areas[region] * scene.costs <= budget + 1e-12
        assert info["action_mask"].tolist() == env.action_masks().tolist() == is_affordable.tolist()
        observation, _, _, _, info = env.step(action)
        assert info["fallback"] == (not is_affordable[action])
        resolved_action = action * is_affordable[action]
        mask = scene.labels == region
        assert np.array_equal(env.picture[mask], scene.outputs[resolved_action][mask])
        spent += scene.areas[region] * scene.costs[resolved_action]
        if region < 15:
            share = (budget - spent) / scene.areas[region + 1 :].sum() / max(env.model_costs)
            assert np.abs(observation[4] - min(255.0, 255 * share)).max() <= 1.001
    assert info["cost"] == pytest.approx(spent)
    assert info["cost"] <= budget


@given(macs=st.integers(0, 10**7), remaining_macs=st.integers(0, 10**13), remaining_pixels=st.integers(0, 10**6))
def test_level_is_exact_for_integers_arrays_and_tensors(macs, remaining_macs, remaining_pixels):
    cost_model = CostModel(ActionGraph([False, False]), [0, macs], unit=1000, budget=1)
    expected = 0
    if remaining_pixels:
        expected = min(255, math.floor(255 * Fraction(remaining_macs, remaining_pixels * max(macs, 1))))
    for convert in (int, np.array, torch.tensor):
        assert cost_model.compute_level(convert(remaining_macs), convert(remaining_pixels)) == expected


@pytest.mark.parametrize("budget", [1, 1e30])
def test_budget_of_one_pays_for_a_unit_cost_everywhere(make_env, budget):
    model = sr_zoo.Upscaler(nn.Upsample(scale_factor=4), 4, macs_per_pixel=get_cost_unit(4))
    env = make_env("SRRegionBudget-v0", models=["bicubic", model], budget=budget, regions=13)
    assert play_episode(env, [1] * 13)[2]["cost"] == 1


def test_action_space_samples_from_the_info_mask(make_env):
    env = make_env("SRRegionBudget-v0", budget=0)
    _, info = env.reset(seed=0)
    assert {env.action_space.sample(mask=info["action_mask"]) for _ in range(10)} == {0}
    assert env.action_masks().dtype == bool


@pytest.mark.parametrize("task", ["SRRegionBudget-v0", "SRRegionChain-v0"])
def test_maskable_ppo_never_falls_back(make_env, task):
    infos = []
    model = MaskablePPO("MlpPolicy", make_env(task, budget=0.01, observation="features"), n_steps=64, n_epochs=1)
    model.learn(64, lambda local_variables, _: infos.extend(local_variables["infos"]) or True)
    assert not all(info["action_mask"].all() for info in infos)
    assert not any(info["fallback"] for info in infos)
