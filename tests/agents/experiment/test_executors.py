"""Wherever the runs execute, and however often the experiment is killed, the results are those of a serial run."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import pytest

from sr_agents.experiment import run_experiment

RESULT_FILES = ("table.md", "table.tex", "table.csv", "episodes.csv", "experiment.json")


def assert_matches_serial_run(settings):
    serial_output = settings["output"].with_name("serial")
    assert run_experiment(**settings | {"output": serial_output}).failures == []
    for name in RESULT_FILES:
        assert (settings["output"] / name).read_text() == (serial_output / name).read_text(), name


def test_threads(settings):
    with ThreadPoolExecutor(2) as executor:
        experiment = run_experiment(**settings, executor=executor)
    assert experiment.runs[0].curve != experiment.runs[1].curve
    assert_matches_serial_run(settings)


def test_two_dask_workers(settings):
    distributed = pytest.importorskip("distributed")
    settings["agents"] |= {"dqn": {"algorithm": "dqn", "observation": "lr"}}
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # Even without a dashboard, it serves HTTP.
    )
    with cluster, distributed.Client(cluster) as client:
        run_experiment(**settings, executor=client.get_executor(pure=False))
        run_counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert (len(run_counts), sum(run_counts.values())) == (2, 4)
    assert min(run_counts.values()) > 0
    assert_matches_serial_run(settings)


def test_submitit(settings, tmp_path):
    submitit = pytest.importorskip("submitit")
    executor = submitit.AutoExecutor(tmp_path / "logs", cluster="local")
    executor.update_parameters(timeout_min=10)
    settings["seeds"] = 1
    run_experiment(**settings, executor=executor)
    assert_matches_serial_run(settings)


def test_killed_experiment_resumes(settings, train_linear):
    started_seeds = []

    def train_or_kill(envs, steps, seed, callback):
        started_seeds.append(seed)
        policy = train_linear(envs, steps, seed, callback)
        if os.environ.get("KILL_AT_SEED") == str(seed):
            os.kill(os.getpid(), signal.SIGKILL)
        return policy

    settings |= {"agents": {"linear": train_or_kill}, "seeds": 3}
    program = "import pickle, sys, sr_agents.experiment as e; e.run_experiment(**pickle.load(sys.stdin.buffer))"
    environment = os.environ | {"KILL_AT_SEED": "1"}
    process = subprocess.run([sys.executable, "-c", program], input=cloudpickle.dumps(settings), env=environment)
    assert process.returncode == -signal.SIGKILL

    run_experiment(**settings)
    assert started_seeds == [1, 2]
    assert_matches_serial_run(settings)
