import errno
from unittest import mock

import numpy as np
import pytest
import torch

from sr_zoo.data.image_set import ImageSet
from sr_zoo.imaging.degradation import NOISE_BIT, StackedDegradation, ZonedDegradation
from sr_zoo.imaging.resize import downsample
from sr_zoo.training.patch_sampler import PatchSampler

CPU = torch.device("cpu")


def to_images(tensor):
    return (255 * tensor).round().byte().permute(0, 2, 3, 1).numpy()


@pytest.mark.parametrize("degradation", [None, ZonedDegradation()])
@pytest.mark.parametrize("scale", [2, 3, 4])
def test_patches_are_aligned(photo_directory, scale, degradation):
    sampler = PatchSampler(ImageSet.open(photo_directory), {2: 24, 3: 16, 4: 12}, CPU, degradation)
    batch = sampler.sample_batch(scale, 64, np.random.default_rng(0), favour_detail=True)
    assert batch.target.shape == (64, 3, 48, 48)
    expected = np.stack([downsample(hr, scale) for hr in to_images(batch.target)])
    errors = np.abs(expected.astype(int) - to_images(batch.lr)).mean(3)[:, 2:-2, 2:-2]
    kinds = batch.degradation_map.numpy()[:, 2:-2, 2:-2]
    assert errors[kinds == 0].mean() < 0.3
    assert degradation is None or errors[kinds == 1].mean() > 3


def test_restoration_target_is_the_clean_lr_patch(photo_directory):
    sampler = PatchSampler(ImageSet.open(photo_directory), {2: 12}, CPU, StackedDegradation(), restore_only=True)
    batch = sampler.sample_batch(2, 64, np.random.default_rng(0), favour_detail=True)
    errors = 255 * (batch.lr - batch.target).abs().mean(1)
    assert errors[batch.degradation_map == 0].max() == 0
    assert errors[batch.degradation_map == NOISE_BIT].mean() > 3


def test_all_eight_orientations_occur():
    image = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    sampler = PatchSampler(ImageSet.open([image], [downsample(image, 2)]), {2: 4}, CPU)
    batch = sampler.sample_batch(2, 100, np.random.default_rng(0), favour_detail=False)
    expected = {np.rot90(flipped, turns).tobytes() for flipped in (image, image[::-1]) for turns in range(4)}
    assert {patch.tobytes() for patch in to_images(batch.target)} == expected


def test_sampling_by_detail_avoids_flat_images(photo):
    sampler = PatchSampler(ImageSet.open([photo, np.zeros_like(photo)]), {2: 8}, CPU)

    def compute_flat_fraction(favour_detail):
        batch = sampler.sample_batch(2, 200, np.random.default_rng(0), favour_detail)
        return (batch.target.amax((1, 2, 3)) == 0).float().mean()

    assert compute_flat_fraction(False) == pytest.approx(0.5, abs=0.1)
    assert compute_flat_fraction(True) < 0.1


def test_full_disk_names_the_cache_directory(photo):
    images = ImageSet.open([photo])
    disk_full = OSError(errno.ENOSPC, "No space left on device")
    with mock.patch("tempfile.TemporaryFile", side_effect=disk_full), pytest.raises(OSError, match=r"space.*patches"):
        PatchSampler(images, {2: 8}, CPU)
