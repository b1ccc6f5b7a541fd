import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode

import sr_env

TASK_ARGUMENTS = [
    {"task": "SRRegion-v0"},
    {"task": "SRRegionBudget-v0", "budget": 0.02},
    {"task": "SRRegionChain-v0"},
    {"task": "SRRegionChain-v0", "budget": 0.02, "planes": ["budget", "tools"]},
]
VARIANTS = [
    {},
    {"reward": "neighbour"},
    {"planes": ["models"], "scale": 3},
    {"planes": ["models"], "scale": 2, "channels_last": True},
    {"observation": "lr"},
    {"observation": "features"},
]


@pytest.fixture
def make_vec(get_arguments):
    def make_vec(task="SRRegion-v0", num_envs=3, **overrides):
        return gym.make_vec(task, num_envs, **get_arguments(task, **{"regions": 4, "crop": 48} | overrides))

    return make_vec


def sample_actions(envs, step_count=20):
    return np.random.default_rng(0).integers(envs.single_action_space.n, size=(step_count, envs.num_envs))


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("task_arguments", TASK_ARGUMENTS)
@pytest.mark.parametrize("variant", VARIANTS)
def test_vector_equals_single_environments(make_vec, task_arguments, variant, mode):
    arguments = task_arguments | variant
    native = make_vec(autoreset_mode=mode, **arguments)
    reference = make_vec(vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode}, **arguments)
    assert native.metadata["autoreset_mode"] is mode
    assert native.observation_space == reference.observation_space
    assert data_equivalence(native.reset(seed=[4, 9, 2]), reference.reset(seed=[4, 9, 2]), exact=True)
    terminated_count = 0
    for index, actions in enumerate(sample_actions(native)):
        result = native.step(actions)
        assert data_equivalence(result, reference.step(actions), exact=True)
        terminated_count += result[2].sum()
        reset_mask = np.array([False, True, False]) if index == 1 else result[2] & (mode is AutoresetMode.DISABLED)
        if reset_mask.any():
            results = [envs.reset(options={"reset_mask": reset_mask}) for envs in (native, reference)]
            assert data_equivalence(*results, exact=True)
    assert terminated_count >= 3


def assert_tensors_equal_arrays(actual, expected):
    if isinstance(actual, dict | tuple):
        assert len(actual) == len(expected)
        for key in actual if isinstance(actual, dict) else range(len(actual)):
            assert_tensors_equal_arrays(actual[key], expected[key])
    elif expected.dtype == object:
        for tensor, array in zip(actual, expected, strict=True):
            assert array is None or np.allclose(tensor.cpu().numpy(), array)
    else:
        assert actual.cpu().numpy().dtype == expected.dtype
        assert np.allclose(actual.cpu().numpy(), expected)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("task_arguments", TASK_ARGUMENTS[1::2])
@pytest.mark.parametrize("variant", [variant for variant in VARIANTS if "reward" not in variant])
def test_device_tensors_equal_host_arrays(make_vec, task_arguments, variant, mode):
    arguments = task_arguments | variant | {"autoreset_mode": mode}
    device_envs = make_vec(on_device=True, **arguments)
    host_envs = make_vec(**arguments)
    assert_tensors_equal_arrays(device_envs.reset(seed=1), host_envs.reset(seed=1))
    for actions in sample_actions(host_envs):
        assert_tensors_equal_arrays(device_envs.step(actions), host_envs.step(actions))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda envs: pickle.loads(pickle.dumps(envs))])
@pytest.mark.parametrize("arguments", [{}, {"reward": "neighbour"}, {"on_device": True}])
def test_copy_continues_independently(make_vec, duplicate, arguments):
    envs = make_vec("SRRegionChain-v0", **arguments)
    envs.reset(seed=0)
    envs.step([0, 3, 1])
    clone = duplicate(envs)
    expected = [envs.step(actions)[:3] for actions in sample_actions(envs)]
    actual = [clone.step(actions)[:3] for actions in sample_actions(envs)]
    for actual_arrays, expected_arrays in zip(actual, expected, strict=True):
        assert all((first == second).all() for first, second in zip(actual_arrays, expected_arrays, strict=True))


def test_consecutive_seeds_share_no_stream(make_vec):
    def sample_streams(seed):
        envs = make_vec(num_envs=8)
        numbers = [envs.reset(seed=None if index else seed)[1]["episode_number"] for index in range(8)]
        return set(zip(*numbers, strict=True))

    assert sample_streams(0) == sample_streams(0)
    assert len(sample_streams(0) | sample_streams(1)) == 16


def test_test_split_is_partitioned(make_vec):
    envs = make_vec(images=None, split="test")
    assert [envs.reset()[1]["episode_number"].tolist() for _ in range(2)] == [[0, 1, 2], [3, 4, 5]]


def test_oracle_and_rendering_follow_each_environment(make_vec, make_chain_env):
    envs = make_vec("SRRegionChain-v0", render_mode="rgb_array")
    envs.reset(options={"episode": [5, 0, 2]})
    envs.step([3, 3, 3])
    env = make_chain_env(regions=4, crop=48, render_mode="rgb_array")
    env.reset(options={"episode": 2})
    env.step(3)
    assert envs.oracle_actions()[2] == env.oracle_actions()
    assert np.array_equal(envs.render()[2], env.render())


def test_invalid_calls_move_no_environment(make_vec):
    envs = make_vec()
    with pytest.raises(ResetNeeded):
        envs.step([0, 0, 0])
    envs.reset()
    envs.step([0, 0, 0])
    for actions in ([0, 1, 3], [0, -1, 0], [0, 0], [0.0, 0.0, 0.0]):
        with pytest.raises(ValueError, match="invalid actions"):
            envs.step(actions)
    for reset_mask in (np.ones(2, bool), np.ones(4, bool), np.array([0, 1, 2])):
        with pytest.raises(ValueError, match=r"reset_mask must be bool of shape \(3,\)"):
            envs.reset(options={"reset_mask": reset_mask})
    for options in ({"episode": [0, 1]}, {"episode": [0, 1, 8]}, {"number": 1}):
        with pytest.raises(ValueError, match="episode"):
            envs.reset(options=options)
    assert [envs.step([0, 0, 0])[2].all() for _ in range(3)] == [False, False, True]


def test_raising_step_reward_moves_no_environment(make_vec):
    envs = make_vec(reward=lambda step: 1 / (2 - step.action))
    envs.reset()
    with pytest.raises(ZeroDivisionError):
        envs.step([0, 0, 2])
    assert [envs.step([0, 0, 0])[2].sum() for _ in range(4)] == [0, 0, 0, 3]


@pytest.mark.parametrize("view", [48, 32])
def test_raising_table_at_autoreset_moves_no_environment(make_vec, view):
    divisor = 1
    reward = sr_env.TableReward(lambda scene: scene.mse * (1 / divisor))
    envs = make_vec(images=None, split="test", regions=2, view=view, reward=reward, autoreset_mode="SameStep")
    envs.reset()
    envs.step([0, 0, 0])
    divisor = 0
    with pytest.raises(ZeroDivisionError):
        envs.step([0, 0, 0])
    divisor = 1
    assert envs.step([0, 0, 0])[2].all()
