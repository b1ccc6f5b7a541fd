import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import QRDQN, MaskablePPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

import sr_agents
from sr_agents import sb3


@pytest.fixture
def make_envs(photo):
    def make_envs(task="SRRegion-v0", **arguments):
        defaults = {"images": [photo], "episodes": 8, "models": ["bicubic", "edsr-xs"], "autoreset_mode": "SameStep"}
        return gym.make_vec(f"sr_env:{task}", 2, **defaults | arguments)

    return make_envs


def make_sync_envs(name, **arguments):
    return gym.make_vec(name, 2, "sync", vector_kwargs={"autoreset_mode": "SameStep"}, **arguments)


@pytest.mark.parametrize("kind", ["cartpole", "native"])
def test_adapter_matches_dummy_vec_env(make_env, make_envs, kind):
    if kind == "cartpole":
        adapter = sb3.VecAdapter(make_sync_envs("CartPole-v1", max_episode_steps=9))
        reference = DummyVecEnv([lambda: gym.make("CartPole-v1", max_episode_steps=9)] * 2)
        options = [{"low": 0.1, "high": 0.2}, {}]
    else:
        adapter = sb3.VecAdapter(make_envs(regions=4))
        reference = DummyVecEnv([lambda: make_env(regions=4, models=["bicubic", "edsr-xs"])] * 2)
        options = [{}, {"episode": 5}]
    assert adapter.seed(3) == reference.seed(3) == [3, 4]
    adapter.set_options(options)
    reference.set_options(options)
    assert np.array_equal(adapter.reset(), reference.reset())
    for _ in range(20):
        assert adapter.reset_infos == reference.reset_infos
        *actual, infos = adapter.step(np.array([1, 0]))
        *expected, expected_infos = reference.step(np.array([1, 0]))
        assert all(map(np.allclose, actual, expected))
        for info, expected_info in zip(infos, expected_infos, strict=True):
            info.setdefault("TimeLimit.truncated", False)
            assert all(np.allclose(info[key], value) for key, value in expected_info.items())


def test_adapter_applies_vector_wrappers_and_monitors_episodes(make_envs, recwarn):
    adapter = sb3.VecAdapter(gym.wrappers.vector.TransformReward(make_envs(), lambda r: np.full_like(r, 7)))
    assert evaluate_policy(sr_agents.Fixed(0), adapter, 2, return_episode_rewards=True) == ([7 * 16] * 2, [16] * 2)
    assert not recwarn.list


def test_adapter_honors_indices(make_envs):
    adapter = sb3.VecAdapter(make_sync_envs("CartPole-v1"))
    adapter.set_attr("gravity", 1.0, indices=1)
    assert adapter.get_attr("gravity") == [9.8, 1.0]
    native = sb3.VecAdapter(make_envs("SRRegionBudget-v0", budget=0))
    native.reset()
    assert [mask.tolist() for mask in native.env_method("action_masks", indices=[1])] == [[True, False]]
    with pytest.raises(ValueError, match="indices=1 only"):
        native.set_attr("label", "second", indices=1)


@pytest.mark.parametrize(
    ("arguments", "message"), [({"on_device": True}, "on_device=False"), ({"autoreset_mode": "NextStep"}, "SameStep")]
)
def test_adapter_rejects_unsupported_environments(make_envs, arguments, message):
    with pytest.raises(ValueError, match=message):
        sb3.VecAdapter(make_envs(**arguments))


@pytest.mark.parametrize("algorithm", [PPO, A2C, DQN, QRDQN, MaskablePPO])
def test_archive_loads_as_its_algorithm_only_when_trusted(make_env, tmp_path, algorithm):
    env = make_env(observation="features")
    model = algorithm("MlpPolicy", env, seed=0, **({"buffer_size": 8} if algorithm in (DQN, QRDQN) else {}))
    model.save(tmp_path / "model.zip")
    with pytest.raises(ValueError, match="trusted"):
        sr_agents.load(tmp_path / "model.zip")
    random_state = torch.manual_seed(1).get_state()
    loaded = sr_agents.load(tmp_path / "model.zip", trusted=True)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert type(loaded) is algorithm
    assert sr_agents.evaluate(loaded, env, 2).rows == sr_agents.evaluate(model, env, 2).rows


def test_policy_with_another_action_space_is_rejected(make_env, photo):
    model = PPO("CnnPolicy", make_env(), **sb3.settings("ppo"))
    with pytest.raises(ValueError, match=r"action space is Discrete\(3\).*Discrete\(2\)"):
        sr_agents.sweep(model, [3], images=[photo], models=["bicubic", "edsr-xs"])
    with pytest.raises(ValueError, match="action space"):
        sr_agents.upscale(photo, model, models=["bicubic", "edsr-xs"])


def test_evaluation_applies_frozen_vec_normalize_statistics(make_env, make_envs):
    class Recorder:
        def predict(self, observation):
            self.observation = observation
            return 0, None

    envs = VecNormalize(sb3.VecAdapter(make_envs(observation="features", regions=1)))
    envs.obs_rms.mean[:] = 1
    envs.obs_rms.var[:] = 4
    recorder = Recorder()
    sr_agents.evaluate(recorder, envs, 1)
    raw_observation, _ = make_env(observation="features", regions=1).reset(options={"episode": 0})
    assert np.allclose(recorder.observation, (raw_observation - 1) / 2, atol=1e-5)
    assert (envs.obs_rms.mean == 1).all()
    with pytest.raises(TypeError, match="VecFrameStack"):
        sr_agents.evaluate(recorder, VecFrameStack(envs, 2))
