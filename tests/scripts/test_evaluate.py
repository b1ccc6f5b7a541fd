"""`train-agent`, `evaluate` and `sweep`."""

import json
import shutil

import pytest
from PIL import Image

import sr_agents
from helpers import read_csv_rows

CHEAP_MODELS = ("--models", "bicubic", "edsr-xs")
always_one = sr_agents.Fixed(1)


def test_train_evaluate_sweep_pipeline(run_command, run_failing_command, photo_directory, tmp_path):
    training = ("--episodes", 16, "--steps", 256, "--crop", 48, "--observation", "lr", "--output", tmp_path / "run")
    run_command("train-agent", "--images", photo_directory, *CHEAP_MODELS, *training)
    common = ("--agent", tmp_path / "run", "--images", photo_directory, "--output", tmp_path)
    evaluation = run_command("evaluate", *common, "--episodes", 6)
    assert (evaluation["left_out"], len(evaluation["manifest"]["images"])) == (8, 2)
    assert {"crop": 48, "observation": "lr"}.items() <= evaluation["manifest"]["arguments"].items()
    scores = {row["policy"]: float(row["score"]) for row in read_csv_rows(tmp_path / "evaluation.csv")}
    assert (scores["oracle"], scores["always edsr-xs"]) == (1, 0)

    curve = run_command("sweep", *common, "--regions", 2, 9)
    assert curve["left_out"] == 8
    assert [float(row["psnr"]) for row in read_csv_rows(tmp_path / "sweep.csv")] == [r["psnr"] for r in curve["rows"]]
    assert len(read_csv_rows(tmp_path / "sweep-images.csv")) == 4
    assert json.loads((tmp_path / "sweep.json").read_text())["manifest"] == curve["manifest"]
    assert Image.open(tmp_path / "sweep.png").width > 600
    assert (tmp_path / "sweep.pdf").read_bytes().startswith(b"%PDF")
    assert "--overwrite" in run_failing_command("sweep", *common)


def test_custom_policy_and_reward_parameters(run_command, photo_directory, tmp_path):
    shutil.copy(photo_directory / "0.png", tmp_path / "=1+1.png")
    name = f"{__name__}:always_one"
    arguments = ("--images", tmp_path, "--crop", "None", "--reward", "threshold", "--reward-kwargs", '{"amount": 3}')
    result = run_command("evaluate", "--agent", name, *CHEAP_MODELS, *arguments, "--output", tmp_path)
    returns = {row["policy"]: row["return"] for row in result["policies"]}
    assert returns[name] == returns["always edsr-xs"]
    assert returns[name] % 3 == 0
    assert read_csv_rows(tmp_path / "episodes.csv")[0]["image"] == "'=1+1.png"


@pytest.mark.parametrize(
    ("arguments", "baseline"),
    [
        ("--task SRRegionBudget-v0 --models bicubic edsr-xs --budget 0.01", "pacing rule"),
        ("--task SRRegionMixed-v0", "always edsr-s-blind"),
        ("--task SRRegionChain-v0", "true degradations"),
    ],
)
def test_evaluate_adds_the_tasks_baselines(run_command, photo_directory, tmp_path, arguments, baseline):
    common = ("--agent", f"{__name__}:always_one", "--images", photo_directory / "1.png", "--episodes", 2, "--crop", 48)
    result = run_command("evaluate", *arguments.split(), *common, "--output", tmp_path)
    assert baseline in [row["policy"] for row in result["policies"]]
