"""The stored filters of one set of known edges.

R has the strength of each pair, and S = (D + 1)^-1/2 R (D + 1)^-1/2 is R scaled by the sums of its
rows and columns. The 1 keeps a few nodes that know only each other from leading the spectrum.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np
from pydantic import BaseModel

from hopline._arrays import Float32s, Int8s, Int32s
from hopline.storage.arrays.chunked import damaged, load
from hopline.storage.arrays.csr import Csr
from hopline.storage.backends.files import Files
from hopline.workers.models.ranking.edges import Selection
from hopline.workers.models.ranking.pasts import Units

R = TypeVar("R", bound=BaseModel)

NEIGHBOURS = 256
DAMPING = 0.4
"""The power of its size by which a popular target says less about a source's taste."""
MOST_STEPS = 512
"""The most entries of one row of S that a walk follows."""


class Description(BaseModel, frozen=True, ser_json_inf_nan="strings"):
    known: Selection
    units: Units
    statistics: list[str]
    has_extra: bool


class Vectors(NamedTuple):
    """A row of bytes for each target, and the factor that restores it."""

    steps: Int8s
    scales: Float32s

    @classmethod
    def load(cls, files: Files, prefix: str) -> Self:
        return cls(load(files, f"{prefix}/steps"), load(files, f"{prefix}/scales"))


class Content(NamedTuple):
    """The targets' features as vectors of length 1, and each one's nearest by their cosine."""

    vectors: Vectors
    nearest: Csr


@dataclass(frozen=True)
class Filters:
    description: Description
    forward: Csr
    """S."""
    backward: Csr
    """Its transpose."""
    neighbours: Csr
    """The greatest entries of each row of S^T S, without the diagonal."""
    frequencies: Vectors
    """The leading eigenvectors of S^T S."""
    sizes: Float32s
    """D + 1, for the targets."""
    source_sizes: Float32s
    squares: Float32s
    """The diagonal of S^T S."""
    statistics: dict[str, Float32s]
    """A value for each target, such as its number of sources."""
    popular: Int32s
    """The targets that have a source, the best sellers first."""
    content: Content | None
    extra: Float32s | None

    @classmethod
    def load(cls, files: Files, prefix: str, content: str | None) -> Self:
        description = read_record(files, f"{prefix}/filters.json", Description)
        statistics = load(files, f"{prefix}/statistics")
        return cls(
            description,
            load_csr(files, f"{prefix}/forward"),
            load_csr(files, f"{prefix}/backward"),
            load_csr(files, f"{prefix}/neighbours"),
            Vectors.load(files, f"{prefix}/frequencies"),
            load(files, f"{prefix}/sizes"),
            load(files, f"{prefix}/source_sizes"),
            load(files, f"{prefix}/squares"),
            dict(zip(description.statistics, statistics, strict=True)),
            load(files, f"{prefix}/popular"),
            Content(Vectors.load(files, content), load_csr(files, content)) if content else None,
            load(files, f"{prefix}/extra") if description.has_extra else None,
        )

    @cached_property
    def dampers(self) -> Float32s:
        return self.sizes**DAMPING

    @property
    def popularity(self) -> Float32s:
        return popularity(self.statistics)


def popularity(statistics: dict[str, Float32s]) -> Float32s:
    """Each target's sources, as a share of the best seller's. With times they fade."""
    return statistics.get("recent_popularity", statistics["popularity"])


def load_csr(files: Files, prefix: str) -> Csr:
    return Csr(*(load(files, f"{prefix}/{name}") for name in Csr._fields))


def read_record(files: Files, key: str, record: type[R]) -> R:
    try:
        return record.model_validate_json(files.read(key).tobytes())
    except (FileNotFoundError, ValueError):
        raise damaged(files, key, "is missing or unreadable") from None


def alone(rows: Int32s) -> Csr:
    """A row for each, with itself as the only entry. A negative one has none."""
    known = rows >= 0
    indptr = np.concatenate([[0], known.cumsum()])
    return Csr(indptr, rows[known], np.ones(indptr[-1], np.float32))


def from_lists(columns: Int32s, values: Float32s) -> Csr:
    """Lists that are padded with -1, as a sparse matrix."""
    kept = columns >= 0
    return Csr(np.concatenate([[0], kept.sum(1).cumsum()]), columns[kept], values[kept])
