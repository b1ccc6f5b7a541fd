"""Finding images by content, and naming the cause when one cannot be read."""

import os

import imagecodecs
import pytest
from PIL import Image

from sr_zoo.formats import check_image_file, is_image_file, read_rgb


@pytest.mark.parametrize("format_name", ["PNG", "JPEG", "WEBP", "AVIF", "BMP", "GIF", "TIFF"])
@pytest.mark.parametrize("name", ["scan", "scan.dat", "scan.dcm"])
def test_content_selects_the_decoder(image, tmp_path, format_name, name):
    Image.fromarray(image).save(path := tmp_path / name, format_name)
    assert is_image_file(path)
    assert read_rgb(path).shape == image.shape


@pytest.mark.parametrize(
    ("name", "encode", "cause"),
    [
        ("a.jxl", imagecodecs.jpegxl_encode, "JPEG XL files are not supported"),
        ("a.jp2", imagecodecs.jpeg2k_encode, "JPEG 2000 files are not supported"),
        ("a.heic", lambda _: b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC files are not supported"),
        ("a.ppm", lambda image: b"P6\n25 31\n255\n" + image.tobytes(), "Netpbm files are not supported"),
        ("a.NEF", imagecodecs.tiff_encode, "camera raw files are not supported"),
        ("a.png", lambda _: b"<html>", "its content is not a known image format"),
        ("a.png", lambda _: b"", "its content is not a known image format"),
        ("a.dcm", lambda _: b"\x08\0\x05\0", "it lacks the preamble"),
        ("a.jpg", lambda _: b"\xff\xd8\xff", "its JPEG header is corrupt"),
    ],
)
def test_unreadable_image_is_found_and_refused_with_its_cause(image, tmp_path, name, encode, cause):
    (path := tmp_path / name).write_bytes(encode(image))
    assert is_image_file(path)
    with pytest.raises(ValueError, match=f"cannot read .*{name}: {cause}"):
        read_rgb(path)


@pytest.mark.parametrize("content", [b"BMI of each patient, by date of the scan", b"P1 is the first patient", b""])
def test_text_is_not_an_image(tmp_path, content):
    (path := tmp_path / "notes.txt").write_bytes(content)
    assert not is_image_file(path)


@pytest.mark.parametrize("name", [".hidden.png", "a.tif.ovr", "a.png.map.png"])
def test_auxiliary_images_are_not_inputs(image, tmp_path, name):
    Image.fromarray(image).save(path := tmp_path / name, "PNG")
    assert not is_image_file(path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="the system has no named pipes")
def test_named_pipe_is_not_opened(tmp_path):
    os.mkfifo(path := tmp_path / "pipe.png")
    assert not is_image_file(path)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp", ".bmp", ".gif", ".tif"])
def test_truncated_file_fails_the_check(photo, tmp_path, suffix):
    Image.fromarray(photo).save(path := tmp_path / f"a{suffix}")
    content = path.read_bytes()
    assert check_image_file(path) == photo.shape[:2]
    path.write_bytes(content + b"a camera's trailer")
    assert check_image_file(path) == photo.shape[:2]
    path.write_bytes(content[: len(content) * 3 // 4])
    with pytest.raises(ValueError, match=f"cannot read .*a{suffix}"):
        check_image_file(path)
