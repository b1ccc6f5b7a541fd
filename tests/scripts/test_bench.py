"""`bench`. No test depends on a clock reading."""

import pkgutil
import shutil
import sys
from types import SimpleNamespace

import pytest

import sr_agents
from sr_scripts.benchmarks import agents, environment, inference, timing, training
from sr_scripts.benchmarks.registry import BENCHMARKS


@pytest.fixture
def context(photo_directory, tmp_path):
    return timing.BenchmarkContext([str(photo_directory / "0.png")], 1, "cpu", 0, tmp_path)


@pytest.mark.parametrize(
    ("repeats", "timeout", "expected_calls", "expected_medians"),
    [(3, 1000, "abababab", [2, 20]), (3, 1, "abab", [1, 30])],
)
def test_measure_interleaves_rounds_and_stops_at_the_timeout(
    monkeypatch, tmp_path, repeats, timeout, expected_calls, expected_medians
):
    durations = {"a": iter([100, 1, 9, 2]), "b": iter([100, 30, 10, 20])}  # The first is the warm-up.
    calls = []
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: sum(seconds for _, seconds in calls)))
    monkeypatch.setattr(timing, "ROUNDS_TIMEOUT_SECONDS", timeout)
    runners = [lambda name=name: calls.append((name, next(durations[name]))) for name in durations]
    assert timing.BenchmarkContext(None, repeats, "cpu", 0, tmp_path).measure(*runners) == expected_medians
    assert "".join(name for name, _ in calls) == expected_calls


def test_every_registered_benchmark_exists():
    assert all(callable(pkgutil.resolve_name(path)) for path in BENCHMARKS.values())


def test_upscalers_agree_and_a_downloaded_set_is_reused(run_command, photo_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("SR_REGION_CACHE", str(tmp_path))
    monkeypatch.setattr("pooch.retrieve", lambda *_, **__: pytest.fail("the set was downloaded again"))
    (tmp_path / "datasets" / "Set5").mkdir(parents=True)
    shutil.copy(photo_directory / "0.png", tmp_path / "datasets" / "Set5")
    lines = run_command("bench", "--only", "upscale", "route", "sweep", "--repeats", 1, "--images", "Set5")["lines"]
    assert [line["baseline"] for line in lines[:2]] == ["the module in float32", "edsr-xs"]
    assert abs(float(lines[0]["note"].split()[0])) < 0.02
    assert not list(tmp_path.glob("scenes/*"))


def test_environment_benchmarks_measure_both_sides(context, monkeypatch):
    monkeypatch.setattr(environment, "STEP_COUNT", 32)
    monkeypatch.setattr(environment, "BATCH_STEP_COUNT", 2)
    monkeypatch.setitem(environment.STEPPING_ARGUMENTS, "episodes", 2)
    create_pool = timing.BenchmarkContext.create_pool

    def create_cheap_pool(context, cache=None, **arguments):
        return create_pool(context, cache, **arguments | {"models": ["edsr-xs"]})

    monkeypatch.setattr(timing.BenchmarkContext, "create_pool", create_cheap_pool)
    measurements = [
        *environment.benchmark_env(context),
        *environment.benchmark_vector(context),
        *environment.benchmark_fill(context, scene_count=2),
        *environment.benchmark_reset(context, env_count=16),
        *environment.benchmark_cache(context, scene_count=2),
    ]
    assert len({measurement.case for measurement in measurements if measurement.speed > 0}) == 7


def test_missing_openvino_is_reported_without_a_number(context, monkeypatch):
    for name in ("openvino", "openvino_telemetry"):
        monkeypatch.setitem(sys.modules, name, None)
    (measurement,) = inference.benchmark_openvino(context)
    assert measurement.speed is None
    assert "not measured" in measurement.note


def test_dqn_benchmark_stops_at_its_timeout(monkeypatch):
    monkeypatch.setattr(sr_agents, "evaluate", lambda *_, **__: pytest.fail("the run was not interrupted"))
    arguments = {"task": "SRRegion-v0", "models": ["bicubic", "edsr-xs"], "episodes": 2}
    assert agents.train_to_target("dqn", arguments, validation_env=None, timeout=0) == (None, 0)


def test_training_benchmark_measures_both_sides_and_writes_no_run(context):
    (measurement,) = training.benchmark_train_zoo(context, model="edsr-xs")
    assert measurement.speed > 0
    assert not (context.cache_directory / "train-zoo").exists()
