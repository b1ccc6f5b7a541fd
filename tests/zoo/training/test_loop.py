import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace

import pytest
import torch

import sr_zoo
from helpers import compute_reference_psnr
from sr_zoo.data.image_set import ImageSet
from sr_zoo.imaging.resize import downsample, upsample
from sr_zoo.models.weights_file import Weights, resolve_weights_path
from sr_zoo.presets import PRESETS, build_network
from sr_zoo.storage.serialization import load_document
from sr_zoo.training import run_directory
from sr_zoo.training.legacy import LEGACY_DESIGNS
from sr_zoo.training.loop import create_trainer, train_network

CPU = torch.device("cpu")


def are_close(first, second, tolerance=0.0):
    return all(torch.allclose(first[name].float(), second[name].float(), 0, tolerance) for name in first)


def with_output(config, name, **options):
    return replace(config, output=config.output.with_name(name), **options)


@pytest.fixture
def train_half(monkeypatch):
    """Return a function that interrupts a run just after half of its steps."""
    monkeypatch.setattr(run_directory, "CHECKPOINT_INTERVAL_SECONDS", 0)

    def interrupt(progress, _):
        if progress > 0.5:
            raise KeyboardInterrupt

    def train_half(config):
        with pytest.raises(KeyboardInterrupt):
            train_network(config, interrupt)

    return train_half


def test_training_beats_bicubic_and_writes_a_record(config, photo_directory):
    path = photo_directory / "1.png"
    config = replace(config, validation=(str(path),), steps=150, learning_rate=0.01, batch=8, patch=16)
    rng_state = torch.get_rng_state()
    record = train_network(config).history[-1]
    assert torch.equal(torch.get_rng_state(), rng_state)

    hr = sr_zoo.read_rgb(path)
    lr = downsample(hr, 4)
    model = sr_zoo.load(config.output)
    assert compute_reference_psnr(model.upscale(lr), hr, 4) == pytest.approx(record["validation"]["psnr_x4"], abs=0.02)
    assert record["validation"]["psnr_x4"] > compute_reference_psnr(upsample(lr, 4), hr, 4) + 0.3
    assert (model.name, model.faithful, record["steps"], record["images"]) == ("run", True, 150, 10)
    assert 0 <= record["dead_unit_fraction"] < 0.5
    (log_path,) = (config.output / "tensorboard").iterdir()
    assert b"dead_unit_fraction" in log_path.read_bytes()
    assert len(ImageSet.open([photo_directory]).exclude(model.training_image_hashes)) == 0


@pytest.mark.parametrize(
    "options",
    [{}, {"recipe": "paper"}, {"objective": "adversarial"}, {"zones": "specialists"}, {"zones": "tools"}],
    ids=str,
)
def test_resumed_run_equals_an_uninterrupted_one(config, train_half, vgg, options):
    config = replace(config, features=vgg[1], **options)
    expected = train_network(with_output(config, "uninterrupted"))
    train_half(config)
    progress_values = []
    actual = train_network(config, lambda progress, _: progress_values.append(progress))
    assert are_close(actual.tensors, expected.tensors)
    assert progress_values[0] > 0.5


def test_resumed_run_keeps_its_design_recipe_and_history(config, train_half, monkeypatch, tmp_path):
    initial_path = shutil.copy(resolve_weights_path("edsr-xs", 4), tmp_path / "initial.safetensors")
    config = replace(config, init=str(initial_path))
    expected = train_network(with_output(config, "uninterrupted"))
    train_half(config)
    initial_path.unlink()
    monkeypatch.setitem(PRESETS, "edsr-xs", PRESETS["edsr"])
    monkeypatch.setattr("sr_zoo.training.loop.resolve_recipe", None)
    actual = train_network(config)
    assert are_close(actual.tensors, expected.tensors)
    assert actual.history[:-1] == expected.history[:-1] != []
    assert (actual.design, actual.terms) == (expected.design, expected.terms)


def test_killed_process_resumes(config, photo_directory):
    config = replace(config, steps=150)
    script = (
        "import sr_zoo.training.run_directory as module; module.CHECKPOINT_INTERVAL_SECONDS = 0; "
        "import sr_scripts.__main__"
    )
    arguments = (
        f"train-zoo edsr-xs --steps 150 --batch 4 --patch 12 --images {photo_directory} --output {config.output}"
    )
    with subprocess.Popen([sys.executable, "-c", script, *arguments.split()]) as process:
        while not (config.output / "checkpoint.safetensors").exists() and process.poll() is None:
            time.sleep(0.01)
        time.sleep(0.1)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert are_close(train_network(config).tensors, train_network(with_output(config, "uninterrupted")).tensors)


