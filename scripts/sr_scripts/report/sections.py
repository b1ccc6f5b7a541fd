"""Each section runs its experiment on the scenarios, writes its figures, and returns its data and its Markdown."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from sr_agents import EdgeRule
from sr_agents.evaluation import compare, sweep_policies
from sr_agents.evaluation.references import make_blind_pool
from sr_agents.experiment.figures import plot_learning_curves
from sr_agents.experiment.statistics import merge_interval_columns, summarize_runs
from sr_agents.experiment.tables import escape_markdown, format_table
from sr_agents.policies.agent import Agent
from sr_agents.rollout import apply_actions, iterate_episodes, run_episodes
from sr_env.dataset.pool import EpisodePool
from sr_env.env import SRRegionEnv
from sr_env.episode import Episode
from sr_env.rewards import TableReward
from sr_scripts.output.episodes import plot_choices, plot_comparison
from sr_scripts.output.files import get_figure_names
from sr_scripts.output.plots import plot_sweeps, plot_tradeoffs
from sr_scripts.report.config import ReportConfig, SectionName
from sr_scripts.report.published import PUBLISHED_SCALE, get_published_points
from sr_scripts.report.scenarios import Scenario
from sr_zoo.data.download import NAMED_SETS
from sr_zoo.metrics.ifc import compute_ifc
from sr_zoo.metrics.psnr import mse_to_psnr

FIGURE_IMAGE_COUNT = 3


class Section(NamedTuple):
    data: Any
    """JSON-ready."""
    text: str


def report_scores(scenarios: Sequence[Scenario], config: ReportConfig, directory: Path) -> Section:
    """Score the policies and the baselines on crops, with intervals over images and seeds."""
    data = {}
    texts = []
    for scenario in _get_main_scenarios(scenarios):
        env = scenario.make_env(episodes=config.episodes)
        policies = scenario.policies | _tune_edge_rule(env, config)
        results = compare(policies, env, tuning_images=config.train_images, ssim=False)
        groups = scenario.group_by_seed() | {name: [name] for name in results if name not in scenario.policies}
        fixed_names = [name for name, result in results.items() if result.is_fixed_action]
        best_fixed = max(fixed_names, key=lambda name: results[name].mean_return)
        summaries = {
            label: summarize_runs([results[name] for name in names], results[best_fixed])
            for label, names in groups.items()
        }
        rows = [{"policy": label, "runs": len(names), **summaries[label]} for label, names in groups.items()]
        table = format_table(merge_interval_columns(rows))
        intervals = {label: _group_bounds(summary) for label, summary in summaries.items()}
        data[scenario.title] = {"policies": intervals, "manifest": env.manifest()}
        note = (
            f"{env.episode_count} episodes, with 95% intervals that resample images and runs. "
            f"`psnr_gain` is over {escape_markdown(best_fixed)}, paired by episode."
        )
        texts.append(f"## {escape_markdown(scenario.title)}\n\n{note}\n\n{table}")
    return Section(data, "\n\n".join(texts))


def _group_bounds(summary: dict[str, float | None]) -> dict[str, list[float | None]]:
    """Return `[value, low, high]` for each metric of `summarize_runs`."""
    metrics = [name for name in summary if f"{name}_low" in summary]
    return {name: [summary[name + suffix] for suffix in ("", "_low", "_high")] for name in metrics}


def _tune_edge_rule(env: SRRegionEnv, config: ReportConfig) -> dict[str, EdgeRule]:
    """Return the edge rule by name, or nothing if `env` is one that it cannot be tuned for."""
    task = env.task
    needs_paired_files = task.lr_images is not None or task.annotations is not None
    has_default_observation = task.observation == "image" and not task.channels_last
    has_model_table = isinstance(env.pool.reward, TableReward) and not env.pool.config.graph.has_tools
    if needs_paired_files or not has_default_observation or not has_model_table:
        return {}
    tuning_task = replace(task, images=config.train_images, split=None, episodes=config.train_episodes)
    rule = EdgeRule.tune(SRRegionEnv(pool=EpisodePool(tuning_task)))
    return {"edge rule": rule}


def report_learning(scenarios: Sequence[Scenario], config: ReportConfig, directory: Path) -> Section:
    """Plot the learning curves that the agents recorded, with a band over seeds."""
    data = {}
    for scenario in _get_main_scenarios(scenarios):
        curves = {
            label: [scenario.policies[name].record.curve for name in names]
            for label, names in scenario.group_by_seed().items()
            if isinstance(scenario.policies[names[0]], Agent)
        }
        if curves:
            data[scenario.title] = curves
    if not data:
        return Section(data, "## Learning curves\n\nNone of the policies recorded one.")
    plot_learning_curves(directory / "learning.png", data)
    return Section(data, "## Learning curves\n\n![Learning curves](learning.png)")


def report_tradeoffs(scenarios: Sequence[Scenario], config: ReportConfig, directory: Path) -> Section:
    """Plot PSNR against cost and size on whole images. A policy's size is that of all its models."""
    data = {}
    for scenario in _get_main_scenarios(scenarios):
        env = scenario.make_env(crop=None, regions=max(config.regions))
        if config.published and len(env.pool.images) != (expected := NAMED_SETS[config.published].image_count):
            raise ValueError(f"--published {config.published} needs its {expected} images, got {len(env.pool.images)}")
        parameter_count = sum(model.parameter_count for model in env.pool.models)
        groups = {
            "agents": [
                {"name": name, "parameters": parameter_count, **_compute_means(_play_each_image(policy, env))}
                for name, policy in scenario.policies.items()
            ],
            "single models": _score_single_models(env.pool),
        }
        if blind_pool := make_blind_pool(env.pool):
            groups["blind model"] = _score_single_models(blind_pool)
        is_standard_protocol = env.task.degradation is None and env.task.scale == PUBLISHED_SCALE
        if config.published and is_standard_protocol:
            groups["published"] = get_published_points(config.published)
        data[scenario.title] = groups
    plot_tradeoffs(directory / "tradeoffs.png", data)
    return Section(data, "## PSNR against cost and parameters, on whole images\n\n![Trade-offs](tradeoffs.png)")


