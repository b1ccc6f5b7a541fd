"""TIFF without georeferencing."""

import numpy as np
import pytest
import tifffile

from helpers import assert_consistent_with_input, compute_max_difference
from sr_zoo.formats import read_rgb


@pytest.fixture
def stack(gray_image):
    """Shape (3 slices, 2 channels, 31, 25), with a different mean in each plane."""
    return (gray_image + np.arange(6).reshape(3, 2, 1, 1) * 300).astype(np.uint16)


def assert_same_planes(result, source):
    assert result.shape == (*source.shape[:-2], 124, 100)
    assert result.mean(axis=(-2, -1)) == pytest.approx(source.mean(axis=(-2, -1)), abs=2)


@pytest.mark.parametrize(
    ("arrange", "options"),
    [
        (lambda image: image.astype(np.float32) * 40 - 3000, {"photometric": "rgb"}),
        (lambda image: image.astype(np.int16) - 100, {"photometric": "rgb", "byteorder": ">"}),
        (lambda image: np.dstack([image, image]), {"photometric": "minisblack", "planarconfig": "contig"}),
    ],
)
def test_floats_signed_integers_and_extra_bands_are_kept(image, tmp_path, upscale_file, arrange, options):
    tifffile.imwrite(path := tmp_path / "a.tif", arrange(image), **options)
    assert_consistent_with_input(tifffile.imread(upscale_file(path)), arrange(image))


def test_planar_bands(image, tmp_path, upscale_file):
    tifffile.imwrite(path := tmp_path / "a.tif", np.moveaxis(image, 2, 0), photometric="rgb", planarconfig="separate")
    assert np.array_equal(read_rgb(path), image)
    assert_consistent_with_input(tifffile.imread(upscale_file(path)), image)


def test_pages_keep_their_shape_and_physical_size(stack, tmp_path, upscale_file):
    tifffile.imwrite(path := tmp_path / "a.tif", stack, resolution=(100, 50), resolutionunit="centimeter")
    with tifffile.TiffFile(upscale_file(path)) as result:
        assert_same_planes(result.asarray(), stack)
        assert result.pages.first.resolution == (400, 200)
        assert result.pages.first.resolutionunit == tifffile.RESUNIT.CENTIMETER


def test_appended_pages_are_kept(stack, tmp_path, upscale_file):
    for plane in stack[:, 0]:
        tifffile.imwrite(path := tmp_path / "a.tif", plane, append=True)
    assert_same_planes(tifffile.imread(upscale_file(path)), stack[:, 0])


def test_imagej_stack_keeps_its_axes_and_calibration(stack, tmp_path, upscale_file):
    metadata = {"axes": "ZCYX", "unit": "um", "spacing": 2.5, "xorigin": 3, "Labels": list("abcdef")}
    tifffile.imwrite(path := tmp_path / "a.tif", stack, imagej=True, resolution=(2, 2), metadata=metadata)
    with tifffile.TiffFile(upscale_file(path)) as result:
        assert_same_planes(result.asarray(), stack)
        assert result.series[0].axes == "ZCYX"
        assert result.pages.first.resolution == (8, 8)
        expected = {"unit": "um", "spacing": 2.5, "xorigin": 12, "Labels": list("abcdef")}
        assert {key: result.imagej_metadata[key] for key in expected} == expected


def test_imagej_color_image(image, tmp_path, upscale_file):
    tifffile.imwrite(path := tmp_path / "a.tif", image, imagej=True)
    assert_consistent_with_input(tifffile.imread(upscale_file(path)), image)


def test_ome_stack_keeps_its_axes_pixel_size_and_channels(stack, tmp_path, upscale_file):
    sizes = {"PhysicalSizeX": 0.4, "PhysicalSizeY": 0.8, "PhysicalSizeZ": 3.0, "PhysicalSizeXUnit": "µm"}
    metadata = {"axes": "ZCYX", "Channel": {"Name": ["DAPI", "A<B & C"]}, **sizes}
    tifffile.imwrite(path := tmp_path / "a.ome.tif", stack, metadata=metadata)
    with tifffile.TiffFile(upscale_file(path)) as result:
        assert_same_planes(result.asarray(), stack)
        assert result.series[0].axes == "ZCYX"
        pixels = tifffile.xml2dict(result.ome_metadata)["OME"]["Image"]["Pixels"]
    assert {key: pixels[key] for key in sizes} == sizes | {"PhysicalSizeX": 0.1, "PhysicalSizeY": 0.2}
    assert [channel["Name"] for channel in pixels["Channel"]] == ["DAPI", "A<B & C"]


def test_ome_color_image(image, tmp_path, upscale_file, get_refusal):
    tifffile.imwrite(path := tmp_path / "a.ome.tif", image, metadata={"PhysicalSizeX": 0.4})
    assert_consistent_with_input(tifffile.imread(upscale_file(path)), image)
    assert "would lose the axes and pixel size" in get_refusal(path, "b.png")


@pytest.mark.parametrize(
    ("name", "second_size", "cause"), [("a.tif", 9, "differ in size"), ("a.ome.tif", 31, "series")]
)
def test_unrelated_pages_are_refused(gray_image, tmp_path, get_refusal, name, second_size, cause):
    with tifffile.TiffWriter(path := tmp_path / name) as writer:
        writer.write(gray_image)
        writer.write(gray_image[:second_size])
    assert cause in get_refusal(path)
    assert np.array_equal(read_rgb(path)[..., 0], gray_image)


@pytest.mark.parametrize(
    "options", [{"imagej": True}, {"ome": True}, {"metadata": None}, {"metadata": None, "compression": "zlib"}, {}]
)
@pytest.mark.parametrize("kept_fraction", [0.3, 0.5, 0.8])
def test_truncated_stack_is_refused(stack, tmp_path, get_refusal, options, kept_fraction):
    tifffile.imwrite(path := tmp_path / "a.tif", stack, **options)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept_fraction)])
    assert "cannot read" in get_refusal(path)


@pytest.mark.parametrize("factor", [1, 256, 257])
def test_palette_with_8_bit_or_16_bit_colors(gray_image, tmp_path, factor):
    colormap = np.tile(np.arange(256, dtype=np.uint16)[::-1] * factor, (3, 1))
    tifffile.imwrite(path := tmp_path / "a.tif", gray_image, photometric="palette", colormap=colormap)
    assert np.array_equal(read_rgb(path)[..., 0], 255 - gray_image)


@pytest.mark.parametrize(("bit_depth", "dtype"), [(8, np.uint8), (12, np.uint16), (16, np.uint16)])
def test_miniswhite_is_inverted_within_its_bit_depth(gray_image, tmp_path, upscale_file, bit_depth, dtype):
    brightness = gray_image.astype(dtype) << (bit_depth - 8)
    stored = 2**bit_depth - 1 - brightness
    tifffile.imwrite(path := tmp_path / "a.tif", stored, photometric="miniswhite", bitspersample=bit_depth)
    assert_consistent_with_input(tifffile.imread(upscale_file(path)), brightness)


def test_premultiplied_alpha(image, tmp_path):
    rgba = np.dstack([image // 2, np.full(image.shape[:2], 128, np.uint8)])
    tifffile.imwrite(path := tmp_path / "a.tif", rgba, extrasamples=["assocalpha"])
    assert compute_max_difference(read_rgb(path), image // 2 + 127.0) <= 1
