"""`report` and `demo`."""

import re

import gymnasium as gym
import pytest
from PIL import Image
from stable_baselines3 import PPO

import sr_agents

CHEAP_MODELS = ["bicubic", "edsr-xs"]


def test_report_on_the_shipped_agent(run_command, photo_directory, tmp_path):
    arguments = "--task SRRegionMixed-v0 --episodes 8 --train-episodes 8 --regions 1 4 --scale 4"
    data = run_command("report", "--images", photo_directory / "[12].png", *arguments.split(), "--output", tmp_path)
    policies = data["scores"]["SRRegionMixed-v0"]["policies"]
    assert policies["oracle"]["score"] == [1, 1, 1]
    assert {"edge rule", "always edsr-s-blind", "shipped agent"} <= set(policies)
    linked_names = re.findall(r"\]\((.*)\)", (tmp_path / "report.md").read_text())
    assert len(linked_names) == 5
    assert sorted(linked_names) == sorted(path.name for path in tmp_path.glob("*.png"))
    assert {path.stem for path in tmp_path.glob("*.pdf")} == {path.stem for path in tmp_path.glob("*.png")}


def test_report_plays_exactly_the_given_agents_at_their_scales(run_command, photo_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs = {"seed0": {"scale": 2, "seed": 0}, "seed1": {"scale": 2, "seed": 1}, "other": {"scale": 3}}
    for name, options in runs.items():
        sr_agents.train(models=CHEAP_MODELS, episodes=4, crop=48, steps=32, output=name, **options)
    image = photo_directory / "1.png"
    arguments = "--only scores regions --regions 5 --episodes 4 --train-episodes 4"
    data = run_command("report", "--agent", *runs, "--images", image, *arguments.split())

    assert list(data["scores"]) == ["SRRegion-v0 at ×2", "SRRegion-v0 at ×3"]
    assert "seed0, seed1" in data["scores"]["SRRegion-v0 at ×2"]["policies"]
    curves = {name: curve for panel in data["regions"]["SRRegion-v0"].values() for name, curve in panel.items()}
    assert list(curves) == list(runs)
    for name, curve in curves.items():
        expected = sr_agents.sweep(sr_agents.load(name), regions=[5], images=image).psnr
        assert [row["psnr"] for row in curve["rows"]] == pytest.approx(expected)


def test_report_opens_an_archive_only_if_trusted(run_command, run_failing_command, photo_directory, tmp_path):
    image = photo_directory / "1.png"
    env = gym.make("SRRegion-v0", images=image, models=CHEAP_MODELS, episodes=1)
    PPO("CnnPolicy", env, n_steps=64).save(tmp_path / "ppo.zip")
    arguments = ("--agent", tmp_path / "ppo.zip", "--images", image, "--models", *CHEAP_MODELS, "--output", tmp_path)
    assert "trusted" in run_failing_command("report", *arguments)
    data = run_command("report", *arguments, "--trusted", "--only", "regions", "learning", "--regions", 2)
    assert list(data["regions"]["SRRegion-v0"]["SRRegion-v0 at ×4"]) == [str(tmp_path / "ppo.zip")]


def test_chain_task_runs_through_every_section(run_command, photo_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    models = ["deblur", "denoise", "edsr-xs"]
    sr_agents.train("SRRegionChain-v0", models=models, episodes=4, crop=48, regions=4, steps=32, output="run")
    options = "--agent run --regions 1 4 --episodes 4 --output report"
    data = run_command("report", "--images", photo_directory / "1.png", *options.split())
    policies = data["scores"]["SRRegionChain-v0"]["policies"]
    assert {"run", "true degradations", "always denoise > deblur > edsr-xs"} <= set(policies)
    assert policies["oracle"]["score"] == [1, None, None]
    assert len(data["tradeoffs"]["SRRegionChain-v0"]["single models"]) == 3
    assert Image.open("report/choices-SRRegionChain-v0.png").width > 600


def test_demo_writes_its_tables_and_figures(run_command, tmp_path):
    result = run_command("demo", "--steps", 256, "--episodes", 16, "--output", tmp_path)
    assert [image["name"] for image in result["sweep"]["manifest"]["images"]] == ["chelsea", "coffee"]
    assert all(Image.open(tmp_path / f"{name}.png").width > 600 for name in ("sweep", "comparison", "choices"))
    assert Image.open(tmp_path / "episode.gif").n_frames == 25
    assert "oracle" in (tmp_path / "evaluation.md").read_text()
