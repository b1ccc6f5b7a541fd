"""Opening image sets from directories, globs, arrays and Pillow images."""

import shutil

import numpy as np
import pytest
from PIL import Image

from sr_zoo.data.image_set import ImageSet


def get_names(source):
    return [entry.name for entry in ImageSet.open(source).entries]


def save_images(directory, image, names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(directory / name, "PNG")


def test_images_are_found_by_content(tmp_path, photo):
    save_images(tmp_path, photo, ["IM0001", "sub/b.dat", "a.jpg", ".hidden.png", ".git/c.png", "__MACOSX/d.png"])
    (tmp_path / "notes.txt").write_text("not an image")
    assert get_names(tmp_path) == ["IM0001", "a.jpg", "sub/b.dat"]


@pytest.mark.parametrize("pattern", ["", "**", "**/*.png"])
def test_symbolic_link_cycles_add_no_images(tmp_path, photo, pattern):
    save_images(tmp_path, photo, ["set/a.png", "set/sub [1]/b.png", "external/c.png", "unrelated/d.png"])
    for name, target in {"latest": ".", "alias": "sub [1]", "parent": "..", "link": "../external"}.items():
        (tmp_path / "set" / name).symlink_to(target)
    assert get_names(tmp_path / "set" / pattern) == ["a.png", "link/c.png", "sub [1]/b.png"]


def test_relative_globs(tmp_path, photo, monkeypatch):
    save_images(tmp_path, photo, ["a.png", "sub/b.png", "sub/c.bmp"])
    monkeypatch.chdir(tmp_path)
    assert get_names("**/*.png") == ["a.png", "sub/b.png"]
    assert get_names("s*/*.bmp") == ["c.bmp"]


def test_unreadable_images_are_listed_when_the_set_opens(tmp_path, photo):
    Image.fromarray(photo).save(tmp_path / "complete.jpg")
    (tmp_path / "truncated.jpg").write_bytes((tmp_path / "complete.jpg").read_bytes()[:-2000])
    (tmp_path / "phone.heic").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(200))
    (tmp_path / "dangling.png").symlink_to("missing.png")
    with pytest.warns(UserWarning, match=r"skipped 3 of 4 .*dangling\.png.*phone\.heic: HEI.*truncated\.jpg: .*trunc"):
        assert get_names(tmp_path) == ["complete.jpg"]
    with pytest.raises(ValueError, match=r"cannot read .*truncated\.jpg"):
        ImageSet.open([tmp_path / "complete.jpg", tmp_path / "truncated.jpg"])
    (tmp_path / "complete.jpg").unlink()
    with pytest.raises(ValueError, match="none of 3 images is readable"):
        ImageSet.open(tmp_path)


def test_invalid_sources_are_rejected(tmp_path):
    for source, error_type, message in [
        (tmp_path, FileNotFoundError, "no images in"),
        (tmp_path / "missing", FileNotFoundError, "does not exist, and is not a named set"),
        ([], ValueError, "images must hold at least one"),
        (7, TypeError, "images must hold paths, .* got int"),
        (np.zeros((3, 20, 20)), ValueError, "shape"),
    ]:
        with pytest.raises(error_type, match=message):
            ImageSet.open(source)


@pytest.mark.parametrize("mode", ["RGB", "CMYK", "P", "L", "YCbCr"])
def test_pillow_images_are_converted_by_mode(photo, mode):
    image = Image.fromarray(photo).convert(mode)
    assert np.array_equal(ImageSet.open(image).read_hr(0), image.convert("RGB"))


def test_arrays_are_copied(photo):
    stack = np.stack([photo, photo[::-1]])
    images = ImageSet.open(stack)
    stack[:] = 0
    assert np.array_equal(images.read_hr(1), photo[::-1])


def test_file_modified_after_hashing_is_rejected(tmp_path, photo_directory):
    shutil.copy(photo_directory / "0.png", tmp_path / "a.png")
    (entry,) = ImageSet.open(tmp_path).entries
    original_hash = entry.file_hash
    shutil.copy(photo_directory / "1.png", tmp_path / "a.png")
    with pytest.raises(ValueError, match="changed while it was in use"):
        entry.read_pixels()
    assert ImageSet.open(tmp_path).entries[0].file_hash != original_hash


def test_small_images_are_excluded_with_a_warning(photo):
    images = ImageSet.open([photo, photo[:20]])
    with pytest.warns(UserWarning, match=r"excluded 1 of 2 .* image 1 \(192×20\)"):
        assert len(images.exclude_smaller_than(96, "the crop")) == 1
    with pytest.raises(ValueError, match="every image is smaller than the 200×200 pixels of the crop"):
        images.exclude_smaller_than(200, "the crop")
