"""What Hopline needs of a place that holds files."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import IO, NamedTuple, Protocol, TypeAlias

from hopline._arrays import UInt8s

Bytes: TypeAlias = bytes | UInt8s


class FileInfo(NamedTuple):
    key: str
    size: int
    modified: float


class Files(Protocol):
    """Whole files under keys like `graphs/cora/1.json`. A reader sees all of a file or none.

    An instance pickles as its address, so a task can take one to another machine. Reading a key
    that doesn't exist raises FileNotFoundError.
    """

    def __hash__(self) -> int: ...

    def url(self, key: str) -> str:
        """The address at which other libraries can open `key`."""

    def read(self, key: str) -> UInt8s:
        """The file's bytes, read-only. They may count as memory, so don't hold many."""

    def map(self, key: str) -> UInt8s:
        """As `read`, but backed by a local file: any amount may be held."""

    def read_range(self, key: str, start: int, stop: int) -> UInt8s:
        """Bytes `start` to `stop` of the file, read-only."""

    def create(self, key: str, *buffers: Bytes) -> bool:
        """Write the buffers end to end, unless `key` exists. True if this call wrote it."""

    def replace(self, key: str, content: bytes) -> None:
        """Write `content` in place of whatever `key` held."""

    def writer(self, key: str) -> AbstractContextManager[IO[bytes]]:
        """As `replace`, for a file of any size. It appears when the block ends without error."""

    def copy(self, source: str, target: str) -> None:
        """Make `target` a copy of `source`, unless it exists."""

    def exists(self, key: str) -> bool: ...

    def children(self, prefix: str) -> list[str]:
        """The sorted names of the files and folders directly under `prefix`."""

    def walk(self, prefix: str) -> Iterator[FileInfo]:
        """Every file at any depth under `prefix`."""

    def remove(self, prefix: str) -> None:
        """Delete a file, or all under a prefix. It is no error if nothing is there."""

    def sync(self, prefix: str) -> None:
        """Return once a file, or all under a prefix, would survive a loss of power."""

    def stamp(self, prefix: str) -> int | None:
        """A value that changes with the files directly under `prefix`, where one is free to get."""

    def is_read_only(self) -> bool:
        """Whether it is known, without trying, that this process can't write."""

    def free_bytes(self) -> int | None:
        """The space that is left, where that can be known."""


def as_buffers(pieces: Iterable[Bytes]) -> Iterator[bytes | memoryview]:
    return (piece if isinstance(piece, bytes) else piece.data for piece in pieces)


def copy_all(files: Files, source: str, target: str) -> None:
    """Copy every file under the prefix `source` to the same place under `target`."""
    for file in files.walk(source):
        files.copy(file.key, target + file.key.removeprefix(source))
