"""A training run's directory: its lock, its settings, its log and its checkpoint."""

from __future__ import annotations

__lazy_modules__ = ["torch.utils.tensorboard"]

import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout
from torch.utils.tensorboard import SummaryWriter

from sr_zoo.storage.serialization import load_document, save_document, write_json

CHECKPOINT_INTERVAL_SECONDS = 20.0
SETTINGS_NAME = "run.json"
CHECKPOINT_NAME = "checkpoint.safetensors"


def read_run_settings(path: Path) -> dict[str, Any] | None:
    """Return the settings of the run in the directory `path`, or None if it holds no run.

    Raises:
        ValueError: The settings file is corrupt.
    """
    settings_path = path / SETTINGS_NAME
    if not settings_path.is_file():
        return None
    try:
        return dict(json.loads(settings_path.read_bytes())["settings"])
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{settings_path} is not an sr-region run's settings file: {error!r}") from None


def require_same_settings(path: Path, stored_settings: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    """Raise `FileExistsError` unless `settings` has all the `stored_settings` of the run in `path`."""
    stored, requested = json.loads(json.dumps([stored_settings, settings], default=str))
    if differing_keys := [key for key, value in stored.items() if requested.get(key) != value]:
        raise FileExistsError(
            f"output={path} holds a run with other settings ({', '.join(differing_keys)}): "
            f"choose another output, or repeat the settings in its {SETTINGS_NAME} to resume it"
        )


class RunDirectory:
    """A context manager that locks a directory for one run.

    Args:
        path: The directory. It must be missing, be empty, or hold a run with the same settings, which then resumes.
        settings: JSON-serializable values that identify the run. Only keys that the stored run has are compared.

    Raises:
        FileExistsError: On entry, if the directory is locked or holds anything else.
    """

    def __init__(self, path: Path, settings: Mapping[str, Any]) -> None:
        self.path = path
        self._settings = json.loads(json.dumps(settings, default=str))
        self._checkpoint_path = path / CHECKPOINT_NAME
        self._lock = FileLock(path / ".lock", blocking=False)
        self._last_checkpoint_time = time.monotonic()

    def __enter__(self) -> Self:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            raise FileExistsError(f"output={self.path} is locked by another process") from None
        try:
            self._write_or_compare_settings()
            self._log_writer = SummaryWriter(self.path / "tensorboard")
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._log_writer.close()
        self._lock.release()

    def _write_or_compare_settings(self) -> None:
        stored_settings = read_run_settings(self.path)
        if stored_settings is None:
            if any(not entry.name.startswith(".") for entry in self.path.iterdir()):
                raise FileExistsError(f"output={self.path} is not empty and holds no run: choose another output")
            write_json(self.path / SETTINGS_NAME, {"settings": self._settings})
        else:
            require_same_settings(self.path, stored_settings, self._settings)

    @property
    def is_checkpoint_due(self) -> bool:
        """Whether `CHECKPOINT_INTERVAL_SECONDS` have passed since the last checkpoint."""
        return time.monotonic() - self._last_checkpoint_time > CHECKPOINT_INTERVAL_SECONDS

    def save_checkpoint(self, state: dict[str, Any]) -> None:
        """Replace the checkpoint atomically."""
        save_document(self._checkpoint_path, "checkpoint", state)
        self._last_checkpoint_time = time.monotonic()

    def load_checkpoint(self) -> dict[str, Any] | None:
        """Return the last saved state, or None if there is none."""
        return load_document(self._checkpoint_path, "checkpoint") if self._checkpoint_path.exists() else None

    def log_metrics(self, step: int, metrics: Mapping[str, float]) -> None:
        """Write `metrics` to the TensorBoard log."""
        for name, value in metrics.items():
            self._log_writer.add_scalar(name, value, step)
