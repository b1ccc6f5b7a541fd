"""GeoTIFF, and images with sidecar georeferencing."""

import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.control import GroundControlPoint

from helpers import assert_consistent_with_input
from sr_zoo.formats import read_rgb

GEOREFERENCING = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 4, 5e5, 2, -30, 4e6)}
WORLD_FILE = "5\n0\n0\n-5\n300002.5\n5000002.5\n"
WORLD_FILE_BOUNDS = (300_000, 5_000_005 - 31 * 5, 300_000 + 25 * 5, 5_000_005)


def write_geotiff(path, bands, tags=None, **profile):
    count, height, width = bands.shape
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=bands.dtype, **GEOREFERENCING | profile) as file:
        file.update_tags(**tags or {})
        file.write(bands)
    return path


def read_matching_rasters(source_path, result_path):
    """Assert the same footprint and band properties, and return both arrays as (height, width, bands)."""
    with rasterio.open(source_path) as source, rasterio.open(result_path) as result:
        for column, row in [(0, 0), (source.width, 0), (0, source.height)]:
            expected = source.transform @ (column, row)
            assert result.transform @ (4 * column, 4 * row) == pytest.approx(expected, abs=1e-6)
        for name in ("crs", "dtypes", "colorinterp", "descriptions", "scales"):
            assert getattr(result, name) == getattr(source, name)
        assert repr(result.nodata) == repr(source.nodata)
        if source.nodata is not None:
            assert np.array_equal(result.read_masks(), source.read_masks().repeat(4, 1).repeat(4, 2))
        return np.moveaxis(source.read(), 0, 2), np.moveaxis(result.read(), 0, 2)


@pytest.mark.parametrize(
    ("dtype", "nodata"), [("uint8", 0), ("int16", -9999), ("float32", np.nan), ("float32", -3.4e38)]
)
def test_bands_nodata_and_footprint_are_kept(photo, tmp_path, upscale_file, dtype, nodata):
    bands = np.moveaxis(photo[:20, :30], 2, 0).repeat(2, 0).clip(1).astype(dtype)
    bands[:, 5:9, 3:12] = nodata
    path = write_geotiff(tmp_path / "a.tif", bands, nodata=nodata)
    source, result = read_matching_rasters(path, upscale_file(path))
    assert_consistent_with_input(result[56:], source[14:])
    assert result[16:20, 12:48].mean() == pytest.approx(source[4, 3:12].mean(), abs=10)  # The row above the nodata.


def test_internal_mask_is_kept(gray_image, tmp_path, upscale_file):
    mask = np.where(np.tri(*gray_image.shape), 255, 0).astype(np.uint8)
    with rasterio.open(path := write_geotiff(tmp_path / "a.tif", gray_image[None]), "r+") as file:
        file.write_mask(mask)
    with rasterio.open(upscale_file(path)) as result:
        assert np.array_equal(result.dataset_mask(), mask.repeat(4, 0).repeat(4, 1))


def test_palette_and_its_classes_are_kept(tmp_path, upscale_file):
    classes = np.random.default_rng(0).integers(0, 200, (1, 19, 19), np.uint8)
    with rasterio.open(path := write_geotiff(tmp_path / "a.tif", classes), "r+") as file:
        file.write_colormap(1, {1: (255, 0, 0, 255), 7: (0, 9, 0, 255)})
    with rasterio.open(upscale_file(path)) as result:
        assert np.array_equal(result.read(), classes.repeat(4, 1).repeat(4, 2))
        assert result.colormap(1)[7] == (0, 9, 0, 255)


