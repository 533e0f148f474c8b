"""What is known of a table before its files are opened."""

from dataclasses import dataclass
from typing import Protocol

from hopline.specs.columns import Quote, ShortRows
from hopline.storage.arrays.ids import IdIndex


class ReadOptions(Protocol):
    """The user's options that bear on parsing. A spec has them under these names."""

    @property
    def encoding(self) -> str: ...

    @property
    def no_header(self) -> bool: ...

    @property
    def quote(self) -> Quote | None: ...

    @property
    def short_rows(self) -> ShortRows: ...

    @property
    def id_column(self) -> str: ...

    @property
    def source_column(self) -> str: ...

    @property
    def target_column(self) -> str: ...

    @property
    def weight_column(self) -> str: ...

    def is_default(self, option: str) -> bool: ...


@dataclass(frozen=True)
class Expected:
    """What a table is for, which helps to find its header."""

    spec: ReadOptions
    pairs: bool
    """Whether each row pairs a source id with a target id. If not, it has one id of its own."""
    ids: IdIndex | None = None
    """The ids that pairs are known to use."""
    more_ids: bool = False
    """Whether pairs may also use others."""
    title: str = "a table"
    """What a progress bar calls it."""
    directed: bool = False
    """Whether a pair's order matters, so that a symmetric matrix must give both orders."""
