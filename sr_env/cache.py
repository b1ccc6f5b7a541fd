"""The caches of scenes, in memory and on disk. A cache only saves time: an unusable entry is a miss."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import threading
import zlib
from collections.abc import Hashable
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import safetensors.numpy
from cachetools import LRUCache
from numpy.typing import NDArray

from sr_zoo.storage.atomic import write_atomically
from sr_zoo.storage.directories import get_cache_directory, get_cache_root

FORMAT = 4
"""Part of every key. Increment it when the same settings come to give different scenes."""
DIRECTORY_NAME = "scenes"
SUFFIX = ".scene"
CHECKSUM_BYTES = 4
OWN_FILE_NAME = re.compile(r"[0-9a-f]{40}\.scene|\.[0-9a-f-]+\.partial\.scene")
"""An entry, or the temporary file of an interrupted write."""
UNSUFFIXED_FILE_NAME = re.compile(r"[0-9a-f]{40}")
"""The names of release 0.1.0's entries, which may hold users' images and so must be counted and removed too."""


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


class CacheUsage(NamedTuple):
    directory: Path
    file_count: int
    byte_count: int


class _CacheFile(NamedTuple):
    last_used_ns: int
    byte_count: int
    path: Path


def compute_key(*parts: object) -> str:
    """Returns a hash of the `repr` of `parts`."""
    return hashlib.sha256(repr((FORMAT, *parts)).encode()).hexdigest()[:40]


class MemoryCache:
    """A thread-safe LRU cache of objects that have `nbytes`. Its lock is held only for a look-up."""

    def __init__(self, megabytes: float) -> None:
        self._entries: LRUCache[Hashable, Any] = LRUCache(megabytes * 1e6, attrgetter("nbytes"))
        self._lock = threading.Lock()

    @property
    def byte_count(self) -> float:
        return self._entries.currsize

    def get(self, key: Hashable) -> Any:
        with self._lock:
            return self._entries.get(key)

    def put(self, key: Hashable, value: Sized) -> None:
        if value.nbytes <= self._entries.maxsize:
            with self._lock:
                self._entries[key] = value

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()


class DiskCache:
    """One checksummed file for each entry, shared by any number of processes. The least recently used are evicted."""

    def __init__(self, megabytes: float, directory: Path | None = None) -> None:
        self._capacity = int(megabytes * 1e6)
        self._bytes_until_eviction = 0
        self._directory: Path | None = None
        if self._capacity:
            with contextlib.suppress(OSError):
                self._directory = directory or get_cache_directory(DIRECTORY_NAME)

    def __contains__(self, key: str) -> bool:
        return self._directory is not None and (self._directory / f"{key}{SUFFIX}").exists()

    def get(self, key: str) -> dict[str, NDArray[Any]] | None:
        if self._directory is None:
            return None
        path = self._directory / f"{key}{SUFFIX}"
        try:
            content = path.read_bytes()
            os.utime(path)
        except OSError:
            return None
        payload = content[:-CHECKSUM_BYTES]
        if content[-CHECKSUM_BYTES:] != _compute_checksum(key, payload):
            return None
        return safetensors.numpy.load(payload)

    def put(self, key: str, arrays: dict[str, NDArray[Any]]) -> None:
        if self._directory is None or sum(array.nbytes for array in arrays.values()) > self._capacity // 2:
            return
        payload = safetensors.numpy.save(arrays)
        content = payload + _compute_checksum(key, payload)
        with contextlib.suppress(OSError):
            self._bytes_until_eviction -= len(content)
            if self._bytes_until_eviction < 0:
                # Listing the directory is slow, so each eviction makes room for many writes.
                self._bytes_until_eviction = self._capacity // 16
                _evict_files(self._directory, self._capacity - self._bytes_until_eviction - len(content))
            with write_atomically(self._directory / f"{key}{SUFFIX}", durable=False, mode=0o600) as temporary_path:
                temporary_path.write_bytes(content)


class SceneCache:
    """The two caches of a pool. The constructor's memory cache is unshared: see `get_shared_cache`.

    Args:
        memory_megabytes: the capacity in memory. 0 disables it.
        disk_megabytes: the capacity on disk. 0 disables it.
        directory: where the files go. Default: the user's cache directory.
    """

    def __init__(self, memory_megabytes: float, disk_megabytes: float, directory: Path | None = None) -> None:
        self.memory = MemoryCache(memory_megabytes)
        self.disk = DiskCache(disk_megabytes, directory)


_shared_memory_caches: dict[float, MemoryCache] = {}


def get_shared_cache(memory_megabytes: float, disk_megabytes: float) -> SceneCache:
    """Returns a cache whose memory is shared by all of this process's environments with the same capacity."""
    cache = SceneCache(memory_megabytes, disk_megabytes)
    cache.memory = _shared_memory_caches.setdefault(memory_megabytes, cache.memory)
    return cache


def get_cache_usage() -> CacheUsage:
    """Returns the disk cache's directory, and the number and total size of its own files."""
    directory = get_cache_root() / DIRECTORY_NAME
    files = _list_own_files(directory)
    return CacheUsage(directory, len(files), sum(file.byte_count for file in files))


def clear_memory_cache() -> None:
    """Empties this process's shared memory caches."""
    for memory in _shared_memory_caches.values():
        memory.clear()


def clear_scene_cache() -> CacheUsage:
    """Empties the shared memory caches and deletes the disk cache's own files. Returns what was deleted."""
    clear_memory_cache()
    usage = get_cache_usage()
    _evict_files(usage.directory, -1)
    return usage


def _compute_checksum(key: str, payload: bytes) -> bytes:
    return zlib.crc32(payload, zlib.crc32(key.encode())).to_bytes(CHECKSUM_BYTES)


def _evict_files(directory: Path, max_bytes: int) -> None:
    """Keeps the most recently used entries that fit in `max_bytes`."""
    total_bytes = 0
    for file in sorted(_list_own_files(directory), reverse=True):
        total_bytes += file.byte_count
        if total_bytes > max_bytes:
            file.path.unlink(missing_ok=True)


def _list_own_files(directory: Path) -> list[_CacheFile]:
    files = []
    for path in directory.iterdir() if directory.is_dir() else ():
        with contextlib.suppress(OSError):  # Another process may be evicting too.
            if OWN_FILE_NAME.fullmatch(path.name) or _is_unsuffixed_entry(path):
                status = path.stat()
                files.append(_CacheFile(status.st_mtime_ns, status.st_size, path))
    return files


def _is_unsuffixed_entry(path: Path) -> bool:
    """Such a name could be any hash, so the safetensors header must also list one of the entry's arrays."""
    if not UNSUFFIXED_FILE_NAME.fullmatch(path.name):
        return False
    with path.open("rb") as file:
        return file.read(18)[8:] in (b'{"errors":', b'{"labels":')
