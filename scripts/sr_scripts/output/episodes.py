"""Figures of played episodes: the results with zoomed insets, the maps of choices, and an animation."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from PIL import Image

from sr_agents.experiment.figures import create_figure
from sr_agents.rollout import apply_actions
from sr_env.core.scene import Scene
from sr_env.core.state import EpisodeConfig
from sr_env.dataset.pool import EpisodePool
from sr_env.episode import Episode
from sr_env.oracle import NoOracleError
from sr_env.rendering import draw_frame, draw_region_map, get_chain_colors
from sr_zoo.imaging.degradation import DEGRADATION_KINDS, STACKED_BITS
from sr_zoo.imaging.tiling import Box
from sr_zoo.metrics.psnr import compute_psnr
from sr_zoo.storage.atomic import write_atomically
from sr_zoo.typing import ImageArray

type EpisodesByPolicy = Mapping[str, Sequence[Episode]]
"""Each policy's finished episodes, on the same scenes."""

PANEL_INCHES = 2.8
MAP_WIDTH = 600
INSET_COLOR = "#F0E442"
INSET_HEIGHT = 0.5
"""As a fraction of the image's shorter side."""
ANIMATION_HEIGHT = 220
FRAME_MILLISECONDS = 220
LAST_FRAME_MILLISECONDS = 2000


def plot_comparison(path: Path, episodes: EpisodesByPolicy) -> None:
    """Show the LR image, bicubic, each policy's result and the HR image, with a row for each scene."""
    scenes = [episode.scene for episode in next(iter(episodes.values()))]
    with _create_grid(path, scenes, column_count=3 + len(episodes)) as (_, grid):
        for index, (scene, row) in enumerate(zip(scenes, grid, strict=True)):
            panels = [
                (f"LR, ×{scene.scale}", scene.lr.repeat(scene.scale, 0).repeat(scene.scale, 1)),
                (f"bicubic: {compute_psnr(scene.bicubic, scene.hr, scene.scale):.2f} dB", scene.bicubic),
                *((f"{name}: {played[index].psnr:.2f} dB", played[index].picture) for name, played in episodes.items()),
                ("HR", scene.hr),
            ]
            box = find_inset_box(scene)
            for axes, (title, image) in zip(row, panels, strict=True):
                _show_image(axes, image, title)
                _add_inset(axes, image, box)


