"""`run_experiment` in one process: its results, its files, failures and resuming."""

import shutil
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from filelock import FileLock
from PIL import Image

import sr_agents
import sr_zoo
from helpers import read_csv_rows
from sr_agents.experiment import run_experiment
from sr_agents.experiment.identity import describe_value


def train_fixed(envs, steps, seed, callback, offset=0):
    return sr_agents.Fixed(seed + offset)


def test_rows_and_files_agree_with_evaluate(settings, condition, monkeypatch):
    monkeypatch.undo()
    stronger = {"degradation_kwargs": {"noise_sigma": (25, 30)}}
    conditions = {"mixed": condition | {"test_splits": {"stronger": stronger}}}
    progress_values = []
    settings |= {"agents": {"=fixed_$1|&": train_fixed}, "conditions": conditions}
    experiment = run_experiment(**settings, progress_callback=lambda progress, _: progress_values.append(progress))

    assert progress_values == [0.5, 1]
    assert [row["split"] for row in experiment.rows] == ["test", "stronger"]
    episode_rows = read_csv_rows(settings["output"] / "episodes.csv")
    for row, overrides in zip(experiment.rows, [{}, stronger], strict=True):
        arguments = condition | overrides | {"images": settings["test_images"], "episodes": 6}
        env = gym.make(f"sr_env:{arguments.pop('task')}", **arguments)
        expected = [sr_agents.evaluate(sr_agents.Fixed(seed), env) for seed in range(2)]
        for metric in ("score", "psnr", "cost"):
            assert row[metric] == pytest.approx(np.mean([getattr(results, metric) for results in expected]))
        assert row["psnr_low"] < row["psnr"] < row["psnr_high"]
        psnr_values = [float(episode["psnr"]) for episode in episode_rows if episode["split"] == row["split"]]
        assert psnr_values == [episode["psnr"] for results in expected for episode in results.rows]

    assert episode_rows[0]["agent"] == "'=fixed_$1|&"
    assert r"=fixed\_\$1\textbar{}\&" in (settings["output"] / "table.tex").read_text()
    assert f"{experiment.rows[0]['score']:.3f} [" in (settings["output"] / "table.md").read_text()
    assert (settings["output"] / "learning.pdf").read_bytes().startswith(b"%PDF")
    assert Image.open(settings["output"] / "learning.png").format == "PNG"


def test_built_in_agent_is_saved_and_has_a_curve(settings):
    agents = {"dqn": {"algorithm": "dqn", "observation": "lr", "batch": 4}}
    experiment = run_experiment(**settings | {"agents": agents, "seeds": [5], "steps": 256})
    agent = sr_agents.load(settings["output"] / "runs/dqn/mixed/seed-5.safetensors")
    assert (agent.record.settings["seed"], agent.record.settings["batch"], len(agent.seen)) == (5, 4, 3)
    assert experiment.rows[0]["information"] == "lr + hindsight"
    assert "privileged" in str(experiment)
    assert [point["steps"] for point in experiment.runs[0].curve] == [point["steps"] for point in agent.record.curve]


def test_failed_run_is_reported_and_repeated_alone(settings, train_linear):
    started_seeds = []
    failing_seeds = {0}

    def train_flaky(envs, steps, seed, callback):
        started_seeds.append(seed)
        if seed in failing_seeds:
            raise FloatingPointError("the loss is NaN")
        return train_linear(envs, steps, seed, callback)

    settings["agents"] = {"flaky": train_flaky}
    with pytest.warns(UserWarning, match="flaky, mixed, seed 0: FloatingPointError: the loss is NaN"):
        experiment = run_experiment(**settings)
    assert experiment.rows[0]["seeds"] == 1
    traceback_path = Path(experiment.failures[0]["traceback"])
    assert "in train_flaky" in traceback_path.read_text()
    assert "the loss is NaN" in (settings["output"] / "table.md").read_text()

    failing_seeds.clear()
    experiment = run_experiment(**settings)
    assert started_seeds == [0, 1, 0]
    assert (experiment.rows[0]["seeds"], experiment.rows[0]["steps"], experiment.failures) == (2, 128, [])
    assert [point["steps"] for point in experiment.curves["mixed"]["flaky"][0]] == [64, 128]
    assert not traceback_path.exists()


