"""Hashes of what a module computes, for cache keys."""

from __future__ import annotations

import hashlib
import json

import torch
from torch import nn

from sr_zoo.storage.serialization import hash_tensors

VERSIONED_PACKAGES = ("torch.nn.", "sr_zoo.")
"""Classes from these packages change only with a release. Any other class is user code."""

_REGISTRIES = {"_parameters", "_buffers", "_modules", "_non_persistent_buffers_set"}


def is_builtin(instance: object) -> bool:
    """Return whether `instance` runs only methods of torch or of this package."""
    has_replaced_method = any(callable(getattr(type(instance), name, None)) for name in vars(instance))
    return type(instance).__module__.startswith(VERSIONED_PACKAGES) and not has_replaced_method


def hash_values(*values: object) -> str:
    """Return a hash of JSON-serializable `values`."""
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]


def compute_module_fingerprint(module: nn.Module) -> str | None:
    """Hash the current classes, attributes and tensors of `module` and its submodules.

    Returns:
        The hash, or None if the module runs user code: a class of its own, a hook or a function attribute.
    """
    layers = []
    for name, layer in module.named_modules(remove_duplicate=False):
        if not is_builtin(layer):
            return None
        attributes = {key: value for key, value in vars(layer).items() if key not in _REGISTRIES}
        layers.append((name, type(layer).__module__, type(layer).__qualname__, attributes))
    tensors: dict[str, torch.Tensor] = dict(module.named_parameters(remove_duplicate=False))
    tensors.update(module.named_buffers(remove_duplicate=False))
    tensor_types = [(name, tensor.shape, str(tensor.dtype)) for name, tensor in tensors.items()]
    try:
        structure_hash = hash_values(layers, tensor_types)
    except TypeError:  # Hooks and function attributes are not JSON-serializable.
        return None
    return hash_tensors({name: tensor.detach() for name, tensor in tensors.items()}, structure_hash)
