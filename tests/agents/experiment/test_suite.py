"""Frozen suites: pinned images, and reference results that are tied to the weights."""

import json
import shutil
from dataclasses import replace

import pytest

import sr_agents
import sr_zoo
from sr_agents.experiment import run_suite, suite
from sr_agents.experiment.identity import describe_value
from sr_env.dataset.sources import open_models
from sr_env.task import Task
from sr_zoo.data.download import NAMED_SETS, NamedSet
from sr_zoo.data.image_set import ImageSet


@pytest.fixture
def model():
    return sr_zoo.load("edsr-xs")


@pytest.fixture
def small_suite(monkeypatch, tmp_path, condition, image_directories, train_linear, model):
    """Register the suite `small`, whose named sets are `image_directories`."""
    for name, directory in image_directories.items():
        monkeypatch.setitem(NAMED_SETS, name, NamedSet("", 3, "", digest=ImageSet.open(directory).compute_digest()))
    arguments = condition | {"models": ["bicubic", model], "validation_episodes": 3, "test_episodes": 6}
    definition = replace(
        suite.STANDARD_V1,
        conditions={"mixed": arguments},
        named_sets={name: name for name in image_directories},
        steps=64,
        seeds=1,
        reference_agents={"reference": train_linear},
    )
    monkeypatch.setitem(suite.SUITES, "small", definition)
    monkeypatch.setattr(suite, "REFERENCES_DIRECTORY", tmp_path)


def test_references_appear_until_the_weights_change(small_suite, image_directories, train_linear, model, tmp_path):
    (reference_row,) = run_suite("small", output=tmp_path / "references", **image_directories).rows
    shutil.copy(tmp_path / "references/references.json", tmp_path / "small.json")
    renamed_directory = shutil.copytree(image_directories["test_images"], tmp_path / "renamed")
    (renamed_directory / "0.png").rename(renamed_directory / "9.png")
    arguments = image_directories | {"test_images": renamed_directory, "agents": {"mine": train_linear}}

    experiment = run_suite("small", output=tmp_path / "mine", **arguments)
    assert experiment.rows == [reference_row | {"agent": "mine"}, reference_row]
    assert list(experiment.curves["mixed"]) == ["mine", "reference"]

    next(model.module.parameters()).data += 0.01
    with pytest.raises(ValueError, match=r"stale, with other weights\.1:edsr-xs: "):
        run_suite("small", output=tmp_path / "retrained", **arguments)
    assert len(run_suite("small", output=tmp_path / "retrained", references=False, **arguments).rows) == 1


def test_local_copy_must_match_its_digest(image_directories, tmp_path):
    agents = {"fixed": lambda *_: sr_agents.Fixed(0)}
    with pytest.raises(ValueError, match="is not BSDS500-train: expected 200 images"):
        run_suite("standard-v1", agents, output=tmp_path, **image_directories)


def test_shipped_references_are_for_the_shipped_weights_and_the_suite():
    path = suite.REFERENCES_DIRECTORY / "standard-v1.json"
    if not path.exists():
        pytest.skip("the reference results have not been produced")
    content = json.loads(path.read_bytes())
    assert (content["settings"]["steps"], content["settings"]["seeds"]) == (suite.STANDARD_V1.steps, [0, 1, 2])
    for name, condition in suite.STANDARD_V1.conditions.items():
        stored = content["settings"]["conditions"][name]["train"]
        arguments = {key: value for key, value in condition.items() if key in stored}
        assert {key: stored[key] for key in arguments} == describe_value(arguments)
        models = open_models(Task.from_arguments(models=condition["models"], **arguments))
        assert list(stored["weights"].values()) == [model.compute_weights_hash() for model in models]
    assert {row["agent"] for row in content["results"]["rows"]} == set(suite.STANDARD_V1.reference_agents)
