"""Shared fixtures. They import project code only when called, so each layer's tests load that layer alone."""

import json
import os
from pathlib import Path

import hypothesis
import pytest
import skimage.data
from PIL import Image

hypothesis.settings.register_profile(
    "deterministic",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[hypothesis.HealthCheck.too_slow, hypothesis.HealthCheck.function_scoped_fixture],
)
hypothesis.settings.load_profile("deterministic")


@pytest.fixture(scope="session", autouse=True)
def _isolate_environment(tmp_path_factory):
    """Keep the tests out of the user's cache directory and display."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SR_REGION_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("MPLBACKEND", "Agg")
        yield


@pytest.fixture(scope="session")
def data_directory():
    """The directory of benchmark images that `SR_REGION_DATA` names. Without it, the test is skipped."""
    directory = os.environ.get("SR_REGION_DATA")
    if not directory:
        pytest.skip("SR_REGION_DATA is not set")
    return Path(directory)


@pytest.fixture(scope="session")
def photo():
    """An RGB photograph of shape (160, 192, 3)."""
    return skimage.data.astronaut()[40:200, 140:332]


@pytest.fixture(scope="session")
def photo_directory(tmp_path_factory):
    """A directory of ten different 128×112 photographs, `0.png` to `9.png`."""
    directory = tmp_path_factory.mktemp("photos")
    source = skimage.data.astronaut()
    for index in range(10):
        top = 112 * (index // 4)
        left = 128 * (index % 4)
        Image.fromarray(source[top : top + 112, left : left + 128]).save(directory / f"{index}.png")
    return directory


@pytest.fixture
def make_env(photo):
    """A factory of small environments. The tasks whose default models are expensive get cheap ones."""
    import gymnasium as gym

    def make_env(task="SRRegion-v0", **arguments):
        defaults = {"images": [photo], "episodes": 8}
        if task in ("SRRegion-v0", "SRRegionBudget-v0"):
            defaults["models"] = ["bicubic", "edsr-xs", "edsr-s"]
        return gym.make(f"sr_env:{task}", **defaults | arguments)

    return make_env


@pytest.fixture
def run_command(capsys):
    """Run an `sr-region` command that must succeed, and return its parsed JSON output."""
    from sr_scripts.main import main

    def run_command(*arguments):
        exit_status = main([*map(str, arguments), "--json"])
        output = capsys.readouterr()
        assert exit_status == 0, output.err
        return json.loads(output.out)

    return run_command


@pytest.fixture
def run_failing_command(capsys):
    """Run an `sr-region` command that must fail with a one-line message, and return that line."""
    from sr_scripts.main import main

    def run_failing_command(*arguments):
        assert main(list(map(str, arguments))) == 1
        (line,) = capsys.readouterr().err.strip().splitlines()
        return line

    return run_failing_command


@pytest.fixture
def run_upscale(run_command, tmp_path):
    """Run `sr-region upscale` on a file, and return the output path."""

    def run_upscale(source, output_name=None, *options):
        output_path = tmp_path / "out" / (output_name or source.name)
        run_command("upscale", source, "--output", output_path, *(options or ("--model", "edsr-s")))
        return output_path

    return run_upscale
