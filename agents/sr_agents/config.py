"""Hyperparameters and defaults. The command line imports this module without importing torch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypedDict, get_args

from sr_zoo.validation import check_choice

REGION_COUNTS = (1, 3, 8, 16, 50, 100, 200)
"""The default region counts of a sweep."""
ROUTING_COST_WEIGHT = 0.29
"""The cost weight at which an `SRRegion-v0` agent upscales, if the user set none for training or for routing."""

NetworkName = Literal["pooled", "paper"]


@dataclass(frozen=True, kw_only=True)
class AgentConfig:
    """The hyperparameters of a training run. The field names are stored in agent files and run directories."""

    algorithm: str = "dqn"
    """dqn (ours), sb3-dqn or sb3-ppo."""
    network: NetworkName = "pooled"
    """Features pooled under the region's mask, or the region paper's network."""
    steps: int = 100_000
    """The number of environment steps."""
    discount: float | None = None
    """Default: 1 with a budget or tools, and otherwise 0, since a step then hardly affects later ones."""
    learning_rate: float | None = None
    """The peak learning rate, which decays linearly to 0. Default: the algorithm's."""
    batch: int = 20
    """Transitions in each update of our DQN."""
    steps_per_update: int = 96
    """Environment steps for each update of our DQN."""
    replay: int = 1_000_000
    """The capacity of our DQN's replay buffer, in steps."""
    hindsight: bool = True
    """Train our DQN on the reward of every action, and not only of the action that was taken."""
    hindsight_regions: int = 4
    """With hindsight, the number of regions, from the current one on, that one observation is trained on."""
    factored_q: bool = True
    """Compute Q from predicted gains and the known areas and costs. Otherwise the network outputs Q itself."""
    target_update_rate: float = 0.05
    """How far our DQN's target network moves to the online network in each update; 1 copies it."""
    more_regions: tuple[int, ...] = ()
    """Additional region counts for our DQN to train on."""
    more_segmenters: tuple[str, ...] = ()
    """Additional segmenters for our DQN to train on."""
    seed: int = 0
    """The seed of the initial weights, the episode order and the exploration."""

    def __post_init__(self) -> None:
        check_choice("network", self.network, get_args(NetworkName))
        for name in ("steps", "batch", "steps_per_update", "replay", "learning_rate", "hindsight_regions"):
            value = getattr(self, name)
            if value is not None and not value > 0:
                raise ValueError(f"{name} must be positive, got {value!r}")
        if self.discount is not None and not 0 <= self.discount <= 1:
            raise ValueError(f"discount must be in [0, 1], got {self.discount!r}")
        if not 0 < self.target_update_rate <= 1:
            raise ValueError(f"target_update_rate must be in (0, 1], got {self.target_update_rate!r}")
        if self.algorithm.startswith("sb3-") and (self.more_regions or self.more_segmenters):
            raise ValueError(f"more_regions and more_segmenters require algorithm='dqn', got {self.algorithm!r}")
        if not self.factored_q and self.network != "paper":
            raise ValueError(f"factored_q=False requires network='paper', got {self.network!r}")


RELEASE_0_1_SETTINGS = {"hindsight_regions": 4, "factored_q": True, "target_update_rate": 0.05}
"""The values that release 0.1.0 used for the fields that its files do not store."""


class AgentArguments(TypedDict, total=False):
    """The fields of `AgentConfig` as keyword arguments."""

    algorithm: str
    network: NetworkName
    steps: int
    discount: float | None
    learning_rate: float | None
    batch: int
    steps_per_update: int
    replay: int
    hindsight: bool
    hindsight_regions: int
    factored_q: bool
    target_update_rate: float
    more_regions: tuple[int, ...]
    more_segmenters: tuple[str, ...]
    seed: int
