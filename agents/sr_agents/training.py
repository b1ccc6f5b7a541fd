"""An agent's training run: one log, learning curve and checkpoint logic for every algorithm."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Unpack

import torch

from sr_agents.algorithms import Learner, get_algorithm
from sr_agents.config import RELEASE_0_1_SETTINGS, AgentArguments, AgentConfig
from sr_agents.evaluation import evaluate
from sr_agents.loading import AGENT_FILE_NAME
from sr_agents.policies.agent import Agent, AgentMetadata
from sr_agents.random_state import preserve_random_state
from sr_env.arguments import EpisodeArguments, NameOrFunction
from sr_env.dataset.pool import EpisodePool
from sr_env.dataset.sources import open_images
from sr_env.env import SRRegionEnv
from sr_env.task import Task
from sr_zoo.data.image_set import ImageSet, ImageSources
from sr_zoo.devices import describe_device, resolve_device
from sr_zoo.training.run_directory import RunDirectory, read_run_settings
from sr_zoo.typing import ProgressCallback

CURVE_POINT_COUNT = 10
VALIDATION_EPISODES = 256
HARDWARE_ARGUMENTS = ("device", "cache_memory", "cache_disk")
"""The arguments that may change when a run is resumed."""

type ValidationCallback = Callable[[int, Agent], Mapping[str, float] | None]


class TrainArguments(AgentArguments, EpisodeArguments, total=False):
    regions: int | None
    segmenter: NameOrFunction | None
    cost_weight: float | None


def train(
    task: str = "SRRegion-v0",
    /,
    *,
    output: str | os.PathLike[str] | None = None,
    validation: ImageSources | None = None,
    validation_callback: ValidationCallback | None = None,
    progress_callback: ProgressCallback | None = None,
    command: str = "",
    **arguments: Unpack[TrainArguments],
) -> Agent:
    """Train an agent, by default on the `train` split. The caller's random generators are left unchanged.

    Args:
        task: the task's name. `arguments` may hold it instead.
        output: the run directory, which gets a TensorBoard log, a checkpoint and `agent.safetensors`. If it holds a
            run, that resumes, with its stored hyperparameters and cost weight wherever `arguments` has none.
        validation: images on which the score is computed at each point of the learning curve.
        validation_callback: called with the step count and the agent at each such point. The metrics that it
            returns are added to the point, in `agent.record.curve`.
        progress_callback: called with the progress in [0, 1] and the latest metrics.
        command: the command line to store in the agent's metadata.
        **arguments: the fields of `AgentConfig`, and the environment's arguments.

    Returns:
        The trained agent.

    Raises:
        FileExistsError: `output` is locked, or holds something other than a run with these settings.
        ValueError: an argument is invalid, or a model's weights differ from those of the run in `output`.
    """
    output_directory = None if output is None else Path(output)
    stored_settings = read_run_settings(output_directory) if output_directory else None
    if stored_settings is not None and "algorithm" not in stored_settings:
        raise FileExistsError(f"output={output_directory} holds a run of train-zoo: choose another output")

    with preserve_random_state():
        pool, config = _resolve_run({"task": task, "split": "train", **arguments}, stored_settings)
        learner_class = get_algorithm(config.algorithm).import_learner()
        device = resolve_device(pool.task.device)
        record = AgentMetadata.from_pool(pool, config, is_default_cost_weight=arguments.get("cost_weight") is None)
        record.command = command
        record.hardware = describe_device(device)
        run_settings = _build_run_settings(pool, record, stored_settings)

        validation_callbacks = [] if validation is None else [_make_score_callback(pool, validation)]
        validation_callbacks += [validation_callback] if validation_callback else []
        torch.manual_seed(config.seed)
        learner = learner_class(pool, config, record, device)
        with RunDirectory(output_directory, run_settings) if output_directory else nullcontext() as run_directory:
            _TrainingMonitor(learner, config.steps, run_directory, validation_callbacks, progress_callback).run()
    return learner.agent


class _TrainingMonitor:
    """Runs a learner, and records its learning curve, log and checkpoints."""

    def __init__(
        self,
        learner: Learner,
        total_steps: int,
        run_directory: RunDirectory | None,
        validation_callbacks: list[ValidationCallback],
        progress_callback: ProgressCallback | None,
    ) -> None:
        self._learner = learner
        self._total_steps = total_steps
        self._run_directory = run_directory
        self._validation_callbacks = validation_callbacks
        self._progress_callback = progress_callback
        self._record = learner.agent.record
        self._training_seconds = 0.0
        self._resume_time = 0.0

    def run(self) -> None:
        if self._run_directory and (checkpoint := self._run_directory.load_checkpoint()):
            self._learner.load_state_dict(checkpoint["learner"])
            self._record.curve = checkpoint["curve"]
            self._training_seconds = checkpoint["seconds"]
        self._resume_time = time.perf_counter()
        self._learner.learn(self._handle_metrics)
        if self._run_directory:
            self._learner.agent.save(self._run_directory.path / AGENT_FILE_NAME)

    def _handle_metrics(self, metrics: dict[str, float]) -> None:
        self._training_seconds += time.perf_counter() - self._resume_time
        steps = self._learner.steps
        curve = self._record.curve
        progress = min(1, steps / self._total_steps)
        if progress == 1 or progress * CURVE_POINT_COUNT >= len(curve) + 1:
            with preserve_random_state():
                for callback in self._validation_callbacks:
                    metrics |= callback(steps, self._learner.agent) or {}
            curve.append({"steps": steps, "seconds": round(self._training_seconds, 2), **metrics})
        if self._run_directory:
            self._run_directory.log_metrics(steps, metrics)
            if self._run_directory.is_checkpoint_due or progress == 1:
                checkpoint = {"learner": self._learner.state_dict(), "curve": curve, "seconds": self._training_seconds}
                self._run_directory.save_checkpoint(checkpoint)
        if self._progress_callback:
            self._progress_callback(progress, metrics)
        self._resume_time = time.perf_counter()


def _resolve_run(arguments: dict[str, Any], stored_settings: dict[str, Any] | None) -> tuple[EpisodePool, AgentConfig]:
    """Split `arguments` into the pool and the hyperparameters. A stored run supplies what they leave out."""
    config_names = [field.name for field in fields(AgentConfig)]
    if stored_settings is not None:
        defaults = RELEASE_0_1_SETTINGS | stored_settings
        omitted_names = [name for name in (*config_names, "cost_weight", "episodes") if arguments.get(name) is None]
        arguments = arguments | {name: defaults[name] for name in omitted_names}
    config = AgentConfig(**{name: arguments[name] for name in config_names if name in arguments})
    task = Task.from_arguments(**{name: value for name, value in arguments.items() if name not in config_names})
    pool = EpisodePool(task, _find_stored_images(task, stored_settings["data"]) if stored_settings else None)
    if config.discount is None:
        config = replace(config, discount=float(pool.config.is_masked))
    return pool, config


def _find_stored_images(task: Task, stored_hashes: list[str]) -> ImageSet | None:
    """Return a stored run's training images, whichever split they belong to now, or None if any is missing."""
    if task.images is None:
        return None
    images = open_images(replace(task, split=None))
    other_entries = set(images.exclude(stored_hashes).entries)
    stored_images = images.filter(lambda entry: entry not in other_entries)
    return stored_images if len(stored_images) == len(stored_hashes) else None


