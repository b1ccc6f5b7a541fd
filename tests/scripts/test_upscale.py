"""`sr-region upscale`: directories, failures, resuming and permissions. tests/zoo/formats covers the formats."""

import errno
import json
import os
import stat
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import sr_zoo
from helpers import assert_consistent_with_input
from sr_agents import Fixed
from sr_scripts.main import main
from sr_scripts.upscaling import engine, jobs

JOURNAL_NAME = ".sr-region-upscale.jsonl"
MODEL = ("--model", "edsr-xs")
USER_POLICY = Fixed(1)


@pytest.fixture
def image(photo):
    return np.ascontiguousarray(photo[40:71, 60:85])


@pytest.fixture
def input_directory(image, tmp_path):
    """A directory with the different images `a.png`, `b.png` and `c.png`."""
    directory = tmp_path / "in"
    directory.mkdir()
    for name, pixels in {"a": image, "b": np.full_like(image, 90), "c": image[::-1]}.items():
        Image.fromarray(pixels).save(directory / f"{name}.png")
    return directory


@pytest.fixture
def upscale_directory(input_directory, tmp_path, capsys):
    """Upscale `input_directory` into `out`, and return the exit status and the JSON output."""

    def upscale_directory(*options):
        exit_status = main(["upscale", str(input_directory), "--output", str(tmp_path / "out"), "--json", *options])
        return exit_status, json.loads(capsys.readouterr().out or "null")

    return upscale_directory


def raise_on_call(monkeypatch, owner, name, call_index, error):
    """Make call number `call_index`, from 0, of the function `owner.name` raise `error` after it has run."""
    function = getattr(owner, name)
    calls = []

    def wrapper(*arguments, **keywords):
        result = function(*arguments, **keywords)
        calls.append(arguments)
        if len(calls) == call_index + 1:
            raise error
        return result

    monkeypatch.setattr(owner, name, wrapper)


def list_files(directory):
    return {path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file()}


def get_input_names(entries):
    return [Path(entry["input"]).name for entry in entries]


def test_model_output_is_written_unchanged(image, input_directory, run_upscale):
    result = np.asarray(Image.open(run_upscale(input_directory / "a.png", None, "--model", "edsr-s", "--scale", "2")))
    assert np.array_equal(result, sr_zoo.load("edsr-s", 2).upscale(image))


def test_directory_with_stray_and_corrupt_files(image, tmp_path, capsys):
    directory = tmp_path / "my photos"
    (directory / "旅行").mkdir(parents=True)
    readable = ["a.png", "a.jpg", "旅行/été 1.JPG", "b.gif"]
    for name in readable:
        Image.fromarray(image).save(directory / name)
    for name in (".DS_Store", "._a.png", "Thumbs.db", "notes.txt", "text.png"):
        (directory / name).write_bytes(b"\0\5\26\7 not an image")
    for name in ("a.png", "a.jpg"):
        (directory / f"cut-{name}").write_bytes((directory / name).read_bytes()[:-200])
    (directory / "phone.heic").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    (directory / "dangling.png").symlink_to("missing.png")
    (directory / "latest").symlink_to(".")
    tifffile.imwrite(directory / "nan.tif", np.array([[1, np.nan]], np.float32))

    for _ in range(2):  # The second run must not take the first one's results for inputs.
        assert main(["upscale", str(directory), "--output", str(directory / "large"), "--map"]) == 1
        failures = [line for line in capsys.readouterr().err.splitlines() if line.startswith("failed: ")]
        expected = ["cut-a.jpg", "cut-a.png", "dangling.png", "nan.tif: the image has NaN", "heic: HEIC", "text.png"]
        assert all(text in line for text, line in zip(expected, failures, strict=True))
        outputs = [*readable[:3], "b.gif.png"]
        assert list_files(directory / "large") == {JOURNAL_NAME, *outputs, *(f"{name}.map.png" for name in outputs)}
    assert_consistent_with_input(sr_zoo.read_rgb(directory / "large/a.png"), image)


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), "No space left on device"),
        (MemoryError(), "out of memory"),
        (RuntimeError("a kernel\nfailed"), "a kernel failed"),
    ],
)
def test_failure_of_one_file_does_not_affect_the_next(upscale_directory, tmp_path, monkeypatch, error, cause):
    _, expected = upscale_directory("--map")
    (tmp_path / "out").rename(tmp_path / "expected")
    raise_on_call(monkeypatch, jobs, "write_raster", 0, error)
    exit_status, report = upscale_directory("--map")

    assert exit_status == 1
    (failure,) = report["failures"]
    assert "a.png" in failure["error"]
    assert cause in failure["error"]
    assert report["done"] == expected["done"][1:]
    outputs = {"b.png", "b.png.map.png", "c.png", "c.png.map.png"}
    assert list_files(tmp_path / "out") == {JOURNAL_NAME, *outputs}
    assert all(
        (tmp_path / "out" / name).read_bytes() == (tmp_path / "expected" / name).read_bytes() for name in outputs
    )


