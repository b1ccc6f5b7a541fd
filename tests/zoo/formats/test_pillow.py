"""PNG, JPEG, WebP, AVIF, BMP and GIF, and the properties that they share with TIFF."""

import io
import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps, PngImagePlugin
from skimage.metrics import peak_signal_noise_ratio

from helpers import assert_consistent_with_input, compute_max_difference, compute_round_trip_error
from sr_zoo.formats import read_image_size, read_label_image, read_rgb
from sr_zoo.imaging.resize import upsample

ICC_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def write_png_header(path, width, height):
    """Write a PNG whose header claims this size, with the data of one pixel."""
    buffer = io.BytesIO()
    Image.new("L", (1, 1)).save(buffer, "PNG")
    png = bytearray(buffer.getvalue())
    png[16:24] = struct.pack(">II", width, height)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    path.write_bytes(png)
    return path


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        *[(mode, ".png") for mode in ("1", "L", "LA", "P", "RGB", "RGBA")],
        *[(mode, ".jpg") for mode in ("L", "RGB", "CMYK")],
        *[(mode, ".tif") for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK")],
        *[("P", ".bmp"), ("RGB", ".bmp"), ("RGBA", ".webp"), ("P", ".gif"), ("RGB", ".avif")],
    ],
)
def test_every_mode_reads_as_in_pillow_and_keeps_its_bands(image, tmp_path, upscale_file, mode, suffix):
    source = Image.fromarray(image).convert(mode)
    if "A" in mode:
        source.putalpha(Image.linear_gradient("L").resize(source.size).point(lambda value: 1 + value * 0.99))
    source.save(path := tmp_path / f"a{suffix}")
    decoded = Image.open(path)
    on_white = Image.alpha_composite(Image.new("RGBA", decoded.size, "white"), decoded.convert("RGBA")).convert("RGB")
    assert compute_max_difference(read_rgb(path), np.asarray(on_white)) <= (1 if mode in ("LA", "RGBA", "CMYK") else 0)
    assert read_image_size(path) == (31, 25)

    is_read_only = suffix in (".gif", ".avif")
    result = Image.open(upscale_file(path, "a.png" if is_read_only else None))
    expected_mode = {"1": "L", "P": "RGB"}.get(mode, mode)
    assert (result.mode, result.format) == (expected_mode, "PNG" if is_read_only else decoded.format)
    assert_consistent_with_input(np.asarray(result), np.asarray(decoded.convert(expected_mode)))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("band_count", [1, 3, 4])
def test_16_bits_are_kept(image, tmp_path, upscale_file, suffix, band_count):
    pixels = np.dstack([image, np.full_like(image[..., 0], 200)])[..., :band_count].astype(np.uint16) * 257
    cv2.imwrite(path := tmp_path / f"a{suffix}", pixels)
    result = np.atleast_3d(cv2.imread(upscale_file(path), cv2.IMREAD_UNCHANGED))
    assert_consistent_with_input(result, pixels)
    assert len(np.unique(result)) > 1000
    if band_count == 3:
        assert np.array_equal(read_rgb(path), image[..., ::-1])


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
def test_exif_orientation_is_applied(image, tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(image).save(path := tmp_path / f"a{suffix}", exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(path)))
    assert np.array_equal(read_rgb(path), expected)
    assert read_image_size(path) == expected.shape[:2]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
def test_malformed_exif_is_ignored(image, tmp_path, suffix):
    Image.fromarray(image).save(path := tmp_path / f"a{suffix}", dpi=(72, 72), exif=b"Exif\0\0not a TIFF header")
    assert np.array_equal(read_rgb(path), np.asarray(Image.open(path)))


@pytest.mark.parametrize("input_suffix", [".png", ".jpg", ".tif", ".webp"])
@pytest.mark.parametrize("output_suffix", [".png", ".jpg", ".tif", ".webp"])
def test_color_profile_is_kept(image, tmp_path, run_upscale, input_suffix, output_suffix):
    Image.fromarray(image).save(path := tmp_path / f"a{input_suffix}", icc_profile=ICC_PROFILE)
    assert Image.open(run_upscale(path, f"b{output_suffix}", "--model", "bicubic")).info["icc_profile"] == ICC_PROFILE


def test_png_gamma_is_kept(image, tmp_path, upscale_file):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", (55_000).to_bytes(4))
    Image.fromarray(image).save(path := tmp_path / "a.png", pnginfo=chunks)
    assert Image.open(upscale_file(path)).info["gamma"] == 0.55


def test_transparent_pixels_do_not_color_their_neighbors(tmp_path, upscale_file):
    sprite = np.full((24, 24, 4), (0, 255, 0, 0), np.uint8)
    sprite[8:16, 8:16] = 200, 30, 30, 255
    Image.fromarray(sprite).save(path := tmp_path / "a.png")
    result = np.asarray(Image.open(upscale_file(path)))
    visible_colors = result[result[..., 3] > 0][:, :3]
    assert np.abs(visible_colors.astype(int) - [200, 30, 30]).max() <= 3
    assert (result[0, 0, 3], result[48, 48, 3]) == (0, 255)


