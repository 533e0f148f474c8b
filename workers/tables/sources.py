"""Input files: what an address stands for, and the one place where they are opened."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import xxhash

from hopline.errors import InputError, UnavailableError
from hopline.storage.files import Files

readable: ContextVar[Callable[[str], None]] = ContextVar("readable", default=lambda address: None)
"""Called on an address before it is listed, and on each file before it is opened. May raise."""

_S3 = "s3://"
_S3_RETRIES = 10
"""The waits double from 25 ms, so they last about as long as the store's."""
_S3_AWAY = re.compile(
    r"AWS Error (NETWORK_CONNECTION|REQUEST_TIMEOUT|INTERNAL_FAILURE|SERVICE_UNAVAILABLE|SLOW_DOWN"
    r"|THROTTLING|UNKNOWN \(HTTP status (5|429))"
)
_WILDCARD = re.compile(r"[*?[]")


@dataclass(frozen=True)
class Source:
    """One input file. It pickles as addresses, so a task can take it to another machine."""

    address: str
    name: str
    """Its path below the folder or the glob that was given, or else its file name."""
    staged: tuple[Files, str] | None = None

    @contextmanager
    def open(self) -> Iterator[pa.NativeFile]:
        try:
            if self.staged:
                files, key = self.staged
                file = pa.BufferReader(files.map(key))
            elif self.address.startswith(_S3):
                with _s3_failures(self.address):
                    file = _s3().open_input_file(self.address.removeprefix(_S3))
            else:
                file = pa.OSFile(self.address)
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(f"Can't open {self.address}: {error}") from None
        with file, _s3_failures(self.address):
            yield file

    @contextmanager
    def stream(self) -> Iterator[pa.NativeFile]:
        """The content, unpacked if it is gzipped."""
        with self.open() as file:
            packed = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            try:
                yield pa.CompressedInputStream(file, "gzip") if packed else file
            except OSError as error:
                if not packed or error.errno:
                    raise
                raise self.damaged("gzip", error) from None

    def damaged(self, kind: str, error: object) -> InputError:
        reason = " ".join(str(error).split())[:200]
        return InputError(
            f"{self.address} can't be read as {kind} ({reason}). Export or download it again."
        )

    def digest(self) -> str:
        """Changes whenever the content does."""
        with self.open() as file:
            if tag := self.address.startswith(_S3) and file.metadata().get("ETag"):
                return repr(tag)
            digest, buffer = xxhash.xxh3_128(), memoryview(bytearray(1 << 20))
            while size := file.readinto(buffer):
                digest.update(buffer[:size])
            return digest.hexdigest()

    def stage(self, files: Files, key: str) -> Self:
        """Copy a local file to where workers on other machines can read it."""
        if self.address.startswith(_S3):
            return self
        with self.open() as file, pa.memory_map(self.address) as mapped:
            content = mapped.read_buffer() if file.size() else b""
            files.create(key, np.frombuffer(content, np.uint8))
        return replace(self, staged=(files, key))


def source_files(address: str) -> list[str]:
    """The files that a file, a folder or a glob stands for."""
    return [source.address for source in find_sources(address)]


def find_sources(address: str) -> list[Source]:
    """As `source_files`, in the order of their names. Those that start with . or _ are no data."""
    if "://" in address and not address.startswith(_S3):
        raise InputError(f"Can't read from {address.split('://')[0]}://. Give a path, or s3://.")
    if not address or not address.isprintable():
        raise InputError(f"{address[:200]!r} is not a path. Check its spelling.")
    root, paths = (_list_s3 if address.startswith(_S3) else _list_local)(address)
    sources = []
    for path in sorted(paths):
        name = path.removeprefix(root).lstrip("/") or path.rpartition("/")[2]
        if path == root or not any(_is_hidden(part) for part in name.split("/")):
            readable.get()(path)
            sources.append(Source(path, name))
    if not sources:
        raise InputError(f"There is no file at {address}. Check the path.")
    return sources


def _is_hidden(part: str) -> bool:
    return part.startswith((".", "_")) and "=" not in part and part != ".."


def _glob_root(pattern: str) -> str:
    return "".join(_WILDCARD.split(pattern)[0].rpartition("/")[:2])


def _list_local(address: str) -> tuple[str, list[str]]:
    address = os.path.expanduser(address)  # noqa: PTH111 - a Path would respell the address
    readable.get()(address)
    if not os.path.exists(address) and _WILDCARD.search(address):  # noqa: PTH110 - never raises
        root, found = _glob_root(address), glob.glob(address, recursive=True)  # noqa: PTH207
    else:
        root, found = address, [address]
    below = (f"{top.rstrip('/')}/{name}" for path in found for top, name in _walk(path))
    return root, [path for path in {*found, *below} if os.path.isfile(path)]  # noqa: PTH113


def _walk(folder: str) -> Iterator[tuple[str, str]]:
    def refuse(error: OSError) -> None:
        if isinstance(error, PermissionError):
            raise InputError(f"Can't list {error.filename}: {error.strerror}.")

    for top, folders, names in os.walk(folder, onerror=refuse):
        for link in (Path(top, name) for name in folders if not _is_hidden(name)):
            if link.is_symlink():
                raise InputError(f"{link} is a link to a folder. Reach its files with a glob.")
        yield from ((top, name) for name in names)


def _list_s3(address: str) -> tuple[str, list[str]]:
    from pyarrow import fs

    readable.get()(address)
    path, s3 = address.removeprefix(_S3).rstrip("/"), _s3()
    root = _glob_root(path) if _WILDCARD.search(path) else path
    try:
        with _s3_failures(address):
            if root == path and s3.get_file_info(path).is_file:
                return _S3 + path, [_S3 + path]
            found = s3.get_file_info(fs.FileSelector(root, allow_not_found=True, recursive=True))
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(
            f"Can't list {address}: {error}. Check the address and the AWS_ variables."
        ) from None
    pattern = path.split("/")
    matches = (file.path for file in found if file.is_file)
    return _S3 + root, [_S3 + key for key in matches if _matches(key.split("/"), pattern)]


def _matches(parts: list[str], pattern: list[str]) -> bool:
    """Whether a glob matches a path, or a folder above it."""
    reached = {0}
    for step in pattern:
        if step == "**":
            reached = set(range(min(reached, default=len(parts)), len(parts)))
        else:
            reached = {at + 1 for at in reached if at < len(parts) and fnmatchcase(parts[at], step)}
    return bool(reached)


@contextmanager
def _s3_failures(address: str) -> Iterator[None]:
    """Name a failed request as the cause, even where a reader took it for a damaged file."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause and not (isinstance(cause, OSError) and "AWS Error" in str(cause)):
            cause = cause.__context__
        if cause is None:
            raise
        if _S3_AWAY.search(str(cause)):
            raise UnavailableError(f"Can't reach {address}: {cause}") from None
        raise InputError(
            f"Can't read {address}: {cause}. Check the address and the AWS_ variables."
        ) from None


def _s3() -> Any:
    from pyarrow import fs

    return fs.S3FileSystem(
        region=os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION", "us-east-1"),
        endpoint_override=os.environ.get("AWS_ENDPOINT_URL"),
        retry_strategy=fs.AwsDefaultS3RetryStrategy(_S3_RETRIES),
    )
