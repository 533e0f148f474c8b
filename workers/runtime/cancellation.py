"""Stopping work that nobody waits for. Neither Dask nor a thread pool can stop it from outside."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from contextvars import ContextVar

is_abandoned: ContextVar[Callable[[], bool]] = ContextVar("is_abandoned", default=lambda: False)
"""Set around each task or request: whether its result is no longer wanted."""


def checkpoint() -> None:
    """End the current work if it is abandoned. Long loops call this often."""
    if is_abandoned.get()():
        raise CancelledError
