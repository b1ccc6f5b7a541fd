import gymnasium as gym
import numpy as np
import pytest
import torch

import sr_agents
import sr_env
from sr_agents.dqn.hindsight import build_continuation_table
from sr_env.core.graph import ActionGraph


def add_noise_to_one_half(lr, rng):
    columns = slice(*[(0, 12), (12, 24)][rng.integers(2)])
    lr[:, columns] = np.clip(lr[:, columns] + rng.normal(0, 12, lr[:, columns].shape), 0, 255)
    return lr


def reward_both_tools(scene):
    """The reward arrives at the finishing step. It ignores the order of the tools, which no plane shows."""
    return np.outer(scene.areas * len(scene.areas), [len(chain) == 3 for chain in scene.chains])


@pytest.mark.parametrize("observation", ["image", "features"])
def test_learns_which_specialist_fits_unseen_images(observation):
    arguments = {
        "models": ["edsr-s-clean", "edsr-s-noise"],
        "degradation": add_noise_to_one_half,
        "segmenter": "grid",
        "observation": observation,
    }
    agent = sr_agents.train("SRRegionMixed-v0", steps=5000, episodes=96, **arguments)
    env = gym.make("SRRegionMixed-v0", split="test", episodes=32, **arguments)
    assert sr_agents.evaluate(agent, env).score > 0.3


@pytest.mark.parametrize("network", ["pooled", "paper"])
def test_learns_a_step_reward_by_temporal_differences(make_env, short_training, network):
    arguments = {"reward": lambda step: float(step.action == 1), "regions": 4, "crop": 32}
    agent = sr_agents.train(
        **short_training | arguments | {"steps": 1000, "batch": 8, "steps_per_update": 32},
        network=network,
        discount=0.5,
    )
    results = sr_agents.evaluate(agent, make_env(images=None, split="test", **arguments))
    assert (results.mean_return, results.score) == (4, None)


def test_unfactored_network_converges_to_the_bellman_values(make_env, short_training):
    arguments = {"reward": lambda step: float(step.action == 1), "regions": 2, "segmenter": "grid", "crop": 16}
    settings = {"network": "paper", "factored_q": False, "discount": 0.5, "target_update_rate": 1}
    agent = sr_agents.train(
        **short_training | arguments | settings | {"steps": 1000}, steps_per_update=10, learning_rate=3e-3
    )
    env = make_env(images=None, **arguments)
    network = agent.network
    inputs = network.stack_observations([env.reset(seed=0)[0], env.step(1)[0]])
    q = network.compute_values(network.extract_features(inputs)).gains
    assert torch.allclose(q, torch.tensor([[0.5, 1.5, 0.5], [0, 1, 0]]), atol=0.15)


@pytest.mark.parametrize(
    ("hindsight", "discount", "expected_chain"), [(True, 1, [0, 1, 2]), (False, 1, [0, 1, 2]), (True, 0, [2])]
)
def test_learns_a_delayed_reward_only_with_a_discount(make_env, chain_arguments, hindsight, discount, expected_chain):
    reward = sr_env.TableReward(reward_both_tools, cost_weight=5)
    arguments = chain_arguments | {"reward": reward, "regions": 4, "crop": 32}
    settings = {
        "hindsight": hindsight,
        "discount": discount,
        "steps": 2400,
        "steps_per_update": 24,
        "target_update_rate": 0.5,
    }
    agent = sr_agents.train(episodes=8, **arguments, **settings)
    actions = sr_agents.evaluate(agent, make_env(**arguments), 2).rows[0]["actions"]
    assert sorted(actions) == sorted(expected_chain * 4)


def test_continuations_append_a_chain_to_the_applied_tools():
    graph = ActionGraph([True, True, False])
    assert graph.chains == [(2,), (0, 2), (1, 2), (0, 1, 2), (1, 0, 2)]
    table = build_continuation_table(graph)
    assert table[graph.root].tolist() == [0, 1, 2, 3, 4]
    assert table[graph.paths.index((1,))].tolist() == [2, 4, -1, -1, -1]


def test_planner_spends_more_when_more_budget_remains(make_env):
    """The gains are concave in the cost, so the optimal policy spreads the budget evenly."""
    models = ["bicubic", "edsr-xs", "edsr-s"]
    costs = make_env(models=models).unwrapped.model_costs
    reward = sr_env.TableReward(lambda scene: np.tile([0.0, 0.6, 0.9], (len(scene.areas), 1)))
    arguments = {"reward": reward, "budget": (costs[1] + costs[2]) / 2, "segmenter": "grid", "regions": 4, "crop": 32}
    agent = sr_agents.train(
        "SRRegionBudget-v0", models=models, episodes=8, steps=2000, steps_per_update=16, **arguments
    )
    results = sr_agents.compare({"agent": agent}, make_env("SRRegionBudget-v0", **arguments), ssim=False)
    assert results["agent"].mean_return > results["always edsr-s"].mean_return
    assert results["agent"].mean_return >= 3 * 0.6 + 0.9 - 1e-6


def test_agent_rejects_an_observation_with_other_planes(trained_agent):
    with pytest.raises(ValueError, match=r"planes=\[\].*\(5, 96, 96\)"):
        trained_agent.predict(np.zeros((5, 96, 96), np.uint8))


@pytest.mark.parametrize("observation", ["image", "lr", "features"])
def test_predict_avoids_unaffordable_models_without_a_mask(photo, observation):
    arguments = {"images": [photo], "models": ["bicubic", "edsr-xs", "edsr-s"], "episodes": 4, "budget": 0.05}
    arguments |= {"observation": observation, "segmenter": "grid"}
    agent = sr_agents.train("SRRegionBudget-v0", split=None, steps=1, **arguments)
    # Make the agent prefer the most expensive model everywhere.
    with torch.no_grad():
        agent.network.head[-1].bias[:3] = torch.tensor([0.0, 100, 200])
    env = gym.make("SRRegionBudget-v0", **arguments)
    current_observation, _ = env.reset(seed=0)
    for _ in range(16):
        current_observation, _, _, _, info = env.step(agent.predict(current_observation)[0])
        assert not info["fallback"]
    # 0.05 pays for six of the sixteen cells at edsr-s's cost of 0.115.
    assert env.unwrapped.episode.actions[:7] == [2] * 6 + [1]
