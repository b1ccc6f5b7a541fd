import dataclasses

import numpy as np
import pytest
import skimage.data
from PIL import Image

import sr_env
from sr_env.arguments import ARGUMENTS
from sr_env.dataset.sources import get_bundled_images
from sr_env.task import NEW_ARGUMENT_DEFAULTS
from sr_zoo.imaging.degradation import BLUR_BIT, DEGRADATION_KINDS, NOISE_BIT
from sr_zoo.imaging.resize import apply_orientation, downsample


def test_task_has_one_field_for_each_argument():
    assert {field.name for field in dataclasses.fields(sr_env.Task)} == set(ARGUMENTS)
    assert NEW_ARGUMENT_DEFAULTS.items() <= sr_env.Task.from_arguments().describe().items()


@pytest.mark.parametrize("name", sr_env.TASKS)
def test_arguments_round_trip(name):
    task = sr_env.Task.from_arguments(task=name, reward="ssim_gain", regions=np.int64(5))
    assert sr_env.Task.from_arguments(**task.get_arguments()).describe() == task.describe()
    assert sr_env.Task.from_arguments(**task.describe()).describe() == task.describe()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"images": "no/such/directory"}, FileNotFoundError, "no/such/directory does not exist"),
        ({"images": []}, ValueError, "empty"),
        ({"crop": 200}, ValueError, "smaller than the 200×200 pixels of the crop"),
        ({"crop": 50}, ValueError, "multiple of the scale"),
        ({"models": ["swin"]}, ValueError, "unknown model 'swin'"),
        ({"models": [object()]}, TypeError, "Upscaler"),
        ({"reward": "lpips"}, ValueError, "unknown reward 'lpips'"),
        ({"reward": "nowhere:f"}, ValueError, "cannot import the reward"),
        ({"reward_kwargs": {"flor": 1}}, ValueError, "no parameter 'flor'"),
        ({"reward_kwargs": 3}, ValueError, "reward_kwargs must be a dict"),
        ({"reward": "roi_gain", "annotations": None}, ValueError, "pass annotations"),
        ({"reward": "roi_gain", "reward_kwargs": {"weights": {0: -1}}}, ValueError, r"weights\[0\] must be"),
        ({"segmenter": "watershed"}, ValueError, "unknown segmenter"),
        ({"segmenter": 3}, ValueError, "segmenter must be"),
        ({"scale": 5}, ValueError, "scale must be one of 2, 3, 4, got 5"),
        ({"models": ["mrdn-gan"], "scale": 3}, ValueError, "no weights for scale 3"),
        ({"regions": 577}, ValueError, "577 regions from the 24×24 LR pixels"),
        ({"regions": 2000, "crop": None}, ValueError, "2000 regions from the 48×40"),
        ({"regions": 0}, ValueError, "regions must be a positive integer, got 0"),
        ({"split": "test"}, ValueError, "at least 3 different images"),
        ({"budget": 0.5}, ValueError, "has no budget"),
        ({"planes": ["tools"]}, ValueError, "plane must be one of 'models', got 'tools'"),
        ({"observation": "rgb"}, ValueError, "observation must be one of 'image', 'lr', 'features', got 'rgb'"),
        ({"degradation_kwargs": {"pitch": 8}}, ValueError, "needs a degradation"),
        ({"degradation": "zones", "degradation_kwargs": {"sigma": 8}}, ValueError, "sigma"),
        ({"frameskip": 4}, TypeError, "unexpected keyword argument 'frameskip'"),
        ({"device": "cuda:99"}, ValueError, "cuda:99"),
    ],
)
def test_invalid_argument_is_named(make_env, arguments, error, message):
    with pytest.raises(error, match=message):
        make_env(**arguments)


def test_small_images_are_excluded_with_one_warning(make_env, photo, tmp_path):
    with pytest.raises(FileNotFoundError, match="no images"):
        make_env(images=tmp_path)
    for name, image in (("large", photo), ("small", photo[:20]), ("narrow", photo[:, :95])):
        Image.fromarray(image).save(tmp_path / f"{name}.png")
    with pytest.warns(UserWarning, match=r"excluded 2 of 3 .*narrow.png \(95×160\), small.png") as warnings:
        make_env(images=tmp_path)
    assert len(warnings) == 1


def test_truncated_jpeg_is_reported_when_the_environment_is_made(make_env, photo, tmp_path):
    Image.fromarray(photo).save(tmp_path / "complete.jpg")
    (tmp_path / "truncated.jpg").write_bytes((tmp_path / "complete.jpg").read_bytes()[:3000])
    with pytest.raises(ValueError, match=r"truncated\.jpg"):
        make_env(images=tmp_path / "truncated.jpg")
    with pytest.warns(UserWarning, match=r"truncated\.jpg"):
        env = make_env(images=tmp_path)
    assert {scene.image_name for scene in env.pool.get_scenes(range(8))} == {"complete.jpg"}


@pytest.mark.parametrize("crop", [48, None])
def test_provenance_and_annotations_reproduce_the_crop(make_env, photo, tmp_path, crop):
    images = {"a.png": photo[:99], "b.png": 255 - photo}
    labels = {name: image[..., 0].astype(np.uint16) * 200 for name, image in images.items()}
    for directory, arrays in (("images", images), ("labels", labels)):
        (tmp_path / directory).mkdir()
        for name, array in arrays.items():
            Image.fromarray(array).save(tmp_path / directory / name)
    env = make_env(images=tmp_path / "images", annotations=tmp_path / "labels", crop=crop, models=["bicubic"])
    scenes = env.pool.get_scenes(range(env.episode_count))
    for scene in scenes:
        top, left, bottom, right = scene.crop_box
        for actual, source in ((scene.hr, images), (scene.annotations, labels)):
            expected = apply_orientation(source[scene.image_name][top:bottom, left:right], scene.orientation)
            assert np.array_equal(actual, expected)
    assert (len({scene.orientation for scene in scenes}) > 1) == (crop is not None)


def test_degradation_kwargs_set_the_noise_that_the_map_locates(make_env):
    env = make_env("SRRegionMixed-v0", degradation_kwargs={"noise_sigma": (20, 20), "pitch": 8}, models=["bicubic"])
    scenes = env.pool.get_scenes(range(8))
    differences = np.array([scene.lr.astype(int) - downsample(scene.hr, 4) for scene in scenes])
    kinds = np.array([scene.degradation_map for scene in scenes])
    assert not differences[kinds == DEGRADATION_KINDS.index("clean")].any()
    assert differences[kinds == DEGRADATION_KINDS.index("noise")].std() == pytest.approx(20, rel=0.1)


def test_chain_task_stacks_degradations(make_chain_env):
    masks = np.array([scene.degradation_map for scene in make_chain_env().pool.get_scenes(range(8))])
    assert ((masks & BLUR_BIT > 0) & (masks & NOISE_BIT > 0)).any()


def test_custom_degradation_receives_its_kwargs(make_env):
    env = make_env(degradation=lambda lr, rng, divisor: lr // divisor, degradation_kwargs={"divisor": 2})
    env.reset()
    assert np.array_equal(env.scene.lr, downsample(env.scene.hr, 4) // 2)
    assert env.scene.degradation_map is None


@pytest.mark.parametrize("split", ["train", "val", "test"])
def test_bundled_images_are_those_of_scikit_image(split):
    for entry in get_bundled_images(split).entries:
        assert np.array_equal(entry.read_pixels(), getattr(skimage.data, entry.name)())
