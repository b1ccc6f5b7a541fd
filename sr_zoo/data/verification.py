"""Check images against the pinned digest of a named set."""

from __future__ import annotations

import warnings
from pathlib import Path

from sr_zoo.data.download import NAMED_SETS
from sr_zoo.data.image_set import ImageSet, ImageSources


def verify_named_set(name: str, images: ImageSources | None = None) -> ImageSet:
    """Open a copy of a named set, and check that it decodes to the images of the project's reference results.

    A download that differs only raises a warning: the digests come from other copies than the archives, and a mirror
    may have cropped or re-encoded its files.

    Args:
        name: A key of `NAMED_SETS` that has a digest.
        images: A local copy, under any file names and in any lossless format. By default the set is downloaded.

    Raises:
        ValueError: If `name` has no pinned digest, or a local copy differs from it.
    """
    pinned_names = [key for key, named_set in NAMED_SETS.items() if named_set.digest]
    if name not in pinned_names:
        raise ValueError(f"name must be a set with a pinned digest ({', '.join(pinned_names)}), got {name!r}")
    expected = NAMED_SETS[name]
    source = name if images is None else images
    is_download = isinstance(source, str) and source == name and not Path(name).exists()
    image_set = ImageSet.open(source)
    actual_digest = image_set.compute_digest()
    if actual_digest != expected.digest:
        mismatch = (
            f"expected {expected.image_count} images with digest {expected.digest}, "
            f"got {len(image_set)} with digest {actual_digest}"
        )
        if not is_download:
            label = source if isinstance(source, str | Path) else "the given copy"
            raise ValueError(f"{label} is not {name}: {mismatch}")
        warnings.warn(f"the downloaded {name} differs from the reference results' copy: {mismatch}", stacklevel=2)
    return image_set
