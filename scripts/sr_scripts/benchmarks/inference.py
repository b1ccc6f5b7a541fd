"""Benchmarks of upscaling, with one model and with an agent's routing."""

from __future__ import annotations

import importlib
import itertools
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch

import sr_agents
import sr_zoo
from sr_agents.routing import Router
from sr_scripts.benchmarks.timing import BenchmarkContext, Measurement
from sr_zoo.data.image_set import ImageSet
from sr_zoo.metrics.psnr import compute_psnr
from sr_zoo.models.weights_file import Weights, resolve_weights_path
from sr_zoo.typing import ImageArray

type Upscale = Callable[[ImageArray], ImageArray]

SCALE = 4
SIZE_2K = (1356, 2040)
"""The height and width of a typical DIV2K image."""


class UpscaleResult(NamedTuple):
    """Means over the images."""

    seconds: float
    psnr: float


def benchmark_upscale(context: BenchmarkContext) -> list[Measurement]:
    model = sr_zoo.load("mdcn", device=context.device)
    module = _load_plain_module("mdcn").to(model.device)

    @torch.no_grad()
    def upscale_plainly(lr: ImageArray) -> ImageArray:
        return _convert_to_image(module(_convert_to_tensor(lr).to(model.device)))

    result, baseline_result = _measure_upscalers(context, context.open_images(), [model.upscale, upscale_plainly])
    return [_compare("Upscaler.upscale, mdcn", "the module in float32", result, baseline_result)]


def benchmark_route(context: BenchmarkContext) -> list[Measurement]:
    router = Router(sr_agents.load(), device=context.device)
    baselines = {model.name: model.upscale_rgb for model in router.models if model.name != "bicubic"}
    return _measure_routing(context, context.open_images(), router, "routed ×4", baselines)


def benchmark_openvino(context: BenchmarkContext) -> list[Measurement]:
    images = _open_2k_images(context)
    measurements = []
    for name in ("edsr-s", "mdcn"):
        case = f"{name} to 2K, on the CPU"
        try:
            upscale_with_openvino = _compile_with_openvino(name)
        except ImportError as error:
            return [Measurement(case, "OpenVINO", None, None, "s/image", str(error))]
        result, baseline_result = _measure_upscalers(
            context, images, [sr_zoo.load(name, device="cpu").upscale, upscale_with_openvino]
        )
        measurements.append(_compare(case, "the module in OpenVINO", result, baseline_result))
    return measurements


def benchmark_route_2k(context: BenchmarkContext) -> list[Measurement]:
    router = Router(sr_agents.load(), device=context.device)
    baselines: dict[str, Upscale] = {"mdcn": sr_zoo.load("mdcn", device=context.device).upscale_rgb}
    with suppress(ImportError):
        baselines["mdcn in OpenVINO"] = _compile_with_openvino("mdcn")
    return _measure_routing(context, _open_2k_images(context), router, "routed ×4 to 2K", baselines)


def _measure_routing(
    context: BenchmarkContext, images: ImageSet, router: Router, case: str, baselines: Mapping[str, Upscale]
) -> list[Measurement]:
    costs = []

    def route(lr: ImageArray) -> ImageArray:
        image, plan = router.route(lr)
        costs.append(plan.cost)
        return image

    result, *others = _measure_upscalers(context, images, [route, *baselines.values()])
    note = f", cost {fmean(costs[-len(images) :]):.2f}"
    return [
        _compare(case, name, result, baseline_result, note)
        for name, baseline_result in zip(baselines, others, strict=True)
    ]


def _measure_upscalers(
    context: BenchmarkContext, images: ImageSet, upscalers: Sequence[Upscale]
) -> list[UpscaleResult]:
    """Time each of `upscalers` on all `images`, after a warm-up on each size, for which OpenVINO compiles."""
    pairs = [images.read_pair(index, SCALE) for index in range(len(images))]
    outputs: dict[int, list[ImageArray]] = {}

    def upscale_all(index: int) -> None:
        outputs[index] = [upscalers[index](lr) for lr, _ in pairs]

    for upscale, lr in itertools.product(upscalers, {lr.shape: lr for lr, _ in pairs}.values()):
        upscale(lr)
    all_seconds = context.measure(*(partial(upscale_all, index) for index in range(len(upscalers))), warm_up=False)
    results = []
    for index, seconds in enumerate(all_seconds):
        psnr = fmean(compute_psnr(output, hr, SCALE) for output, (_, hr) in zip(outputs[index], pairs, strict=True))
        results.append(UpscaleResult(seconds / len(pairs), psnr))
    return results


def _compare(
    case: str, baseline: str, result: UpscaleResult, baseline_result: UpscaleResult, note: str = ""
) -> Measurement:
    return Measurement(
        case,
        baseline,
        result.seconds,
        baseline_result.seconds,
        "s/image",
        f"{result.psnr - baseline_result.psnr:+.3f} dB{note}",
    )


def _open_2k_images(context: BenchmarkContext) -> ImageSet:
    """Return the user's images, or else a bundled photograph that is mirrored to fill `SIZE_2K`."""
    images = context.open_images()
    if context.image_sources:
        return images
    photo = images.read_hr(len(images) - 1)
    padding = [(0, SIZE_2K[0] - photo.shape[0]), (0, SIZE_2K[1] - photo.shape[1]), (0, 0)]
    return ImageSet.open([np.pad(photo, padding, "reflect")])


def _load_plain_module(name: str) -> torch.nn.Module:
    return Weights.read(resolve_weights_path(name, SCALE)).build_network(SCALE).eval()


def _compile_with_openvino(name: str) -> Upscale:
    """Return the model as its user would run it in OpenVINO: exported, in float32, on the whole image at once."""
    # Importing OpenVINO sends a telemetry event, unless its telemetry package cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    try:
        openvino = importlib.import_module("openvino")
    except ImportError:
        raise ImportError("not measured: OpenVINO is optional, `pip install --no-deps openvino`") from None
    module = _load_plain_module(name)
    compiled_by_shape = {}

    def upscale(lr: ImageArray) -> ImageArray:
        batch = _convert_to_tensor(lr)
        if lr.shape not in compiled_by_shape:
            converted = openvino.convert_model(torch.export.export(module, (batch,)))
            options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": torch.get_num_threads()}
            compiled_by_shape[lr.shape] = openvino.compile_model(converted, "CPU", options)
        return _convert_to_image(torch.from_numpy(compiled_by_shape[lr.shape](batch.numpy())[0]))

    return upscale


def _convert_to_tensor(image: ImageArray) -> torch.Tensor:
    """(height, width, 3) in uint8 -> (1, 3, height, width) in [0, 1]."""
    return torch.tensor(image).permute(2, 0, 1)[None].contiguous() / 255


def _convert_to_image(batch: torch.Tensor) -> ImageArray:
    return np.asarray((255 * batch[0]).round().clamp(0, 255).byte().permute(1, 2, 0).cpu())
