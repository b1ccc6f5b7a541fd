"""The output directory's stored runs, from which an experiment resumes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from sr_agents.evaluation import Results
from sr_agents.experiment.identity import find_differences
from sr_agents.experiment.run import Run, RunRecord
from sr_agents.experiment.tables import write_text
from sr_zoo.models.fingerprint import hash_values
from sr_zoo.storage.atomic import write_atomically
from sr_zoo.storage.serialization import FORMAT_VERSION, write_json

MARKER_NAME = "experiment.json"
ARRAY_FIELDS = ("task_returns", "fixed_returns", "oracle_returns", "image_indices")
MAX_SLUG_LENGTH = 60


@contextmanager
def lock_output_directory(directory: Path) -> Iterator[None]:
    """Claim `directory` for this process. It must be missing, be empty, or hold an experiment.

    Raises:
        FileExistsError: it holds something else, or is locked.
    """
    directory.mkdir(parents=True, exist_ok=True)
    has_files = any(not path.name.startswith(".") for path in directory.iterdir())
    if has_files and not (directory / MARKER_NAME).is_file():
        raise FileExistsError(f"output={directory} is not empty and holds no experiment: choose another output")
    try:
        lock = FileLock(directory / ".lock").acquire(blocking=False)
    except Timeout:
        raise FileExistsError(f"output={directory} is locked by another process") from None
    with lock:
        if not (directory / MARKER_NAME).exists():
            write_json(directory / MARKER_NAME, {})
        yield


def load_record(directory: Path, run: Run) -> RunRecord | None:
    """Return the stored record of `run`, or None if it has not finished.

    Raises:
        FileExistsError: the stored run had other settings, images or weights.
        ValueError: its file is corrupt, or has a newer format.
    """
    path = _get_run_path(directory, run, ".json")
    if not path.exists():
        return None
    try:
        content = json.loads(path.read_bytes())
        if content["version"] > FORMAT_VERSION:
            raise ValueError(f"format version {content['version']} needs a newer sr-region")
        stored_settings = content["settings"]
        results = {split: _decode_results(fields) for split, fields in content["record"]["results"].items()}
        record = RunRecord(**content["record"] | {"results": results})
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"cannot read the stored run {path} ({error!r}): delete it to repeat the run") from None
    if differences := find_differences(stored_settings, run.settings):
        raise FileExistsError(
            f"output={directory} holds a run of {run.agent_name!r} under {run.condition_name!r} with other settings "
            f"({', '.join(differences)}): choose another output, or delete {path.parent} to repeat its runs"
        )
    return record


def save_record(directory: Path, run: Run, record: RunRecord, agent_file: bytes | None) -> None:
    """Store a finished run. The record is written last, so that a run with a record is complete."""
    path = _get_run_path(directory, run, ".json")
    path.parent.mkdir(parents=True, exist_ok=True)
    if agent_file is not None:
        with write_atomically(path.with_suffix(".safetensors")) as temporary_path:
            temporary_path.write_bytes(agent_file)
    results = {split: _encode_results(results) for split, results in record.results.items()}
    write_json(path, {"settings": run.settings, "record": vars(record) | {"results": results}})
    path.with_suffix(".log").unlink(missing_ok=True)


def save_traceback(directory: Path, run: Run, traceback: str) -> Path:
    """Store a failed run's traceback, and return the file's path."""
    path = _get_run_path(directory, run, ".log")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, traceback)
    return path


def _get_run_path(directory: Path, run: Run, suffix: str) -> Path:
    return directory / "runs" / _slugify(run.agent_name) / _slugify(run.condition_name) / f"seed-{run.seed}{suffix}"


def _slugify(name: str) -> str:
    """Return a directory name that no other `name` gets, even on a file system that ignores case."""
    slug = re.sub(r"[^a-z0-9_-]+", "-", name.lower())[:MAX_SLUG_LENGTH]
    return slug if slug == name else f"{slug}.{hash_values(name)[:8]}"


def _encode_results(results: Results) -> dict[str, Any]:
    return vars(results) | {name: np.asarray(getattr(results, name)).tolist() for name in ARRAY_FIELDS}


def _decode_results(fields: dict[str, Any]) -> Results:
    arrays: dict[str, Any] = {name: np.array(fields[name]) for name in ARRAY_FIELDS if fields[name] is not None}
    return Results(**fields | arrays)
