"""`sr-region models`."""

from __future__ import annotations

__lazy_modules__ = [
    "sr_scripts.output.plots",
    "sr_zoo.data.image_set",
    "sr_zoo.metrics.scoring",
    "sr_zoo.models.fusion",
    "sr_zoo.models.registry",
    "sr_zoo.models.upscaler",
    "sr_zoo.models.weights_file",
    "sr_zoo.presets",
]

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sr_agents.experiment.tables import format_table, write_csv
from sr_scripts.commands.base import CommandResult, Positional, WritingCommand
from sr_scripts.output.console import show_progress
from sr_scripts.output.files import get_figure_names, prepare_output_directory
from sr_scripts.output.plots import plot_fusion
from sr_zoo.data.image_set import ImageSet
from sr_zoo.metrics.scoring import resolve_metrics, score_images
from sr_zoo.models.cost import COST_UNITS, get_cost_unit
from sr_zoo.models.fusion import fuse_images
from sr_zoo.models.registry import GAN_MODEL_NAMES, list_models, load, read_model_record
from sr_zoo.models.upscaler import Upscaler
from sr_zoo.models.weights_file import Weights, resolve_weights_path
from sr_zoo.presets import PRESETS, build_network
from sr_zoo.typing import ImageArray, Precision

type Row = dict[str, Any]

COLUMN_FORMATS = {"parameters": ",", "macs_per_pixel": ",", "ssim": ".4f"}


@dataclass(frozen=True, kw_only=True)
class Command(WritingCommand):
    """List the zoo with its sizes and recorded scores, or score any models on images.

    Example: sr-region models edsr mdcn+ runs/mine --images Set5/HR --scale 4
    """

    models: Positional[tuple[str, ...]] = ()
    """Zoo names, run directories or checkpoints. Default: the whole zoo."""
    scale: int = 4
    """The upscaling factor. 1 lists the restoration tools."""
    images: tuple[str, ...] = ()
    """HR images to score the models on."""
    lr_images: tuple[str, ...] = ()
    """Ready-made LR images for them, in place of bicubic downsampling."""
    metrics: tuple[str, ...] = ("psnr", "ssim")
    """psnr, ssim, rmse, ifc, or package.module:name for a function f(image, reference) on 8-bit RGB."""
    niqe: Path | None = None
    """NIQE's modelparameters.mat, to score that too."""
    gamma: tuple[float, ...] = ()
    """Fuse two models at each γ, by default those of MRDN-GAN, and plot NIQE against RMSE."""
    record: str | None = None
    """Write the PSNR into the models' own files, under this name for the images."""
    networks: bool = False
    """List the networks that train-zoo can train."""
    device: str = "auto"
    """auto, cpu, cuda or cuda:N."""
    precision: Precision = "auto"

    def __post_init__(self) -> None:
        if (self.lr_images or self.niqe or self.gamma or self.record) and not self.images:
            raise ValueError("--lr-images, --niqe, --gamma and --record need HR images: pass --images")
        if self.record and (self.gamma or "psnr" not in self.metrics):
            raise ValueError("--record stores each model's PSNR: it needs psnr in --metrics, and no --gamma")
        if self.gamma and (not self.niqe or len(self.models) not in (0, 2)):
            raise ValueError("--gamma needs --niqe, and no models or two: the perceptual one and the adversarial one")

    def run(self, command_line: str) -> CommandResult:
        if not self.output and not self.gamma:
            return self._summarize(self._compute_rows())
        file_names = ["models.csv", *(get_figure_names("fusion") if self.gamma else [])]
        with prepare_output_directory("models", file_names, self.output, self.overwrite) as directory:
            rows = self._compute_rows()
            write_csv(directory / "models.csv", rows)
            if self.gamma:
                plot_fusion(directory / "fusion.png", rows)
        return self._summarize(rows, f"\n\nSaved in {directory}.")

    def _summarize(self, rows: list[Row], note: str = "") -> CommandResult:
        printed_rows = [{column: value for column, value in row.items() if column != "record"} for row in rows]
        return CommandResult({"scale": self.scale, "models": rows}, format_table(printed_rows, COLUMN_FORMATS) + note)

    def _compute_rows(self) -> list[Row]:
        if self.networks:
            return self._list_networks()
        if self.gamma:
            return self._score_fusion()
        names = self.models or list_models(self.scale)
        models = [self._load_model(name) for name in names]
        if self.images:
            details = self._score(lambda lr: [model.upscale(lr) for model in models], self.metrics)
        else:
            details = [self._read_recorded_scores(name) for name in names]
        if self.record:
            for name, scores in zip(names, details, strict=True):
                self._record_psnr(name, self.record, scores["psnr"])
        return [self._describe_model(model) | row for model, row in zip(models, details, strict=True)]

    def _list_networks(self) -> list[Row]:
        rows = []
        for name, presets in PRESETS.items():
            for preset, design in presets.items():
                network = build_network(design, self.scale)
                parameter_count = sum(parameter.numel() for parameter in network.parameters())
                rows.append({"network": name, "preset": preset, "parameters": parameter_count})
        return rows

    def _load_model(self, name: str) -> Upscaler:
        return load(name, self.scale, device=self.device, precision=self.precision)

    def _describe_model(self, model: Upscaler) -> Row:
        row: Row = {"model": model.name, "parameters": model.parameter_count, "macs_per_pixel": model.macs_per_pixel}
        if self.scale in COST_UNITS:
            row["cost"] = model.macs_per_pixel / get_cost_unit(self.scale)
        return row

    def _read_recorded_scores(self, name: str) -> Row:
        record = read_model_record(name, self.scale)
        return {**record["scores"].get(f"x{self.scale}", {}), "record": record} if record else {}

    def _record_psnr(self, name: str, set_name: str, psnr: float) -> None:
        if read_model_record(name, self.scale):
            path = resolve_weights_path(name, self.scale)
            weights = Weights.read(path)
            scale_key = f"x{self.scale}"
            scores = weights.scores.get(scale_key, {}) | {set_name: round(psnr, 3)}
            replace(weights, scores=weights.scores | {scale_key: scores}).write(path)

    def _score_fusion(self) -> list[Row]:
        models = [self._load_model(name) for name in self.models or GAN_MODEL_NAMES]

        def upscale_at_each_gamma(lr: ImageArray) -> list[ImageArray]:
            perceptual, adversarial = (model.upscale(lr) for model in models)
            return [fuse_images(perceptual, adversarial, gamma) for gamma in self.gamma]

        scores = self._score(upscale_at_each_gamma, [*self.metrics, "rmse"])
        return [{"gamma": gamma, **row} for gamma, row in zip(self.gamma, scores, strict=True)]

    def _score(self, upscale: Callable[[ImageArray], list[ImageArray]], metric_names: Sequence[str]) -> list[Row]:
        metrics = resolve_metrics(metric_names, self.niqe)
        images = ImageSet.open(self.images, self.lr_images or None)
        with show_progress("score") as progress_callback:
            return score_images(upscale, images, self.scale, metrics, progress_callback)
