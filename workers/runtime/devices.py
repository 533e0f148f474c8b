"""The `--device` option. torch is loaded only where a GPU is asked for."""

from collections.abc import Iterator
from contextlib import contextmanager

from hopline.errors import InputError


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


@contextmanager
def device_memory(what: str) -> Iterator[None]:
    import torch

    try:
        yield
    except torch.OutOfMemoryError:
        raise InputError(f"The GPU has too little memory for {what}. Use --device cpu.") from None
