"""Sharing one panel's rows between threads, where there are fewer panels than cores."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import pairwise
from typing import TypeVar

S = TypeVar("S")
T = TypeVar("T")


def in_threads(work: Callable[[S], T], shares: Sequence[S]) -> list[T]:
    """Do `work` on all the shares at once, the first in this thread."""
    if len(shares) < 2:
        return [work(share) for share in shares]
    with ThreadPoolExecutor(len(shares) - 1) as pool:
        others = [pool.submit(copy_context().run, work, share) for share in shares[1:]]
        return [work(shares[0]), *(future.result() for future in others)]


def each_in_threads(work: Callable[[S], None], items: Sequence[S], threads: int) -> None:
    """`work` on every item. A thread takes the next item as soon as it is free."""
    waiting = iter(items)

    def drain(_: int) -> None:
        try:
            for item in waiting:
                work(item)
        finally:
            deque(waiting, 0)  # after a failure, this leaves the other threads none

    in_threads(drain, range(max(min(threads, len(items)), 1)))


def even_spans(items: int, count: int) -> list[slice]:
    cuts = sorted({items * number // count for number in range(count + 1)})
    return [slice(*ends) for ends in pairwise(cuts)]
