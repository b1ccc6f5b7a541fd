"""`sr-region demo`."""

from __future__ import annotations

__lazy_modules__ = ["sr_agents.evaluation", "sr_agents.rollout", "sr_agents.training", "sr_scripts.output.episodes"]

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sr_agents.evaluation import make_held_out_env
from sr_agents.rollout import run_episodes
from sr_agents.training import train
from sr_env.task import TaskName
from sr_scripts.commands import evaluate, sweep
from sr_scripts.commands.base import CommandResult, WritingCommand
from sr_scripts.output.console import show_progress
from sr_scripts.output.episodes import plot_choices, plot_comparison, write_animation
from sr_scripts.output.files import get_figure_names, prepare_output_directory

FILE_NAMES = (
    *evaluate.FILE_NAMES,
    *sweep.FILE_NAMES,
    *get_figure_names("comparison", "choices"),
    "episode.gif",
    "agent.safetensors",
)
SWEEP_REGION_COUNTS = (1, 3, 16, 50, 200)
FIGURE_REGION_COUNT = 100
ANIMATION_REGION_COUNT = 24


@dataclass(frozen=True, kw_only=True)
class Command(WritingCommand):
    """Train an agent on bundled photographs, test it on others, and draw what it does.

    Example: sr-region demo --output demo
    """

    task: TaskName = "SRRegionMixed-v0"
    """The task to learn."""
    steps: int = 30_000
    """Environment steps of training."""
    episodes: int = 1024
    """Episodes to train on; a quarter as many are tested."""

    def run(self, command_line: str) -> CommandResult:
        with prepare_output_directory("demo", FILE_NAMES, self.output, self.overwrite) as directory:
            with show_progress("train") as progress_callback:
                agent = train(
                    self.task,
                    steps=self.steps,
                    episodes=self.episodes,
                    progress_callback=progress_callback,
                    command=command_line,
                )
            agent.save(directory / "agent.safetensors")
            scores = evaluate.write_evaluation(directory, {"dqn": agent}, {"episodes": max(self.episodes // 4, 2)})
            curve = sweep.write_sweep(directory, {"dqn": agent}, SWEEP_REGION_COUNTS, {})
            _write_figures(directory, agent)
        note = f"See sweep.png, comparison.png, choices.png and episode.gif in {directory}."
        data = {"evaluation": scores.data, "sweep": curve.data, "output": directory}
        return CommandResult(data, f"{scores.text}\n\n{curve.text}\n{note}")


def _write_figures(directory: Path, agent: Any) -> None:
    env, _ = make_held_out_env([agent], crop=None, regions=FIGURE_REGION_COUNT)
    episodes = {"dqn": run_episodes(agent, env, range(env.episode_count))}
    plot_comparison(directory / "comparison.png", episodes)
    plot_choices(directory / "choices.png", episodes, env.pool)

    env, _ = make_held_out_env([agent], crop=None, regions=ANIMATION_REGION_COUNT)
    (episode,) = run_episodes(agent, env, [0])
    write_animation(directory / "episode.gif", env.pool.get_episode(0), episode.actions)