def _play_each_image(policy: Any, env: SRRegionEnv) -> Iterable[Episode]:
    return (run_episodes(policy, env, [number])[0] for number in range(env.episode_count))


def _compute_means(episodes: Iterable[Episode]) -> dict[str, float]:
    psnr_values, costs = zip(*((episode.psnr, episode.cost) for episode in episodes), strict=True)
    return {"psnr": fmean(psnr_values), "cost": fmean(costs)}


def _score_single_models(pool: EpisodePool) -> list[dict[str, Any]]:
    """Return a point for each model on whole images, whatever the budget; with tools, the best of each length."""
    scenes = (episode.scene for episode in iterate_episodes(pool))
    chain_count = pool.config.graph.chain_count
    psnr_values = np.mean([list(map(mse_to_psnr, scene.image_mse.sum(0)[:chain_count])) for scene in scenes], axis=0)
    points_by_kind: dict[tuple[int, int], dict[str, Any]] = {}
    for index in np.argsort(psnr_values).tolist():  # A better chain replaces a worse one of its kind.
        chain = pool.config.graph.chains[index]
        points_by_kind[len(chain), chain[-1]] = {
            "name": pool.config.chain_names[index],
            "parameters": sum(pool.models[action].parameter_count for action in chain),
            "psnr": float(psnr_values[index]),
            "cost": pool.config.cost_model.chain_costs[index],
        }
    return list(points_by_kind.values())


def report_neighbour(scenarios: Sequence[Scenario], config: ReportConfig, directory: Path) -> Section:
    """Compare the oracles of two rewards, which shows what a reward asks for apart from how well it is learned."""
    has_ifc_extra = find_spec("pyrtools") is not None
    rows = []
    for scenario in _get_main_scenarios(scenarios):
        for reward in ("region_gain", "neighbour"):
            env = scenario.make_env(crop=None, reward=reward, reward_kwargs=None, planes=None)
            image_rows = []
            for number in range(env.episode_count):
                episode = env.pool.get_episode(number)
                apply_actions(episode, episode.get_oracle_actions())
                image_rows.append({"psnr": episode.psnr, "cost": episode.cost})
                if has_ifc_extra:
                    image_rows[-1]["ifc"] = compute_ifc(episode.picture, episode.scene.hr, env.task.scale)
            means = {metric: fmean(row[metric] for row in image_rows) for metric in image_rows[0]}
            rows.append({"task": scenario.title, "regions": env.task.regions, "reward": reward, **means})
    note = "The oracle of each reward, on whole images." + ("" if has_ifc_extra else " IFC needs the `ifc` extra.")
    return Section(rows, f"## With and without the inter-region reward\n\n{note}\n\n{format_table(rows)}")


