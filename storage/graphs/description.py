"""What a graph's manifest says of its columns, labels, tables and links.

Code decides from these records. The manifest's `report` repeats them for people.
"""

from operator import not_
from typing import Any, Literal

from pydantic import Field

from hopline.specs.columns import DateOrder, Decimal
from hopline.storage.records import Record

Role = Literal[
    "id", "label", "split", "mask", "group", "part", "source", "target", "weight", "time", "link",
    "feature", "ignored",
]  # fmt: skip
LabelType = Literal["category", "tags", "number", "vector"]
SplitBy = Literal["column", "time", "chance"]


class InputType(Record):
    """How `derive` and `where` read a column."""

    sql: str
    """DuckDB's name for its type."""
    decimal: Decimal | None = None
    order: DateOrder | None = None


class ColumnRecord(Record):
    table: str
    name: str
    role: Role
    type: str | None = None
    """Only a feature column has this, and the fields below."""
    width: int = 0
    missing: int | None = Field(default=None, exclude_if=lambda count: count is None)
    """The rows that have no value."""
    pooled: int | None = Field(default=None, exclude_if=lambda count: count is None)
    """The categories or tags that share one feature."""
    unseen_values: list[str] = Field(default=[], exclude_if=not_)
    """A few that the model's encoder doesn't have."""
    respelled: int = Field(default=0, exclude_if=not_)
    """The values that were taken for a commoner spelling."""
    left_out: str | None = Field(default=None, exclude_if=not_)
    """Why a column that would leak is ignored."""
    read_as: InputType | None = Field(default=None, exclude_if=not_)
    """Only a column that an expression reads has this."""


class LabelRecord(Record):
    type: LabelType | None = None
    """What the labels look like. A task may still read them in another way."""
    decimal: Decimal | None = None
    """The decimal mark of their file, where that is known."""
    classes: int = 0
    commonest: list[str] = []
    """The names of the classes, or of the largest if they are many."""


class TableRecord(Record):
    name: str
    rows: int
    dropped: int
    """Further rows that have no time. They are stored, and nothing sees them."""
    from_links: bool
    features: int
    time_column: str | None
    time_link: str | None
    first: str | None
    last: str | None


class LinkRecord(Record):
    table: str
    column: str
    to: str
    matched: int
    empty: int
    unknown: int


class EntityRecord(Record):
    """What several labelled nodes may be about, as visits are about a patient."""

    name: str
    share_split: bool = False
    """Whether a seeded split keeps the nodes of one entity together."""
    needs_horizon: bool = False
    """Whether Hopline split them by time, so that a label may tell of an entity's next nodes."""


class InteractionsRecord(Record):
    """Of edges to rank. The graph's nodes are their sources."""

    task: str
    items: int
    timed: bool
    """Whether each edge has a time."""
    split_by: SplitBy


class GraphDescription(Record):
    """What is known once the tables are read, as after a dry run."""

    nodes: int
    features: int
    has_split: bool
    split_by_date: bool = False
    """Whether it stores the dates that its split follows from."""
    timed: bool = False
    """Whether each node has a time, as the predicted rows of linked tables may."""
    entity: EntityRecord | None = Field(default=None, exclude_if=not_)
    interactions: InteractionsRecord | None = Field(default=None, exclude_if=not_)
    columns: list[ColumnRecord] = []
    labels: LabelRecord = LabelRecord()
    tables: list[TableRecord] = []
    """Linked tables, with the predicted one first."""
    links: list[LinkRecord] = []
    report: dict[str, Any]
    """For people. No code decides anything from it."""

    def input_types(self, table: str) -> dict[str, InputType]:
        return {one.name: one.read_as for one in self.columns if one.table == table and one.read_as}

    def column_with(self, role: Role) -> str | None:
        """The name of the first column that has this role."""
        return next((column.name for column in self.columns if column.role == role), None)
