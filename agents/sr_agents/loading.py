"""Loading a policy by a task's name, a path or an import path."""

from __future__ import annotations

__lazy_modules__ = ["sr_agents.sb3.archives"]

import os
import zipfile
from pathlib import Path
from typing import Any

from sr_agents.algorithms import get_algorithm
from sr_agents.policies.agent import AgentMetadata
from sr_agents.random_state import preserve_random_state
from sr_agents.sb3.archives import load_archive
from sr_env.task import TASKS, resolve_callable
from sr_zoo.storage.serialization import load_document, read_document_kind

WEIGHTS_DIRECTORY = Path(__file__).parent / "weights"
AGENT_FILE_NAME = "agent.safetensors"
DEFAULT_SCALE = 4


def load(agent: str | os.PathLike[str] = "SRRegion-v0", scale: int | None = None, *, trusted: bool = False) -> Any:
    """Load an agent.

    Args:
        agent: a task's name for its shipped agent, a run directory, an agent's file or a Stable-Baselines3 `.zip`.
        scale: selects a shipped agent (default 4). Any other agent must have been trained at it.
        trusted: allows a Stable-Baselines3 archive, which can run code when it is loaded.

    Returns:
        An `Agent`, or for an archive the Stable-Baselines3 model.

    Raises:
        FileNotFoundError: `agent` is neither a task nor an existing path.
        ValueError: the file is no agent, has another scale, or is an archive and `trusted` is false.
    """
    path = _resolve_agent_path(agent, scale)
    if read_document_kind(path) is None and zipfile.is_zipfile(path):
        if not trusted:
            raise ValueError(f"{path} can run code when it is loaded: if you trust it, pass --trusted or trusted=True")
        with preserve_random_state():
            return load_archive(path)

    content = load_document(path, "agent")
    try:
        record = AgentMetadata(**content["record"])
        with preserve_random_state():
            loaded = get_algorithm(record.settings["algorithm"]).import_agent()(record)
        loaded.network.load_state_dict(content["tensors"])
    except (KeyError, TypeError, RuntimeError) as error:
        cause = " ".join(str(error).split())
        raise ValueError(f"{path} has metadata or tensors that do not fit an agent's network: {cause}") from error
    if scale not in (None, loaded.scale):
        raise ValueError(f"{agent} was trained at scale={loaded.scale}, got scale={scale}")
    return loaded


def load_policy(name: str, scale: int | None = None, trusted: bool = False) -> Any:
    """Like `load`, but `name` may also be the `package.module:name` of a policy, or of a callable that returns one."""
    if ":" not in name or Path(name).exists():
        return load(name, scale, trusted=trusted)
    imported = resolve_callable("policy", name, {})
    is_factory = isinstance(imported, type) or (callable(imported) and not hasattr(imported, "predict"))
    policy = imported() if is_factory else imported
    if not hasattr(policy, "predict"):
        raise ValueError(f"{name} is no policy: it has no predict(observation) -> (action, state)")
    return policy


def _resolve_agent_path(agent: str | os.PathLike[str], scale: int | None) -> Path:
    if agent in TASKS:
        path = WEIGHTS_DIRECTORY / f"{agent}-x{scale or DEFAULT_SCALE}.safetensors"
        if not path.exists():
            raise ValueError(f"{agent} has no shipped agent for scale {scale or DEFAULT_SCALE}")
        return path
    path = Path(agent).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"unknown agent {str(agent)!r}: it is neither a path nor one of {', '.join(TASKS)}")
    return path / AGENT_FILE_NAME if path.is_dir() else path
