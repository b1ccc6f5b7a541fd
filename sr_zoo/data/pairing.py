"""Match each HR image with its LR image or its annotation, by name and size."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from sr_zoo.data.entry import ImageEntry

ROLE_SUFFIXES = r"hr|lr|lrbi|gt"
SCALE_SUFFIX = r"[_-]?x[2348][mdw]?"
LR_SUFFIXES = re.compile(rf"([_-]({ROLE_SUFFIXES})|{SCALE_SUFFIX})+$")
"""What `0001x4.png`, `baby_LRBI_x4.png` and `img_001_SRF_4_LR.png` add to their HR files' names."""
ANNOTATION_SUFFIXES = re.compile(rf"([_-]({ROLE_SUFFIXES}|(image|img|mask|label|annotation|seg|segmentation)s?))+$")

type DirectoryKey = tuple[str, ...]


class PairIndex:
    """Finds the counterpart of an HR image among `candidates`.

    Names match if they are equal without `suffixes`. Subdirectories must match too wherever the name and the size
    alone could also belong to another HR image.

    Args:
        hr_entries: All HR images, before any split or filter.
        candidates: The LR images or the annotations.
        suffixes: The pattern to remove from the end of lowercase names.
        description: What a candidate is, for error messages.
    """

    def __init__(
        self,
        hr_entries: Sequence[ImageEntry],
        candidates: Sequence[ImageEntry],
        suffixes: re.Pattern[str],
        description: str,
    ) -> None:
        self.candidates = list(candidates)
        self._suffixes = suffixes
        self._description = description
        self._by_name: defaultdict[str, list[ImageEntry]] = defaultdict(list)
        self._by_path: defaultdict[tuple[DirectoryKey, str], list[ImageEntry]] = defaultdict(list)
        self._hr_directories: defaultdict[tuple[str, tuple[int, int]], set[DirectoryKey]] = defaultdict(set)
        for candidate in candidates:
            directory, name = self._get_key(candidate)
            self._by_name[name].append(candidate)
            self._by_path[directory, name].append(candidate)
        for entry in hr_entries if candidates else ():
            directory, name = self._get_key(entry)
            self._hr_directories[name, entry.size].add(directory)

    def find_counterpart(self, hr_entry: ImageEntry, scale: int = 1) -> ImageEntry | None:
        """Return the candidate with the name of `hr_entry` and its size divided by `scale`; None without candidates.

        Raises:
            ValueError: If there is not exactly one such candidate.
        """
        if not self.candidates:
            return None
        directory, name = self._get_key(hr_entry)
        expected_size = (hr_entry.size[0] // scale, hr_entry.size[1] // scale)
        same_name = self._by_name.get(name, [])
        matches = [entry for entry in self._by_path.get((directory, name), []) if entry.size == expected_size]
        if not matches and len(self._hr_directories[name, hr_entry.size]) <= 1:
            matches = [entry for entry in same_name if entry.size == expected_size]
        hr_path = PurePosixPath(hr_entry.name)
        if len(matches) > 1:
            matches = [entry for entry in matches if PurePosixPath(entry.name).parent == hr_path.parent] or matches
        if len(matches) > 1:  # `box2` and `box3` have one key, since they seem to end in a scale.
            matches = [entry for entry in matches if PurePosixPath(entry.name).stem.startswith(hr_path.stem)] or matches
        if len(matches) != 1:
            height, width = expected_size
            requirement = f"one {self._description} of {width}×{height}" + (f" at ×{scale}" if scale > 1 else "")
            found = describe_entries(same_name) or "none by that name"
            raise ValueError(f"{hr_entry.name} needs {requirement}; found {found}")
        return matches[0]

    def _get_key(self, entry: ImageEntry) -> tuple[DirectoryKey, str]:
        """Return the directories and the stem without suffixes. Directories such as `X4` or `HR` vanish."""
        path = PurePosixPath(entry.name.lower())
        directories = (self._suffixes.sub("", f"_{part}") for part in path.parent.parts)
        return tuple(filter(None, directories)), self._suffixes.sub("", path.stem)


def describe_entries(entries: Sequence[ImageEntry]) -> str:
    """Return the entries' names and sizes, for a message."""
    return ", ".join(f"{entry.name} ({entry.size[1]}×{entry.size[0]})" for entry in entries)
