"""Running every agent under every condition and seed, in this process or on an executor."""

from __future__ import annotations

import numbers
import os
import traceback
import warnings
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Executor, Future, as_completed
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

from gymnasium.vector.utils import CloudpickleWrapper

from sr_agents.experiment.agents import AgentSource, AgentSpec
from sr_agents.experiment.conditions import Condition
from sr_agents.experiment.identity import describe_pool
from sr_agents.experiment.run import Run, RunRecord
from sr_agents.experiment.store import load_record, lock_output_directory, save_record, save_traceback
from sr_agents.experiment.summary import Experiment, format_failure
from sr_zoo.data.image_set import ImageSources
from sr_zoo.progress import ProgressBar
from sr_zoo.typing import ProgressCallback

type RunOutput = tuple[RunRecord, bytes | None]


def run_experiment(
    agents: Mapping[str, AgentSource],
    conditions: Mapping[str, Mapping[str, Any]],
    *,
    output: str | os.PathLike[str],
    train_images: ImageSources | None = None,
    validation_images: ImageSources | None = None,
    test_images: ImageSources | None = None,
    steps: int = 100_000,
    seeds: int | Sequence[int] = 3,
    validation_episodes: int = 128,
    test_episodes: int = 512,
    executor: Executor | None = None,
    progress_callback: ProgressCallback | None = None,
) -> Experiment:
    """Train and test every agent under every condition and seed, and write the tables and learning curves.

    Repeating the call repeats only the runs that have not finished. A run that raises is listed in the result's
    `failures`, with a warning, and the others continue.

    Args:
        agents: by name, a built-in algorithm, a function `train(envs, steps, seed, callback) -> policy`, or its
            `package.module:name`. `envs` is a vector environment with SameStep autoreset, and
            `callback(step, policy)` records a validation point. A mapping gives one of those as `algorithm`, with
            its hyperparameters and any of `observation`, `channels_last` and, for a function, `num_envs`.
        conditions: by name, the environment's arguments. A condition may also override the images and the episode
            counts below, and have `test_splits`: by name, arguments that change for a further test.
        output: the directory for the runs, tables and figures.
        train_images: default: the bundled photographs.
        validation_images: default: the `val` split of `train_images`, which is then not trained on.
        test_images: default: the `test` split of `train_images`, likewise.
        steps: the environment steps of each run.
        seeds: the seeds, or how many to take from 0 on.
        validation_episodes: the episodes of each validation point.
        test_episodes: the episodes of each test.
        executor: runs the runs, such as a `ProcessPoolExecutor` or Dask's or submitit's. Default: this process.
        progress_callback: called with the fraction of runs that have ended, in place of the progress bar.

    Returns:
        The results, which are also in `output`.

    Raises:
        ValueError: a setting is invalid. Nothing has been trained then.
        FileExistsError: `output` is locked, holds something else, or has one of the runs with other settings,
            images or weights.
    """
    shared_settings = {
        "train_images": train_images,
        "validation_images": validation_images,
        "test_images": test_images,
        "validation_episodes": validation_episodes,
        "test_episodes": test_episodes,
    }
    runs = plan_runs(agents, conditions, shared_settings, steps, seeds)
    return complete_runs(runs, output, executor, progress_callback)


def plan_runs(
    agents: Mapping[str, AgentSource],
    conditions: Mapping[str, Mapping[str, Any]],
    shared_settings: Mapping[str, Any],
    steps: int,
    seeds: int | Sequence[int],
) -> list[Run]:
    """Validate `run_experiment`'s arguments, and return the runs. Conditions override `shared_settings`."""
    for parameter, values in {"agents": agents, "conditions": conditions}.items():
        if not (isinstance(values, Mapping) and values and all(isinstance(name, str) and name for name in values)):
            raise ValueError(f"{parameter} must map one or more names to their settings, got {values!r}")
    if not (isinstance(steps, numbers.Integral) and steps > 0):
        raise ValueError(f"steps must be a positive integer, got {steps!r}")
    seed_list = _resolve_seeds(seeds)
    specs = {name: AgentSpec.from_source(name, source) for name, source in agents.items()}

    runs = []
    for condition_name, condition_settings in conditions.items():
        if not isinstance(condition_settings, Mapping):
            raise ValueError(f"the condition {condition_name!r} must be a mapping, got {condition_settings!r}")
        condition = Condition.from_settings({**shared_settings, **condition_settings})
        pools = condition.open_pools({})
        pool_descriptions = {split: describe_pool(pool) for split, pool in pools.items()}
        for agent_name, spec in specs.items():
            condition.validate_overrides(spec.env_arguments)
            settings = {"steps": int(steps), "agent": spec.describe(), "pools": pool_descriptions}
            runs += [Run(agent_name, condition_name, seed, int(steps), spec, condition, settings) for seed in seed_list]
    return runs


