"""The stored formats: versioned JSON, and safetensors documents for everything that holds tensors."""

from __future__ import annotations

__lazy_modules__ = ["safetensors", "safetensors.torch", "torch"]

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from sr_zoo.storage.atomic import write_atomically

FORMAT_VERSION = 1
TENSOR_KEY = "$tensor"
"""In a document's JSON, `{"$tensor": name}` stands for the file's tensor `name`."""


def write_json(path: Path, content: Mapping[str, Any], overwrite: bool = True) -> None:
    """Write `content` and the format version atomically as JSON.

    Raises:
        FileExistsError: If `overwrite` is false and `path` exists.
    """
    text = json.dumps({"version": FORMAT_VERSION, **content}, indent=1)
    with write_atomically(path, overwrite=overwrite) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def save_document(path: Path, kind: str, content: Mapping[str, Any]) -> None:
    """Write a document atomically as a safetensors file.

    Args:
        path: The output file.
        kind: What the document is, such as `"weights"`. `load_document` checks it.
        content: JSON-serializable data, with tensors at any depth.

    Raises:
        TypeError: If `content` holds anything else.
    """
    tensors: dict[str, torch.Tensor] = {}

    def encode_tensor(value: object) -> dict[str, str]:
        if not isinstance(value, torch.Tensor):
            raise TypeError(f"content must hold JSON values and tensors, got {type(value).__name__}")
        name = str(len(tensors))
        tensors[name] = value.detach().to("cpu", copy=True).contiguous()
        return {TENSOR_KEY: name}

    encoded_content = json.dumps(dict(content), default=encode_tensor)
    metadata = {"kind": kind, "version": str(FORMAT_VERSION), "content": encoded_content}
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(safetensors.torch.save(tensors, metadata))


def read_document_kind(path: Path) -> str | None:
    """Return the `kind` that `save_document` stored in `path`, or None if it did not write the file.

    Raises:
        FileNotFoundError: If `path` is not a file.
    """
    if not path.is_file():
        raise FileNotFoundError(f"{path} does not exist")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return (file.metadata() or {}).get("kind")
    except safetensors.SafetensorError:
        return None


def load_document(path: Path, kind: str) -> dict[str, Any]:
    """Read what `save_document` stored, without running any code from the file.

    Returns:
        The content. Keys that consist of digits become integers, as the keys of an optimizer's state are.

    Raises:
        FileNotFoundError: If `path` is not a file.
        ValueError: If the file is not a document of this `kind`, or has a newer format version.
    """
    actual_kind = read_document_kind(path)
    if actual_kind != kind:
        cause = f"its kind is {actual_kind!r}" if actual_kind else "it is corrupt, or another program wrote it"
        raise ValueError(f"{path} is not an sr-region {kind} file: {cause}")
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata()
        if int(metadata["version"]) > FORMAT_VERSION:
            raise ValueError(f"{path} has format version {metadata['version']}: upgrade sr-region to open it")

        def decode_object(node: dict[str, Any]) -> Any:
            if TENSOR_KEY in node:
                return file.get_tensor(node[TENSOR_KEY]).clone()
            return {int(key) if key.isdecimal() else key: value for key, value in node.items()}

        content: dict[str, Any] = json.loads(metadata["content"], object_hook=decode_object)
    return content


def hash_tensors(tensors: Mapping[str, torch.Tensor], salt: str = "") -> str:
    """Return 32 hexadecimal digits that identify `salt` and the tensors' bytes, taken in the order of their names."""
    hasher = hashlib.sha256(salt.encode())
    for name in sorted(tensors):
        tensor_bytes = tensors[name].cpu().flatten().contiguous().view(torch.uint8)
        hasher.update(tensor_bytes.numpy().data)
    return hasher.hexdigest()[:32]
