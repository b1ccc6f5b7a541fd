"""LR images and annotations paired with HR images."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from sr_zoo.data.image_set import ImageSet
from sr_zoo.imaging.resize import downsample


def save_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


@pytest.mark.parametrize(
    "names",
    [
        {"0001.png": "X4/0001x4.png"},
        {"baby.png": "baby_LRBI_x4.png"},
        {"img_001_SRF_4_HR.png": "img_001_SRF_4_LR.png"},
        {"sub/box2.png": "sub/box2x4.png", "sub/box3.png": "sub/box3x4.png"},
        {"a/1.png": "X4/a/1.png", "b/1.png": "X4/b/1.png"},
    ],
)
def test_pairs_in_the_usual_layouts(photo, tmp_path, names):
    for index, (hr_name, lr_name) in enumerate(names.items()):
        save_image(tmp_path / "hr" / hr_name, photo[:126, :101])
        save_image(tmp_path / "lr" / lr_name, np.full((31, 25), index, np.uint8))
    images = ImageSet.open(tmp_path / "hr", tmp_path / "lr")
    for index in range(len(names)):
        lr, hr = images.read_pair(index, 4)
        assert (lr == index).all()
        assert np.array_equal(hr, photo[:124, :100])
    with pytest.raises(ValueError, match=r"needs one LR image of 50×63 at ×2; found .*25×31"):
        images.validate_pairs(2)


def test_lr_image_of_another_directory_is_not_substituted(photo, tmp_path):
    save_image(tmp_path / "hr/a/1.png", photo)
    save_image(tmp_path / "hr/b/1.png", photo[::-1])
    save_image(tmp_path / "lr/a/1.png", downsample(photo, 4))
    images = ImageSet.open(tmp_path / "hr", tmp_path / "lr").filter(lambda entry: entry.name == "b/1.png")
    with pytest.raises(ValueError, match=r"b/1\.png needs one LR image"):
        images.validate_pairs(4)


def test_lr_images_may_be_one_array(photo):
    assert np.array_equal(ImageSet.open(photo, photo[::4, ::4]).read_pair(0, 4)[0], photo[::4, ::4])


@pytest.mark.parametrize("as_files", [False, True])
def test_16_bit_pair_shares_the_hr_window(photo, tmp_path, as_files):
    hr = photo[..., 1].astype(np.uint16) * 8
    hr[::8, ::8] = 4000  # Downsampling averages these peaks away, so the LR image alone has a narrower window.
    sources = [hr, downsample(hr, 4)]
    if as_files:
        for directory, pixels in zip(("hr", "lr"), sources, strict=True):
            save_image(tmp_path / directory / "slice.png", pixels)
        sources = [tmp_path / "hr", tmp_path / "lr"]
    lr_rgb, hr_rgb = ImageSet.open(*sources).read_pair(0, 4)
    assert np.abs(lr_rgb.astype(int) - downsample(hr_rgb, 4)).max() <= 1


def test_pair_in_different_units_is_rejected(photo):
    images = ImageSet.open(photo.astype(np.uint16) * 257, downsample(photo, 4) / 255)
    with pytest.raises(ValueError, match="same bit depth and units"):
        images.read_pair(0, 4)


@pytest.mark.parametrize("name", ["case_mask.png", "case.tif", "masks/case_segmentation.png"])
def test_annotation_files_keep_their_values(photo, tmp_path, name):
    save_image(tmp_path / "hr/case.png", photo)
    path = tmp_path / "labels" / name
    path.parent.mkdir(parents=True)
    labels = np.random.default_rng(0).integers(0, 3, photo.shape[:2], np.uint8)
    if path.suffix == ".tif":
        labels = labels.astype(np.int32) * 70_000 - 1
        tifffile.imwrite(path, labels)
    else:
        image = Image.fromarray(labels)
        image.putpalette([0, 0, 0, 255, 0, 0, 0, 0, 255])
        image.save(path)
    images = ImageSet.open(tmp_path / "hr", annotations=tmp_path / "labels")
    assert np.array_equal(images.read_annotations(0), labels)
    assert ImageSet.open(tmp_path / "hr").read_annotations(0) is None


def test_annotation_arrays_pair_by_position_after_filtering(photo):
    labels = np.arange(2 * 160 * 192).reshape(2, 160, 192) * 10**6
    images = ImageSet.open([photo, photo[::-1]], annotations=labels).filter(lambda entry: entry.name == "image 1")
    assert np.array_equal(images.read_annotations(0), labels[1])
    assert ImageSet.open(photo, annotations=labels[0] > 0).read_annotations(0).dtype == np.uint8


def test_invalid_annotations_are_rejected(photo):
    with pytest.raises(ValueError, match=r"annotations must be integer arrays .* got float64"):
        ImageSet.open(photo, annotations=np.zeros((160, 192)))
    with pytest.raises(ValueError, match=r"needs one annotation of 192×160; found image 0 \(48×40\)"):
        ImageSet.open(photo, annotations=np.zeros((40, 48), int)).validate_pairs(4)
