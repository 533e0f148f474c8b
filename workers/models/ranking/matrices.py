"""Storing a sparse matrix that comes in runs of rows, and is never whole in memory."""

from collections.abc import Iterable, Sequence

import numpy as np

from hopline.storage.arrays.chunked import load, save, save_stream
from hopline.storage.arrays.csr import Csr
from hopline.storage.backends.files import Files
from hopline.workers.runtime.context import Context


def save_part(files: Files, prefix: str, rows: Csr) -> None:
    for name, values in zip(Csr._fields, rows, strict=True):
        save(files, f"{prefix}/{name}", np.asarray(values))


def join_parts(files: Files, prefix: str, parts: Sequence[str]) -> None:
    """Store the rows of the parts, end to end."""
    lengths = [np.diff(load(files, f"{part}/indptr")) for part in parts]
    indptr = np.concatenate([[0], *lengths]).cumsum()
    save(files, f"{prefix}/indptr", indptr)
    for name, dtype in (("indices", np.int32), ("weights", np.float32)):
        pieces = (load(files, f"{part}/{name}") for part in parts)
        save_stream(files, f"{prefix}/{name}", (int(indptr[-1]),), dtype, pieces)


def save_rows(context: Context, prefix: str, runs: Iterable[Csr]) -> None:
    files, parts = context.store.files, list[str]()
    with context.store.scratch() as scratch:
        for rows in runs:
            parts.append(f"{scratch}/{len(parts)}")
            save_part(files, parts[-1], rows)
        join_parts(files, prefix, parts)
