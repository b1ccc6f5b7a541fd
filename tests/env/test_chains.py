import gymnasium as gym
import numpy as np
import pytest

import sr_env
import sr_zoo
from helpers import compute_luma, compute_max_difference, compute_reference_psnr
from sr_env.core.graph import ActionGraph
from sr_zoo.imaging.resize import upsample


def test_graph_lists_every_order_of_distinct_tools():
    graph = ActionGraph([True, False, True])
    assert graph.chains == [(1,), (0, 1), (2, 1), (0, 2, 1), (2, 0, 1)]
    assert [region for region, _ in graph.traverse([2, 0, 1, 1, 0])] == [0, 0, 0, 1, 2]
    assert ActionGraph([True, True, True, False]).chain_count == 16
    assert ActionGraph([False] * 3).chains == [(0,), (1,), (2,)]


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_each_model_acts_on_the_current_state(make_chain_env, run_actions, tools, scale):
    env = make_chain_env(scale=scale, regions=2, crop=48, episodes=1)
    observations, _, infos = run_actions(env, [1, 0, 3, 2])
    scene = env.scene
    mask = scene.labels == 0
    smoothed = tools[1].upscale(scene.lr)
    sharpened = tools[0].upscale(smoothed)
    results = [upsample(smoothed, scale), upsample(sharpened, scale), sr_zoo.load("edsr-xs", scale).upscale(sharpened)]
    for observation, result in zip(observations[1:], results, strict=False):
        expected = np.where(mask[..., None], result, upsample(scene.lr, scale))
        assert compute_max_difference(observation[:3].transpose(1, 2, 0), expected) <= 1

    no_mask = np.zeros_like(mask)
    assert np.array_equal(observations[1][3:], 255 * np.array([mask, no_mask, mask]))
    assert np.array_equal(observations[2][3:], 255 * np.array([mask, mask, mask]))
    assert np.array_equal(observations[3][3:], 255 * np.array([~mask, no_mask, no_mask]))
    assert np.array_equal(env.picture[mask], scene.outputs[scene.chains.index((1, 0, 3))][mask])
    assert infos[-1]["psnr"] == pytest.approx(compute_reference_psnr(env.picture, scene.hr, scale), abs=1e-4)
    assert infos[-1]["cost"] == pytest.approx(mask.mean() * np.array(env.model_costs)[[1, 0, 3]].sum())


def test_tool_pays_its_cost_and_finishing_step_earns_the_gain(make_chain_env, run_actions):
    env = make_chain_env(regions=4, cost_weight=0.7)
    _, rewards, infos = run_actions(env, [1, 3])
    scene = env.scene
    mask = scene.labels == 0
    before, after = (
        np.mean((compute_luma(image) - compute_luma(scene.hr))[mask] ** 2) for image in (scene.bicubic, env.picture)
    )
    weight = 4 * mask.mean()
    gain = 10 * np.log10((before + 5) / (after + 5))
    costs = env.model_costs
    assert rewards == pytest.approx([-0.7 * weight * costs[1], weight * (gain - 0.7 * costs[3])], abs=1e-4)
    assert infos[0]["vector_reward"] == pytest.approx([0, weight * costs[1]])


def test_repeated_tool_falls_back_to_the_last_upscaler(make_chain_env, run_actions):
    env = make_chain_env()
    _, _, infos = run_actions(env, [0, 0])
    assert [info["action_mask"].tolist() for info in infos] == [[0, 1, 1, 1], [1, 1, 1, 1]]
    assert [info["fallback"] for info in infos] == [False, True]
    assert env.episode.actions == [0, 3]


def test_budget_limits_only_the_tools(make_chain_env, run_actions):
    unit_cost = make_chain_env().model_costs[0]
    env = make_chain_env(budget=0.51 * unit_cost, regions=4, segmenter="grid")
    _, _, infos = run_actions(env, [0, 3, 0, 3, 0, 3])
    assert env.episode.actions == [0, 3, 0, 3, 3, 3]
    assert infos[3]["action_mask"].tolist() == [0, 0, 1, 1]
    assert infos[-1]["cost"] == pytest.approx(unit_cost / 2 + env.model_costs[3])


@pytest.mark.parametrize("reward", sr_env.rewards.REWARDS)
def test_counterfactuals_equal_real_steps(make_chain_env, run_actions, reward):
    env = make_chain_env(reward=reward, budget=0.02, regions=4)
    run_actions(env, [3, 0])
    episode = env.episode
    rewards = episode.compute_counterfactual_rewards()
    preview = episode.preview_actions()
    for action in range(4):
        branch = episode.copy()
        assert branch.step(action)[0] == rewards[action]
        assert branch.actions[-1] == preview.actions[action]
        assert branch.budget_level == preview.budget_levels[action]
        assert (branch.region_index == 2) == preview.finishes_region[action]
    assert episode.actions == [3, 0]


def test_step_reward_is_told_the_completed_chain(make_chain_env, run_actions):
    steps = []
    env = make_chain_env(reward=lambda step: steps.append(step) or 0)
    observations, _, _ = run_actions(env, [1, 3])
    assert [(step.action, step.chain) for step in steps] == [(1, None), (3, env.scene.chains.index((1, 3)))]
    assert np.array_equal(steps[1].before, observations[1][:3].transpose(1, 2, 0))


def test_invalid_model_lists_are_refused(make_env, make_chain_env, tools):
    with pytest.raises(ValueError, match="'sharpen' is a tool of scale 1"):
        make_env(models=[tools[0], "bicubic"])
    with pytest.raises(ValueError, match="must include an upscaler"):
        make_chain_env(models=tools)
    with pytest.raises(ValueError, match="at most 4 tools of scale 1, got 6"):
        make_chain_env(models=[*tools * 3, "bicubic"])


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_default_pool_fits_the_default_caches(scale):
    defaults = sr_env.Task.from_arguments(task="SRRegionChain-v0")
    scene = gym.make("SRRegionChain-v0", scale=scale, episodes=1).pool.get_scene(0)
    assert defaults.episodes * (scene.nbytes + scene.model_outputs.nbytes) <= defaults.cache_memory * 1e6
    assert defaults.cache_memory <= defaults.cache_disk
