"""`sr-region experiment`."""

import json
from pathlib import Path

import pytest

from sr_scripts.main import main

AGENT_MODULE = """
import sr_agents

def train(envs, steps, seed, callback, failing_seed=None):
    if seed == failing_seed:
        raise RuntimeError("diverged")
    return sr_agents.Fixed(seed)
"""
CONFIG = """
steps = 64
seeds = 2
validation_episodes = 2
test_episodes = 4

[conditions.mixed]
task = "SRRegionMixed-v0"
crop = 48
episodes = 4
"""


@pytest.fixture(autouse=True)
def _enter_project_directory(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("experiment_agent.py").write_text(AGENT_MODULE)


def test_workers_give_the_rows_of_one_process(run_command, photo_directory):
    Path("ablation.toml").write_text(CONFIG)
    arguments = ["experiment", "ablation.toml", "--agent", "experiment_agent:train", "--train-images", photo_directory]
    serial = run_command(*arguments)
    parallel = run_command(*arguments, "--workers", 2, "--output", "parallel")
    assert [(row["agent"], row["seeds"]) for row in serial["rows"]] == [("experiment_agent:train", 2)]
    assert parallel["rows"] == serial["rows"]
    assert Path("results/ablation/table.tex").read_text() == Path("parallel/table.tex").read_text()


def test_failed_run_gives_exit_status_1_and_keeps_the_others(capsys):
    Path("flaky.toml").write_text(f'{CONFIG}\n[agents.flaky]\nalgorithm = "experiment_agent:train"\nfailing_seed = 0')
    assert main(["experiment", "flaky.toml", "--json"]) == 1
    data = json.loads(capsys.readouterr().out)
    assert [(failure["seed"], failure["error"]) for failure in data["failures"]] == [(0, "RuntimeError: diverged")]
    assert data["rows"][0]["seeds"] == 1


@pytest.mark.parametrize(
    ("config", "arguments", "message"),
    [
        ("", [], "one CONFIG file or --suite"),
        ("", ["missing.toml"], "missing.toml: No such file"),
        ("steps =", ["config.toml"], "config.toml is not valid TOML"),
        ("step = 5", ["config.toml"], "unknown key 'step'"),
        ("agents = ['dqn']", ["config.toml"], "agents must be a table"),
        ("", ["config.toml", "--agent", "dqn"], "conditions must map"),
        ("steps = 5", ["config.toml", "--suite", "standard-v1"], "unknown key 'steps'"),
        ("", ["--suite", "standard"], "suite must be one of 'standard-v1'"),
    ],
)
def test_invalid_input_is_refused(run_failing_command, config, arguments, message):
    Path("config.toml").write_text(config)
    assert message in run_failing_command("experiment", *arguments)
    assert not Path("results").exists()