@pytest.mark.parametrize(("class_count", "patch_size"), [(5, 1), (40, 4)])
def test_class_band_without_a_palette_gets_no_new_classes(photo, tmp_path, run_command, class_count, patch_size):
    patches = np.random.default_rng(0).integers(0, class_count, (32 // patch_size,) * 2, np.uint8) * 5
    classes = patches.repeat(patch_size, 0).repeat(patch_size, 1)
    path = write_geotiff(tmp_path / "a.tif", np.stack([photo[40:72, 60:92, 1], classes]))
    (entry,) = run_command("upscale", path, "--output", tmp_path / "b.tif", "--model", "edsr-xs")["done"]
    assert entry["class_bands"] == [2]
    _, result = read_matching_rasters(path, entry["output"])
    assert np.array_equal(result[..., 1], classes.repeat(4, 0).repeat(4, 1))


def test_infrared_band_with_the_default_alpha_tag_is_data(image, tmp_path, upscale_file):
    bands = np.moveaxis(np.dstack([image, image[::-1, :, 0]]), 2, 0)
    path = write_geotiff(tmp_path / "a.tif", bands)
    assert np.array_equal(read_rgb(path), image)
    source, result = read_matching_rasters(path, upscale_file(path))
    assert_consistent_with_input(result, source)


@pytest.mark.parametrize(
    ("dtype", "factor", "opaque"), [("uint8", 1, 255), ("uint16", 257, 65535), ("uint16", 257, 255)]
)
def test_alpha_band_is_transparency(image, tmp_path, dtype, factor, opaque):
    alpha = np.where(np.tri(*image.shape[:2]), opaque, 0).astype(dtype)
    bands = np.moveaxis(np.dstack([image.astype(dtype) * factor, alpha]), 2, 0)
    path = write_geotiff(tmp_path / "a.tif", bands, photometric="rgb", alpha="yes")
    assert np.array_equal(read_rgb(path), np.where(alpha[..., None], image, 255))


@pytest.mark.parametrize("convention", ["Area", "Point"])
def test_control_points_move_with_their_pixels(gray_image, tmp_path, upscale_file, convention):
    points = [GroundControlPoint(0, 0, 10, 50), GroundControlPoint(8, 2, 11, 49), GroundControlPoint(1, 8, 12, 50)]
    tags = {"AREA_OR_POINT": convention}
    path = write_geotiff(tmp_path / "a.tif", gray_image[None], tags, gcps=points, transform=None)
    with rasterio.open(path) as source, rasterio.open(upscale_file(path)) as result:
        expected = [(4 * point.row, 4 * point.col, point.x, point.y) for point in source.gcps[0]]
        assert [(point.row, point.col, point.x, point.y) for point in result.gcps[0]] == expected
        assert result.gcps[1] == source.gcps[1]


def test_point_convention_keeps_the_footprint(gray_image, tmp_path, upscale_file):
    path = write_geotiff(tmp_path / "a.tif", gray_image[None], {"AREA_OR_POINT": "Point"})
    read_matching_rasters(path, upscale_file(path))


@pytest.mark.parametrize(
    ("name", "world_file_name"),
    [
        *[("a.tif", f"a.{suffix}") for suffix in ("tfw", "TFW", "tifw", "wld")],
        *[("a.png", "a.pgw"), ("a.JPG", "a.jgw"), ("a.bmp", "a.bpw"), ("a.gif", "a.gfw")],
    ],
)
def test_world_file_and_projection_are_kept(image, tmp_path, upscale_file, get_refusal, name, world_file_name):
    Image.fromarray(image).save(path := tmp_path / name)
    (tmp_path / world_file_name).write_text(WORLD_FILE)
    (tmp_path / "a.prj").write_text(rasterio.CRS.from_epsg(32631).to_wkt(version="WKT1_ESRI"))
    with rasterio.open(upscale_file(path, "b.tif")) as result:
        assert result.bounds == pytest.approx(WORLD_FILE_BOUNDS, abs=1e-6)
        assert result.crs.to_epsg() == 32631
    assert "would lose the georeferencing; use .tif" in get_refusal(path, "b.png")


def test_world_file_with_decimal_commas_and_windows_line_ends(image, tmp_path, upscale_file):
    Image.fromarray(image).save(path := tmp_path / "a.tif")
    (tmp_path / "a.tfw").write_text(WORLD_FILE.replace(".", ","), newline="\r\n")
    with rasterio.open(upscale_file(path)) as result:
        assert result.bounds == pytest.approx(WORLD_FILE_BOUNDS, abs=1e-6)


@pytest.mark.parametrize("name", ["a.tif", "a.png"])
def test_georeferencing_in_aux_xml_is_kept(image, tmp_path, upscale_file, name):
    Image.fromarray(image).save(path := tmp_path / name)
    xml = "<PAMDataset><SRS>EPSG:32631</SRS><GeoTransform>300000, 5, 0, 5000005, 0, -5</GeoTransform></PAMDataset>"
    (tmp_path / f"{name}.aux.xml").write_text(xml)
    with rasterio.open(upscale_file(path, "b.tif")) as result:
        assert result.bounds == pytest.approx(WORLD_FILE_BOUNDS, abs=1e-6)
        assert result.crs.to_epsg() == 32631


def test_sidecar_without_georeferencing_changes_nothing(image, tmp_path, upscale_file):
    Image.fromarray(image).save(path := tmp_path / "a.png")
    (tmp_path / "a.png.aux.xml").write_text("<PAMDataset></PAMDataset>")
    assert Image.open(upscale_file(path)).format == "PNG"


@pytest.mark.parametrize(
    "text",
    ["", "5\n0\n0\n", "0\n" * 6, "\ufeff5\n1\n1\n-5\n7\n8\n", "5\n0\n0\n-5\n300,002.5\n8\n", "5\n0\n0\n-5\nx\ny\n"],
)
def test_malformed_world_file_is_refused(image, tmp_path, get_refusal, text):
    Image.fromarray(image).save(path := tmp_path / "a.tif")
    (tmp_path / "a.tfw").write_text(text, encoding="utf-8")
    assert "world file a.tfw" in get_refusal(path)


def test_truncated_file_is_refused(photo, tmp_path, get_refusal):
    path = write_geotiff(tmp_path / "a.tif", np.moveaxis(photo, 2, 0))
    path.write_bytes(path.read_bytes()[:50_000])
    assert "truncated" in get_refusal(path)


def test_several_pages_are_refused(gray_image, tmp_path, get_refusal):
    path = write_geotiff(tmp_path / "a.tif", gray_image[None])
    write_geotiff(path, gray_image[None], APPEND_SUBDATASET="YES")
    assert "one page, got 2" in get_refusal(path)


def test_geotiff_samples(data_directory, upscale_file):
    for path in (data_directory / "formats/geotiff").iterdir():
        source, result = read_matching_rasters(path, upscale_file(path))
        assert_consistent_with_input(np.where(result < -1e38, 0, result), np.where(source < -1e38, 0, source))
