import gymnasium as gym
import numpy as np
import pytest
import skimage.data

import sr_agents
import sr_env
import sr_zoo
from helpers import compute_reference_psnr
from sr_agents.config import ROUTING_COST_WEIGHT
from sr_agents.policies.base import RegionObservations
from sr_agents.routing import Router, compute_detail_weights
from sr_env.core.regions import RegionMap
from sr_zoo.imaging.resize import downsample, upsample


def step_through(env, actions):
    env.reset(options={"episode": 0})
    return [env.step(action) for action in actions][-1][-1]


@pytest.mark.parametrize("task", sr_env.TASKS)
@pytest.mark.parametrize("segmenter", ["grid", "slic"])
def test_routing_reproduces_the_episode(task, segmenter):
    agent = sr_agents.load(task)
    arguments = {"regions": 12, "segmenter": segmenter}
    env = gym.make(task, images=[skimage.data.coffee()[100:292, 150:438]], crop=None, **arguments).unwrapped
    (row,) = sr_agents.evaluate(agent, env).rows
    env.reset()
    routed = sr_agents.upscale(env.scene.lr, agent, cost_weight=env.task.cost_weight, **arguments)
    # Routing decides before any upscaler has replaced the degraded pixels around a region, so its actions can differ.
    tolerance = 0.2 if env.task.degradation else 0.05
    assert compute_reference_psnr(routed.image, env.scene.hr, 4) == pytest.approx(row["psnr"], abs=tolerance)
    assert routed.cost == pytest.approx(step_through(env, routed.actions)["cost"])
    assert np.square(routed.image - env.picture.astype(float)).mean() < 1


@pytest.mark.parametrize("observation", ["image", "lr", "features"])
def test_routed_chains_equal_the_episode_for_uint8_and_float_input(make_env, chain_arguments, observation):
    env = make_env(**chain_arguments, crop=None, regions=9, segmenter="grid").unwrapped
    env.reset()
    arguments = chain_arguments | {"regions": 9, "observation": observation}
    routed = sr_agents.upscale(env.scene.lr, sr_agents.Random(3), **arguments)
    assert len(routed.actions) > len(routed.chains) == 9
    assert routed.cost == pytest.approx(step_through(env, routed.actions)["cost"])
    assert np.array_equal(routed.image, env.picture)
    float_image, _ = Router(sr_agents.Random(3), **arguments).route(env.scene.lr.astype(np.float32) / 255)
    assert np.abs(255 * float_image.clip(0, 1) - routed.image).mean() < 0.5  # Only the 8-bit path rounds.


def test_default_routing_spends_on_the_detailed_half():
    hr = skimage.data.astronaut()[:384, :384].copy()
    hr[:, 192:] = 128
    lr = downsample(hr, 4)
    routed = sr_agents.upscale(lr)
    costs = np.take(sr_agents.load().record.model_costs, routed.actions)
    assert costs[[0, 2]].min() > costs[[1, 3]].max()
    assert compute_reference_psnr(routed.image, hr, 4) > compute_reference_psnr(
        sr_zoo.load("edsr-s").upscale(lr), hr, 4
    )


def test_one_agent_serves_any_cost_weight(photo):
    lr = photo[:64, :96]
    results = [sr_agents.upscale(lr, cost_weight=weight) for weight in (0, 2, 10_000)]
    assert results[0].cost > results[1].cost > results[2].cost == 0
    assert np.array_equal(results[2].image, upsample(lr, 4))


def test_routing_keeps_the_dtype_of_a_tiny_gray_image(trained_agent, photo):
    image = sr_agents.upscale(photo[:5, :1, 0].astype(np.uint16), trained_agent).image
    assert (image.shape, image.dtype) == ((20, 4), np.uint16)


def test_default_cost_weight_never_replaces_the_users(trained_agent, short_training):
    task_weight = trained_agent.cost_weight
    assert Router(trained_agent).agent.cost_weight == ROUTING_COST_WEIGHT
    assert Router(trained_agent, cost_weight=7).agent.cost_weight == 7
    assert Router(trained_agent.with_cost_weight(task_weight)).agent.cost_weight == task_weight
    assert Router(sr_agents.train(cost_weight=task_weight, **short_training)).agent.cost_weight == task_weight
    with pytest.raises(ValueError, match="requires an agent of our DQN, got Fixed"):
        Router(sr_agents.Fixed(0), cost_weight=1, models=["bicubic"])


def test_only_the_default_cost_weight_weights_gains_by_detail(trained_agent):
    assert Router(trained_agent).weights_by_detail
    assert not Router(trained_agent, cost_weight=ROUTING_COST_WEIGHT).weights_by_detail
    assert not Router(trained_agent.with_cost_weight(ROUTING_COST_WEIGHT)).weights_by_detail
    assert not Router(sr_agents.load("SRRegionMixed-v0")).weights_by_detail


def test_detail_weights_follow_the_laplacian_and_average_to_one():
    lr = np.zeros((7, 12, 3), np.uint8)
    lr[3, 2] = 10  # Its Laplacian is -40 there and 10 at four neighbors, all in region 0.
    labels = np.tile((np.arange(12) >= 4).astype(np.int32), (7, 1))
    amplitudes = np.array([np.sqrt((40**2 + 4 * 10**2) / 28 + 1), 1])
    expected = amplitudes / (amplitudes @ [1 / 3, 2 / 3])
    assert compute_detail_weights(lr, RegionMap(labels, 4)) == pytest.approx(expected)


def test_a_gain_weight_is_equivalent_to_dividing_the_cost_weight(photo):
    agent = sr_agents.load()
    env = gym.make("SRRegion-v0", images=[photo], episodes=1)
    observation, _ = env.reset(seed=0)
    weights = [1e-4, 0.1, 1, 10, 1e4]
    actions = agent.select_actions([RegionObservations([observation], gain_weight=weight) for weight in weights])
    expected = [agent.with_cost_weight(agent.cost_weight / weight).predict(observation)[0] for weight in weights]
    assert actions.tolist() == expected
    assert actions[0] != actions[-1]