def complete_runs(
    runs: Sequence[Run],
    output: str | os.PathLike[str],
    executor: Executor | None,
    progress_callback: ProgressCallback | None,
    references: Experiment | None = None,
) -> Experiment:
    """Execute the `runs` that `output` lacks, and write the results of all, beside any `references`."""
    directory = Path(output).expanduser()
    with lock_output_directory(directory):
        records = {run: record for run in runs if (record := load_record(directory, run))}
        failures: dict[Run, dict[str, Any]] = {}
        pending_runs = [run for run in runs if run not in records]
        with (
            nullcontext() if progress_callback else ProgressBar("Runs", len(pending_runs)) as progress_bar,
            closing(_schedule_runs(pending_runs, executor)) as scheduled_runs,
        ):
            for run, get_output in scheduled_runs:
                try:
                    record, agent_file = get_output()
                except Exception as error:
                    failures[run] = _record_failure(directory, run, error)
                else:
                    save_record(directory, run, record, agent_file)
                    records[run] = record
                if progress_bar is not None:
                    progress_bar.advance(1)
                if progress_callback:
                    progress_callback((len(records) + len(failures)) / len(runs), {"failed": len(failures)})

        experiment = Experiment.from_records(
            [records[run] for run in runs if run in records],
            [failures[run] for run in runs if run in failures],
            [run.condition_name for run in runs],
        )
        if references:
            experiment = experiment.with_references(references)
        experiment.write_files(directory)
    for failure in experiment.failures:
        warnings.warn(f"a run failed: {format_failure(failure)}", stacklevel=3)
    return experiment


def _resolve_seeds(seeds: Any) -> list[int]:
    values = range(int(seeds)) if isinstance(seeds, numbers.Integral) else seeds
    is_valid = isinstance(values, Sequence) and all(isinstance(seed, int) and 0 <= seed < 2**32 for seed in values)
    if not (is_valid and 0 < len(values) == len(set(values))):
        raise ValueError(f"seeds must be a positive count, or different integers in [0, 2**32), got {seeds!r}")
    return list(values)


def _schedule_runs(runs: Sequence[Run], executor: Executor | None) -> Generator[tuple[Run, Callable[[], RunOutput]]]:
    """Yield each run with a function that returns its output or raises its error. Closing cancels the other runs."""
    if executor is None:
        for run in runs:
            yield run, run.execute
        return
    futures: dict[Future[RunOutput], Run] = {}
    try:
        for run in runs:
            # With cloudpickle, lambdas and a notebook's functions reach other processes too.
            execute: Any = CloudpickleWrapper(run.execute)
            futures[executor.submit(execute)] = run
        # submitit's jobs have the methods of a future, but `as_completed` accepts only the standard class.
        are_standard_futures = all(isinstance(future, Future) for future in futures)
        for future in as_completed(list(futures)) if are_standard_futures else list(futures):
            yield futures[future], future.result
            del futures[future]
    finally:
        for future in futures:
            future.cancel()


def _record_failure(directory: Path, run: Run, error: Exception) -> dict[str, Any]:
    path = save_traceback(directory, run, "".join(traceback.format_exception(error)))
    first_line = next(iter(str(error).splitlines()), "")
    return {
        "agent": run.agent_name,
        "condition": run.condition_name,
        "seed": run.seed,
        "error": f"{type(error).__name__}: {first_line}",
        "traceback": str(path),
    }
