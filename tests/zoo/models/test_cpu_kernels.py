from unittest import mock

import numpy as np
import pytest
import skimage.data
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import sr_zoo
from sr_zoo.models import cpu_kernels, winograd
from sr_zoo.models.winograd_autograd import WinogradConvolution
from sr_zoo.presets import build_network, get_design


@pytest.fixture(autouse=True)
def _report_one_thread(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)


@given(
    shape=st.tuples(st.integers(1, 3), st.integers(1, 5), st.integers(1, 27), st.integers(1, 9)),
    kernel_size=st.sampled_from([3, 5]),
    has_bias=st.booleans(),
    chunk_bytes=st.sampled_from([256, 1 << 20]),
)
def test_equals_the_direct_convolution(shape, kernel_size, has_bias, chunk_bytes):
    generator = torch.Generator().manual_seed(0)
    images = torch.randn(shape, generator=generator)
    weight = torch.randn(4, shape[1], kernel_size, kernel_size, generator=generator) / kernel_size
    bias = torch.randn(4, generator=generator) if has_bias else None
    with mock.patch.object(winograd, "CHUNK_BYTES", chunk_bytes):
        actual = winograd.convolve_winograd(images, weight, bias)
    torch.testing.assert_close(actual, F.conv2d(images, weight, bias, padding=kernel_size // 2), rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "expected_calls"),
    [
        ({"padding": 1}, 1),
        ({"padding": 0}, 0),
        ({"padding": "same"}, 0),
        ({"padding": 1, "stride": 2}, 0),
        ({"padding": 1, "dilation": 2}, 0),
        ({"padding": 1, "groups": 2}, 0),
        ({"padding": 1, "padding_mode": "reflect"}, 0),
    ],
)
@torch.no_grad()
def test_mode_replaces_only_plain_convolutions(options, expected_calls):
    layer = nn.Conv2d(64, 64, 3, **options)
    features = torch.rand(1, 64, 72, 72)
    with mock.patch.object(cpu_kernels, "convolve_winograd", wraps=winograd.convolve_winograd) as convolve:
        with cpu_kernels.CpuKernelMode():
            actual = layer(features)
        assert convolve.call_count == expected_calls
    torch.testing.assert_close(actual, layer(features), rtol=0, atol=1e-4)


@torch.no_grad()
def test_upscaler_matches_its_module_to_rounding():
    model = sr_zoo.load("edsr", device="cpu", precision="float32")
    lr = skimage.data.astronaut()[100:200, 200:297]
    expected = 255 * model.module(torch.tensor(lr).permute(2, 0, 1)[None] / 255)[0].permute(1, 2, 0).clamp(0, 1)
    with mock.patch.object(cpu_kernels, "convolve_winograd", wraps=winograd.convolve_winograd) as convolve:
        actual = model.upscale(lr)
    assert convolve.called
    assert np.abs(actual - expected.numpy()).max() < 0.55


@given(height=st.integers(1, 9), width=st.integers(1, 9), scale=st.integers(1, 4), extra_columns=st.integers(0, 1))
def test_mode_keeps_the_values_of_bilinear_interpolation(height, width, scale, extra_columns):
    images = torch.rand(2, 3, height, width, generator=torch.Generator().manual_seed(0))
    size = (scale * height, scale * width + extra_columns)
    with (
        mock.patch.object(torch, "get_num_threads", return_value=2),
        mock.patch.object(cpu_kernels, "upsample_bilinear", wraps=cpu_kernels.upsample_bilinear) as upsample,
        cpu_kernels.CpuKernelMode(),
    ):
        actual = F.interpolate(images, size, mode="bilinear")
    assert upsample.called == (extra_columns == 0)
    torch.testing.assert_close(actual, F.interpolate(images, size, mode="bilinear"))


@pytest.mark.parametrize("options", [{}, {"stride": 2}, {"padding": 1}, {"groups": 2}])
@torch.no_grad()
def test_mode_keeps_the_values_of_pointwise_convolutions(options):
    layer = nn.Conv2d(8, 6, 1, **options)
    features = torch.rand(1, 8, 9, 7)
    with cpu_kernels.CpuKernelMode():
        actual = layer(features)
    torch.testing.assert_close(actual, layer(features))


@given(
    shape=st.tuples(st.integers(1, 3), st.integers(1, 5), st.sampled_from([6, 12, 18]), st.sampled_from([6, 12])),
    kernel_size=st.sampled_from([3, 5]),
    has_bias=st.booleans(),
)
def test_gradients_equal_those_of_the_direct_convolution(shape, kernel_size, has_bias):
    generator = torch.Generator().manual_seed(0)
    shapes = [shape, (4, shape[1], kernel_size, kernel_size), (4,)][: 2 + has_bias]
    inputs = [torch.randn(size, generator=generator, requires_grad=True) for size in shapes]
    output_gradient = torch.randn(shape[0], 4, *shape[2:], generator=generator)
    outputs = [
        WinogradConvolution.apply(*inputs[:2], inputs[2] if has_bias else None),
        F.conv2d(*inputs, padding=kernel_size // 2),
    ]
    results = [(output, *torch.autograd.grad(output, inputs, output_gradient)) for output in outputs]
    for actual, expected in zip(*results, strict=True):
        assert (actual - expected).norm() < 1e-3 * expected.norm()


@pytest.mark.parametrize(
    ("name", "side", "uses_winograd"), [("mdcn", 24, True), ("mrdn", 24, True), ("mdcn", 23, False)]
)
def test_mode_keeps_a_networks_gradients(name, side, uses_winograd, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(cpu_kernels, "MIN_TRAINING_PIXELS_PER_THREAD", 0)
    network = build_network(get_design(name) | {"blocks": 2, "width": 48}, scale=4, seed=0)
    lr = torch.rand(1, 3, side, side, generator=torch.Generator().manual_seed(0))

    def compute_gradient():
        gradients = torch.autograd.grad(network(lr).square().sum(), list(network.parameters()), materialize_grads=True)
        return torch.cat([gradient.flatten() for gradient in gradients])

    expected = compute_gradient()
    cpu_kernels._build_bilinear_kernel.cache_clear()
    with mock.patch.object(WinogradConvolution, "apply", wraps=WinogradConvolution.apply) as convolve:
        with torch.inference_mode(), cpu_kernels.CpuKernelMode():
            network(lr)  # Whatever inference caches must be usable in training.
        with cpu_kernels.CpuKernelMode():
            actual = compute_gradient()
    assert convolve.called == uses_winograd
    assert (actual - expected).norm() < 1e-4 * expected.norm()
