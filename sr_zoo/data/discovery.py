"""Find image files by their content, in directory trees and by glob patterns."""

from __future__ import annotations

import glob
import warnings
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from sr_zoo.formats import is_image_file

IGNORED_PREFIXES = (".", "__MACOSX")


def find_images(directory: Path) -> list[Path]:
    """Return the sorted paths of the image files at any depth, without hidden files and directories.

    Files that look like images but cannot be read are included, so that callers can report them.
    """
    return sorted(path for paths in _walk_directories(directory).values() for path in paths if is_image_file(path))


def glob_images(pattern: str) -> list[Path]:
    """Return the sorted paths of the image files that match `pattern`, in which `**` stands for any directories."""
    return sorted(filter(is_image_file, set(_expand_pattern(Path(pattern).parts))))


def _expand_pattern(parts: tuple[str, ...]) -> Iterator[Path]:
    """Expand `**` with `_walk_directories`: `glob` would follow a symbolic link cycle up to the system's limit."""
    if "**" not in parts:
        yield from map(Path, glob.glob(str(Path(*parts))))  # noqa: PTH207
        return
    index = parts.index("**")
    remainder = parts[index + 1 :] or ("*",)
    for root in filter(Path.is_dir, _expand_pattern(parts[:index])):
        for directory in _walk_directories(root):
            yield from _expand_pattern((glob.escape(str(directory)), *remainder))


def _walk_directories(root: Path) -> dict[Path, list[Path]]:
    """Map each directory under `root` to its files.

    Symbolic links are followed after the real directories, so a directory is visited once and under its own name.
    Links to ancestors of `root` are not followed.
    """
    visited = set(root.resolve().parents)
    files_by_directory: dict[Path, list[Path]] = {}
    pending = deque([root])
    while pending:
        directory = pending.popleft()
        if (real_path := directory.resolve()) in visited:
            continue
        visited.add(real_path)
        try:
            children = sorted(path for path in directory.iterdir() if not path.name.startswith(IGNORED_PREFIXES))
        except PermissionError as error:
            warnings.warn(f"skipped the directory {directory}: {error.strerror}", stacklevel=2)
            continue
        files_by_directory[directory] = []
        for child in children:
            if not child.is_dir():
                files_by_directory[directory].append(child)
            elif child.is_symlink():
                pending.append(child)
            else:
                pending.appendleft(child)
    return files_by_directory
