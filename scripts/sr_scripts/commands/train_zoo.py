"""`sr-region train-zoo`."""

from __future__ import annotations

__lazy_modules__ = ["sr_zoo.training.loop"]

from dataclasses import dataclass, fields

from sr_scripts.commands.base import BaseCommand, CommandResult, Positional
from sr_scripts.output.console import show_progress
from sr_zoo.devices import TRAINING_RETAINED_MEGABYTES, configure_allocator
from sr_zoo.training.config import TrainingConfig
from sr_zoo.training.loop import train_network


@dataclass(frozen=True, kw_only=True)
class Command(BaseCommand, TrainingConfig):
    """Train or fine-tune a super-resolution network.

    Example: sr-region train-zoo edsr-s --images photos/ --minutes 5 --output runs/edsr-s
    """

    model: Positional[str]

    def run(self, command_line: str) -> CommandResult:
        config = TrainingConfig(**{field.name: getattr(self, field.name) for field in fields(TrainingConfig)})
        configure_allocator(TRAINING_RETAINED_MEGABYTES)
        with show_progress(self.model) as progress_callback:
            record = train_network(config, progress_callback, command_line).history[-1]
        path = self.output / "weights.safetensors"
        scores = "".join(f", {name} {value:.3f} dB" for name, value in record["validation"].items())
        return CommandResult({"weights": path, **record}, f"Wrote {path}: {record['steps']} steps{scores}.")
