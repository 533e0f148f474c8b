"""A stored array as the zarr library's, for users. Hopline's own work maps the chunks instead."""

import asyncio
import json
from typing import Any

import zarr
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, Store
from zarr.storage import LocalStore, ObjectStore, WrapperStore

from hopline.errors import DamagedStoreError
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.halves import HalfArray
from hopline.storage.backends.s3 import S3Files
from hopline.storage.backends.s3_client import s3_client


class _WholeStore(WrapperStore[Store]):
    """Zarr would read a missing chunk as zeros."""

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer:
        if (found := await super().get(key, prototype, byte_range)) is None:
            raise DamagedStoreError(
                f"The store's file {key} is missing. Restore it from a backup, or delete the "
                "graph that it belongs to and compute that again."
            )
        return found


class _ScaledStore(_WholeStore):
    """Shows a half matrix as float32, with its scales multiplied in."""

    def __init__(self, store: Store, array: HalfArray) -> None:
        super().__init__(store)
        self._array = array

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer:
        name = key.rpartition("/")[2]
        if name != "zarr.json":
            index = tuple(map(int, name.split(".")[1:]))
            chunk = await asyncio.to_thread(self._array.read_chunk, index)
            return prototype.buffer.from_bytes(chunk.tobytes())
        metadata = json.loads((await super().get(key, prototype)).to_bytes())
        metadata |= {"data_type": "float32", "codecs": metadata["codecs"][:1]}
        return prototype.buffer.from_bytes(json.dumps(metadata).encode())


def _is_scaled(array: HalfArray) -> bool:
    return any((array.panel_scales(panel) != 1).any() for panel in range(array.grid[1]))


def as_zarr(array: Array) -> "zarr.Array[Any]":
    """It is read-only, reads a chunk only when it is indexed, and gives the true values."""
    store: Store
    files = array.files
    if isinstance(files, S3Files):
        with s3_client(files.bucket, array.url) as client:
            store, path = ObjectStore(client, read_only=True), files.prefix + array.key
    else:
        store, path = LocalStore(files.url(""), read_only=True), array.key
    if isinstance(array, HalfArray) and _is_scaled(array):
        store = _ScaledStore(store, array)
    else:
        store = _WholeStore(store)
    return zarr.open_array(store, path=path, mode="r", zarr_format=3)
