import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sr_env import oracle
from sr_env.rewards import REWARDS


def search_best_return(episode):
    """Play every sequence of available actions."""
    if episode.done:
        return sum(episode.rewards)
    returns = []
    for action in np.flatnonzero(episode.get_action_mask()):
        branch = episode.copy()
        branch.step(action)
        returns.append(search_best_return(branch))
    return max(returns)


@pytest.mark.parametrize("reward", REWARDS)
@pytest.mark.parametrize("cost_weight", [0, 3])
@pytest.mark.parametrize(
    ("task", "budget"),
    [
        ("SRRegion-v0", None),
        ("SRRegionMixed-v0", None),
        ("SRRegionBudget-v0", 0.03),
        ("SRRegionChain-v0", None),
        ("SRRegionChain-v0", 0.015),
    ],
)
def test_oracle_equals_brute_force(make_env, run_actions, task, budget, reward, cost_weight):
    env = make_env(
        task,
        regions=3 if "Chain" in task else 5,
        crop=48,
        reward=reward,
        reward_kwargs={"charge": 0.2} if reward == "neighbour" else {},
        cost_weight=cost_weight / 20 if reward == "ssim_gain" else cost_weight,
        budget=budget,
    )
    number = cost_weight
    expected = search_best_return(env.pool.get_episode(number))
    env.reset(options={"episode": number})
    _, rewards, infos = run_actions(env, env.oracle_actions(), number)
    assert sum(rewards) == pytest.approx(expected, abs=1e-9)
    assert env.episode.done
    assert not any(info.get("fallback") for info in infos)


@st.composite
def problems(draw):
    """Draw gains, costs and spending of shape (regions, chains), a limit, and all plans within it."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    shape = draw(st.integers(1, 5)), draw(st.integers(1, 4))
    gains = rng.integers(1, draw(st.sampled_from([4, 1000])), shape).astype(float)
    costs = rng.integers(20, size=shape).astype(float)
    spending = rng.integers(10, size=shape) * (np.arange(shape[1]) > 0)
    limit = draw(st.none() | st.integers(0, 30))
    plans = itertools.product(range(shape[1]), repeat=shape[0])
    return (
        gains,
        costs,
        spending,
        limit,
        [list(plan) for plan in plans if limit is None or sum_plan(spending, plan) <= limit],
    )


def sum_plan(table, plan):
    return table[range(len(plan)), plan].sum()


@given(problems())
def test_knapsack_is_optimal(problem):
    gains, _, spending, limit, plans = problem
    solution = oracle.solve_knapsack(gains, spending, limit)
    assert solution in plans
    assert sum_plan(gains, solution) == max(sum_plan(gains, plan) for plan in plans)


@settings(max_examples=100)
@given(problems(), st.sampled_from([0.001, 0.01, 0.03, 0.1]))
def test_convex_objectives_are_maximised(problem, cost_weight):
    gains, costs, spending, limit, plans = problem

    def objective(total_gain, total_cost):
        return -np.log(-total_gain) - cost_weight * total_cost

    for table, solution in (
        (costs, oracle.solve_on_convex_hull(-gains, costs, spending, limit, objective)),
        (spending, oracle.solve_on_pareto_front(-gains, spending, limit, objective)),
    ):
        values = [objective(-sum_plan(gains, plan), sum_plan(table, plan)) for plan in plans]
        assert values[plans.index(solution)] == pytest.approx(max(values), abs=1e-12)


@given(problems(), st.integers(0, 300))
def test_border_program_is_optimal(problem, charge):
    gains, _, spending, limit, plans = problem
    pairs = np.array(list(itertools.combinations(range(len(gains)), 2)), int).reshape(-1, 2)[::2]
    solution = oracle.solve_with_border_charges(gains, pairs, np.full(len(pairs), float(charge)), spending, limit)
    values = [
        sum_plan(gains, plan) - charge * sum(plan[first] != plan[second] for first, second in pairs) for plan in plans
    ]
    assert values[plans.index(solution)] == max(values)


def test_oracle_raises_when_it_cannot_be_exact(make_env, monkeypatch):
    monkeypatch.setattr(oracle, "MAX_PLANS", 50)
    env = make_env(reward="image_gain", cost_weight=1)
    env.reset()
    with pytest.raises(oracle.NoOracleError, match="MAX_PLANS=50 with regions=16"):
        env.oracle_actions()
