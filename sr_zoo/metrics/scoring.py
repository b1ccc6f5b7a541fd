"""The metric registry, and mean scores over an image set by the published protocol."""

from __future__ import annotations

__lazy_modules__ = ["sr_zoo.metrics.niqe"]

import inspect
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean

from sr_zoo.data.image_set import ImageSet
from sr_zoo.metrics.ifc import compute_ifc
from sr_zoo.metrics.luma import crop_pair
from sr_zoo.metrics.niqe import NIQE
from sr_zoo.metrics.psnr import compute_psnr, compute_rmse
from sr_zoo.metrics.ssim import compute_ssim
from sr_zoo.typing import ImageArray, ProgressCallback, StrPath

type Metric = Callable[[ImageArray, ImageArray, int], float]
"""A function of the image, the reference and the border to ignore."""

METRICS: dict[str, Metric] = {"psnr": compute_psnr, "ssim": compute_ssim, "rmse": compute_rmse, "ifc": compute_ifc}


def resolve_metrics(names: Sequence[str], niqe_parameters: StrPath | None = None) -> dict[str, Metric]:
    """Look up metrics by name.

    Args:
        names: Keys of `METRICS`, or import paths `package.module:name`. An imported function is called as
            `function(image, reference)` on 8-bit RGB arrays without the border. If it has a parameter named
            `border`, it receives the whole images and that keyword instead.
        niqe_parameters: Path of NIQE's `modelparameters.mat`. If given, `"niqe"` is added to the result.

    Returns:
        The metrics under the given names.

    Raises:
        ValueError: If a name is unknown, cannot be imported or is not callable.
    """
    metrics = {name: METRICS.get(name) or _import_metric(name) for name in names}
    if niqe_parameters:
        niqe = NIQE(niqe_parameters)
        metrics["niqe"] = lambda image, _reference, border: niqe(image, border)
    return metrics


def score_images(
    upscale: Callable[[ImageArray], Sequence[ImageArray]],
    images: ImageSet,
    scale: int,
    metrics: Mapping[str, Metric],
    progress_callback: ProgressCallback | None = None,
) -> list[dict[str, float]]:
    """Score one or more models on an image set, ignoring a border of `scale` pixels.

    Args:
        upscale: Maps an LR image to one upscaled image for each model.
        images: The test images.
        scale: The upscaling factor.
        metrics: The result of `resolve_metrics`.
        progress_callback: Called after each image.

    Returns:
        For each model, each metric's mean over the images.

    Raises:
        ValueError: If a metric cannot score an image. The message names the image.
    """
    scores_by_image = []  # [image][model][metric name]
    for index, entry in enumerate(images.entries):
        lr, hr = images.read_pair(index, scale)
        try:
            scores_by_image.append(
                [{name: metric(output, hr, scale) for name, metric in metrics.items()} for output in upscale(lr)]
            )
        except ValueError as error:
            raise ValueError(f"{entry.name}: {error}") from error
        if progress_callback:
            progress_callback((index + 1) / len(images), {})
    scores_by_model = zip(*scores_by_image, strict=True)
    return [{name: fmean(scores[name] for scores in rows) for name in metrics} for rows in scores_by_model]


def _import_metric(name: str) -> Metric:
    if ":" not in name:
        raise ValueError(f"metrics must be {', '.join(METRICS)} or package.module:name, got {name!r}")
    try:
        function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"cannot import the metric {name!r}: {error}") from error
    if not callable(function):
        raise ValueError(f"the metric {name!r} must be callable, got {type(function).__name__}")
    accepts_border = "border" in inspect.signature(function).parameters

    def compute_metric(image: ImageArray, reference: ImageArray, border: int) -> float:
        # Copies keep a function that modifies its arguments from changing the other metrics.
        if accepts_border:
            return float(function(image.copy(), reference.copy(), border=border))
        image, reference = crop_pair(image, reference, border)
        return float(function(image.copy(), reference.copy()))

    return compute_metric
