"""The supervised training loop: starting or resuming, logging, checkpoints and the final weight files."""

from __future__ import annotations

import hashlib
from contextlib import ExitStack, suppress
from dataclasses import MISSING, asdict, fields, replace
from typing import Any

import torch

from sr_zoo.models.upscaler import Upscaler
from sr_zoo.models.weights_file import RUN_WEIGHTS_NAME, Weights
from sr_zoo.training.config import TrainingConfig
from sr_zoo.training.distributed import broadcast_object, get_rank, join_process_group
from sr_zoo.training.initialization import (
    get_member_design,
    get_members,
    load_matching_tensors,
    make_mixture_design,
    read_initial_weights,
    resolve_design,
)
from sr_zoo.training.legacy import LEGACY_DESIGNS, get_legacy_design, resolve_legacy_recipe
from sr_zoo.training.recipe import Recipe, resolve_recipe
from sr_zoo.training.run_directory import CHECKPOINT_NAME, RunDirectory, read_run_settings, require_same_settings
from sr_zoo.training.trainer import Trainer
from sr_zoo.typing import ProgressCallback

VALIDATION_COUNT = 4
LOSS_INTERVAL = 50
"""Steps between reads of the loss, each of which synchronizes with the GPU. Every checkpoint reads it too."""
RESUMABLE_OPTIONS = ("output", "device", "compile")
"""Options that may differ when a run resumes."""


def train_network(
    config: TrainingConfig, progress_callback: ProgressCallback | None = None, command: str = ""
) -> Weights:
    """Train a network, or resume the run in `config.output`, and write `weights.safetensors` there.

    Specialists and tools also get one weight file each, under their names.

    Args:
        config: The run's options.
        progress_callback: Called after every step with the progress and the latest metrics.
        command: The command line to record in the weights.

    Returns:
        The trained weights.

    Raises:
        FileExistsError: `config.output` is in use, or holds anything but a run with the same options and data.
        FloatingPointError: The loss diverged. The last finite checkpoint is kept.
    """
    cudnn_autotuning = torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=True)
    with join_process_group(config.device) as device, cudnn_autotuning, ExitStack() as stack:
        trainer = create_trainer(config, device)
        run = stack.enter_context(RunDirectory(config.output, _collect_settings(trainer))) if get_rank() == 0 else None
        if checkpoint := broadcast_object(run and run.load_checkpoint()):
            _restore_checkpoint(trainer, checkpoint)

        progress = config.compute_progress(trainer.step, trainer.seconds)
        metrics: dict[str, float] = {}
        while progress < 1:
            trainer.compute_gradients()
            is_checkpoint_step = broadcast_object(run and (run.is_checkpoint_due or trainer.step == 0))
            if is_checkpoint_step or trainer.step % LOSS_INTERVAL == 0:
                metrics["loss"] = trainer.read_loss()  # Raises before diverged weights can replace the checkpoint.
                if run:
                    run.log_metrics(trainer.step, {"loss": metrics["loss"]})
            if run and is_checkpoint_step:
                run.save_checkpoint(_build_checkpoint(trainer, command))
            trainer.apply_gradients(progress)

            previous_progress = progress
            progress = broadcast_object(config.compute_progress(trainer.step, trainer.seconds))
            if run and int(previous_progress * VALIDATION_COUNT) < int(progress * VALIDATION_COUNT):
                trainer.read_loss()
                diagnostics = trainer.compute_validation_scores() | {"dead_unit_fraction": trainer.measure_dead_units()}
                run.log_metrics(trainer.step, diagnostics)
                metrics |= diagnostics
            if run and progress_callback:
                progress_callback(progress, metrics)

        trainer.compute_gradients()
        trainer.read_loss()
        weights = trainer.export_weights(command)
        if run:
            run.save_checkpoint(_build_checkpoint(trainer, command))
            for file_name, content in _split_into_files(trainer, weights).items():
                if not (run.path / file_name).exists():  # Repeating a finished run keeps any scores recorded since.
                    content.write(run.path / file_name)
        return weights


