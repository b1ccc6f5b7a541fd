"""The example and the Python blocks of docs/ecosystem.md and docs/experiments.md, with small pools and short runs."""

import inspect
import re
import runpy
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO

import sr_agents
from helpers import read_csv_rows
from sr_agents.experiment import run_experiment
from sr_env.task import Task

ROOT = Path(__file__).parents[3]


@pytest.fixture(autouse=True)
def _use_small_pools(monkeypatch, tmp_path, photo_directory):
    monkeypatch.chdir(tmp_path)
    create_task = Task.from_arguments

    def create_small_task(**arguments):
        small_arguments = {"episodes": min(arguments.get("episodes") or 8, 32), "crop": 48, "view": 48}
        return create_task(**arguments | small_arguments)

    def run_briefly(*arguments, **options):
        short_run = {"train_images": photo_directory, "steps": 128, "validation_episodes": 2, "test_episodes": 4}
        return run_experiment(*arguments, **options | short_run | {"validation_images": None, "test_images": None})

    monkeypatch.setattr(Task, "from_arguments", create_small_task)
    monkeypatch.setattr(sr_agents, "run_experiment", run_briefly)


def run_block(page_name, heading):
    """Run the first Python block after `heading`, and return its variables."""
    text = (ROOT / "docs" / page_name).read_text(encoding="utf-8")
    namespace = {}
    exec(re.search(rf"# {heading}.*?```python\n(.*?)```", text, re.DOTALL)[1], namespace)
    return namespace


def test_example_compares_two_agents_on_two_rewards_in_15_lines():
    main = runpy.run_path(ROOT / "examples/compare_agents.py")["main"]
    main()
    rows = read_csv_rows(Path("results/compare-agents/table.csv"))
    expected_rows = [(agent, reward, "3") for reward in ("psnr", "ssim") for agent in ("bandit", "ppo")]
    assert [(row["agent"], row["condition"], row["seeds"]) for row in rows] == expected_rows
    assert len(inspect.getsourcelines(main)[0]) + len(["import sr_agents"]) <= 15


def test_experiment_block_runs(monkeypatch):
    monkeypatch.setattr(sr_agents, "run_experiment", partial(sr_agents.run_experiment, seeds=1))
    experiment = run_block("experiments.md", "Run an experiment")["experiment"]
    assert [(row["agent"], row["condition"]) for row in experiment.rows] == [
        (agent, condition) for condition in ("gain", "ssim") for agent in ("ppo", "dqn")
    ]


def test_eval_callback_repeats_the_same_episodes(monkeypatch):
    learn = PPO.learn

    def learn_without_updates(model, steps, callback):
        callback.eval_freq = 16
        model.n_epochs = 1
        return learn(model, 1, callback)  # Both evaluations precede the first update.

    monkeypatch.setattr(PPO, "learn", learn_without_updates)
    first, second = run_block("ecosystem.md", "Stable-Baselines3")["callback"].evaluations_results
    assert sorted(first) == sorted(second)
    assert len(set(first)) == 32


def test_torchrl():
    pytest.importorskip("torchrl")
    rollout = run_block("ecosystem.md", "TorchRL")["rollout"]
    assert rollout["next", "terminated"].flatten().tolist() == [False] * 15 + [True]
    assert rollout["observation"].shape[0] == 16


def test_mo_gymnasium():
    pytest.importorskip("mo_gymnasium")
    env = run_block("ecosystem.md", "MO-Gymnasium")["env"]
    scalar_env = gym.make("SRRegionMixed-v0", cost_weight=0.5)
    scalar_env.reset(seed=0)
    steps = [env.step(1) for _ in range(16)]
    expected_rewards = [scalar_env.step(1)[1] for _ in range(16)]
    assert [step[1] for step in steps] == pytest.approx(expected_rewards)
    assert steps[-1][4]["episode"]["r"] @ [1, -0.5] == pytest.approx(sum(expected_rewards), abs=1e-4)


@pytest.mark.filterwarnings("ignore:`.*` is set to None")
def test_minari(monkeypatch, tmp_path):
    for module_name in ("minari", "pyarrow", "jax"):
        pytest.importorskip(module_name)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    variables = run_block("ecosystem.md", "Minari")
    env = variables["env"]
    episode = variables["dataset"][3]
    np.testing.assert_array_equal(episode.observations[0], env.reset(options={"episode": 3})[0])
    assert episode.actions.tolist() == env.unwrapped.oracle_actions()
    assert episode.rewards.tolist() == [env.step(action)[1] for action in episode.actions]


def test_registered_id_works_in_cleanrl_vector_environment(monkeypatch):
    monkeypatch.setattr("gymnasium.envs.registration.registry", dict(gym.registry))
    run_block("ecosystem.md", "CleanRL")
    envs = gym.vector.SyncVectorEnv([lambda: gym.wrappers.RecordEpisodeStatistics(gym.make("SRRegionFeatures-v0"))] * 2)
    observations, _ = envs.reset(seed=1)
    steps = [envs.step(np.array([0, 1])) for _ in range(16)]
    assert (observations.ndim, observations.dtype) == (2, np.float32)
    assert steps[-1][4]["episode"]["r"] == pytest.approx(sum(step[1] for step in steps))
