"""The `--device` option. torch is loaded only where a GPU is asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import psutil

from hopline.errors import InputError
from hopline.workers.runtime.memory import MIB

_ROUNDING_BYTES = 64 * MIB


def check_device(device: str) -> None:
    if device == "cpu":
        return
    import torch

    if not torch.cuda.is_available():
        cause = "finds no GPU" if torch.version.cuda else "was built without CUDA"
        raise InputError(
            f"--device cuda can't be used: torch {torch.__version__} {cause}. "
            "Use --device cpu, or a CUDA build of torch on a machine with an NVIDIA GPU."
        )


@cache
def start_device(device: str) -> int:
    """Start the GPU, and give the host memory that torch and the driver took for it.

    That depends on the build and the card, so it is measured. It is rounded up, so that a
    command's minimum memory doesn't move with every run.
    """
    before = _own_bytes()
    check_device(device)
    import torch

    ones = torch.ones(64, 64, device=device)
    (ones @ ones).cpu()
    return -(-max(_own_bytes() - before, 0) // _ROUNDING_BYTES) * _ROUNDING_BYTES


def _own_bytes() -> int:
    held = psutil.Process().memory_info()
    return int(held.rss - getattr(held, "shared", 0))  # only Linux tells what is mapped from files


@contextmanager
def device_memory(what: str) -> Iterator[None]:
    import torch

    try:
        yield
    except torch.OutOfMemoryError:
        raise InputError(f"The GPU has too little memory for {what}. Use --device cpu.") from None
