"""Locations of the on-disk caches."""

from __future__ import annotations

__lazy_modules__ = ["platformdirs"]

import os
from pathlib import Path

import platformdirs

CACHE_VARIABLE = "SR_REGION_CACHE"
PRIVATE_MODE = 0o700


def get_cache_root() -> Path:
    """Return `$SR_REGION_CACHE`, or else the platform's cache directory for this package. Nothing is created."""
    return Path(os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_path("sr-region")).expanduser()


def get_cache_directory(name: str) -> Path:
    """Return the cache's subdirectory `name`, created if necessary and accessible only to the current user.

    Raises:
        OSError: If the directory cannot be created or made private. The message names its path.
    """
    directory = get_cache_root() / name
    try:
        directory.mkdir(PRIVATE_MODE, parents=True, exist_ok=True)
        if directory.stat().st_mode & 0o077:
            directory.chmod(PRIVATE_MODE)
    except OSError as error:
        raise type(error)(
            f"cannot use {directory} as a private cache directory ({error.strerror}): "
            f"set {CACHE_VARIABLE} to a writable directory of your own"
        ) from error
    return directory
