"""Hopline: a prediction for every node of a large graph."""

from typing import TYPE_CHECKING, Any

from hopline._version import __version__ as __version__
from hopline.errors import (
    DamagedStoreError,
    HoplineError,
    InputError,
    NotFoundError,
    UnavailableError,
)

if TYPE_CHECKING:
    from hopline._api.client import Client
    from hopline._api.in_memory import Operator, propagate
    from hopline._api.session import open

__all__ = [
    "Client",
    "DamagedStoreError",
    "HoplineError",
    "InputError",
    "NotFoundError",
    "Operator",
    "UnavailableError",
    "open",
    "propagate",
]


def __getattr__(name: str) -> Any:
    """Load the API on first use, so that `import hopline` and `hopline --help` are quick."""
    if name == "Client":
        from hopline._api.client import Client

        return Client
    if name == "open":
        from hopline._api.session import open

        return open
    if name in ("Operator", "propagate"):
        from hopline._api import in_memory

        return getattr(in_memory, name)
    raise AttributeError(f"module 'hopline' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