def find_inset_box(scene: Scene) -> Box:
    """Return the square in which some model gains the most over bicubic. It depends on no policy's choices."""
    errors = scene.model_outputs.errors  # (chains + 1, LR height, LR width); the last is bicubic's.
    height, width = errors.shape[1:]
    side = min(max(min(height, width) // 6, 6), 24, height, width)
    # Each window's mean, indexed by its top left corner.
    window_errors = np.stack([cv2.boxFilter(plane, -1, (side, side), anchor=(0, 0)) for plane in errors])
    gains = (window_errors[-1] - window_errors.min(axis=0))[: height - side + 1, : width - side + 1]
    top, left = map(int, np.unravel_index(gains.argmax(), gains.shape))
    return Box(*(scene.scale * edge for edge in (top, left, top + side, left + side)))


def _add_inset(axes: Axes, image: ImageArray, box: Box) -> None:
    """Outline `box`, and show it magnified in the corner that is farthest from it."""
    height, width = image.shape[:2]
    side = INSET_HEIGHT * min(height, width)
    left = 0 if box.left + box.right > width else 1 - side / width
    bottom = 0 if box.top + box.bottom < height else 1 - side / height
    corner = (box.left - 0.5, box.top - 0.5)
    axes.add_patch(Rectangle(corner, box.width, box.height, fill=False, edgecolor=INSET_COLOR, linewidth=1.2))
    inset = axes.inset_axes((left, bottom, side / width, side / height), xticks=[], yticks=[])
    inset.imshow(image[box.to_slices()], interpolation="none")
    for spine in inset.spines.values():
        spine.set(visible=True, edgecolor=INSET_COLOR, linewidth=1.5)


def plot_choices(path: Path, episodes: EpisodesByPolicy, pool: EpisodePool) -> None:
    """Show each policy's choices beside the oracle's and the true degradations, with a row for each scene."""
    first_episodes = next(iter(episodes.values()))
    scenes = [episode.scene for episode in first_episodes]
    columns = list(episodes.items())
    with suppress(NoOracleError):
        fresh_episodes = [pool.get_episode(episode.number) for episode in first_episodes]
        columns.append(("oracle", [apply_actions(episode, episode.get_oracle_actions()) for episode in fresh_episodes]))
    chain_labels = _label_chains(pool.config)
    labels = list(dict.fromkeys(chain_labels))
    label_indices = np.array([labels.index(label) for label in chain_labels])
    colors = get_chain_colors(labels)
    chain_colors = colors[label_indices]
    degradations = _get_degradation_legend(pool.task.degradation, labels, colors)

    with _create_grid(path, scenes, 1 + len(columns) + bool(degradations), legend_inches=0.9) as (figure, grid):
        for index, (scene, row) in enumerate(zip(scenes, grid, strict=True)):
            size = (MAP_WIDTH, max(round(MAP_WIDTH * scene.hr.shape[0] / scene.hr.shape[1]), 1))
            _show_image(row[0], scene.bicubic, "input")
            for axes, (name, played) in zip(row[1:], columns, strict=False):
                episode = played[index]
                region_map = draw_region_map(scene.bicubic, scene.regions.labels, episode.chains, chain_colors, size)
                _show_image(axes, region_map, f"{name}: {episode.psnr:.2f} dB, cost {episode.cost:.2f}")
            if degradations and scene.degradation_map is not None:
                palette = np.array([color for _, color in degradations])
                zones = scene.degradation_map.astype(np.int32)
                degradation_map = draw_region_map(scene.bicubic, zones, range(len(palette)), palette, size)
                _show_image(row[-1], degradation_map, "true degradations")
        shown_episodes = [episode for _, played in columns for episode in played]
        chosen = {label_indices[chain] for episode in shown_episodes for chain in episode.chains}
        _add_legend(figure, [(labels[index], colors[index]) for index in sorted(chosen)], "left", "Choice")
        if degradations:
            _add_legend(figure, degradations, "right", "Degradation")


def _label_chains(config: EpisodeConfig) -> list[str]:
    """Return a label for each chain. Chains that differ only in the order of their tools get the same one."""
    labels = []
    for *tools, upscaler in config.graph.chains:
        is_upscaler_implied = bool(tools) and len(config.graph.upscalers) == 1
        actions = sorted(tools) if is_upscaler_implied else [*sorted(tools), upscaler]
        labels.append(" + ".join(config.model_names[action] for action in actions))
    return labels


def _get_degradation_legend(
    degradation: object, chain_names: Sequence[str], chain_colors: ImageArray
) -> list[tuple[str, ImageArray]]:
    """Return a label and a color for each value of a built-in degradation's map.

    A degradation gets the color of the chain that is named for it, such as `edsr-s-noise` or `denoise`, so that an
    ideal policy's map looks like the true one.
    """

    if degradation == "zones":
        kinds_by_value = [[kind] if kind in STACKED_BITS else [] for kind in DEGRADATION_KINDS]
    elif degradation == "stacked":
        values = range(2 ** len(STACKED_BITS))
        kinds_by_value = [[kind for kind, bit in STACKED_BITS.items() if value & bit] for value in values]
    else:
        return []
    labels = [" + ".join(kinds) or "clean" for kinds in kinds_by_value]
    kinds_by_chain = [[kind for kind in STACKED_BITS if kind in name] for name in chain_names]
    if all(kinds in kinds_by_chain for kinds in kinds_by_value):
        colors = chain_colors[[kinds_by_chain.index(kinds) for kinds in kinds_by_value]]
    else:
        colors = get_chain_colors(labels)
    return list(zip(labels, colors, strict=True))


def _add_legend(figure: Figure, entries: Sequence[tuple[str, ImageArray]], side: str, title: str) -> None:
    handles = [Patch(color=tuple(color / 255), label=f" {label}") for label, color in entries]
    location: Any = f"outside lower {side}"
    column_count = len(entries) if len(entries) <= 4 else 3
    figure.legend(handles=handles, loc=location, ncols=column_count, title=title, alignment="left", fontsize=8)


@contextmanager
def _create_grid(
    path: Path, scenes: Sequence[Scene], column_count: int, legend_inches: float = 0
) -> Iterator[tuple[Figure, Any]]:
    """Yield a figure and its axes of shape (scenes, columns). Each row has its scene's aspect ratio and name."""
    row_inches = [PANEL_INCHES * min(scene.hr.shape[0] / scene.hr.shape[1], 2) for scene in scenes]
    height = sum(row_inches) + 0.3 * len(scenes) + legend_inches
    with create_figure(path, PANEL_INCHES * column_count + 0.5, height) as figure:
        grid = figure.subplots(len(scenes), column_count, squeeze=False, height_ratios=row_inches)
        for scene, axes in zip(scenes, grid[:, 0], strict=True):
            axes.set_ylabel(Path(scene.image_name).name[:24], fontsize=9)
        yield figure, grid


def _show_image(axes: Axes, image: ImageArray, title: str) -> None:
    axes.imshow(image)
    axes.set(xticks=[], yticks=[], frame_on=False)
    axes.set_title(title, fontsize=9.5, pad=4)


def write_animation(path: Path, episode: Episode, actions: Sequence[int]) -> None:
    """Play `actions` in the new `episode`, and write a looping GIF with a frame for each finished region."""

    def draw_current_frame() -> Image.Image:
        labels = episode.scene.regions.labels
        chain_names = episode.config.chain_names
        return Image.fromarray(draw_frame(episode.picture, labels, episode.chains, chain_names, ANIMATION_HEIGHT))

    frames = [draw_current_frame()]
    for action in actions:
        episode.take_action(action)
        if len(episode.chains) == len(frames):
            frames.append(draw_current_frame())
    # With one palette and no dithering, a frame stores only the pixels that changed.
    first_and_last = np.vstack([np.asarray(frames[0]), np.asarray(frames[-1])])
    palette = Image.fromarray(first_and_last).quantize(255, Image.Quantize.MAXCOVERAGE, kmeans=3)
    frames = [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames]
    durations = [FRAME_MILLISECONDS] * (len(frames) - 1) + [LAST_FRAME_MILLISECONDS]
    with write_atomically(path) as temporary_path:
        frames[0].save(temporary_path, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
