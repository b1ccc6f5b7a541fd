"""Files that release 0.1.0 wrote open, play and resume. `version1/generate.py` wrote them and the expected results."""

import json
import tarfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

import sr_agents
import sr_zoo
from helpers import compute_max_difference

FIXTURES = Path(__file__).parent / "version1"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())
ENV_ARGUMENTS = {
    "images": "photos",
    "models": ["bicubic", "tiny.safetensors"],
    "episodes": 8,
    "crop": 48,
    "regions": 4,
    "precision": "float32",
}
ZOO_COMMAND = "train-zoo edsr-xs --images photos --steps 120 --batch 4 --patch 12 --precision float32 --device cpu"


@pytest.fixture(autouse=True)
def _extract_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tarfile.open(FIXTURES / "files.tar.xz") as archive:
        archive.extractall(filter="data")


def read_weight_vector(path):
    """Concatenate a file's tensors in the order in which they were stored, without the project's reader."""
    tensors = safetensors.numpy.load_file(path)
    return np.concatenate([tensors[key].ravel() for key in sorted(tensors, key=int)]).astype(float)


def compute_relative_distance(path, expected_path):
    """Compare two files' weights, except those that `generate.py` froze at zero."""
    expected = read_weight_vector(expected_path)
    return np.linalg.norm((read_weight_vector(path) - expected)[expected != 0]) / np.linalg.norm(expected)


def test_weights_give_the_released_output():
    model = sr_zoo.load("tiny.safetensors", precision="float32")
    output = model.upscale(sr_zoo.read_rgb("photos/0.png")[:16, :16])
    assert compute_max_difference(output, np.asarray(Image.open("tiny-output.png"))) <= 1


@pytest.mark.filterwarnings("error:.*other weights")
@pytest.mark.parametrize("file_name", EXPECTED)
def test_agent_plays_the_released_episodes(file_name):
    expected = EXPECTED[file_name]
    policy = sr_agents.load(file_name, trusted=file_name.endswith(".zip"))
    env = gym.make(f"sr_env:{expected['task']}", **ENV_ARGUMENTS, **expected["arguments"])
    for number, expected_episode in enumerate(expected["episodes"]):
        observation, _ = env.reset(options={"episode": number})
        episode_return = 0.0
        for expected_action in expected_episode["actions"]:
            assert policy.predict(observation, deterministic=True)[0] == expected_action
            observation, reward, *_ = env.step(expected_action)
            episode_return += reward
        assert episode_return == pytest.approx(expected_episode["return"], abs=0.01)


def test_archive_needs_trust():
    with pytest.raises(ValueError, match="trust"):
        sr_agents.load("ppo.zip")


def test_evaluate_reproduces_the_released_result(run_command):
    """The stored agent supplies the task, the models, the cost weight and the images to exclude."""
    expected = json.loads(Path("evaluation.json").read_text())
    result = run_command("evaluate", "--agent", "dqn.safetensors", "--images", "photos", "--precision", "float32")
    assert result["left_out"] == expected["left_out"]
    assert [image["hash"] for image in result["manifest"]["images"]] == [
        image["hash"] for image in expected["manifest"]["images"]
    ]
    rows = {row["policy"]: row for row in result["policies"]}
    for expected_row in expected["policies"]:
        if expected_row["policy"] != "random":
            row = {name: rows[expected_row["policy"]][name] for name in expected_row}
            assert row == pytest.approx(expected_row, abs=0.02)
    (result_path,) = Path("results").glob("*/evaluation.json")
    assert set(expected) <= set(json.loads(result_path.read_text()))


def test_zoo_run_resumes_to_the_released_weights(run_command):
    result = run_command(*ZOO_COMMAND.split(), "--output", "zoo-run")
    assert result["steps"] == 120
    assert compute_relative_distance("zoo-run/weights.safetensors", "tiny.safetensors") < 0.02


def test_dqn_run_resumes_with_its_stored_settings():
    progress_values = []
    agent = sr_agents.train(
        steps=2048,
        output="dqn-run",
        progress_callback=lambda progress, metrics: progress_values.append(progress),
        **ENV_ARGUMENTS,
    )
    expected = sr_agents.load("dqn-finished.safetensors")
    assert 0.5 < progress_values[0] < progress_values[-1] == 1
    assert agent.cost_weight == 2
    assert agent.seen == expected.seen
    assert expected.record.settings.items() <= agent.record.settings.items()
    assert [point["loss"] for point in agent.record.curve[:5]] == [point["loss"] for point in expected.record.curve[:5]]
    assert compute_relative_distance("dqn-run/agent.safetensors", "dqn-finished.safetensors") < 0.2
