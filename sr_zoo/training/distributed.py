"""Collective operations among the processes that `torchrun` started. In a single process they do nothing."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist

from sr_zoo.devices import resolve_device


@contextmanager
def join_process_group(device_name: str) -> Iterator[torch.device]:
    """Join the process group, if there is one, and yield this process's device."""
    device = resolve_device(device_name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield device
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    try:
        yield device
    finally:
        dist.destroy_process_group()


def get_rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def get_world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def broadcast_object[T](value: T) -> T:
    """Return the `value` of rank 0."""
    objects = [value]
    if dist.is_initialized():
        dist.broadcast_object_list(objects)
    return objects[0]


def average_gradients(parameters: Iterable[torch.Tensor]) -> None:
    """Replace each gradient with its mean over the processes, in one all-reduce."""
    if not dist.is_initialized():
        return
    gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
    flat_sums = torch.cat([gradient.flatten() for gradient in gradients])
    dist.all_reduce(flat_sums)
    sums = flat_sums.split([gradient.numel() for gradient in gradients])
    for gradient, gradient_sum in zip(gradients, sums, strict=True):
        gradient.copy_(gradient_sum.view_as(gradient) / get_world_size())
