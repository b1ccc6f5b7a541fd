"""Parsing, help texts and error messages."""

import errno
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

import sr_env
from sr_agents.config import AgentConfig
from sr_scripts.commands import cache
from sr_scripts.main import COMMANDS, main, parse_command


def read_help(capsys, command):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    return " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_that_parses(capsys, command):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    examples = [line for line in capsys.readouterr().out.splitlines() if line.startswith("Example: sr-region ")]
    assert {example.split()[2] for example in examples} == {command}
    for example in examples:
        parse_command(example.split()[2:])


def test_help_imports_no_torch():
    program = (
        "import contextlib, sys\n"
        "from sr_scripts.main import COMMANDS, main\n"
        "for command in COMMANDS:\n"
        "    with contextlib.suppress(SystemExit):\n"
        "        main([command, '--help'])\n"
        "    assert 'torch' not in sys.modules, command"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_every_python_option_is_a_flag(capsys):
    help_text = read_help(capsys, "train-agent").replace("--no-", "--")
    names = [field.name for config_class in (sr_env.Task, AgentConfig) for field in fields(config_class)]
    assert [name for name in names if f"--{name.replace('_', '-')}" not in help_text] == []
    assert "--steps INT The number of environment steps." in help_text


def test_only_the_given_flags_are_passed_on():
    arguments = "train-agent --output run --no-hindsight --more-regions 4 9 --crop None --planes --channels-last"
    command = parse_command([*arguments.split(), "--degradation-kwargs", '{"noise_sigma": [15, 25]}'])
    assert command.output == Path("run")
    assert command.agent_flags == {"hindsight": False, "more_regions": (4, 9)}
    assert command.env_flags == {
        "crop": None,
        "planes": (),
        "channels_last": True,
        "degradation_kwargs": {"noise_sigma": [15, 25]},
    }


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("evaluat", "invalid choice: 'evaluat'"),
        ("evaluate --imgs photos", "unrecognized arguments: --imgs"),
        ("evaluate --episodes many", "--episodes: invalid int value: 'many'"),
        ("evaluate --observation pixels", "--observation: invalid choice: 'pixels'"),
        ("evaluate --images nowhere", "nowhere"),
        ("evaluate --agent nowhere", "nowhere"),
        ("evaluate --reward-kwargs {", "JSON object"),
        ("evaluate --reward os:sep", "reward"),
        ("evaluate --device mps:7", "mps"),
        ("sweep --regions 0", "regions must be"),
        ("train-agent", "required: --output"),
        ("train-agent --output x --steps 0", "steps must be"),
        ("train-zoo swin --images . --output x", "swin"),
        ("models edsr-xs --scale 8", "scale"),
        ("models edsr-xs --record Set5", "pass --images"),
        ("report --agent SRRegion-v0 --task SRRegionMixed-v0", "--task excludes"),
        ("report --task SRRegionMixed-v0 --only tradeoffs --published Set5", "needs its 5 images, got 2"),
        ("bench --only nothing", "--only must be"),
    ],
)
def test_invalid_input_gives_one_line_and_no_files(run_failing_command, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    assert cause in run_failing_command(*arguments.split())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (MemoryError(), "out of memory"),
        (RuntimeError("CUDA out of memory.\nTried 2 GiB"), "CUDA out of memory. Tried 2 GiB"),
        (OSError(errno.ENOSPC, "No space left on device", "runs/a"), "runs/a: No space left on device"),
    ],
)
def test_resource_errors_name_their_cause(run_failing_command, monkeypatch, error, expected):
    def raise_error(*_):
        raise error

    monkeypatch.setattr(cache.Command, "run", raise_error)
    assert run_failing_command("cache") == f"sr-region cache: {expected}"


def test_unusable_cache_directory_is_named(run_failing_command, photo_directory, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SR_REGION_CACHE", str(tmp_path / "file"))
    line = run_failing_command("train-zoo", "edsr-xs", "--images", photo_directory, "--output", tmp_path / "run")
    assert str(tmp_path / "file") in line
