"""The base class of trained agents, and the metadata that their files store."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from torch import nn

from sr_agents.config import RELEASE_0_1_SETTINGS, AgentConfig
from sr_agents.policies.base import BatchPolicy
from sr_env.core.graph import ActionGraph
from sr_env.core.observation import ObservationSpec
from sr_env.dataset.pool import EpisodePool
from sr_env.task import NEW_ARGUMENT_DEFAULTS, Task
from sr_zoo.models.registry import list_models
from sr_zoo.models.upscaler import Upscaler
from sr_zoo.storage.serialization import save_document

RELEASE_0_1_COST_WEIGHT = 2.0
"""`SRRegion-v0`'s default in release 0.1.0, whose files do not say whether the user set the weight."""


@dataclass
class AgentMetadata:
    """How and on what an agent was trained. The field names are stored in its file."""

    settings: dict[str, Any]
    """The fields of its `AgentConfig`."""
    arguments: dict[str, Any]
    """Its environment's arguments."""
    model_names: list[str]
    model_hashes: list[str]
    model_costs: list[float]
    cost_weight: float
    """What its reward charged for a cost of 1."""
    image_hashes: list[str]
    """The pixel hashes of its training images."""
    curve: list[dict[str, float]] = field(default_factory=list)
    """Steps, seconds and metrics at points during training."""
    command: str = ""
    hardware: str = ""
    image_signatures: list[str] = field(default_factory=list)
    """The perceptual signatures of its training images."""
    tool_actions: list[int] = field(default_factory=list)
    """The actions whose models have scale 1."""
    is_default_cost_weight: bool | None = None
    """Whether `cost_weight` was the task's default, and not set by the user."""
    needs_action_masks: bool = False
    """Whether it learned no values for unaffordable models. Agents of release 0.1.0 learned the fallback's."""

    def __post_init__(self) -> None:
        self.settings = RELEASE_0_1_SETTINGS | self.settings
        self.arguments = NEW_ARGUMENT_DEFAULTS | self.arguments
        if self.is_default_cost_weight is None:
            self.is_default_cost_weight = self.cost_weight == RELEASE_0_1_COST_WEIGHT

    @classmethod
    def from_pool(cls, pool: EpisodePool, config: AgentConfig, is_default_cost_weight: bool = False) -> AgentMetadata:
        arguments = pool.task.describe()
        arguments["models"] = [_make_model_path_absolute(model, pool.task.scale) for model in arguments["models"]]
        return cls(
            settings=asdict(config),
            arguments=arguments,
            model_names=list(pool.config.model_names),
            model_hashes=[model.compute_weights_hash() for model in pool.models],
            model_costs=list(pool.config.cost_model.costs),
            cost_weight=pool.reward.cost_weight,
            image_hashes=pool.images.pixel_hashes,
            image_signatures=[entry.signature for entry in pool.images.entries],
            tool_actions=list(pool.config.graph.tools),
            is_default_cost_weight=is_default_cost_weight,
            # An unaffordable tool needs no mask: its fallback, the upscaler, is then the best remaining action.
            needs_action_masks=config.algorithm == "dqn"
            and "budget" in pool.task.planes
            and not pool.config.graph.has_tools,
        )


class Agent(BatchPolicy):
    """A trained policy, with its metadata as `record`."""

    network: nn.Module

    def __init__(self, record: AgentMetadata) -> None:
        self.record = record
        self.task: str = record.arguments["task"]
        self.scale: int = record.arguments["scale"]
        self.planes: list[str] = record.arguments["planes"]
        self.model_names = record.model_names
        self.seen = frozenset(record.image_hashes)
        self.graph = ActionGraph([action in record.tool_actions for action in range(len(self.model_names))])
        self.observation_spec = ObservationSpec(
            kind=record.arguments["observation"],
            scale=self.scale,
            view=record.arguments["view"],
            planes=tuple(self.planes),
            tool_count=len(self.graph.tools),
            chain_count=self.graph.chain_count,
            channels_last=record.arguments["channels_last"],
        )

    @property
    def accepts_any_view(self) -> bool:
        return self.observation_spec.kind == "features"

    def get_training_identifiers(self) -> frozenset[str]:
        return self.seen.union(self.record.image_signatures)

    def validate_task(self, task: Task, models: Sequence[Upscaler]) -> None:
        """Raise ValueError for another scale, observation or list of models. Warn about retrained models."""
        self._require_argument("scale", task.scale)
        weights_hashes = [model.compute_weights_hash() for model in models]
        names = [model.name for model in models]
        if len(models) != len(self.model_names):
            raise ValueError(f"the agent chooses among the models {self.model_names}, got {names}")
        # A model with the recorded weights matches under any name.
        changed_actions = [
            action for action, recorded in enumerate(self.record.model_hashes) if weights_hashes[action] != recorded
        ]
        if any(names[action] != self.model_names[action] for action in changed_actions):
            raise ValueError(f"the agent chooses among the models {self.model_names}, got {names}")
        self._require_argument("planes", list(task.planes))
        self._require_argument("observation", task.observation)
        self._require_argument("channels_last", task.channels_last)
        if not self.accepts_any_view:
            self._require_argument("view", task.view)
        if changed_actions:
            changed_names = ", ".join(names[action] for action in changed_actions)
            warnings.warn(f"the agent was trained with other weights for {changed_names}", stacklevel=3)

    def _require_argument(self, name: str, actual: object) -> None:
        expected = self.record.arguments[name]
        if actual != expected:
            raise ValueError(f"the agent was trained with {name}={expected!r}, got {name}={actual!r}")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the metadata and the weights to one safetensors file."""
        save_document(Path(path), "agent", {"record": asdict(self.record), "tensors": self.network.state_dict()})


def _make_model_path_absolute(model: str, scale: int) -> str:
    """Make a checkpoint's path independent of the working directory. Zoo names and `<objects>` are unchanged."""
    name = model.rstrip("+")
    if name in (*list_models(scale), *list_models(1)) or not Path(name).expanduser().exists():
        return model
    return str(Path(model).expanduser().absolute())
