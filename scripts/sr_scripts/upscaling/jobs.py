"""Pair input files with output paths, and upscale them without overwriting or exposing anything."""

from __future__ import annotations

import os
import stat
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from sr_scripts.upscaling.engine import Engine
from sr_scripts.upscaling.journal import Journal
from sr_zoo.data.discovery import find_images
from sr_zoo.formats import check_output_format, list_output_suffixes, read_raster, write_raster
from sr_zoo.imaging.raster import Raster, Upscaled
from sr_zoo.storage.atomic import remove_temporary_files, write_atomically

MAP_SUFFIX = ".map.png"


class Job(NamedTuple):
    input_path: Path
    output_path: Path
    has_explicit_format: bool = False
    """Whether the user named the output. Otherwise a suffix is appended if the input's does not fit the result."""


def plan_jobs(input_path: Path, output_path: Path) -> list[Job]:
    """Return a job for the file `input_path`, or for each image at any depth under the directory `input_path`.

    Raises:
        FileNotFoundError: `input_path` does not exist, or holds no images.
        ValueError: `output_path` cannot hold the results of a directory.
    """
    if not input_path.exists():
        raise FileNotFoundError(f"{input_path} does not exist")
    if not input_path.is_dir():
        if output_path.is_dir() or not output_path.suffix:
            return [Job(input_path, output_path / input_path.name)]
        return [Job(input_path, output_path, has_explicit_format=True)]

    output_directory = output_path.resolve()
    if output_directory == input_path.resolve() or output_directory.is_file():
        raise ValueError(f"--output must be a directory other than the input, got {output_path}")
    paths = find_images(input_path)
    if output_directory.is_relative_to(input_path.resolve()):  # It holds results, not more inputs.
        paths = [path for path in paths if not path.resolve().is_relative_to(output_directory)]
    if not paths:
        raise FileNotFoundError(f"there are no images in {input_path}")
    return [Job(path, output_path / path.relative_to(input_path)) for path in paths]


class JobRunner:
    """Runs jobs one at a time. A job keeps no state that could affect the next.

    Args:
        jobs: All jobs, whose inputs are never overwritten.
        engine: Upscales the pixels.
        journal: If given, outputs are recorded in it, and a job whose outputs it has recorded is skipped.
        writes_map: Whether to write the agent's action map beside each output.
        overwrite: Whether to replace existing outputs, recorded or not.
    """

    def __init__(
        self, jobs: list[Job], engine: Engine, journal: Journal | None, *, writes_map: bool, overwrite: bool
    ) -> None:
        self._engine = engine
        self._journal = journal
        self._writes_map = writes_map
        self._overwrite = overwrite
        self._input_identities = {_get_file_identity(job.input_path) for job in jobs if job.input_path.exists()}
        self._planned_outputs = {job.output_path for job in jobs}
        # Listing a directory once for each of its files would take quadratic time.
        output_directories = {path.parent for path in self._planned_outputs}
        self._unclean_directories = {path for path in output_directories if any(path.glob(".*.partial*"))}
        self._umask = os.umask(0o077)  # The mask can only be read by setting it.
        os.umask(self._umask)

    def run(self, job: Job) -> dict[str, Any]:
        """Upscale one file, and return its entry in the command's JSON output."""
        job_key = ""
        own_outputs: list[Path] = []
        if self._journal:
            job_key = self._journal.compute_job_key(job.input_path, job.output_path, self._engine.settings_digest)
            own_outputs = self._journal.find_outputs(job_key)
            images = [path for path in own_outputs if not path.name.endswith(MAP_SUFFIX)]
            if images and not self._overwrite and (not self._writes_map or _get_map_path(images[0]) in own_outputs):
                self._remove_temporary_files(own_outputs)
                return {"input": job.input_path, "output": images[0], "skipped": True}

        raster = read_raster(job.input_path, self._engine.scale)
        output_path = self._select_output_path(job, raster)
        map_path = _get_map_path(output_path)
        for path in [output_path, map_path] if self._writes_map else [output_path]:
            self._check_replaceable(path, own_outputs)

        upscaled, cost, action_map = self._engine.upscale(raster)
        outputs = {output_path: (raster, upscaled)}
        if action_map is not None:
            map_raster = Raster.from_array(action_map)
            outputs[map_path] = (map_raster, Upscaled(map_raster.pixels, scale=1))
        self._write_outputs(job, job_key, outputs, own_outputs)

        entry: dict[str, Any] = {"input": job.input_path, "output": output_path}
        if cost is not None:
            entry["cost"] = cost
        if raster.class_bands:
            entry["class_bands"] = [band + 1 for band in raster.class_bands]
        return entry

    def _select_output_path(self, job: Job, raster: Raster) -> Path:
        path = job.output_path
        suffixes = list_output_suffixes(raster, self._engine.scale)
        if not job.has_explicit_format and path.suffix.lower() not in suffixes:
            path = path.with_name(path.name + suffixes[0])
            if path in self._planned_outputs:
                raise FileExistsError(f"its output {path} is also the output of another input; rename one of them")
        check_output_format(path, raster, self._engine.scale)
        return path

    def _check_replaceable(self, path: Path, own_outputs: list[Path]) -> None:
        """Refuse before the work is done. `write_atomically` repeats the check for concurrent commands."""
        if path.exists() and _get_file_identity(path) in self._input_identities:
            raise FileExistsError(f"{path} is an input, and is never overwritten")
        if os.path.lexists(path) and not self._overwrite and path not in own_outputs:
            raise FileExistsError(f"{path} exists: choose another --output, or pass --overwrite")

    def _write_outputs(
        self, job: Job, job_key: str, outputs: dict[Path, tuple[Raster, Upscaled]], own_outputs: list[Path]
    ) -> None:
        """Encode all of `outputs`, record them, and only then give them their names."""
        _make_directory(job.output_path.parent, like=job.input_path.absolute().parent)
        mode = (job.input_path.stat().st_mode & 0o666 | 0o600) & ~self._umask  # No more accessible than the input.
        with ExitStack() as stack:
            temporary_paths = {}
            for path, (raster, upscaled) in outputs.items():
                overwrite = self._overwrite or path in own_outputs
                temporary_paths[path] = stack.enter_context(write_atomically(path, overwrite=overwrite, mode=mode))
                write_raster(temporary_paths[path], raster, upscaled)
            if self._journal:
                self._journal.record(job_key, temporary_paths)
        self._remove_temporary_files(list(outputs))

    def _remove_temporary_files(self, output_paths: list[Path]) -> None:
        """Remove what a killed process left of `output_paths`, which now exist."""
        for path in output_paths:
            if path.parent in self._unclean_directories:
                remove_temporary_files(path)


def _get_map_path(output_path: Path) -> Path:
    return output_path.with_name(output_path.name + MAP_SUFFIX)


def _get_file_identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _make_directory(directory: Path, like: Path) -> None:
    """Create `directory` and its missing parents, each no more accessible than the one at that level above `like`."""
    if not directory.is_dir():
        _make_directory(directory.parent, like.parent)
        directory.mkdir(like.stat().st_mode & 0o777 | stat.S_IRWXU, exist_ok=True)
