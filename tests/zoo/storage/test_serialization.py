"""The stored document format."""

import hashlib
import json

import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from sr_zoo.storage.serialization import hash_tensors, load_document, read_document_kind, save_document, write_json

tensors = arrays(
    st.sampled_from(["bool", "uint8", "int64", "float16", "float32"]), array_shapes(min_dims=0, min_side=0)
)
keys = st.text("abc_é", min_size=1) | st.integers(0, 99)
leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | tensors.map(torch.tensor)
values = st.recursive(leaves, lambda children: st.lists(children) | st.dictionaries(keys, children), max_leaves=8)


def convert_to_comparable(value):
    if isinstance(value, torch.Tensor):
        return value.dtype, value.shape, value.numpy().tobytes()
    if isinstance(value, dict):
        return {key: convert_to_comparable(child) for key, child in value.items()}
    return [convert_to_comparable(child) for child in value] if isinstance(value, list) else repr(value)


@given(content=st.dictionaries(keys, values, min_size=1, max_size=4))
def test_documents_round_trip(tmp_path, content):
    save_document(tmp_path / "file", "checkpoint", content)
    assert convert_to_comparable(load_document(tmp_path / "file", "checkpoint")) == convert_to_comparable(content)


def test_documented_layout_loads_and_a_newer_version_is_rejected(tmp_path):
    metadata = {"kind": "agent", "content": '{"state": {"3": {"$tensor": "0"}}}'}
    for version in ("1", "2"):
        safetensors.torch.save_file({"0": torch.arange(2)}, tmp_path / version, metadata | {"version": version})
    assert load_document(tmp_path / "1", "agent")["state"][3].tolist() == [0, 1]
    with pytest.raises(ValueError, match="format version 2: upgrade"):
        load_document(tmp_path / "2", "agent")
    with pytest.raises(ValueError, match="not an sr-region weights file: its kind is 'agent'"):
        load_document(tmp_path / "1", "weights")


def test_truncated_file_is_rejected(tmp_path):
    path = tmp_path / "file"
    save_document(path, "weights", {"bias": torch.zeros(9)})
    path.write_bytes(path.read_bytes()[:-4])
    assert read_document_kind(path) is None
    with pytest.raises(ValueError, match="corrupt"):
        load_document(path, "weights")


def test_unsupported_content_writes_nothing(tmp_path):
    with pytest.raises(TypeError, match="got set"):
        save_document(tmp_path / "file", "agent", {"seen": {1}})
    assert not list(tmp_path.iterdir())


def test_tensor_hash_is_sha256_of_the_bytes_in_name_order():
    named_tensors = {"b": torch.tensor([3], dtype=torch.int16), "a": torch.tensor([[1, 2]], dtype=torch.uint8)}
    assert hash_tensors(named_tensors, "salt") == hashlib.sha256(b"salt\1\2\3\0").hexdigest()[:32]


def test_json_carries_the_version(tmp_path):
    write_json(tmp_path / "a.json", {"psnr": 30})
    with pytest.raises(FileExistsError):
        write_json(tmp_path / "a.json", {}, overwrite=False)
    assert json.loads((tmp_path / "a.json").read_text()) == {"version": 1, "psnr": 30}
