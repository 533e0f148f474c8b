"""The stored list of each source."""

from typing import NamedTuple

import numpy as np

from hopline.storage.arrays.chunked import Array
from hopline.storage.backends.files import Files

LENGTH = 100
BLOCK_ROWS = 2048


class StoredLists(NamedTuple):
    """A row for each source, best first. A short list is padded with -1, whose score is 0."""

    items: Array
    scores: Array


def create_lists(files: Files, prefix: str, sources: int) -> StoredLists:
    """A chunk holds whole rows, so a lookup touches one."""
    shape, chunks = (sources, LENGTH), (max(min(sources, BLOCK_ROWS), 1), LENGTH)
    return StoredLists(
        Array.create(files, f"{prefix}/lists/items", shape, chunks, np.int32),
        Array.create(files, f"{prefix}/lists/scores", shape, chunks, np.float32),
    )


def open_lists(files: Files, prefix: str) -> StoredLists:
    arrays = (Array.open(files, f"{prefix}/lists/{name}") for name in StoredLists._fields)
    return StoredLists(*arrays)
