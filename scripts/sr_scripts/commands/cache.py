"""`sr-region cache`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from sr_agents.experiment.tables import format_table
from sr_env.cache import clear_scene_cache, get_cache_usage
from sr_scripts.commands.base import BaseCommand, CommandResult
from sr_zoo.data.download import NAMED_SETS
from sr_zoo.data.fingerprint import CACHE_NAME as FINGERPRINT_DIRECTORY_NAME
from sr_zoo.storage.directories import get_cache_root

FINGERPRINT_FILE_PATTERN = re.compile(r"[0-9a-f]{32,}-v\d+\.json")


@dataclass(frozen=True, kw_only=True)
class Command(BaseCommand):
    """Show what the cache holds. Its scenes contain the pixels of your images; its fingerprints identify them.

    Example: sr-region cache --clear
    """

    clear: bool = False
    """First delete the scenes and the fingerprints. Downloaded image sets and other programs' files stay."""

    def run(self, command_line: str) -> CommandResult:
        root = get_cache_root()
        removed_bytes = 0
        if self.clear:
            removed_bytes = clear_scene_cache().byte_count
            for path in _find_fingerprint_files():
                removed_bytes += path.stat().st_size
                path.unlink(missing_ok=True)
        scenes = get_cache_usage()
        downloads = [path for name in NAMED_SETS for path in (root / "datasets" / name).rglob("*") if path.is_file()]
        rows = [{"content": "scenes", "files": scenes.file_count, "megabytes": scenes.byte_count / 1e6}]
        for content, paths in {"fingerprints": _find_fingerprint_files(), "datasets": downloads}.items():
            byte_count = sum(path.stat().st_size for path in paths)
            rows.append({"content": content, "files": len(paths), "megabytes": byte_count / 1e6})
        note = f" Deleted {removed_bytes / 1e6:.1f} MB." if self.clear else ""
        text = f"{format_table(rows, {'megabytes': '.1f'})}\n\nThe cache is in {root}.{note}"
        return CommandResult({"directory": root, "contents": rows, "removed_bytes": removed_bytes}, text)


def _find_fingerprint_files() -> list[Path]:
    paths = (get_cache_root() / FINGERPRINT_DIRECTORY_NAME).glob("*")
    return [path for path in paths if FINGERPRINT_FILE_PATTERN.fullmatch(path.name)]