def _build_run_settings(
    pool: EpisodePool, record: AgentMetadata, stored_settings: dict[str, Any] | None
) -> dict[str, Any]:
    """Return the values that identify the run. Models and images are identified by their hashes, not by their names.

    Raises:
        ValueError: a model has other weights than in the stored run.
    """
    settings = record.settings | record.arguments | {"data": record.image_hashes, "weights": record.model_hashes}
    settings |= dict.fromkeys(HARDWARE_ARGUMENTS)
    if stored_settings is None or len(stored_settings["weights"]) != len(record.model_hashes):
        return settings
    model_hashes = zip(record.model_names, record.model_hashes, stored_settings["weights"], strict=True)
    if changed_names := [name for name, current, stored in model_hashes if current != stored]:
        raise ValueError(
            f"the stored run was trained with other weights for {', '.join(changed_names)}: "
            "pass its weights by path in models, or choose another output"
        )
    settings["models"] = stored_settings["models"]
    # Release 0.1.0 hashed some files differently; `exclude` recognizes both hashes.
    if len(pool.images) == len(stored_settings["data"]) and not pool.images.exclude(stored_settings["data"]).entries:
        settings["data"] = stored_settings["data"]
    return settings


def _make_score_callback(pool: EpisodePool, images: ImageSources) -> ValidationCallback:
    task = replace(
        pool.task, images=images, lr_images=None, split=None, episodes=VALIDATION_EPISODES, models=pool.models
    )
    env = SRRegionEnv(pool=EpisodePool(task))

    def compute_score(steps: int, agent: Agent) -> dict[str, float]:
        score = evaluate(agent, env, ssim=False).score
        return {} if score is None else {"score": score}

    return compute_score
