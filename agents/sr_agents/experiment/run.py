"""One run: an agent is trained under one condition and one seed, and tested. This is what an executor's worker does."""

from __future__ import annotations

import tempfile
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common.utils import set_random_seed

from sr_agents.evaluation import Results, evaluate
from sr_agents.experiment.agents import AgentSpec
from sr_agents.experiment.conditions import TRAIN, VALIDATION, Condition
from sr_agents.experiment.identity import describe_pool, find_differences
from sr_agents.policies.agent import Agent
from sr_agents.policies.base import Policy
from sr_agents.random_state import preserve_random_state
from sr_env.dataset.pool import EpisodePool
from sr_env.env import SRRegionEnv

_PROCESS_LOCK = threading.RLock()


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """A finished run. The field names are stored in its file."""

    agent: str
    condition: str
    seed: int
    results: dict[str, Results] = field(repr=False)
    """For each test split."""
    curve: list[dict[str, float]] = field(repr=False)
    """The validation points: `steps`, `validation_return`, `psnr`, `cost` and, if it is defined, `score`."""
    observation: str
    uses_hindsight: bool
    step_count: int
    """The environment steps that training took."""
    seconds: float


@dataclass(frozen=True, eq=False)
class Run:
    """The picklable description of a run."""

    agent_name: str
    condition_name: str
    seed: int
    steps: int
    agent: AgentSpec
    condition: Condition
    settings: dict[str, Any]
    """What must be equal for a stored run to stand for this one: `steps`, `agent`, and `pools` by split."""

    def execute(self) -> tuple[RunRecord, bytes | None]:
        """Train and test.

        Returns:
            The record, and the contents of the agent's file if the policy is an `Agent`.

        Raises:
            ValueError: this process has other weights than the submitting one, or the policy cannot be evaluated.
        """
        with _isolate_run(self.seed):
            start_time = time.perf_counter()
            pools = self._open_pools()
            train_pool = pools.pop(TRAIN)
            validation_pool = pools.pop(VALIDATION)
            points: dict[int, dict[str, float]] = {}

            def record_point(step: int, policy: Policy) -> None:
                with preserve_random_state():
                    results = _evaluate_on_pool(policy, validation_pool, ssim=False)
                point = {"validation_return": results.mean_return, "psnr": results.psnr, "cost": results.cost}
                points[int(step)] = point if results.score is None else point | {"score": results.score}

            policy, step_count = self.agent.train_policy(train_pool, self.steps, self.seed, record_point)
            if not points or max(points) < step_count:
                record_point(step_count or self.steps, policy)
            record = RunRecord(
                agent=self.agent_name,
                condition=self.condition_name,
                seed=self.seed,
                results={split: _evaluate_on_pool(policy, pool, ssim=True) for split, pool in pools.items()},
                curve=[{"steps": step, **points[step]} for step in sorted(points)],
                observation=train_pool.task.observation,
                uses_hindsight=self.agent.uses_hindsight,
                step_count=step_count,
                seconds=time.perf_counter() - start_time,
            )
        return record, _serialize_agent(policy) if isinstance(policy, Agent) else None

    def _open_pools(self) -> dict[str, EpisodePool]:
        # The submitting process has already warned about excluded images.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            pools = self.condition.open_pools(self.agent.env_arguments)
        for split, pool in pools.items():
            expected_weights = self.settings["pools"][split]["weights"]
            if differences := find_differences(expected_weights, describe_pool(pool)["weights"]):
                raise ValueError(f"the worker has other weights for {', '.join(differences)}: install the same version")
        return pools


@contextmanager
def _isolate_run(seed: int) -> Iterator[None]:
    """Make a run independent of its process: seed the global generators, and give torch one thread.

    Rounding depends on the thread count. Both settings are process-wide, so the runs of one process take turns.
    """
    with _PROCESS_LOCK, preserve_random_state():
        thread_count = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            set_random_seed(seed)
            yield
        finally:
            torch.set_num_threads(thread_count)


def _evaluate_on_pool(policy: Policy, pool: EpisodePool, ssim: bool) -> Results:
    results = evaluate(policy, SRRegionEnv(pool=pool), ssim=ssim)
    if results.left_out:
        raise ValueError(f"the policy was trained on {results.left_out} of the validation or test images")
    return results


def _serialize_agent(agent: Agent) -> bytes:
    """A worker need not be able to write to the output directory."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "agent.safetensors"
        agent.save(path)
        return path.read_bytes()
