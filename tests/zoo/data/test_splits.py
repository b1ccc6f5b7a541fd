"""Splits by content, and the exclusion of training images."""

import io

import cv2
import numpy as np
import pytest
import skimage.data
from PIL import Image

from sr_zoo.data import entry as entry_module
from sr_zoo.data.image_set import ImageSet
from sr_zoo.data.signature import compute_signature, find_near_duplicates
from sr_zoo.data.splits import group_near_duplicates


def make_textures(count, seed=0):
    """Return smooth random images of 32×32 pixels."""
    noise = np.random.default_rng(seed).integers(0, 256, (count, 8, 8, 3), np.uint8)
    return [cv2.resize(image, (32, 32), interpolation=cv2.INTER_CUBIC) for image in noise]


def compress(image, quality=40):
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "JPEG", quality=quality)
    return np.asarray(Image.open(buffer))


def assign_hashes(source):
    images = ImageSet.open(source)
    return {key: split for split in ("train", "val", "test") for key in images.select_split(split).pixel_hashes}


EDITS = {
    "jpeg": compress,
    "resized": lambda image: np.asarray(Image.fromarray(image).resize((50, 45))),
    "gray": lambda image: np.asarray(Image.fromarray(image).convert("L")),
    "darker": lambda image: image // 2,
    "rotated": np.rot90,
    "flipped": lambda image: image[:, ::-1],
    "trimmed": lambda image: image[:, :-2],
}


@pytest.fixture(scope="module")
def originals(photo_directory):
    return [np.asarray(Image.open(path)) for path in sorted(photo_directory.iterdir())]


@pytest.mark.parametrize("edit", EDITS)
def test_copies_share_a_split(originals, edit):
    images = ImageSet.open(originals + [EDITS[edit](image) for image in originals])
    for split, expected_count in {"train": 8, "val": 1, "test": 1}.items():
        indices = [int(entry.name.split()[1]) for entry in images.select_split(split).entries]
        assert indices[expected_count:] == [index + 10 for index in indices[:expected_count]]


@pytest.mark.parametrize("edit", EDITS)
def test_identifiers_exclude_copies_and_nothing_else(originals, edit):
    identifiers = ImageSet.open(originals[:7]).identifiers
    remaining = ImageSet.open([EDITS[edit](image) for image in originals]).exclude(identifiers)
    assert [entry.name for entry in remaining.entries] == ["image 7", "image 8", "image 9"]


def test_hashes_stored_by_release_0_1_0_exclude_their_images(photo, tmp_path):
    deep = photo[..., 1].astype(np.uint16) * 2 + 100
    deep[0, 0] = 65535
    arrays = [photo, deep, photo[::-1]]
    for index, pixels in enumerate(arrays):
        Image.fromarray(pixels).save(tmp_path / f"{index}.png")
    stored_hashes = ["618343c6b521f1a59b7f8436bb18ea05", "0ed0f5db3548264046b1d9b541bca336"]
    for source in (tmp_path, arrays):
        remaining = ImageSet.open(source).exclude(stored_hashes)
        assert len(remaining) == 1
        assert np.array_equal(remaining.read_hr(0), photo[::-1])


def test_stored_signature_keeps_matching(photo):
    assert len(ImageSet.open(photo).exclude(["sig1:dpPMnXmGxEpEmGllx2pGZHm5dziFFXioaaiJZahmR2M="])) == 0


@pytest.mark.parametrize(("count", "low", "high"), [(3, 1, 1), (10, 1, 1), (30, 2, 4), (200, 12, 28)])
def test_splits_partition_the_set_in_any_order(count, low, high):
    images = make_textures(count)
    splits = assign_hashes(images)
    assert len(splits) == count
    assert low <= list(splits.values()).count("val") <= high
    assert low <= list(splits.values()).count("test") <= high
    assert assign_hashes(images[::-1]) == splits


def test_adding_images_and_thumbnails_moves_no_image():
    images = make_textures(400)
    thumbnails = [cv2.resize(image, (24, 24), interpolation=cv2.INTER_AREA) for image in images[:100]]
    assert assign_hashes(images[:250]).items() <= assign_hashes(images + thumbnails).items()


def test_dominant_group_is_never_held_out():
    for seed in range(6):
        frame, *others = make_textures(3, seed)
        images = ImageSet.open([frame // 2 + offset for offset in range(9)] + others)
        assert len(images.select_split("train")) == 9


def test_too_few_different_images_are_rejected(photo):
    with pytest.raises(ValueError, match="at least 3 different images, got 2"):
        ImageSet.open([photo, compress(photo), photo[:64, :64]]).select_split("train")


def test_constant_images_match_only_their_exact_copies():
    images = ImageSet.open([np.full((20, 20), value, np.uint8) for value in (0, 0, 77, 255)])
    assert [len(group) for group in group_near_duplicates(images.entries)] == [2, 1, 1]
    assert len(images.exclude(ImageSet(images.entries[:1]).identifiers)) == 2


def test_search_finds_every_copy_among_thousands_of_images():
    images = make_textures(4000)
    queries = [compute_signature(compress(image)) for image in images[::20]]
    pairs = find_near_duplicates(queries, [compute_signature(image) for image in images])
    assert pairs.tolist() == [[index, 20 * index] for index in range(200)]


def test_fingerprint_cache_saves_decoding_and_changes_no_result(tmp_path, monkeypatch):
    def open_new_copy(name):
        Image.fromarray(photo).save(tmp_path / name)
        return ImageSet.open(tmp_path / name).identifiers

    photo = skimage.data.chelsea()
    expected = ImageSet.open(photo).identifiers
    monkeypatch.setenv("SR_REGION_CACHE", str(tmp_path / "cache"))
    assert open_new_copy("cold.png") == expected
    with monkeypatch.context() as patch:
        patch.setattr(entry_module, "read_rgb", lambda *_: pytest.fail("the image must not be decoded"))
        assert open_new_copy("warm.png") == expected
    (cache_file,) = (tmp_path / "cache/fingerprints").iterdir()
    cache_file.write_text("{")
    assert open_new_copy("corrupt.png") == expected
    monkeypatch.setenv("SR_REGION_CACHE", str(cache_file))
    assert open_new_copy("unusable.png") == expected


def test_different_photographs_stay_apart(data_directory):
    assert len(group_near_duplicates(ImageSet.open(data_directory / "BSDS500").entries)) == 400
