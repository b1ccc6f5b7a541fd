import copy

import pytest

import sr_agents
from sr_agents.loading import load_policy


def make_policy():
    return sr_agents.Fixed(2)


def test_file_whose_tensors_do_not_fit_is_rejected_by_name(trained_agent, tmp_path):
    agent = copy.deepcopy(trained_agent)
    agent.record.settings["network"] = "paper"
    agent.save(tmp_path / "mismatched.safetensors")
    with pytest.raises(ValueError, match=r"mismatched\.safetensors has metadata or tensors that do not fit"):
        sr_agents.load(tmp_path / "mismatched.safetensors")


def test_another_scale_is_rejected(trained_agent, tmp_path):
    trained_agent.save(tmp_path / "agent.safetensors")
    with pytest.raises(ValueError, match="trained at scale=4, got scale=2"):
        sr_agents.load(tmp_path, scale=2)


def test_import_path_may_name_a_factory():
    assert load_policy(f"{__name__}:make_policy").action == 2
    with pytest.raises(ValueError, match="is no policy"):
        load_policy("math:pi")
