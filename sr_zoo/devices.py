"""Device and precision selection, and the opt-in allocator configuration."""

from __future__ import annotations

__lazy_modules__ = ["torch"]

import ctypes
import platform
from typing import get_args

import torch

from sr_zoo.typing import Precision
from sr_zoo.validation import check_choice

# Parameter numbers of glibc's `mallopt`, from <malloc.h>.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_INT_MAX = 2**31 - 1

TRAINING_RETAINED_MEGABYTES = 2048
"""For `configure_allocator`: every training step allocates again what the previous one freed."""


def resolve_device(device: str | torch.device) -> torch.device:
    """Return the torch device for `device`. `"auto"` selects CUDA if it is available, else the CPU.

    Raises:
        ValueError: `device` is not a device name, or this machine has no such device.
    """
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        resolved = torch.device(device)
    except RuntimeError:
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', got {device!r}") from None
    if resolved.type == "cpu":
        return resolved
    accelerator = torch.accelerator.current_accelerator()
    has_type = accelerator is not None and accelerator.type == resolved.type
    device_count = torch.accelerator.device_count() if has_type else 0
    if (resolved.index or 0) >= device_count:
        raise ValueError(
            f"device={str(device)!r} is not available: torch finds {device_count} {resolved.type} devices; "
            "use 'auto' or 'cpu'"
        )
    return resolved


def resolve_precision(precision: Precision, device: torch.device) -> Precision:
    """Replace `"auto"` with bfloat16 if `device` implements it natively, else with float32.

    Emulated bfloat16 is slower than float32. float16 is not offered, since activations can overflow it.

    Raises:
        ValueError: `precision` is not a `Precision`.
    """
    check_choice("precision", precision, get_args(Precision.__value__))
    if precision != "auto":
        return precision
    if device.type == "cuda":
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_bfloat16 = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return "bfloat16" if has_bfloat16 else "float32"


def autocast(precision: Precision, device: torch.device) -> torch.autocast:
    """Return the context manager that runs operations on `device` in `precision`."""
    enabled = resolve_precision(precision, device) == "bfloat16"
    # CUDA graph capture does not support autocast's weight cache.
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled, cache_enabled=False)


def describe_device(device: torch.device) -> str:
    """Return the accelerator's name, or the CPU's architecture, instruction set and thread count."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type != "cpu":
        return device.type
    return f"{platform.machine()} CPU ({torch.backends.cpu.get_cpu_capability()}), {torch.get_num_threads()} threads"


def configure_allocator(retained_megabytes: int = 512) -> None:
    """Make glibc keep up to `retained_megabytes` of freed memory, which saves the page faults of reallocating it.

    The setting applies to the whole process, so the library never calls this function; the `sr-region` command does.
    It has no effect with another C library.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, min(retained_megabytes << 20, _INT_MAX))
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