def report_regions(scenarios: Sequence[Scenario], config: ReportConfig, directory: Path) -> Section:
    """Plot PSNR against the number of regions: a figure for each task, with a panel for each of its scenarios."""
    data = {}
    texts = []
    for task in dict.fromkeys(scenario.task.task for scenario in scenarios):
        panels = {
            scenario.title_with_scale: sweep_policies(scenario.policies, config.regions, **scenario.overrides)
            for scenario in scenarios
            if scenario.task.task == task
        }
        rows = [
            {"scale": curve.manifest["arguments"]["scale"], "policy": name, "best_model": curve.best_model}
            | {column: value for column, value in row.items() if not column.endswith(("_cost", "_low", "_high"))}
            for curves in panels.values()
            for name, curve in curves.items()
            for row in curve.rows
        ]
        data[task] = {
            title: {name: asdict(curve) for name, curve in curves.items()} for title, curves in panels.items()
        }
        plot_sweeps(directory / f"regions-{task}.png", panels)
        image_link = f"![PSNR against regions](regions-{task}.png)"
        texts.append(f"## {task}: PSNR against regions\n\n{image_link}\n\n{format_table(rows)}")
    return Section(data, "\n\n".join(texts))


def report_figures(scenarios: Sequence[Scenario], config: ReportConfig, directory: Path) -> Section:
    """Show the results and the choices on the first images."""
    data = {}
    texts = []
    for scenario, (comparison, choices) in zip(
        _get_main_scenarios(scenarios), _get_figure_stems(scenarios), strict=True
    ):
        env = scenario.make_env(crop=None, regions=max(config.regions))
        numbers = range(min(FIGURE_IMAGE_COUNT, env.episode_count))
        episodes = {name: run_episodes(policy, env, numbers) for name, policy in scenario.policies.items()}
        plot_comparison(directory / f"{comparison}.png", episodes)
        plot_choices(directory / f"{choices}.png", episodes, env.pool)
        data[scenario.title] = get_figure_names(comparison, choices)
        image_links = f"![Results]({comparison}.png)\n\n![Choices]({choices}.png)"
        texts.append(f"## {escape_markdown(scenario.title)}: results and choices\n\n{image_links}")
    return Section(data, "\n\n".join(texts))


SECTIONS: dict[SectionName, Callable[[Sequence[Scenario], ReportConfig, Path], Section]] = {
    "scores": report_scores,
    "learning": report_learning,
    "tradeoffs": report_tradeoffs,
    "neighbour": report_neighbour,
    "regions": report_regions,
    "figures": report_figures,
}


def get_file_names(section_names: Sequence[SectionName], scenarios: Sequence[Scenario]) -> list[str]:
    """Return the names of the files that these sections write."""
    stems = {
        "learning": ["learning"],
        "tradeoffs": ["tradeoffs"],
        "regions": [f"regions-{scenario.task.task}" for scenario in scenarios],
        "figures": [stem for pair in _get_figure_stems(scenarios) for stem in pair],
    }
    return get_figure_names(*dict.fromkeys(stem for name in section_names for stem in stems.get(name, [])))


def _get_main_scenarios(scenarios: Sequence[Scenario]) -> list[Scenario]:
    return [scenario for scenario in scenarios if not scenario.is_sweep_only]


def _get_figure_stems(scenarios: Sequence[Scenario]) -> list[tuple[str, str]]:
    """Name each main scenario's two figures after its task, with a number from a task's second scenario on."""
    tasks = [scenario.task.task for scenario in _get_main_scenarios(scenarios)]
    stems = []
    for index, task in enumerate(tasks):
        occurrence = tasks[: index + 1].count(task)
        suffix = task if occurrence == 1 else f"{task}-{occurrence}"
        stems.append((f"comparison-{suffix}", f"choices-{suffix}"))
    return stems
