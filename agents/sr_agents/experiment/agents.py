"""An experiment's agents: the built-in algorithms and users' training functions, behind one interface."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from gymnasium.vector import AutoresetMode

from sr_agents.algorithms import ALGORITHMS
from sr_agents.config import AgentConfig
from sr_agents.experiment.conditions import validate_keys
from sr_agents.experiment.identity import describe_value
from sr_agents.policies.base import Policy
from sr_agents.sb3.hyperparameters import ENV_COUNTS
from sr_agents.training import train
from sr_env.dataset.pool import EpisodePool
from sr_env.task import resolve_callable
from sr_env.vector.env import SRRegionVectorEnv

type CurveCallback = Callable[[int, Any], None]
type TrainFunction = Callable[..., Policy]
"""`train(envs, steps, seed, callback) -> policy`."""
type AgentSource = str | TrainFunction | Mapping[str, Any]

OBSERVATION_ARGUMENTS = ("observation", "channels_last")
"""The environment's arguments that an agent may choose, since they change neither the episodes nor the rewards."""


@dataclass(frozen=True)
class AgentSpec:
    """How to train one agent."""

    algorithm: str | TrainFunction
    """A key of `ALGORITHMS`, or a user's function."""
    hyperparameters: Mapping[str, Any]
    env_arguments: Mapping[str, Any]
    env_count: int | None
    """The `num_envs` for a user's function. By default it depends on the observation."""

    @classmethod
    def from_source(cls, name: str, source: AgentSource) -> AgentSpec:
        """Parse a value of `run_experiment`'s `agents`.

        Raises:
            ValueError: the algorithm is unknown, or does not take these hyperparameters.
        """
        settings: dict[str, Any] = dict(source) if isinstance(source, Mapping) else {"algorithm": source}
        registry = {algorithm: algorithm for algorithm in ALGORITHMS}
        algorithm = resolve_callable("algorithm", settings.pop("algorithm", None), registry)
        env_arguments = {key: settings.pop(key) for key in OBSERVATION_ARGUMENTS if key in settings}
        if isinstance(algorithm, str):
            known_keys = [key for key in AgentConfig.__dataclass_fields__ if key not in ("steps", "seed")]
            validate_keys(f"the agent {name!r}", settings, [*known_keys, *OBSERVATION_ARGUMENTS])
            return cls(algorithm, settings, env_arguments, None)

        env_count = settings.pop("num_envs", None)
        try:
            inspect.signature(algorithm).bind("envs", "steps", "seed", "callback", **settings)
        except TypeError as error:
            raise ValueError(
                f"the algorithm of the agent {name!r} must be one of {', '.join(ALGORITHMS)} "
                f"or a function train(envs, steps, seed, callback), got {algorithm!r}: {error}"
            ) from None
        return cls(algorithm, settings, env_arguments, env_count)

    def describe(self) -> dict[str, Any]:
        """Return the JSON-ready settings. A built-in algorithm's include its defaults."""
        settings = dict(vars(self))
        if isinstance(self.algorithm, str):
            settings["hyperparameters"] = asdict(AgentConfig(algorithm=self.algorithm, **self.hyperparameters))
            del settings["hyperparameters"]["steps"], settings["hyperparameters"]["seed"]
        return dict(describe_value(settings))

    @property
    def uses_hindsight(self) -> bool:
        """Whether this is our DQN with access to the rewards of actions that it did not take."""
        return self.algorithm == "dqn" and AgentConfig(**self.hyperparameters).hindsight

    def train_policy(self, pool: EpisodePool, steps: int, seed: int, callback: CurveCallback) -> tuple[Policy, int]:
        """Train on `pool`, and return the policy and the number of environment steps that it took."""
        if isinstance(self.algorithm, str):
            arguments = pool.task.get_arguments()
            arguments.update(images=pool.images, lr_images=None, annotations=None)  # The image set holds all three.
            arguments |= {"algorithm": self.algorithm, "steps": steps, "seed": seed, **self.hyperparameters}
            agent = train(validation_callback=callback, **arguments)
            return agent, int(agent.record.curve[-1]["steps"])

        env_count = ENV_COUNTS[pool.task.observation] if self.env_count is None else self.env_count
        envs = _CountingVectorEnv(env_count, AutoresetMode.SAME_STEP, pool=pool)
        # The run is then reproducible even if the function passes no seed.
        envs.reset(seed=seed)
        envs.action_space.seed(seed)
        envs.single_action_space.seed(seed)
        return self.algorithm(envs, steps, seed, callback, **self.hyperparameters), envs.step_count


class _CountingVectorEnv(SRRegionVectorEnv):
    """Counts its steps. A wrapper would hide `action_masks` and the other methods from the user's function."""

    step_count = 0

    def step(self, actions: Any) -> Any:
        self.step_count += self.num_envs
        return super().step(actions)
