"""A store on S3 for a process that must go on answering from some files while S3 is away."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from hopline._arrays import UInt8s
from hopline.storage.backends.s3 import S3Files

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class KeptFiles(S3Files):
    """Only for files that never change. Threads may share one once `keeping` has ended."""

    _kept: dict[tuple[str, str], Any] = field(default_factory=dict)
    _keeping: list[bool] = field(default_factory=list)

    @contextmanager
    def keeping(self) -> Iterator[None]:
        """What is asked of S3 inside the block is never asked again."""
        self._keeping.append(True)
        try:
            yield
        finally:
            self._keeping.pop()

    def read(self, key: str) -> UInt8s:
        """What is kept is mapped, so that it takes no memory."""
        return self.map(key) if self._keeping or ("map", key) in self._kept else super().read(key)

    def map(self, key: str) -> UInt8s:
        return self._once(super().map, key)

    def exists(self, key: str) -> bool:
        return self._once(super().exists, key)

    def children(self, prefix: str) -> list[str]:
        return self._once(super().children, prefix)

    def _once(self, ask: Callable[[str], T], key: str) -> T:
        question = ask.__name__, key
        answer: T = self._kept[question] if question in self._kept else ask(key)
        if self._keeping:
            self._kept[question] = answer
        return answer