@pytest.mark.parametrize(("recipe", "tolerance"), [("paper", 1e-6), ("fast", 1e-4)])
def test_two_processes_equal_one_with_twice_the_batch(config, photo_directory, recipe, tolerance):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launcher = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port} -m sr_scripts"
    arguments = f"train-zoo edsr-xs --steps 12 --batch 4 --patch 12 --precision float32 --recipe {recipe} --device cpu"
    paths = ["--images", photo_directory, "--output", config.output]
    command = [sys.executable, *launcher.split(), *arguments.split(), *paths]
    subprocess.run(command, check=True, timeout=120, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    actual = load_document(config.output / "checkpoint.safetensors", "checkpoint")["network"]
    config = replace(config, precision="float32", recipe=recipe, device="cpu")
    assert are_close(train_network(with_output(config, "double", batch=8)).tensors, actual, tolerance)
    assert not are_close(train_network(with_output(config, "single")).tensors, actual, tolerance)


def test_diverged_run_stops_and_keeps_a_finite_checkpoint(config, monkeypatch):
    monkeypatch.setattr(run_directory, "CHECKPOINT_INTERVAL_SECONDS", 0)
    with pytest.raises(FloatingPointError, match="NaN"):
        train_network(replace(config, learning_rate=1e15))
    assert not (config.output / "weights.safetensors").exists()
    weights = train_network(with_output(config, "restart", init=str(config.output / "checkpoint.safetensors")))
    assert all(tensor.isfinite().all() for tensor in weights.tensors.values())
    assert weights.design == PRESETS["edsr-xs"]["shipped"]


def test_run_refuses_a_directory_that_is_not_its_own(config, tmp_path, photo_directory):
    shutil.copytree(photo_directory, tmp_path / "images")
    config = replace(config, images=(str(tmp_path / "images"),), steps=1)
    train_network(config)
    expected = (config.output / "weights.safetensors").read_bytes()
    with pytest.raises(FileExistsError, match=r"other settings \(model, seed\)"):
        train_network(replace(config, model="mdcn", seed=1))
    (tmp_path / "images/0.png").unlink()
    with pytest.raises(FileExistsError, match=r"other settings \(data\)"):
        train_network(config)
    with pytest.raises(FileExistsError, match="not empty"):
        train_network(replace(config, output=tmp_path))
    with run_directory.RunDirectory(config.output, run_directory.read_run_settings(config.output)):
        with pytest.raises(FileExistsError, match="locked by"):
            train_network(config)
        assert (config.output / "weights.safetensors").read_bytes() == expected


def test_option_newer_than_the_run_must_have_its_default(config, train_half):
    train_half(config)
    path = config.output / "run.json"
    content = json.loads(path.read_text())
    del content["settings"]["teacher"]
    path.write_text(json.dumps(content))
    with pytest.raises(FileExistsError, match=r"other settings \(teacher\)"):
        train_network(replace(config, teacher="edsr-s"))


def test_fine_tuning_to_another_scale_keeps_the_body_and_the_record(config):
    path = resolve_weights_path("edsr-xs", 4)
    initial = Weights.read(path)
    weights = train_network(replace(config, init=str(path), scale=(3,), steps=1, learning_rate=1e-9))
    body = {name: tensor for name, tensor in initial.tensors.items() if not name.startswith("tail")}
    assert are_close(body, weights.tensors, 1e-6)
    assert weights.tensors["tail.0.bias"].shape == (3 * 3**2,)
    assert (weights.history[:-1], weights.terms, weights.scales) == (initial.history, initial.terms, [3])
    with pytest.raises(ValueError, match="another network"):
        train_network(with_output(config, "other", init="mdcn"))


@pytest.mark.parametrize(
    "design", [LEGACY_DESIGNS["edsr"], PRESETS["edsr"]["shipped"] | {"gain": 2, "activation": "relu"}], ids=str
)
@torch.no_grad()
def test_initial_weights_keep_their_function_under_another_preset(config, tmp_path, design):
    Weights(design, [4], build_network(design, 4).state_dict()).write(tmp_path / "initial.safetensors")
    trainer = create_trainer(replace(config, model="edsr", init=str(tmp_path / "initial.safetensors")), CPU)
    lr = torch.rand(1, 3, 5, 5)
    expected = sr_zoo.load(tmp_path / "initial.safetensors", device="cpu").module(lr)
    torch.testing.assert_close(trainer.network(lr), expected)


def test_continued_run_draws_new_batches_and_inherits_the_training_images(config, photo_directory):
    first = replace(config, images=(str(photo_directory / "0.png"),), decay_fraction=0)
    train_network(first)
    second = with_output(config, "second", images=(str(photo_directory / "1.png"),), init=str(first.output))
    assert create_trainer(second, CPU).recipe.sampler_offset == 12
    weights = train_network(second)
    assert [run["steps"] for run in weights.history] == [12, 12]
    remaining = ImageSet.open(photo_directory).exclude(weights.training_image_hashes)
    assert [entry.name for entry in remaining.entries] == [f"{index}.png" for index in range(2, 10)]


def test_distillation_targets_the_teacher_and_inherits_its_record(config, train_half, tmp_path):
    design = {"architecture": "edsr", "width": 4, "blocks": 1, "light": True}
    tensors = {name: torch.zeros_like(tensor) for name, tensor in build_network(design, 4).state_dict().items()}
    tensors["tail.0.bias"].fill_(2)  # Saturates to white.
    teacher = Weights(design, [4], tensors, faithful=False, training_image_hashes=["seen by the teacher"])
    teacher.write(tmp_path / "teacher.safetensors")
    config = replace(config, teacher=str(tmp_path / "teacher.safetensors"), recipe="paper")
    trainer = create_trainer(config, CPU)
    outputs = []
    trainer.network.register_forward_hook(lambda _, __, output: outputs.append(output))
    trainer.compute_gradients()
    assert trainer.read_loss() == pytest.approx((outputs[0] - 1).abs().mean().item())
    train_half(config)

    tensors["tail.0.bias"].fill_(3)
    teacher.write(tmp_path / "teacher.safetensors")
    with pytest.raises(FileExistsError, match=r"weights of .*teacher\.safetensors"):
        train_network(config)
    tensors["tail.0.bias"].fill_(2)
    teacher.write(tmp_path / "teacher.safetensors")

    weights = train_network(config)
    assert not weights.faithful
    assert "seen by the teacher" in weights.training_image_hashes
    with pytest.raises(ValueError, match="teacher must be a single network"):
        train_network(with_output(config, "other", teacher="bicubic"))


def test_compilation_is_not_counted_as_training_time(config, monkeypatch):
    def compile_slowly(function, **_):
        delays = [1000.0]

        def compiled(*arguments):
            clock[0] += delays.pop() if delays else 1
            return function(*arguments)

        return compiled

    clock = [0.0]
    monkeypatch.setattr("sr_zoo.training.trainer.time", type("Clock", (), {"perf_counter": lambda: clock[0]}))
    monkeypatch.setattr(torch, "compile", compile_slowly)
    weights = train_network(replace(config, compile=True, steps=None, minutes=0.05, device="cpu"))
    assert weights.history[-1]["steps"] == 3


@pytest.mark.parametrize(
    ("options", "names", "scale"),
    [
        ({"zones": "specialists", "init": "edsr-xs", "cells": (3, 5)}, ["clean", "noise", "blur", "jpeg"], 4),
        ({"zones": "tools", "scale": (2, 4)}, ["deblur", "denoise", "dejpeg"], 1),
    ],
)
def test_specialists_and_tools_get_a_file_each(config, options, names, scale):
    train_network(replace(config, validation=config.images, **options))
    models = [sr_zoo.load(config.output / f"{name}.safetensors", scale) for name in names]
    expected_macs = 9 * 16 * (3 + 4 * 16 + 3 * scale**2)
    assert {(model.macs_per_pixel, model.faithful) for model in models} == {(expected_macs, False)}
    assert len({model.compute_weights_hash() for model in models}) == len(names)


def test_several_scales_and_a_time_limit(config):
    weights = train_network(replace(config, model="vdsr", scale=(2, 3), steps=None, minutes=0.002, patch=4))
    assert weights.scales == [2, 3]
    with pytest.raises(ValueError, match=r"does not support all of scale=\(2, 4\)"):
        train_network(with_output(config, "other", scale=(2, 4)))


@pytest.mark.parametrize(
    "options",
    [
        {"recipe": "Fast"},
        {"objective": "pixels"},
        {"zones": "specialist"},
        {"precision": "float16"},
        {"steps": 0},
        {"minutes": float("inf")},
        {"scale": ()},
        {"seed": -1},
        {"decay_fraction": 2},
        {"cells": (4,)},
        {"zones": "tools", "teacher": "edsr"},
        {"zones": "specialists", "objective": "perceptual"},
    ],
    ids=str,
)
def test_invalid_option_is_named(config, options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))}.* got"):
        replace(config, **options)
