"""One recorded episode of each task. If this fails, results have changed: say so in CHANGELOG.md.

Running this file as a script records them again.
"""

import json
from itertools import cycle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import sr_env
from sr_zoo.data.fingerprint import hash_pixels

RECORD_PATH = Path(__file__).with_name("recorded_episodes.json")


def record_episode(task):
    env = gym.make(task, split="test", episodes=4, precision="float32", device="cpu")
    first_observation, _ = env.reset(options={"episode": 3})
    actions = cycle(np.arange(16)[::-1] % env.action_space.n)
    rewards = []
    terminated = False
    while not terminated:
        _, reward, terminated, _, info = env.step(next(actions))
        rewards.append(reward)
    exact_values = {
        "lr": hash_pixels(env.scene.lr),
        "labels": hash_pixels(env.scene.labels),
        "start": hash_pixels(first_observation),
        "weights": [model["hash"] for model in env.manifest()["models"]],
    }
    return {"exact": exact_values, "metrics": np.round([*rewards, info["psnr"], info["cost"]], 4).tolist()}


@pytest.mark.parametrize("task", sr_env.TASKS)
def test_episode_matches_its_record(task):
    expected = json.loads(RECORD_PATH.read_text())[task]
    actual = record_episode(task)
    assert actual["exact"] == expected["exact"]
    assert actual["metrics"] == pytest.approx(expected["metrics"], abs=0.005)


if __name__ == "__main__":
    RECORD_PATH.write_text(json.dumps({task: record_episode(task) for task in sr_env.TASKS}, indent=1) + "\n")
