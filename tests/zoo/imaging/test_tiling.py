"""Properties of the tiler."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from sr_zoo.imaging.resize import upsample
from sr_zoo.imaging.tiling import MIN_TILE_SIZE, Box, tile_image, tile_mask, upscale_tiles

sides = st.integers(1, 90)


def count_coverage(boxes, shape):
    coverage = np.zeros(shape, int)
    for box in boxes:
        coverage[box.top : box.bottom, box.left : box.right] += 1
    return coverage


@given(height=sides, width=sides, tile_size=sides)
def test_tile_image_partitions_with_the_fewest_boxes(height, width, tile_size):
    boxes = tile_image(height, width, tile_size)
    assert (count_coverage(boxes, (height, width)) == 1).all()
    assert len(boxes) == math.ceil(height / tile_size) * math.ceil(width / tile_size)
    for lengths in ([box.height for box in boxes], [box.width for box in boxes]):
        assert max(lengths) <= min(tile_size, min(lengths) + 1)


@given(
    cells=arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=10), fill=st.nothing()),
    cell_size=st.integers(1, 20),
    tile_size=st.integers(4, 60),
)
def test_tile_mask_covers_each_true_pixel_once(cells, cell_size, tile_size):
    mask = cells.repeat(cell_size, 0).repeat(cell_size, 1)
    boxes = tile_mask(mask, tile_size)
    coverage = count_coverage(boxes, mask.shape)
    assert all(max(box.height, box.width) <= tile_size for box in boxes)
    assert coverage.max() <= 1
    assert coverage[mask].all()
    assert cell_size < MIN_TILE_SIZE or np.array_equal(coverage, mask)


@given(height=sides, width=sides, tile_size=st.integers(8, 50), batch_pixels=st.integers(1, 5000))
def test_tiles_with_enough_context_equal_the_whole_image(height, width, tile_size, batch_pixels):
    def upscale_batch(batch):
        assert len(batch) == 1 or batch[..., 0].size <= batch_pixels
        return np.stack([upsample(tile, 2) for tile in batch])

    lr = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    result = np.zeros((2 * height, 2 * width, 3), np.uint8)
    for box, pixels in upscale_tiles(upscale_batch, lr, tile_image(height, width, tile_size), 2, 2, batch_pixels):
        result[box.to_slices(2)] = pixels
    assert np.array_equal(result, upsample(lr, 2))


def test_box_geometry():
    box = Box(2, 3, 5, 9)
    assert box.translate(1, -3) == (3, 0, 6, 6)
    assert box.expand(3, height=7, width=20) == (0, 0, 7, 12)
    assert box.to_slices(4, origin=Box(1, 1, 9, 9)) == (slice(4, 16), slice(8, 32))
