"""Reading the tensors of a third-party checkpoint without running code from it."""

from __future__ import annotations

import argparse
import pickle
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

NESTING_KEYS = ("params_ema", "params-ema", "params", "model_state_dict", "state_dict", "model", "net")
"""The keys under which training frameworks store a state dict, in order of preference."""
WRAPPER_PREFIXES = ("module.", "_orig_mod.")
"""What `DataParallel` and `torch.compile` prepend to every name."""

_NUMPY_SCALAR: Any = np.float64().__reduce__()[0]
METADATA_GLOBALS: list[Any] = [
    argparse.Namespace,
    _NUMPY_SCALAR,
    (_NUMPY_SCALAR, "numpy.core.multiarray.scalar"),
    np.dtype,
    np.dtypes.Float32DType,
    np.dtypes.Float64DType,
    np.dtypes.Int64DType,
]
"""Plain data that training scripts save beside the weights: their options, and metrics as NumPy scalars."""

LEGACY_GLOBALS = {
    ("argparse", "Namespace"),
    ("collections", "OrderedDict"),
    ("torch._utils", "_rebuild_parameter"),
    ("torch._utils", "_rebuild_tensor"),
    ("torch._utils", "_rebuild_tensor_v2"),
}


class LegacyUnpickler(pickle.Unpickler):
    """Resolves only `LEGACY_GLOBALS`. torch refuses its pre-1.6 format, that of the published EDSR, in safe mode."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in LEGACY_GLOBALS:
            raise pickle.UnpicklingError(f"{module}.{name} is not allowed")
        return super().find_class(module, name)


def read_state_dict(path: Path) -> dict[str, Tensor]:
    """Return the state dict in a safetensors or `torch.save` file, without its nesting and wrapper prefixes.

    Raises:
        ValueError: The file is corrupt, is not a checkpoint, or contains pickled code.
    """
    try:
        content = _load_file(path)
    except (OSError, MemoryError):
        raise
    except Exception as error:  # Unpickling arbitrary bytes raises almost any type.
        raise ValueError(
            f"cannot read {path} as plain tensors ({type(error).__name__}): it is corrupt, is not a checkpoint, or "
            "contains pickled code. If you trust it, load it yourself and wrap the module in sr_zoo.Upscaler"
        ) from error
    if isinstance(content, dict):
        content = next((content[key] for key in NESTING_KEYS if isinstance(content.get(key), dict)), content)
    if isinstance(content, dict) and len(content) == 1 and isinstance(only_value := next(iter(content.values())), dict):
        content = only_value
    if not isinstance(content, dict) or not all(isinstance(value, Tensor) for value in content.values()):
        raise ValueError(f"{path} holds no state dict, at its top level or under {', '.join(NESTING_KEYS)}")
    tensors = {str(name): tensor for name, tensor in content.items()}
    for prefix in WRAPPER_PREFIXES:
        tensors = {name.removeprefix(prefix): tensor for name, tensor in tensors.items()}
    return tensors


def _load_file(path: Path) -> Any:
    if path.suffix == ".safetensors":
        return safetensors.torch.load_file(path)
    with path.open("rb") as file:
        is_zip_archive = file.read(2) == b"PK"
    if is_zip_archive:
        with torch.serialization.safe_globals(METADATA_GLOBALS):
            return torch.load(path, "cpu", weights_only=True)
    restricted_pickle = SimpleNamespace(
        __name__="pickle",
        Unpickler=LegacyUnpickler,
        load=lambda *arguments, **options: LegacyUnpickler(*arguments, **options).load(),
    )
    return torch.load(path, "cpu", pickle_module=restricted_pickle, weights_only=False)
