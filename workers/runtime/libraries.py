"""The large libraries that only some work loads, and the memory that each then keeps."""

from importlib import import_module
from typing import NamedTuple

from hopline.workers.runtime.memory import MIB


class Library(NamedTuple):
    module: str
    loaded_bytes: int

    def load(self) -> None:
        import_module(self.module)


SCIPY_LINALG = Library("scipy.linalg", 16 * MIB)
TORCH = Library("torch", 136 * MIB)
TORCH_OPTIMIZERS = Library("torch._dynamo", 80 * MIB)
"""The compiler that torch.optim loads at its first use."""
PYG = Library("torch_geometric.nn", 96 * MIB)
LIGHTGBM = Library("lightgbm", 96 * MIB)
"""With scikit-learn and pandas, which it imports where they are installed."""
