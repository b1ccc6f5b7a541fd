"""CUDA graph capture of a function."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor


class CudaGraphFunction[T]:
    """Captures `function` as a CUDA graph on the first call and replays it afterwards. CPU inputs call it directly.

    A small network's kernels take longer to launch than to run, and a graph launches them all at once. `function` must
    run the same operations on the same shapes in every call, and must not synchronize with the host. Every replay
    overwrites and returns the same output tensors.
    """

    def __init__(self, function: Callable[..., T]) -> None:
        self._function = function
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, *inputs: Tensor) -> T:
        if not inputs[0].is_cuda:
            return self._function(*inputs)
        if self._graph is None:
            self._graph = self._capture_graph(inputs)
        for static_input, tensor in zip(self._static_inputs, inputs, strict=True):
            static_input.copy_(tensor)
        self._graph.replay()
        return self._static_outputs

    def _capture_graph(self, inputs: tuple[Tensor, ...]) -> torch.cuda.CUDAGraph:
        self._static_inputs = [tensor.clone() for tensor in inputs]
        graph = torch.cuda.CUDAGraph()
        stream = torch.cuda.Stream(inputs[0].device)
        stream.wait_stream(torch.cuda.current_stream(inputs[0].device))
        with torch.cuda.stream(stream):  # Warm-up: cuDNN selects kernels and allocates on the first call.
            self._function(*self._static_inputs)
        # NCCL's watchdog thread calls CUDA during the capture, which the default error mode rejects.
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            self._static_outputs = self._function(*self._static_inputs)
        return graph
