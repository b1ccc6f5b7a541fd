import copy
import json
import pickle
import subprocess
import sys
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env as check_env_sb3
from stable_baselines3.common.vec_env import SubprocVecEnv

import sr_env
import sr_zoo
from helpers import compute_luma, compute_max_difference, compute_reference_psnr, play_episode
from sr_zoo.imaging.resize import downsample, upsample
from sr_zoo.models.cost import get_cost_unit


@pytest.mark.filterwarnings("error")
@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize("task", sr_env.TASKS)
def test_both_checkers_pass_with_default_models(task):
    check_env(gym.make(task, episodes=4).unwrapped)
    check_env_sb3(gym.make(task, episodes=4))


def test_stock_ppo_learns_the_rewarded_action(make_env):
    env = make_env(observation="features", reward=lambda step: float(step.action == 1))
    model = PPO("MlpPolicy", env, n_steps=64, n_epochs=4, gamma=0, learning_rate=0.003, seed=0, device="cpu").learn(512)
    returns = [episode["r"] for episode in model.ep_info_buffer]
    assert np.mean(returns[:4]) < 8
    assert np.mean(returns[-4:]) > 13


def test_stock_cnn_policy_completes_episodes(make_env):
    model = PPO("CnnPolicy", make_env(), n_steps=32, batch_size=32, n_epochs=1).learn(32)
    assert [episode["l"] for episode in model.ep_info_buffer] == [16, 16]


def test_import_loads_no_heavy_library():
    code = "import sys, sr_env, sr_env.cache; print({'torch', 'cv2', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_step_replaces_only_its_region(make_env, scale):
    env = make_env(scale=scale, regions=7)
    actions = [2, 0, 1, 2, 1, 0, 2]
    observations, _, info = play_episode(env, actions, episode=3)
    scene = env.scene
    assert np.array_equal(scene.lr, downsample(scene.hr, scale))
    expected = upsample(scene.lr, scale)
    for region, observation in enumerate(observations):
        mask = scene.labels == region
        assert np.array_equal(observation[:3].transpose(1, 2, 0), expected)
        assert np.array_equal(observation[3], 255 * mask)
        if region < 7:
            expected[mask] = scene.outputs[actions[region]][mask]
    assert np.array_equal(env.picture, expected)
    assert info["psnr"] == pytest.approx(compute_reference_psnr(expected, scene.hr, scale), abs=1e-4)
    assert info["cost"] == pytest.approx(np.array(env.model_costs)[actions][scene.labels].mean())
    errors = (compute_luma(scene.outputs[2]) - compute_luma(scene.hr)) ** 2
    assert scene.mse[:, 2] == pytest.approx([errors[scene.labels == region].mean() for region in range(7)], rel=1e-5)


def test_constant_action_gives_that_models_output(photo):
    env = gym.make("SRRegion-v0", images=[photo], episodes=2)
    assert env.model_names == sr_env.default_models("SRRegion-v0")
    for action, name in enumerate(env.model_names):
        model = sr_zoo.load(name)
        _, _, info = play_episode(env, [action] * 16)
        assert compute_max_difference(env.picture, model.upscale(env.scene.lr)) <= 1
        assert info["cost"] == pytest.approx(model.macs_per_pixel / get_cost_unit(4))


def test_scenes_are_read_only(make_env):
    env = make_env()
    env.reset()
    for name in ("lr", "hr", "bicubic", "outputs", "labels", "areas", "mse", "costs", "degradation_map"):
        assert not getattr(env.scene, name).flags.writeable


def sample_numbers(env, seed, count):
    return [env.reset(seed=seed if index == 0 else None)[1]["episode_number"] for index in range(count)]


def test_seed_decides_only_the_order(make_env):
    first = sample_numbers(make_env(), 0, 8)
    second = sample_numbers(make_env(), 1, 8)
    assert first == sample_numbers(make_env(), 0, 8) != second
    assert sorted(first) == sorted(second) == list(range(8))


def test_splits_are_disjoint_and_test_split_is_sequential(make_env, photo_directory):
    envs = {split: make_env(images=photo_directory, split=split) for split in ("train", "val", "test")}
    names = [[image["name"] for image in env.manifest()["images"]] for env in envs.values()]
    assert list(map(len, names)) == [8, 1, 1]
    assert len(set().union(*names)) == 10
    assert sample_numbers(envs["test"], 5, 10) == [0, 1, 2, 3, 4, 5, 6, 7, 0, 1]


def test_manifest_identifies_pixels_and_weights(make_env, photo):
    manifest = json.loads(json.dumps(make_env().manifest()))
    assert manifest["arguments"]["regions"] == 16
    assert manifest["versions"]["gymnasium"] == gym.__version__
    assert len({model["hash"] for model in manifest["models"]}) == 3
    assert manifest["images"] != make_env(images=[photo ^ 1]).manifest()["images"]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("task", ["SRRegionBudget-v0", "SRRegionChain-v0"])
def test_copy_continues_mid_episode(make_env, run_actions, task, duplicate):
    env = make_env(task, reward="neighbour", budget=0.05)
    run_actions(env, [2, 1, 0])
    clone = duplicate(env)
    for action in [2] * 13:
        expected = env.step(action)
        actual = clone.step(action)
        assert np.array_equal(actual[0], expected[0])
        assert actual[1:4] == expected[1:4]
    assert env.reset()[1]["episode_number"] == clone.reset()[1]["episode_number"]


@pytest.mark.parametrize(("library", "start_method"), [("gymnasium", "spawn"), ("sb3", "forkserver")])
def test_subprocess_plays_the_same(library, start_method):
    create_env = partial(gym.make, "sr_env:SRRegion-v0", models=["bicubic", "edsr-xs"], episodes=4)
    env = create_env()
    env.reset(seed=3)
    if library == "sb3":
        envs = SubprocVecEnv([create_env], start_method)
        envs.seed(3)
        envs.reset()
    else:
        envs = gym.vector.AsyncVectorEnv([create_env], context=start_method)
        envs.reset(seed=3)
    assert np.array_equal(envs.step(np.array([1]))[0][0], env.step(1)[0])
    envs.close()


def test_invalid_calls_change_nothing(make_env):
    env = make_env(regions=1)
    with pytest.raises(ResetNeeded):
        env.step(0)
    with pytest.raises(ValueError, match="no episode 8"):
        env.reset(options={"episode": 8})
    with pytest.raises(ValueError, match="unknown reset options"):
        env.reset(options={"number": 1})
    env.reset()
    for action in (-1, 3, 1.0, "edsr", None):
        with pytest.raises(ValueError, match="invalid action"):
            env.step(action)
    assert env.step(np.array(2))[2]
    with pytest.raises(ResetNeeded):
        env.step(0)


def test_environment_leaves_the_start_method_unset(photo_directory):
    program = f"""
import multiprocessing, gymnasium
gymnasium.make("sr_env:SRRegion-v0", images={str(photo_directory)!r}, models=["bicubic"], episodes=4).reset()
assert multiprocessing.get_start_method(allow_none=True) is None
"""
    subprocess.run([sys.executable, "-c", program], check=True)