def test_only_an_opaque_alpha_band_is_dropped_for_jpeg(image, tmp_path, upscale_file, get_refusal):
    source = Image.fromarray(image).convert("RGBA")
    source.save(path := tmp_path / "a.png")
    assert_consistent_with_input(np.asarray(Image.open(upscale_file(path, "b.jpg"))), image)
    source.putpixel((0, 0), (0, 0, 0, 254))
    source.save(path)
    assert "JPEG cannot hold RGBA" in get_refusal(path, "b.jpg")


def test_format_with_too_few_bits_is_refused(image, tmp_path, get_refusal):
    cv2.imwrite(path := tmp_path / "a.png", image.astype(np.uint16))
    assert "JPEG cannot hold uint16 samples; use .png or .tif" in get_refusal(path, "b.jpg")


def test_result_too_wide_for_webp_is_refused_before_inference(tmp_path, get_refusal, monkeypatch):
    monkeypatch.setattr("sr_scripts.upscaling.engine.upscale_raster", lambda *_, **__: pytest.fail("the model ran"))
    Image.new("RGB", (4096, 2)).save(path := tmp_path / "a.png")
    assert "at most 16383 pixels a side, got 16384×8" in get_refusal(path, "b.webp")


def test_10_bit_avif_is_not_reduced_to_8_bits(image, tmp_path, get_refusal):
    path = tmp_path / "a.avif"
    path.write_bytes(imagecodecs.avif_encode(image.astype(np.uint16) * 4, bitspersample=10, speed=10))
    assert "more than 8 bits" in get_refusal(path, "b.png")


def test_animation_is_refused(image, tmp_path, get_refusal):
    frames = [Image.fromarray(image), Image.fromarray(255 - image)]
    frames[0].save(path := tmp_path / "a.gif", save_all=True, append_images=frames[1:])
    assert "animation" in get_refusal(path)


def test_multi_picture_jpeg_reads_as_its_primary_image(image, tmp_path):
    Image.fromarray(image).save(
        path := tmp_path / "a.jpg", "MPO", save_all=True, append_images=[Image.new("L", (8, 8))]
    )
    assert peak_signal_noise_ratio(image, read_rgb(path)) > 28


@pytest.mark.parametrize("side", [5000, 100_000])
def test_image_over_the_size_limit_is_refused_from_its_header(tmp_path, get_refusal, side):
    assert "the limit is 200" in get_refusal(write_png_header(tmp_path / "a.png", side, side))


@pytest.mark.filterwarnings("error")
def test_size_limit_is_ours_and_leaves_that_of_pillow_unchanged(tmp_path):
    pillow_limit = Image.MAX_IMAGE_PIXELS
    assert read_image_size(write_png_header(tmp_path / "a.png", 16128, 12096)) == (12096, 16128)
    assert pillow_limit == Image.MAX_IMAGE_PIXELS


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("mode", ["1", "L", "P", "I;16", "RGB"])
def test_label_values_are_unchanged(tmp_path, suffix, mode):
    maximum = {"1": 1, "L": 9, "P": 3, "I;16": 700, "RGB": 0xFFFFFF}[mode]
    labels = np.random.default_rng(0).integers(0, maximum + 1, (6, 7))
    if mode == "RGB":
        source = Image.fromarray(np.dstack([labels >> 16, labels >> 8, labels]).astype(np.uint8))
    else:
        source = Image.fromarray(labels.astype({"1": bool, "I;16": np.uint16}.get(mode, np.uint8)))
    if mode == "P":
        source.putpalette([200, 0, 0, 0, 200, 0, 0, 0, 200, 9, 9, 9])
    source.save(path := tmp_path / f"a{suffix}")
    result = read_label_image(path)
    assert result.dtype.kind in "iu"
    assert np.array_equal(result, labels)


def test_pngsuite(data_directory, tmp_path, run_command):
    run_command("upscale", data_directory / "formats/pngsuite", "--output", tmp_path, "--model", "edsr-xs")
    for path in (data_directory / "formats/pngsuite").glob("*.png"):
        source = np.atleast_3d(cv2.imread(path, cv2.IMREAD_UNCHANGED))
        result = np.atleast_3d(cv2.imread(tmp_path / path.name, cv2.IMREAD_UNCHANGED))
        if source.shape[2] == 4:  # Transparent pixels have no color to compare.
            alpha = source[..., 3]
            bicubic_error = compute_round_trip_error(upsample(alpha, 4), alpha)
            assert compute_round_trip_error(result[..., 3], alpha) <= 2 * bicubic_error
        elif result.shape[2] < 4 and path.name != "exif2c08.png":  # OpenCV ignores gray key colors and orientation.
            assert_consistent_with_input(result, source)


def test_exif_samples_are_upright(data_directory):
    first, *others = (read_rgb(path) for path in sorted((data_directory / "formats/exif").iterdir()))
    assert len(others) == 3
    assert all(peak_signal_noise_ratio(first, other) > 25 for other in others)
