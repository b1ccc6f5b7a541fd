import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sr_env.segment import SEGMENTERS, find_borders, segment_image


@pytest.mark.parametrize("segmenter", SEGMENTERS)
@given(height=st.integers(1, 30), width=st.integers(1, 30), content=st.integers(0, 2), data=st.data())
def test_region_count_is_exact_and_in_reading_order(photo, segmenter, height, width, content, data):
    noise = np.random.default_rng(0).integers(256, size=photo.shape, dtype=np.uint8)
    lr = [photo, np.zeros_like(photo), noise][content][:height, :width]
    for region_count in (1, data.draw(st.integers(1, height * width)), height * width):
        values, first_indices = np.unique(segment_image(lr, region_count, segmenter), return_index=True)
        assert values.tolist() == list(range(region_count))
        assert first_indices.tolist() == sorted(first_indices)


def test_slic_follows_an_edge():
    lr = np.zeros((24, 24, 3), np.uint8)
    lr[:, 10:] = 200
    labels = segment_image(lr, 4, "slic")
    assert not set(labels[:, :10].ravel()) & set(labels[:, 10:].ravel())


def test_borders_of_a_small_map():
    pairs, lengths = find_borders(np.array([[0, 1, 1], [0, 2, 2], [0, 2, 2]], np.int32))
    assert pairs.tolist() == [[0, 1], [0, 2], [1, 2]]
    assert lengths.tolist() == [1, 2, 2]


def segment_into_stripes(lr, regions):
    return np.indices(lr.shape[:2])[1] * regions // lr.shape[1]


def test_custom_segmenter_by_name(make_env):
    env = make_env(segmenter=f"{__name__}:segment_into_stripes", regions=3)
    env.reset()
    assert env.scene.labels[50, ::32].tolist() == [0, 1, 2]
