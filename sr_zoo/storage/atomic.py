"""Files that appear complete or not at all."""

from __future__ import annotations

import errno
import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

STORAGE_ERRNOS = frozenset({errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO})
"""Errors that `write` and `fsync` report without a file name."""


@contextmanager
def write_atomically(
    path: Path, *, durable: bool = True, overwrite: bool = True, mode: int | None = None
) -> Iterator[Path]:
    """Yield a hidden temporary path, and give it the name `path` once the block has succeeded.

    Args:
        path: The final path. Missing parent directories are created.
        durable: Flush the file to the device before renaming it, so that a power failure cannot truncate it.
        overwrite: If false, claim `path` exclusively: of several concurrent writers, exactly one succeeds.
        mode: Permission bits of the result. With a mode, the temporary file exists already, empty and accessible
            only to its owner. By default the writer creates it and the umask applies.

    Yields:
        A path in the same directory, with the same suffix.

    Raises:
        FileExistsError: If `overwrite` is false and `path` exists, before or after the block.
        OSError: If the file cannot be written. The message names `path`.
    """
    if not overwrite and os.path.lexists(path):
        raise _make_exists_error(path)
    temporary_path = path.with_name(f"{_get_temporary_prefix(path)}{secrets.token_hex(8)}.partial{path.suffix}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with name_path_in_errors(path, temporary_path):
            if mode is not None:
                temporary_path.touch(0o600, exist_ok=False)
            yield temporary_path
            if durable:
                with temporary_path.open("rb+") as file:
                    os.fsync(file.fileno())
            if mode is not None:
                temporary_path.chmod(mode)
            if overwrite:
                temporary_path.replace(path)
            else:
                _rename_exclusively(temporary_path, path)
    finally:
        with suppress(OSError):  # On a read-only file system this fails too, and would hide the first error.
            temporary_path.unlink()


def remove_temporary_files(path: Path) -> None:
    """Delete the temporary files that killed processes left while writing `path`.

    A process that is still writing `path` will fail, so call this only once `path` exists or is locked.
    """
    for temporary_path in path.parent.glob(f"{_get_temporary_prefix(path)}*.partial*"):
        temporary_path.unlink(missing_ok=True)


@contextmanager
def name_path_in_errors(path: Path, temporary_path: Path | None = None) -> Iterator[None]:
    """Re-raise the block's storage errors, such as a full disk, with `path` as their file name.

    Errors that name a file other than `temporary_path` pass unchanged.
    """
    try:
        yield
    except OSError as error:
        is_unnamed = error.filename is None and error.errno in STORAGE_ERRNOS
        if is_unnamed or (temporary_path is not None and str(error.filename) == str(temporary_path)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


def _get_temporary_prefix(path: Path) -> str:
    """Hash the name, which may already have the file system's maximum length."""
    return f".{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]}-"


def _rename_exclusively(temporary_path: Path, path: Path) -> None:
    try:
        path.hardlink_to(temporary_path)
    except FileExistsError:
        raise _make_exists_error(path) from None
    except OSError:  # FAT and some network file systems have no hard links: reserve the name with an empty file.
        path.touch(0o600, exist_ok=False)
        temporary_path.replace(path)


def _make_exists_error(path: Path) -> FileExistsError:
    return FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path))
