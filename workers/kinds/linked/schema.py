"""All that is learnt of linked tables. It is stored, and a newer graph for a model takes it whole.

Nothing in it depends on a row that is later than the last training row, but that such rows may
show a column to be a running total, which is then left out.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from operator import not_
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from hopline.specs.columns import DateOrder
from hopline.storage.backends.files import Files
from hopline.storage.graphs.description import InputType
from hopline.storage.graphs.question import BACKTEST
from hopline.storage.records import Record, RecordFile
from hopline.workers.tables.encoders.categories import CategoryEncoder
from hopline.workers.tables.encoders.fitted import ColumnEncoder
from hopline.workers.tables.encoders.numbers import ScalarEncoder
from hopline.workers.tables.encoders.random import RandomEncoder
from hopline.workers.tables.times import NEVER, Times

AS_STORED, IS_MISSING = -1, -2
"""The codes of a feature that is no category's."""

MEASURE_WIDTH = 3

AnyEncoder = ColumnEncoder | RandomEncoder

TableEncoders = dict[str, list[AnyEncoder]]
TimeUnit = Literal["D", "M", "Y"]
"""Days, months and years, as NumPy names them."""


def tables_prefix(data: str) -> str:
    """A question's examples are a graph on the tables of the folder above."""
    return data.removesuffix(f"/{BACKTEST}")


class Link(Record):
    """A column of `table` that holds ids of `target`."""

    table: str
    column: str
    target: str
    unique: bool = False
    """Whether no two rows led to the same row."""
    sometimes_empty: bool = False


@dataclass(frozen=True)
class RowFeature:
    """One feature of a table's rows, and how it is read from the stored values."""

    name: str
    source: int
    """The stored column."""
    code: int
    """AS_STORED, IS_MISSING, or the code of the category that it is 1 for."""
    encoder: AnyEncoder

    @property
    def kind(self) -> Literal["number", "flag", "other"]:
        if self.code == IS_MISSING:
            return "flag"
        return "number" if isinstance(self.encoder, ScalarEncoder) else "other"


class Measure(Record):
    """A number that a question reads of each row. It is no feature. See `ingest/measures.py`."""

    sql: str
    types: dict[str, InputType] = {}
    """Of the columns that it reads."""


class TableSchema(Record):
    name: str
    from_links: bool = False
    """Whether it has no file, and its rows are the ids that links hold."""
    indexed: bool = False
    """Whether its ids can be looked up, as those of a table that is linked to or predicted."""
    id_column: str | None = None
    time_column: str | None = None
    time_link: str | None = None
    time_order: DateOrder | None = None
    delay: int = Field(default=0, exclude_if=not_)
    """The microseconds after its time at which a row becomes known, if there is no `unit`."""
    unit: TimeUnit | None = Field(default=None, exclude_if=not_)
    """That of its times, where they are coarse and no delay was given."""
    encoders: list[Annotated[AnyEncoder, Field(discriminator="type")]] = []
    encodes_ids: bool = False
    """Whether its one encoder reads the ids, since it has no columns."""
    left_out: dict[str, str] = Field(default={}, exclude_if=not_)
    """The columns that would leak, each with the reason."""
    measures: list[Measure] = Field(default=[], exclude_if=not_)

    @property
    def timed(self) -> bool:
        return bool(self.time_column or self.time_link)

    def known(self, times: Times) -> Times:
        """When its rows with these times become known. A hop sees those known by its cutoff."""
        if self.unit:
            periods = times.astype("datetime64[us]").astype(f"datetime64[{self.unit}]")
            ends = (periods + 1).astype("datetime64[us]").astype(np.int64)
            return np.where(times == NEVER, NEVER, ends)
        return np.where(times == NEVER, NEVER, times + self.delay) if self.delay else times

    def joinable(self, times: Times) -> Times:
        """When anything first sees them. A join doesn't wait for the day of its row to end."""
        exempt = self.indexed and self.unit == "D" and not self.time_link
        return times if exempt else self.known(times)

    def spans(self) -> Iterator[tuple[AnyEncoder, slice]]:
        """Each encoder, and its stored columns. A number is kept as given, a category as a code."""
        start = 0
        for encoder in self.encoders:
            width = 1 if isinstance(encoder, CategoryEncoder) else len(encoder.value_names())
            yield encoder, slice(start, start + width)
            start += width

    def column_spans(self) -> list[tuple[AnyEncoder, slice]]:
        """Those of the columns of its files that have anything stored."""
        stored = [(encoder, span) for encoder, span in self.spans() if span.start < span.stop]
        return [] if self.encodes_ids else stored

    @property
    def column_encoders(self) -> list[AnyEncoder]:
        return [] if self.encodes_ids else self.encoders

    def measure_span(self, place: int) -> slice:
        start = max((span.stop for _, span in self.spans()), default=0) + MEASURE_WIDTH * place
        return slice(start, start + MEASURE_WIDTH)

    @cached_property
    def stored_width(self) -> int:
        return int(self.measure_span(len(self.measures)).start)

    @cached_property
    def features(self) -> list[RowFeature]:
        found = []
        for encoder, span in self.spans():
            coded = isinstance(encoder, CategoryEncoder)
            for at, name in enumerate(encoder.value_names()):
                source, code = (span.start, at) if coded else (span.start + at, AS_STORED)
                found.append(RowFeature(name, source, code, encoder))
            if encoder.missing and span.stop > span.start:
                found.append(RowFeature(encoder.names[-1], span.start, IS_MISSING, encoder))
        return found


class Schema(RecordFile):
    FILE = "schema.json"

    predict: str
    tables: dict[str, TableSchema]
    """A table's place here is the number of its folder."""
    links: list[Link]
    """A link's place here is its number."""
    scaled: bool = True
    """False under `--scale none`."""
    training_rows: int = 0
    """The predicted rows up to the last training row, from which the default width follows."""
    asks: bool = Field(default=False, exclude_if=not_)
    """Whether the predicted rows are the entities of a question."""

    @classmethod
    def load(cls, files: Files, data: str) -> Self:
        return super().load(files, tables_prefix(data))

    @property
    def predicted(self) -> TableSchema:
        return self.tables[self.predict]

    @property
    def own_cutoffs(self) -> bool:
        """Whether a predicted row's time is its cutoff. An entity's is only when it came."""
        return self.predicted.timed and not self.asks

    def links_from(self, table: str) -> list[int]:
        return [number for number, link in enumerate(self.links) if link.table == table]

    def links_to(self, table: str) -> list[int]:
        return [number for number, link in enumerate(self.links) if link.target == table]

    def source(self, link: int) -> TableSchema:
        """The table whose column the link is."""
        return self.tables[self.links[link].table]

    def target(self, link: int) -> TableSchema:
        return self.tables[self.links[link].target]

    def time_link_of(self, table: str) -> int:
        """The number of the link that gives a table its times."""
        column = self.tables[table].time_link
        return next(at for at in self.links_from(table) if self.links[at].column == column)

    def in_time_order(self) -> list[TableSchema]:
        """The tables, each after the one that it takes its times from."""

        def steps(table: TableSchema) -> int:
            return 1 + steps(self.target(self.time_link_of(table.name))) if table.time_link else 0

        return sorted(self.tables.values(), key=steps)

    def table_key(self, table: str) -> str:
        """Where its arrays lie, under a graph's data. A table's name may hold any character."""
        return f"tables/{[*self.tables].index(table)}"
