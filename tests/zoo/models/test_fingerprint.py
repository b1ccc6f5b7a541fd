import copy
import pickle

import pytest
import torch
from torch import nn

import sr_zoo
from sr_zoo.models.weights_file import Weights, resolve_weights_path


@pytest.mark.parametrize("name", ["bicubic", "edsr-xs", "edsr-xs+", "mrdn-gan"])
def test_fingerprint_survives_reloading_copying_and_inference(name, photo):
    model = sr_zoo.load(name)
    expected = model.compute_fingerprint()
    assert expected is not None
    model.upscale(photo[:4, :4])
    for other in (model, sr_zoo.load(name), copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert other.compute_fingerprint() == expected


EDITS = {
    "parameter": lambda model: model.module.head.weight.data[0, 0, 0].add_(1e-6),
    "buffer": lambda model: model.module.colour.mean.zero_(),
    "attribute": lambda model: setattr(model.module.colour, "gain", 3),
    "layer": lambda model: model.module.set_submodule("body.0.1", nn.Tanh()),
    "padding_mode": lambda model: setattr(model.module.head, "padding_mode", "reflect"),
    "tile_size": lambda model: setattr(model, "tile_size", 7),
    "context": lambda model: setattr(model, "context", 1),
    "precision": lambda model: setattr(model, "precision", "bfloat16"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_edit_changes_the_fingerprint(edit):
    model = sr_zoo.load("edsr-xs", precision="float32")
    original = model.compute_fingerprint()
    EDITS[edit](model)
    assert model.compute_fingerprint() not in (original, None)


class UserLayer(nn.ReLU):
    pass


USER_CODE_EDITS = {
    "class": lambda model: model.module.set_submodule("body.0.1", UserLayer()),
    "hook": lambda model: model.module.head.register_forward_hook(lambda *_: None),
    "forward": lambda model: setattr(model.module.head, "forward", torch.relu),
    "method": lambda model: setattr(model, "upscale_batch", torch.relu),
}


@pytest.mark.parametrize("edit", USER_CODE_EDITS)
def test_user_code_has_no_fingerprint(edit):
    model = sr_zoo.load("edsr-xs")
    USER_CODE_EDITS[edit](model)
    assert model.compute_fingerprint() is None
    assert sr_zoo.Fusion(model, sr_zoo.load("edsr-xs")).compute_fingerprint() is None


def test_gamma_and_scale_change_the_fingerprint():
    model = sr_zoo.Fusion(sr_zoo.load("edsr-xs"), sr_zoo.load("edsr-s"))
    original = model.compute_fingerprint()
    model.gamma = 0
    assert model.compute_fingerprint() != original
    assert sr_zoo.load("mrdn", 2).compute_fingerprint() != sr_zoo.load("mrdn", 4).compute_fingerprint()


def test_weights_hash_is_the_digest_of_the_file_until_a_weight_changes():
    expected = Weights.read(resolve_weights_path("edsr-xs", 4)).digest
    model = sr_zoo.load("edsr-xs")
    assert model.compute_weights_hash() == expected
    assert sr_zoo.self_ensemble(model).compute_weights_hash() == f"{expected}+"
    model.module.head.bias.data[0] *= 1 + 1e-6  # Less than float16 resolves.
    assert model.compute_weights_hash() != expected
