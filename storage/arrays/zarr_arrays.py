"""A stored array as the zarr library's, for users. Hopline's own work maps the chunks instead."""

from typing import Any

import zarr
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, Store
from zarr.storage import LocalStore, ObjectStore, WrapperStore

from hopline.errors import DamagedStoreError
from hopline.storage.arrays.chunked import Array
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


def as_zarr(array: Array) -> "zarr.Array[Any]":
    """It is read-only, and reads a chunk only when it is indexed."""
    store: Store
    files = array.files
    if isinstance(files, S3Files):
        with s3_client(files.bucket, array.url) as client:
            store, path = ObjectStore(client, read_only=True), files.prefix + array.key
    else:
        store, path = LocalStore(files.url(""), read_only=True), array.key
    return zarr.open_array(_WholeStore(store), path=path, mode="r", zarr_format=3)
