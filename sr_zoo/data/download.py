"""The standard data sets by name: downloaded once, checked, and kept in the cache directory."""

from __future__ import annotations

__lazy_modules__ = ["filelock", "pooch", "shutil", "tempfile"]

import logging
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pooch
from filelock import FileLock

from sr_zoo.data.discovery import find_images
from sr_zoo.formats import check_image_file
from sr_zoo.storage.directories import get_cache_directory

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class NamedSet:
    """Where a data set is published, and what it must contain.

    Attributes:
        url: Address of a ZIP or tar archive.
        image_count: Number of images in the set.
        terms: Credit and terms of use, logged before the download.
        sha256: Hash of the archive, if a published one is known.
        subdirectory: The set's directory within an archive that holds other images too.
        digest: `ImageSet.compute_digest()` of the copy on which the project's results were measured.
    """

    url: str
    image_count: int
    terms: str
    sha256: str | None = None
    subdirectory: str = ""
    digest: str | None = None


DIV2K_URL = "https://data.vision.ee.ethz.ch/cvl/DIV2K/DIV2K_{}_HR.zip"
DIV2K_TERMS = "Agustsson and Timofte 2017; for academic research only"
BSDS500_URL = "http://www.eecs.berkeley.edu/Research/Projects/CS/vision/grouping/BSR/BSR_bsds500.tgz"
BSDS500_TERMS = "Arbeláez et al. 2011; for research only"
HUB_URL = "https://huggingface.co/datasets/eugenesiow/{0}/resolve/main/data/{0}_HR.tar.gz"

NAMED_SETS = {
    "DIV2K-train": NamedSet(
        DIV2K_URL.format("train"),
        image_count=800,
        terms=DIV2K_TERMS,
        sha256="9d0b9c463f6e35b6c62cc6a930ee2224f670b34c1df841a57670f9acf0f6c335",
    ),
    "DIV2K-val": NamedSet(
        DIV2K_URL.format("valid"),
        image_count=100,
        terms=DIV2K_TERMS,
        sha256="20dd31fd84d777bc1cf5d6b7654a3f569c0aec74458ae094122ad1d0489900fc",
    ),
    "BSDS500-train": NamedSet(
        BSDS500_URL,
        image_count=200,
        terms=BSDS500_TERMS,
        subdirectory="BSR/BSDS500/data/images/train",
        digest="3489d8416a1580b95ba7b358fccd98f5638d14eb6759daeea83ae7a9139a53ed",
    ),
    "BSDS500-test": NamedSet(
        BSDS500_URL,
        image_count=200,
        terms=BSDS500_TERMS,
        subdirectory="BSR/BSDS500/data/images/test",
        digest="ae5c100460a75849a7dbc2b001a8feb724d186344cfaa998d41d97a38ea5ed48",
    ),
    "Set5": NamedSet(
        HUB_URL.format("Set5"),
        image_count=5,
        terms="Bevilacqua et al. 2012; for research only",
        digest="0c289606042e2f7539bebe661b2ad090b12c6ea55b50c152b7a69d7b90e4e24d",
    ),
    "Set14": NamedSet(
        HUB_URL.format("Set14"),
        image_count=14,
        terms="Zeyde et al. 2010; for research only",
        digest="017fb3dc4917a8345709f236e804e138151e11430be1a0f1c49c9f14c0c4ca1d",
    ),
    "B100": NamedSet(
        HUB_URL.format("BSD100"),
        image_count=100,
        terms="Martin et al. 2001; for research only",
        digest="8f1e77720de08869d1895e50f3994da1dd693aa3276b91def750a0d9eb51f5e9",
    ),
    "Urban100": NamedSet(HUB_URL.format("Urban100"), image_count=100, terms="Huang et al. 2015; for research only"),
}


def download_set(name: str) -> Path:
    """Return the directory of a named set, downloading it if the cache does not have it.

    The directory appears only once it holds the expected number of complete images. Other sets in the same archive
    are installed with it.

    Args:
        name: A key of `NAMED_SETS`.

    Raises:
        OSError: If the download fails, or the archive does not have the expected hash or images.
    """
    named_set = NAMED_SETS[name]
    cache_directory = get_cache_directory("datasets")
    if (cache_directory / name).exists():
        return cache_directory / name
    archive_sets = {key: value for key, value in NAMED_SETS.items() if value.url == named_set.url}
    with FileLock(cache_directory / f"{min(archive_sets)}.lock"):
        if not (cache_directory / name).exists():  # Another process may have finished while this one waited.
            logger.warning("Downloading %s from %s. Credit and terms: %s.", name, named_set.url, named_set.terms)
            try:
                _install_archive(named_set, archive_sets, cache_directory)
            except Exception as error:
                raise OSError(
                    f"could not download {name} from {named_set.url} to {cache_directory}: {error}"
                ) from error
    return cache_directory / name


def _install_archive(archive: NamedSet, archive_sets: dict[str, NamedSet], cache_directory: Path) -> None:
    with tempfile.TemporaryDirectory(dir=cache_directory) as temporary_directory:
        archive_path = pooch.retrieve(archive.url, archive.sha256, path=temporary_directory, progressbar=True)
        unpacked_directory = Path(temporary_directory, "unpacked")
        # The filter refuses tar members that would escape the directory. ZIP extraction skips them by itself.
        options: dict[str, Any] = {} if archive_path.endswith(".zip") else {"filter": "data"}
        shutil.unpack_archive(archive_path, unpacked_directory, **options)
        for name, named_set in archive_sets.items():
            if (cache_directory / name).exists():
                continue
            directory = unpacked_directory / named_set.subdirectory
            image_paths = find_images(directory)
            if len(image_paths) != named_set.image_count:
                raise ValueError(f"{name} has {named_set.image_count} images, and the archive holds {len(image_paths)}")
            for path in image_paths:
                check_image_file(path)
            directory.rename(cache_directory / name)
