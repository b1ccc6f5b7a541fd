"""The directory in which a command leaves its results."""

from __future__ import annotations

__lazy_modules__ = ["filelock"]

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

RESULTS_DIRECTORY = Path("results")


@contextmanager
def prepare_output_directory(
    command_name: str, file_names: Sequence[str], directory: Path | None, overwrite: bool
) -> Iterator[Path]:
    """Yield a directory in which this process alone may write `file_names`.

    A directory that this call creates is removed again if it stays empty.

    Args:
        command_name: Names the default directory, `results/{command_name}-{number}`.
        file_names: The files that the command will write.
        directory: The user's `--output`, or `None` for a new default directory.
        overwrite: Whether existing files may be replaced.

    Raises:
        FileExistsError: If one of the files exists, or another process is about to write it.
    """
    with ExitStack() as stack:
        parent = RESULTS_DIRECTORY if directory is None else directory
        for path in reversed([parent, *parent.parents]):
            if not path.exists():
                stack.callback(_remove_if_empty, path)
        if directory is None:
            directory = _create_numbered_directory(command_name)
            stack.callback(_remove_if_empty, directory)
        elif directory.exists() and not directory.is_dir():
            raise FileExistsError(f"--output must be a directory, but {directory} is a file")
        directory.mkdir(parents=True, exist_ok=True)
        for file_name in file_names:
            stack.enter_context(_lock_file(directory / file_name))
            if (directory / file_name).exists() and not overwrite:
                raise FileExistsError(f"{directory / file_name} exists: choose another --output, or pass --overwrite")
        yield directory


def _create_numbered_directory(command_name: str) -> Path:
    """Creating a directory is atomic, so concurrent commands never get the same number."""
    RESULTS_DIRECTORY.mkdir(exist_ok=True)
    for number in itertools.count(1):
        directory = RESULTS_DIRECTORY / f"{command_name}-{number}"
        with suppress(FileExistsError):
            directory.mkdir(parents=True)
            break
    return directory


@contextmanager
def _lock_file(path: Path) -> Iterator[None]:
    lock_path = path.with_name(f".{path.name}.lock")
    try:
        lock = FileLock(lock_path).acquire(blocking=False)
    except Timeout:
        raise FileExistsError(f"{path} is being written by another process: choose another --output") from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows refuses to remove an open file.
                lock_path.unlink()


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


def get_figure_names(*stems: str) -> list[str]:
    """Return the file names of these figures: each is saved as PNG and as PDF."""
    return [f"{stem}.{suffix}" for stem in stems for suffix in ("png", "pdf")]