@pytest.mark.parametrize(
    ("owner", "name", "skipped"),
    [
        (jobs, "write_raster", ["a.png"]),
        (jobs.Journal, "record", ["a.png"]),
        (jobs.JobRunner, "run", ["a.png", "b.png"]),
    ],
)
def test_interrupted_run_is_finished_by_repeating_it(upscale_directory, tmp_path, monkeypatch, owner, name, skipped):
    with monkeypatch.context() as patch:
        raise_on_call(patch, owner, name, 1, KeyboardInterrupt())
        assert upscale_directory(*MODEL)[0] == 130
    exit_status, report = upscale_directory(*MODEL)
    assert exit_status == 0
    assert get_input_names(entry for entry in report["done"] if entry.get("skipped")) == skipped
    assert list_files(tmp_path / "out") == {JOURNAL_NAME, "a.png", "b.png", "c.png"}


def test_temporary_files_of_a_killed_run_are_removed(upscale_directory, tmp_path):
    unfinished_write = jobs.write_atomically(tmp_path / "out/b.png")  # Never exited, as in a killed process.
    unfinished_write.__enter__().write_bytes(b"\x89PNG")
    (tmp_path / "out" / JOURNAL_NAME).write_text('{"version": 1, "job": "4f')
    assert upscale_directory(*MODEL)[0] == 0
    assert list_files(tmp_path / "out") == {JOURNAL_NAME, "a.png", "b.png", "c.png"}
    assert all(entry["skipped"] for entry in upscale_directory(*MODEL)[1]["done"])


def test_only_outputs_of_the_same_input_and_settings_are_skipped(image, upscale_directory, input_directory, tmp_path):
    upscale_directory(*MODEL)
    for options in [("--model", "bicubic"), (*MODEL, "--scale", "2")]:
        assert get_input_names(upscale_directory(*options)[1]["failures"]) == ["a.png", "b.png", "c.png"]

    Image.fromarray(255 - image).save(input_directory / "a.png")
    (tmp_path / "out/b.png").write_text("edited")
    _, report = upscale_directory(*MODEL)
    assert get_input_names(report["failures"]) == ["a.png", "b.png"]
    assert all("--overwrite" in failure["error"] for failure in report["failures"])
    assert (tmp_path / "out/b.png").read_text() == "edited"

    assert upscale_directory(*MODEL, "--overwrite")[0] == 0
    assert_consistent_with_input(sr_zoo.read_rgb(tmp_path / "out/a.png"), 255 - image)


def test_outputs_of_a_user_policy_are_never_skipped(upscale_directory):
    options = ("--models", "bicubic", "edsr-xs", "--agent", f"{__name__}:USER_POLICY")
    assert upscale_directory(*options)[0] == 0
    assert get_input_names(upscale_directory(*options)[1]["failures"]) == ["a.png", "b.png", "c.png"]


def test_concurrent_writer_is_not_overwritten(input_directory, tmp_path, monkeypatch, run_failing_command):
    output_path = tmp_path / "large.png"
    upscale_raster = engine.upscale_raster

    def upscale_while_another_command_finishes(*arguments, **keywords):
        output_path.write_text("the other result")
        return upscale_raster(*arguments, **keywords)

    monkeypatch.setattr(engine, "upscale_raster", upscale_while_another_command_finishes)
    assert "exists" in run_failing_command("upscale", input_directory / "a.png", "--output", output_path, *MODEL)
    assert output_path.read_text() == "the other result"


def test_input_is_never_overwritten(image, input_directory, run_failing_command):
    path = input_directory / "a.png"
    (input_directory / "link.png").hardlink_to(path)
    for output in (path, input_directory, input_directory / "link.png"):
        assert "is an input" in run_failing_command("upscale", path, "--output", output, *MODEL, "--overwrite")
    assert np.array_equal(sr_zoo.read_rgb(path), image)


def test_two_inputs_never_share_an_output(image, upscale_directory, input_directory):
    for name in ("d.gif", "d.gif.png"):
        Image.fromarray(image).save(input_directory / name)
    (failure,) = upscale_directory(*MODEL, "--overwrite")[1]["failures"]
    assert "d.gif.png is also the output of another input" in failure["error"]


@pytest.mark.skipif(os.name != "posix", reason="permission bits are specific to POSIX")
def test_outputs_are_no_more_accessible_than_their_inputs(upscale_directory, input_directory, tmp_path):
    input_directory.chmod(0o700)
    (input_directory / "a.png").chmod(0o400)
    (input_directory / "b.png").chmod(0o666)
    previous_umask = os.umask(0o022)
    try:
        upscale_directory("--map")
    finally:
        os.umask(previous_umask)
    expected = {".": 0o700, "a.png": 0o600, "a.png.map.png": 0o600, "b.png": 0o644}
    assert {name: stat.S_IMODE((tmp_path / "out" / name).stat().st_mode) for name in expected} == expected


def test_routing_options_are_refused_with_one_model(input_directory, tmp_path, run_failing_command):
    options = ("--segmenter", "slic", "--cost-weight", "0")
    message = run_failing_command("upscale", input_directory, "--output", tmp_path / "out", *MODEL, *options)
    assert "cannot be combined with --segmenter, --cost-weight" in message
