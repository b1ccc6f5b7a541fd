"""JSON-ready descriptions of what decides a result, by which stored results are matched to the current settings."""

from __future__ import annotations

import inspect
import json
import os
from collections.abc import Mapping
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from sr_agents.training import HARDWARE_ARGUMENTS
from sr_env.dataset.pool import EpisodePool
from sr_env.task import resolve_callable
from sr_zoo.models.fingerprint import hash_values

IMAGE_ARGUMENTS = ("images", "lr_images", "annotations")
CODE_ARGUMENTS = ("reward", "segmenter", "degradation")


def describe_pool(pool: EpisodePool) -> dict[str, Any]:
    """Describe a pool's episodes. Images and weights appear as hashes, so their paths may change."""
    ignored_names = (*HARDWARE_ARGUMENTS, *IMAGE_ARGUMENTS, "split", "models")
    arguments = {name: value for name, value in pool.task.get_arguments().items() if name not in ignored_names}
    for name in CODE_ARGUMENTS:
        if isinstance(arguments[name], str) and ":" in arguments[name]:
            arguments[name] = resolve_callable(name, arguments[name], {})
    manifest = pool.get_manifest()
    image_hashes = {name: hash_values([entry["hash"] for entry in manifest[name]]) for name in IMAGE_ARGUMENTS}
    weights = {f"{action}:{model['name']}": model["hash"] for action, model in enumerate(manifest["models"])}
    return {**describe_value(arguments), **image_hashes, "weights": weights}


def describe_value(value: Any) -> Any:
    """Describe a setting. Code appears as its name, a hash of its bytecode, and the constants that are bound to it."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if _is_constant(value):
        return json.loads(json.dumps(value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {str(key): describe_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe_value(item) for item in value]
    if isinstance(value, partial):
        return describe_value({"function": value.func, "args": value.args, "keywords": value.keywords})
    if inspect.ismethod(value):
        return describe_value({"function": value.__func__, "self": value.__self__})

    if inspect.isfunction(value):
        parameters = inspect.signature(value).parameters
        defaults = {name: parameter.default for name, parameter in parameters.items()}
        return _describe_code(value.__qualname__, [value], {**inspect.getclosurevars(value).nonlocals, **defaults})
    definition = value if inspect.isclass(value) else type(value)
    methods = [member for member in vars(definition).values() if inspect.isfunction(member)]
    return _describe_code(definition.__qualname__, methods, getattr(value, "__dict__", {}))


def find_differences(stored: Any, current: Any, path: str = "") -> list[str]:
    """Return the dotted paths at which two descriptions differ."""
    if isinstance(stored, dict) and isinstance(current, dict):
        return [
            difference
            for key in stored | current
            for difference in find_differences(stored.get(key), current.get(key), f"{path}.{key}" if path else key)
        ]
    return [] if stored == current else [path]


def _describe_code(name: str, functions: list[FunctionType], variables: Mapping[str, Any]) -> dict[str, Any]:
    constants = {key: value for key, value in variables.items() if _is_constant(value) and not key.startswith("_")}
    code_hash = hash_values([_flatten_code(function.__code__) for function in functions])
    return {"name": name, "code": code_hash, "constants": describe_value(constants)}


def _flatten_code(value: object) -> Any:
    """Bytecode, unlike source text, always exists, is what really runs, and ignores comments and line numbers."""
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, [_flatten_code(constant) for constant in value.co_consts]]
    # The order of a set differs between processes.
    return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return value is None or isinstance(value, str | int | float)