def create_trainer(config: TrainingConfig, device: torch.device) -> Trainer:
    """Create the trainer: with the stored design and recipe if `config.output` holds a run, else with today's."""
    stored_settings = broadcast_object(read_run_settings(config.output) if get_rank() == 0 else None)
    has_checkpoint = broadcast_object((config.output / CHECKPOINT_NAME).exists())
    if stored_settings is not None:
        # An option that is newer than the run had its default value.
        defaults = {field.name: field.default for field in fields(config) if field.default is not MISSING}
        options = _get_options(config)
        stored_options = {name: stored_settings.get(name, defaults.get(name)) for name in options}
        require_same_settings(config.output, stored_options, options)

    initial_weights = None if has_checkpoint else read_initial_weights(config)
    if stored_settings is not None and "design" in stored_settings:
        design = stored_settings["design"]
        recipe = Recipe(**stored_settings["hyperparameters"])
    elif has_checkpoint:
        design = get_legacy_design(config)
        design = make_mixture_design(design) if config.zones == "specialists" else design
        recipe = resolve_legacy_recipe(config, device)
    else:
        design = resolve_design(config, initial_weights)
        previous_steps = sum(run["steps"] for run in initial_weights.history) if initial_weights else 0
        recipe = resolve_recipe(config, device, sampler_offset=previous_steps)

    trainer = Trainer(config, design, recipe, device)
    if initial_weights:
        load_matching_tensors(trainer.network, initial_weights.tensors, config)
        trainer.inherited = {name: getattr(initial_weights, name) for name in trainer.inherited}
    return trainer


def _get_options(config: TrainingConfig) -> dict[str, Any]:
    return {name: value for name, value in asdict(config).items() if name not in RESUMABLE_OPTIONS}


def _collect_settings(trainer: Trainer) -> dict[str, Any]:
    """Return everything that must be equal for a run to resume."""
    file_hashes = "".join(entry.file_hash for entry in trainer.images.entries + trainer.images.lr_entries)
    settings = _get_options(trainer.config) | {
        "data": hashlib.sha256(file_hashes.encode()).hexdigest(),
        "design": trainer.design,
        "hyperparameters": asdict(trainer.recipe),
    }
    if trainer.teacher:
        settings[f"weights of {trainer.config.teacher}"] = trainer.teacher.weights_hashes
    return settings


def _build_checkpoint(trainer: Trainer, command: str) -> dict[str, Any]:
    return trainer.state_dict() | {"record": trainer.build_record(command)}


def _restore_checkpoint(trainer: Trainer, checkpoint: dict[str, Any]) -> None:
    trainer.load_state_dict(checkpoint)
    if record := checkpoint.get("record"):
        trainer.inherited = {name: record[name] for name in trainer.inherited} | {"history": record["history"][:-1]}
        return
    # 0.1.0's checkpoints have no record. `init` supplies it, unless that file has since been removed or replaced.
    with suppress(OSError, ValueError):
        if initial_weights := read_initial_weights(trainer.config):
            trainer.inherited["terms"] = initial_weights.terms
            initial_design = get_member_design(initial_weights.design)
            if initial_design == get_member_design(trainer.design) or initial_design in LEGACY_DESIGNS.values():
                trainer.inherited["history"] = initial_weights.history


def _split_into_files(trainer: Trainer, weights: Weights) -> dict[str, Weights]:
    """Return the weight files by name: one for each specialist or tool, and last the whole network's."""
    scale = weights.scales[0]
    files = {
        f"{name}.safetensors": replace(
            weights,
            design=get_member_design(weights.design),
            tensors=member.state_dict(),
            macs={scale: Upscaler(member, scale, device=trainer.device).macs_per_pixel},
        )
        for name, member in get_members(trainer.network).items()
    }
    return files | {RUN_WEIGHTS_NAME: weights}
