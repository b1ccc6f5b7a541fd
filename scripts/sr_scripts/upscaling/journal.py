"""The record of a directory's outputs, with which an interrupted `upscale` is resumed."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from sr_zoo.formats.detection import find_sidecar_files
from sr_zoo.storage.atomic import name_path_in_errors
from sr_zoo.storage.serialization import FORMAT_VERSION

JOURNAL_NAME = ".sr-region-upscale.jsonl"


class Journal:
    """An append-only file in the output directory, with one JSON line for each upscaled input.

    A line maps a job key, which identifies the input and the settings, to the hashes of the outputs. It is written
    before the outputs get their names, so no interruption leaves an output that is not recorded. An output counts
    only while its content has a recorded hash.
    """

    def __init__(self, output_directory: Path) -> None:
        self._directory = output_directory
        self._path = output_directory / JOURNAL_NAME
        self._entries: dict[str, list[dict[str, str]]] = {}
        lines = self._path.read_bytes().splitlines() if self._path.exists() else []
        for line in lines:
            with suppress(ValueError, KeyError, TypeError):  # A killed process can leave an incomplete line.
                entry = json.loads(line)
                self._entries.setdefault(entry["job"], []).append(dict(entry["outputs"]))

    def compute_job_key(self, input_path: Path, output_path: Path, settings_digest: str) -> str:
        """Return a hash of the input's content, its sidecar files, the requested output name and the settings."""
        file_hashes = [_hash_file(path) for path in (input_path, *find_sidecar_files(input_path))]
        output_name = output_path.relative_to(self._directory).as_posix()
        return hashlib.sha256(os.fsencode(" ".join([*file_hashes, settings_digest, output_name]))).hexdigest()

    def find_outputs(self, job_key: str) -> list[Path]:
        """Return the existing files that the job produced and that have not changed since."""
        outputs: list[Path] = []
        for hashes in self._entries.get(job_key, []):
            for name, expected_hash in hashes.items():
                path = self._directory / name
                if path not in outputs and path.is_file() and _hash_file(path) == expected_hash:
                    outputs.append(path)
        return outputs

    def record(self, job_key: str, temporary_paths: Mapping[Path, Path]) -> None:
        """Record the job's outputs. `temporary_paths` maps each output path to the file that will get that name."""
        hashes = {
            path.relative_to(self._directory).as_posix(): _hash_file(temporary_path)
            for path, temporary_path in temporary_paths.items()
        }
        line = json.dumps({"version": FORMAT_VERSION, "job": job_key, "outputs": hashes})
        with name_path_in_errors(self._path), self._path.open("a", encoding="utf-8") as file:
            file.write(f"\n{line}")  # The leading newline ends an incomplete line.


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
