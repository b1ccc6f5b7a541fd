import gymnasium as gym
import numpy as np
import pytest

import sr_agents
import sr_env


def test_edge_rule_gives_expensive_models_to_strong_edges(make_env):
    rule = sr_agents.EdgeRule.tune(make_env(images=None, cost_weight=3, episodes=64))
    assert rule.choices[0] < rule.choices[-1] == 2
    with pytest.raises(ValueError, match="observation='image', got 'features'"):
        sr_agents.evaluate(rule, make_env(observation="features"))


def test_pacing_rule_upgrades_while_the_rest_can_afford_the_base_model(make_env):
    _, cheap_cost, expensive_cost = make_env().unwrapped.model_costs
    budget = (2.6 * expensive_cost + 1.4 * cheap_cost) / 4
    env = make_env("SRRegionBudget-v0", budget=budget, regions=4, segmenter="grid")
    assert sr_agents.evaluate(sr_agents.PacingRule([1, 2]), env, 1).rows[0]["actions"] == [2, 2, 1, 1]


def test_comparison_under_a_budget_has_a_pacing_rule_that_beats_every_fixed_model(make_env):
    budget = np.mean(make_env().unwrapped.model_costs[1:])
    results = sr_agents.compare({}, make_env("SRRegionBudget-v0", budget=budget), ssim=False)
    assert results["pacing rule"].score > 0
    assert results["pacing rule"].column("cost").max() <= budget


def test_comparison_on_the_mixed_task_has_the_blind_model_on_the_same_episodes(make_env):
    blind = sr_agents.compare({}, make_env("SRRegionMixed-v0", episodes=4))["always edsr-s-blind"]
    expected = sr_agents.evaluate(sr_agents.Fixed(0), make_env("SRRegionMixed-v0", episodes=4, models=["edsr-s-blind"]))
    assert blind.rows == expected.rows
    assert not blind.is_fixed_action


def test_informed_policy_is_optimal_if_the_reward_depends_only_on_the_degradations(make_env, chain_arguments):
    def reward_smoothing_of_noise(scene):
        noise_signs = np.where(scene.degradation_map & 2, 1.0, -1.0)
        totals = np.bincount(scene.regions.labels.ravel(), noise_signs.ravel())
        return np.outer(totals, [0 in chain for chain in scene.chains])

    results = sr_agents.compare({}, make_env(**chain_arguments, reward=sr_env.TableReward(reward_smoothing_of_noise)))
    assert results["true degradations"].score == pytest.approx(1)
    assert results["always smooth > identity > bicubic"].rows[0]["actions"] == [0, 1, 2] * 16


def test_fixed_chain_skips_unaffordable_tools(make_env, chain_arguments):
    tool_cost = make_env(**chain_arguments).unwrapped.model_costs[0]
    env = make_env(**chain_arguments, budget=0.8 * tool_cost, regions=4, segmenter="grid")
    assert sr_agents.evaluate(sr_agents.FixedChain([1, 0, 2]), env, 1).rows[0]["actions"] == [1, 0, 2, 1, 2, 2, 2]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("task", sr_env.TASKS)
@pytest.mark.parametrize("scale", [2, 3, 4])
def test_shipped_agents_match_the_shipped_weights_and_beat_random(task, scale):
    env = gym.make(task, split="test", scale=scale, episodes=8, crop=24 * scale)
    agent_results = sr_agents.evaluate(sr_agents.load(task, scale), env, ssim=False)
    assert agent_results.mean_return > sr_agents.evaluate(sr_agents.Random(env.action_space.n), env).mean_return
