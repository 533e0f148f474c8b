"""The large libraries that only some work loads, and the memory that each then keeps."""

from collections.abc import Callable
from typing import NamedTuple

from hopline.workers.runtime.memory import MIB


class Library(NamedTuple):
    loaded_bytes: int
    load: Callable[[], None]


def _load_torch() -> None:
    import torch  # noqa: F401


def _load_torch_optimizers() -> None:
    import torch._dynamo  # noqa: F401 - torch.optim loads this compiler at its first use


def _load_pyg() -> None:
    import torch_geometric.nn  # noqa: F401


def _load_scipy_linalg() -> None:
    import scipy.linalg  # noqa: F401


def _load_lightgbm() -> None:
    import lightgbm  # noqa: F401


SCIPY_LINALG = Library(16 * MIB, _load_scipy_linalg)
TORCH = Library(136 * MIB, _load_torch)
TORCH_OPTIMIZERS = Library(80 * MIB, _load_torch_optimizers)
PYG = Library(96 * MIB, _load_pyg)
LIGHTGBM = Library(96 * MIB, _load_lightgbm)
"""With scikit-learn and pandas, which it imports where they are installed."""
