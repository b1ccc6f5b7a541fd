import json
import random
import shutil
from dataclasses import fields

import numpy as np
import pytest
import torch

import sr_agents
from helpers import play_episode
from sr_agents.config import AgentArguments, AgentConfig
from sr_agents.evaluation import make_held_out_env
from sr_zoo.models.weights_file import resolve_weights_path
from sr_zoo.training import run_directory


def interrupt_at_half(progress, metrics):
    if progress >= 0.5:
        raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("algorithm", "arguments"),
    [
        ("dqn", {}),
        ("dqn", {"network": "paper", "channels_last": True}),
        ("dqn", {"observation": "lr", "channels_last": True, "reward": "neighbour"}),
        ("dqn", {"observation": "features", "task": "SRRegionBudget-v0"}),
        ("sb3-dqn", {"network": "paper", "observation": "lr"}),
        ("sb3-dqn", {"channels_last": True}),
        ("sb3-dqn", {"observation": "features"}),
        ("sb3-ppo", {"observation": "lr"}),
        ("sb3-ppo", {"observation": "features"}),
    ],
)
def test_saved_agent_predicts_sweeps_and_upscales(
    make_env, short_training, have_equal_weights, photo, tmp_path, algorithm, arguments
):
    agent = sr_agents.train(output=tmp_path, algorithm=algorithm, crop=48, **short_training | arguments)
    loaded = sr_agents.load(tmp_path)
    assert have_equal_weights(agent, loaded)
    assert any((tmp_path / "tensorboard").iterdir())

    env = make_env(crop=48, **{name: value for name, value in arguments.items() if name != "network"})
    observations = np.array(play_episode(env, [1] * 16)[0][:-1])
    assert loaded.predict(observations)[0].tolist() == [agent.predict(one)[0] for one in observations]
    curve = sr_agents.sweep(loaded, [3], images=[photo])
    assert curve.manifest["arguments"]["observation"] == arguments.get("observation", "image")
    assert sr_agents.upscale(photo[:20, :30], loaded, regions=3).image.shape == (80, 120, 3)


@pytest.mark.parametrize("algorithm", ["dqn", "sb3-ppo"])
def test_interrupted_run_resumes_with_its_stored_settings(
    short_training, have_equal_weights, tmp_path, monkeypatch, algorithm
):
    monkeypatch.setattr(run_directory, "CHECKPOINT_INTERVAL_SECONDS", 0)
    arguments = {"task": "SRRegionBudget-v0", "models": short_training["models"], "crop": 32}
    settings = {"algorithm": algorithm, "steps": 2048, "episodes": 16, "batch": 8, "cost_weight": 0.1}
    with pytest.raises(KeyboardInterrupt):
        sr_agents.train(output=tmp_path, progress_callback=interrupt_at_half, **arguments, **settings)
    progress_values = []
    resumed = sr_agents.train(output=tmp_path, progress_callback=lambda p, _: progress_values.append(p), **arguments)
    assert progress_values[0] > 0.5
    assert resumed.record.curve[-1]["steps"] == 2048
    if algorithm == "dqn":
        assert have_equal_weights(resumed, sr_agents.train(**arguments, **settings))
    with pytest.raises(FileExistsError, match=r"other settings \(batch\)"):
        sr_agents.train(output=tmp_path, batch=4, **arguments)


def test_resumed_run_identifies_models_by_their_weights(short_training, tmp_path):
    output = tmp_path / "run"
    sr_agents.train(output=output, **short_training)
    renamed = shutil.copy(resolve_weights_path("edsr-s", 4), tmp_path / "renamed.safetensors")
    sr_agents.train(output=output, **short_training | {"models": ["bicubic", "edsr-xs", renamed]})
    retrained = shutil.copy(resolve_weights_path("edsr-s-noise", 4), tmp_path / "edsr-s.safetensors")
    with pytest.raises(ValueError, match="other weights for edsr-s:"):
        sr_agents.train(output=output, **short_training | {"models": ["bicubic", "edsr-xs", retrained]})


def test_resumed_run_keeps_its_images_when_the_splits_change(short_training, photo_directory, tmp_path):
    agent = sr_agents.train(output=tmp_path, images=photo_directory, split="val", **short_training)
    settings_path = tmp_path / "run.json"
    content = json.loads(settings_path.read_text())
    content["settings"]["split"] = "train"
    settings_path.write_text(json.dumps(content))
    assert sr_agents.train(output=tmp_path, images=photo_directory, **short_training).seen == agent.seen


def test_agent_finds_its_models_and_crop_from_another_directory(short_training, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(resolve_weights_path("edsr-xs", 4), "scans.safetensors")
    sr_agents.train(output="run", crop=48, **short_training | {"models": ["bicubic", "scans.safetensors"]})
    monkeypatch.chdir("run")
    env, _ = make_held_out_env([sr_agents.load(".")])
    assert (env.model_names, env.task.crop) == (["bicubic", "scans"], 48)


@pytest.mark.parametrize("algorithm", ["dqn", "sb3-dqn"])
def test_training_and_loading_preserve_the_global_random_state(short_training, tmp_path, algorithm):
    def get_random_state():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002

    expected = get_random_state()
    sr_agents.train(output=tmp_path, algorithm=algorithm, **short_training)
    sr_agents.load(tmp_path)
    assert get_random_state() == expected


def test_validation_metrics_are_stored_in_the_curve(short_training, photo):
    agent = sr_agents.train(
        validation=[photo],
        validation_callback=lambda step, policy: {"double": 2 * step},
        **short_training | {"steps": 512, "crop": 24, "regions": 4, "episodes": 32, "segmenter": "grid"},
    )
    assert [(point["steps"], point["double"]) for point in agent.record.curve] == [
        (steps, 2 * steps) for steps in (128, 256, 384, 512)
    ]
    assert all(point["score"] <= 1 for point in agent.record.curve)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"algorithm": "sarsa"}, "algorithm must be one of .*'sarsa'"),
        ({"steps": 0}, "steps must be positive, got 0"),
        ({"discount": 2}, r"discount must be in \[0, 1\], got 2"),
        ({"observation": "features", "network": "paper"}, "requires network='pooled'"),
    ],
)
def test_invalid_settings_are_rejected(short_training, arguments, message):
    with pytest.raises(ValueError, match=message):
        sr_agents.train(**short_training | arguments)


def test_keyword_arguments_list_every_hyperparameter():
    assert list(AgentArguments.__annotations__) == [field.name for field in fields(AgentConfig)]
