"""An ordered set of HR images, with optional LR images and annotations."""

from __future__ import annotations

__lazy_modules__ = ["sr_zoo.data.splits"]

import copy
import hashlib
import warnings
from collections.abc import Callable, Iterable, Sequence

from sr_zoo.data.entry import AnnotationEntry, ImageEntry, map_entries
from sr_zoo.data.fingerprint import Fingerprint
from sr_zoo.data.pairing import ANNOTATION_SUFFIXES, LR_SUFFIXES, PairIndex, describe_entries
from sr_zoo.data.signature import SIGNATURE_PREFIX, find_near_duplicates
from sr_zoo.data.sources import ImageSource, collect_entries
from sr_zoo.data.splits import SPLITS, assign_splits
from sr_zoo.imaging.resize import downsample, modcrop
from sr_zoo.typing import ImageArray
from sr_zoo.validation import check_choice

type ImageSources = ImageSource | Sequence[ImageSource] | ImageSet

MAX_MEAN_DIFFERENCE = 16
"""A pair of deep images whose 8-bit means differ by more than this cannot share an intensity window."""


class ImageSet:
    """HR images in a fixed order, decoded on demand. Use `ImageSet.open` to make one from paths or arrays.

    Args:
        entries: The HR images.
        lr_entries: Ready-made LR images, paired with them by name.
        annotation_entries: Label images of HR size, paired with them by name.
    """

    def __init__(
        self,
        entries: Iterable[ImageEntry],
        lr_entries: Iterable[ImageEntry] = (),
        annotation_entries: Iterable[ImageEntry] = (),
    ) -> None:
        self.entries = list(entries)
        self.lr_entries = list(lr_entries)
        self.annotation_entries = list(annotation_entries)
        self._lr_index = PairIndex(self.entries, self.lr_entries, LR_SUFFIXES, "LR image")
        self._annotation_index = PairIndex(self.entries, self.annotation_entries, ANNOTATION_SUFFIXES, "annotation")

    @classmethod
    def open(
        cls, images: ImageSources, lr_images: ImageSources | None = None, annotations: ImageSources | None = None
    ) -> ImageSet:
        """Find the images and check that their files are complete.

        Unreadable files in a directory or a glob are skipped with a warning that gives each cause.

        Args:
            images: A directory, a file, a glob, a named set, an array or a Pillow image, or a list of those.
            lr_images: Ready-made LR images, in the same forms. Arrays pair with arrays by position.
            annotations: Integer label images of HR size, in the same forms.

        Raises:
            FileNotFoundError: If a path does not exist or holds no images.
            ValueError: If a source has no readable image.
        """
        if isinstance(images, ImageSet) and _is_absent(lr_images) and _is_absent(annotations):
            return images
        base = images if isinstance(images, ImageSet) else cls(collect_entries(images, "images"))
        lr_entries = _collect_counterparts(lr_images, "lr_images", ImageEntry)
        annotation_entries = _collect_counterparts(annotations, "annotations", AnnotationEntry)
        return cls(base.entries, lr_entries or base.lr_entries, annotation_entries or base.annotation_entries)

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def pixel_hashes(self) -> list[str]:
        """The hash of each image's 8-bit RGB pixels."""
        return [fingerprint.pixel_hash for fingerprint in self._load_fingerprints()]

    @property
    def identifiers(self) -> list[str]:
        """The pixel hashes followed by the perceptual signatures: what a record stores for `exclude`."""
        return self.pixel_hashes + [entry.signature for entry in self.entries]

    def compute_digest(self) -> str:
        """Return the SHA-256 of the decoded HR images, independent of their names, formats and order."""
        return hashlib.sha256("\n".join(sorted(self.pixel_hashes)).encode()).hexdigest()

    def read_hr(self, index: int) -> ImageArray:
        """Return an HR image as 8-bit RGB."""
        return self.entries[index].read_pixels()

    def read_lr(self, index: int, scale: int, hr: ImageArray) -> ImageArray:
        """Return the ready-made LR image, in its HR image's intensity window, or else `hr` downsampled.

        Args:
            index: The image's index.
            scale: The downsampling factor.
            hr: The result of `read_hr(index)`, so that it is decoded only once.

        Raises:
            ValueError: If the LR image is missing, or a pair of deep images is not in the same units.
        """
        lr_entry = self.find_lr_entry(index, scale)
        if lr_entry is None:
            return downsample(hr, scale)
        hr_entry = self.entries[index]
        lr = lr_entry.read_pixels(hr_entry.intensity_window)
        is_windowed = hr_entry.intensity_window is not None or lr_entry.intensity_window is not None
        if is_windowed and abs(lr.mean() - hr.mean()) > MAX_MEAN_DIFFERENCE:
            raise ValueError(
                f"the LR image {lr_entry.name} and the HR image {hr_entry.name} must have the same bit depth and "
                f"units, got means of {lr.mean():.0f} and {hr.mean():.0f} after mapping to 8 bits"
            )
        return lr

    def read_pair(self, index: int, scale: int) -> tuple[ImageArray, ImageArray]:
        """Return the LR image, and the HR image cropped to a multiple of `scale`."""
        hr = self.read_hr(index)
        return self.read_lr(index, scale, hr), modcrop(hr, scale)

    def read_annotations(self, index: int) -> ImageArray | None:
        """Return an image's labels as stored, with its height and width, or None if the set has no annotations."""
        annotation_entry = self._annotation_index.find_counterpart(self.entries[index])
        return None if annotation_entry is None else annotation_entry.read_pixels()

    def find_lr_entry(self, index: int, scale: int) -> ImageEntry | None:
        """Return an image's LR entry at `scale`, or None if the set has no LR images.

        Raises:
            ValueError: If there is not exactly one LR image with a matching name and size.
        """
        return self._lr_index.find_counterpart(self.entries[index], scale)

    def validate_pairs(self, scale: int) -> None:
        """Raise ValueError if any image lacks its LR image at `scale` or its annotation, in a set that has those."""
        for entry in self.entries:
            self._lr_index.find_counterpart(entry, scale)
            self._annotation_index.find_counterpart(entry)

    def filter(self, predicate: Callable[[ImageEntry], bool]) -> ImageSet:
        """Return the images for which `predicate` is true, paired as in this set."""
        subset = copy.copy(self)
        subset.entries = [entry for entry in self.entries if predicate(entry)]
        return subset

    def exclude_smaller_than(self, side: int, purpose: str) -> ImageSet:
        """Return the images with both sides of at least `side` pixels, and warn once about the others.

        Args:
            side: The minimum height and width.
            purpose: What needs that size, such as `"the crop"`, for the message.

        Raises:
            ValueError: If no image remains.
        """
        small_entries = [entry for entry in self.entries if min(entry.size) < side]
        cause = f"smaller than the {side}×{side} pixels of {purpose}: {describe_entries(small_entries)}"
        if len(small_entries) == len(self):
            raise ValueError(f"every image is {cause}")
        if small_entries:
            warnings.warn(f"excluded {len(small_entries)} of {len(self)} images, {cause}", stacklevel=2)
        return self.filter(lambda entry: min(entry.size) >= side)

    def exclude(self, identifiers: Iterable[str]) -> ImageSet:
        """Return the images that `identifiers` does not list. The result may be empty.

        Args:
            identifiers: The `identifiers` of other sets. A pixel hash, also one stored by 0.1.0, excludes exactly its
                image. A signature excludes re-encoded, resized and flipped copies too.
        """
        listed = set(identifiers)
        if not listed:
            return self
        fingerprints = self._load_fingerprints()
        listed_signatures = sorted(identifier for identifier in listed if identifier.startswith(SIGNATURE_PREFIX))
        matches = find_near_duplicates([fingerprint.signature for fingerprint in fingerprints], listed_signatures)
        excluded = {self.entries[index] for index in matches[:, 0]}
        for entry, fingerprint in zip(self.entries, fingerprints, strict=True):
            if fingerprint.pixel_hash in listed or fingerprint.legacy_pixel_hash in listed:
                excluded.add(entry)
        return self.filter(lambda entry: entry not in excluded)

    def select_split(self, name: str) -> ImageSet:
        """Return the split `"train"`, `"val"` or `"test"`: about 80%, 10% and 10%, with near-duplicates together.

        Raises:
            ValueError: If `name` is unknown, or the set has fewer than three different images.
        """
        check_choice("split", name, SPLITS)
        self._load_fingerprints()
        splits = assign_splits(self.entries)
        return self.filter(lambda entry: splits[entry] == name)

    def _load_fingerprints(self) -> list[Fingerprint]:
        """Return every entry's fingerprint, decoding in parallel the images that have none cached."""
        return map_entries(lambda entry: entry.fingerprint, self.entries, "Hashing images")


def _is_absent(sources: ImageSources | None) -> bool:
    """The command line passes an empty tuple for an option that was not given."""
    return sources is None or (isinstance(sources, Sequence) and not sources)


def _collect_counterparts(
    sources: ImageSources | None, parameter_name: str, entry_type: type[ImageEntry]
) -> list[ImageEntry]:
    if sources is None or _is_absent(sources):
        return []
    if isinstance(sources, ImageSet):
        return [entry_type(entry.name, entry.source) for entry in sources.entries]
    return collect_entries(sources, parameter_name, entry_type)