def test_resuming_refuses_other_settings_images_and_weights(settings, condition, tmp_path):
    model = sr_zoo.load("edsr-xs")
    condition = condition | {"models": ["bicubic", model]}
    settings |= {"agents": {"fixed": train_fixed}, "conditions": {"mixed": condition}, "seeds": 1}
    settings["test_images"] = shutil.copytree(settings["test_images"], tmp_path / "images")
    rows = run_experiment(**settings).rows
    table = (settings["output"] / "table.md").read_text()

    def assert_refused(difference, **changes):
        with pytest.raises(FileExistsError, match=rf"other settings \(.*{difference}"):
            run_experiment(**settings | changes)
        assert (settings["output"] / "table.md").read_text() == table

    settings["test_images"] = settings["test_images"].rename(tmp_path / "moved")
    assert run_experiment(**settings).rows == rows
    assert_refused("steps", steps=64)
    assert_refused("train.regions", conditions={"mixed": condition | {"regions": 3}})
    assert_refused("hyperparameters.offset", agents={"fixed": {"algorithm": train_fixed, "offset": 1}})
    assert_refused("algorithm.code", agents={"fixed": lambda *_: sr_agents.Fixed(1)})
    (settings["test_images"] / "0.png").unlink()
    assert_refused("test.images")
    next(model.module.parameters()).data += 1
    assert_refused("weights.1:edsr-xs")


def test_description_of_code_includes_its_bound_constants():
    def make_function(rate):
        return lambda: rate

    assert describe_value(make_function(0.1)) == describe_value(make_function(0.1))
    assert describe_value(make_function(0.1)) != describe_value(make_function(0.2))
    assert describe_value(eval("lambda: 1")) != describe_value(eval("lambda: 2"))
    assert describe_value(lambda rate=0.1: rate) != describe_value(lambda rate=0.2: rate)
    assert describe_value(partial(train_fixed, offset=1)) != describe_value(partial(train_fixed, offset=2))


def test_training_images_are_never_tested(settings, photo_directory):
    seen_hashes = []

    def record_images(envs, steps, seed, callback):
        seen_hashes.extend(envs.pool.images.pixel_hashes)
        return sr_agents.Fixed(0)

    settings |= {"agents": {"fixed": record_images}, "seeds": 1}
    splits = {"train_images": photo_directory, "validation_images": None, "test_images": None}
    (run,) = run_experiment(**settings | splits).runs
    tested_hashes = [image["hash"] for image in run.results["test"].manifest["images"]]
    assert (len(seen_hashes), len(tested_hashes)) == (8, 1)
    assert tested_hashes[0] not in seen_hashes
    with pytest.raises(ValueError, match="trained on all 3 of these images"):
        run_experiment(**settings | {"test_images": settings["train_images"]})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"agents": {}}, "agents must map"),
        ({"agents": {"a": "ppo"}}, "unknown algorithm 'ppo'"),
        ({"agents": {"a": lambda envs: None}}, r"train\(envs, steps, seed, callback\)"),
        ({"agents": {"a": {"algorithm": "dqn", "steps": 5}}}, "unknown key 'steps'"),
        ({"agents": {"a": {"algorithm": "dqn", "batch": 0}}}, "batch must be positive"),
        (
            {"agents": {"a": {"algorithm": "dqn", "observation": "hr"}}},
            "observation must be one of 'image', 'lr', 'features', got 'hr'",
        ),
        ({"conditions": {"a": {"rewards": "ssim_gain"}}}, "unknown key 'rewards'"),
        ({"conditions": {"a": {"test_splits": {"test": {}}}}}, "reserved name 'test'"),
        ({"seeds": [1, 1]}, "seeds must be"),
        ({"seeds": 0}, "seeds must be"),
        ({"steps": 1.5}, "steps must be"),
    ],
)
def test_invalid_settings_are_refused_before_anything_is_written(settings, changes, message):
    with pytest.raises(ValueError, match=message):
        run_experiment(**settings | changes)
    assert not settings["output"].exists()


def test_foreign_or_locked_output_is_refused(settings):
    settings["output"].mkdir()
    with FileLock(settings["output"] / ".lock"), pytest.raises(FileExistsError, match="locked"):
        run_experiment(**settings)
    (settings["output"] / "table.md").write_text("notes")
    with pytest.raises(FileExistsError, match="holds no experiment"):
        run_experiment(**settings)
    assert (settings["output"] / "table.md").read_text() == "notes"


def test_names_cannot_collide_or_leave_the_output_directory(settings):
    agents = {"../a": train_fixed, "../A": partial(train_fixed, offset=1)}
    rows = run_experiment(**settings | {"agents": agents, "seeds": 1}).rows
    paths = {str(path).lower() for path in settings["output"].glob("runs/*/mixed/seed-0.json")}
    assert len(paths) == 2
    assert rows[0]["psnr"] != rows[1]["psnr"]
