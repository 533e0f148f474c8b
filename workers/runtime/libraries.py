"""The large libraries that only some work loads, and the memory that each then keeps."""

import sys
from collections.abc import Collection
from importlib import import_module
from typing import NamedTuple

from hopline.errors import InputError
from hopline.workers.runtime.memory import MIB


class LibraryError(InputError):
    """A library is missing from this install, or something that it needs is."""


class Library(NamedTuple):
    module: str
    loaded_bytes: int
    remedy: str = "Install Hopline again, with its dependencies."

    def load(self) -> None:
        try:
            import_module(self.module)
        except (ImportError, OSError) as error:
            raise LibraryError(f"Can't load {self.module} ({error}). {self.remedy}") from None


SCIPY_LINALG = Library("scipy.linalg", 16 * MIB)
TORCH = Library("torch", 136 * MIB)
TORCH_OPTIMIZERS = Library("torch._dynamo", 80 * MIB)
"""The compiler that torch.optim loads at its first use."""
PYG = Library("torch_geometric.nn", 96 * MIB)
LIGHTGBM = Library(
    "lightgbm",
    96 * MIB,
    "It needs OpenMP: `apt-get install libgomp1` on Debian or Ubuntu, or `brew install libomp` on "
    "macOS.",
)
"""With scikit-learn and pandas, which it imports where they are installed."""


def may_crash(modules: Collection[str]) -> bool:
    """On macOS the wheels of these two each load an OpenMP, and the threads of both can crash."""
    return sys.platform == "darwin" and TORCH.module in modules and LIGHTGBM.module in modules


def openmp_threads(cores: int) -> int:
    """For torch or LightGBM. Where both are loaded on macOS, one thread is the known way round."""
    return 1 if may_crash(sys.modules) else cores
