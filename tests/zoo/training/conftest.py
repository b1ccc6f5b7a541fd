import pytest
import safetensors.torch
from torchvision.models.vgg import make_layers

from sr_zoo.training.config import TrainingConfig


@pytest.fixture
def config(photo_directory, tmp_path):
    """A run of twelve small steps."""
    images = (str(photo_directory),)
    return TrainingConfig(model="edsr-xs", images=images, output=tmp_path / "run", steps=12, batch=4, patch=12)


@pytest.fixture
def vgg(tmp_path):
    """A small network in VGG's layout, and the path of its weights."""
    layers = make_layers([4, 4, "M", 8])
    path = tmp_path / "vgg.safetensors"
    safetensors.torch.save_file(layers.state_dict(prefix="features."), path)
    return layers, str(path)
