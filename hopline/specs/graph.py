"""How tables become a graph."""

import io
from datetime import datetime
from numbers import Real
from operator import not_
from typing import Any, Literal, Self, get_args

from pydantic import Field, ValidationInfo, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from hopline.specs.base import Spec, as_list
from hopline.specs.columns import (
    MAX_FEATURES,
    ColumnType,
    DateOrder,
    Decimal,
    Quote,
    Scale,
    ShortRows,
    number_as_name,
)
from hopline.specs.model import RankingTask
from hopline.specs.question import QuestionSpec
from hopline.specs.tables import (
    MAX_EXPRESSIONS,
    MAX_TABLES,
    MissingTime,
    TableSpec,
    UnknownNodes,
    check_keys,
    check_tables,
)
from hopline.specs.times import Cutoff, FirstDay, Gap, moment_microseconds

__all__ = ["MAX_FEATURES", "MAX_PARTS", "ColumnType", "DateOrder", "Decimal", "GraphSpec", "Scale"]

MAX_PARTS = 8

INPUT_OPTIONS = ("edges", "nodes", "dataset", "documents", "tables")
"""Those that name input files."""
_NOT_FOR_LINKED = [
    "edges", "nodes", "dataset", "documents", "group_column", "source_column", "target_column",
    "weight_column", "directed", "duplicates",
]  # fmt: skip
_NOT_FOR_RANKING = ["tables", "dataset", "documents", "label_column", "no_label", "group_column"]


class GraphSpec(Spec):
    """Reading the tables."""

    edges: str | list[str] | None = Field(default=None, min_length=1)
    """The edge table: a file, a folder of parts or a glob. Several are read one after another."""
    nodes: list[str] = []
    """A node table: a file, a folder of parts or a glob. Several are joined by id."""
    dataset: str | None = Field(default=None, min_length=1)
    """A benchmark's download, in place of the tables: Planetoid, .npz, OGB, Reddit, GraphSAINT."""
    documents: str | None = Field(default=None, min_length=1)
    """A table of documents, in place of edges and nodes. The graph joins them by their words."""
    tables: dict[str, TableSpec] = Field(
        default={}, max_length=MAX_TABLES, exclude_if=not_, json_schema_extra={"flag": False}
    )
    """Linked tables by name, in place of edges and nodes. Each has a path, links and a time."""
    predict: str | None = Field(default=None, exclude_if=not_)
    """The linked table whose rows get predictions: it has the labels, or a question's entities."""
    question: SkipJsonSchema[QuestionSpec | None] = Field(
        default=None, exclude_if=not_, json_schema_extra={"flag": False}
    )
    """That of the request, where it has one. It is stored with the graph's options."""
    ranks: SkipJsonSchema[RankingTask | None] = Field(
        default=None, exclude_if=not_, json_schema_extra={"flag": False}
    )
    """The request's task, where the edges are read for it. It is stored with the options."""
    time_column: str | None = Field(default=None, min_length=1, exclude_if=not_)
    """The column of each edge's time. A linked table names its own."""
    time_format: str | None = Field(default=None, min_length=2, max_length=200, exclude_if=not_)
    """How the time column is written, for strptime, as in %y%m%d. Default: a common way."""
    missing_time: MissingTime = Field(default="error", exclude_if=lambda rule: rule == "error")
    """For a row whose time is empty: refuse it, or drop it."""
    delay: Gap | None = Field(default=None, exclude_if=not_)
    """How long after its time a row becomes known, as in 2d or 0. Default: a linked table's row is
    known once its day or year has ended, and a timestamp or an edge at once."""
    as_of: Cutoff | None = Field(default=None, exclude_if=not_)
    """The cutoff time: rows and edges that become known later are unseen. As in 2024-01-31,
    2024-01-31T12:00:00 or latest."""
    id_column: str = "id"
    """The column of node ids."""
    label_column: str = "label"
    """The column to predict."""
    split_column: str = "split"
    """The column that holds train, val, test or nothing, or a date to split by."""
    text_column: str = "text"
    """The column of each document's text."""
    group_column: str | None = Field(default=None, min_length=1)
    """The nodes that share a value of this column are one example, with one label and one
    prediction."""
    part_column: str | None = Field(default=None, min_length=1)
    """Within a group, the nodes that share a value of this column are also pooled on their own.
    It may have 8 values."""
    source_column: str = "source"
    """The column of each edge's source."""
    target_column: str = "target"
    """The column of each edge's target."""
    weight_column: str = "weight"
    """The column of edge weights. Without one, each edge weighs 1."""
    ignore_column: list[str] = []
    """A column to leave out. nodes.NAME and edges.NAME name that of one table."""
    keep_column: list[str] = Field(default=[], exclude_if=not_)
    """A column to take as it is, though it seems to leak, has values that differ only in letter
    case, or has labels such as NA. TABLE.NAME names that of one table."""
    column: dict[str, ColumnType] = {}
    """NAME=TYPE reads a column as a number, vector, category, tags, text or date."""
    derive: dict[str, str] = Field(default={}, max_length=MAX_EXPRESSIONS, exclude_if=not_)
    """NAME=SQL adds a column, computed from its row. With several tables, write nodes.NAME=SQL,
    edges.NAME=SQL or TABLE.NAME=SQL."""
    where: list[str] = Field(default=[], max_length=MAX_EXPRESSIONS, exclude_if=not_)
    """Keep only the rows for which this SQL is true. With several tables, start it with the
    table's name and a dot."""
    directed: bool = False
    """Keep the direction of each edge."""
    duplicates: Literal["max", "sum"] = "max"
    """For edges that join the same pair: keep the heaviest, or add their weights."""
    unknown_nodes: UnknownNodes = "error"
    """For an edge to an id that no node has: refuse it, drop it, or add the node."""
    scale: Scale = "auto"
    """Scaling before the first hop. auto standardises number and date columns and leaves vectors
    and 0/1 columns as given; rows makes each row sum to 1; standard standardises every feature."""
    max_width: int | None = Field(default=None, ge=1, le=MAX_FEATURES)
    """The most values that a category or tags column keeps, and the number of hashed or random
    features. Default: fewer as the graph grows."""
    encoding: str = "utf-8"
    """The encoding of text files."""
    null: list[str] = []
    """A value that stands for a missing one, as an empty field does."""
    no_label: list[str] = Field(default=[], exclude_if=lambda labels: not labels)
    """A label that means none, as in --no-label=-1."""
    quote: Quote | None = Field(default=None, exclude_if=lambda quote: quote is None)
    """How a quote is written inside a quoted field: doubled, or after a backslash. With none, a
    quote is a character like any other. Default: double, but a field that seems to have swallowed
    whole rows is refused."""
    short_rows: ShortRows = Field(default="error", exclude_if=lambda rule: rule == "error")
    """For a row that leaves out its last fields: refuse it, or take them as missing."""
    no_header: bool = False
    """Text files start with data. Their columns are c0, c1 and so on."""
    decimal: Decimal | None = None
    """The decimal mark of numbers in text. Default: the one that the values show."""
    date_order: DateOrder | None = None
    """How to read a date like 01/02/2024. Default: the one way that fits the whole column."""
    split_index: int = Field(default=0, ge=0)
    """Which of a dataset's splits to use."""
    val_from: FirstDay | None = None
    """In a split by date, the first day of validation. Default: after 60% of labelled nodes."""
    test_from: FirstDay | None = None
    """In a split by date, the first day of the test. Default: after 80% of labelled nodes."""

    @field_validator(
        "nodes", "ignore_column", "keep_column", "null", "no_label", "where", mode="before"
    )
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [str(one) if isinstance(one, Real) else one for one in as_list(value)]

    @field_validator("*", mode="before")
    @classmethod
    def _number_as_name(cls, value: Any, info: ValidationInfo) -> Any:
        return number_as_name(value) if str(info.field_name).endswith("_column") else value

    @field_validator("edges", mode="before")
    @classmethod
    def _one_stays_text(cls, value: Any) -> Any:
        return value[0] if isinstance(value, list | tuple) and len(value) == 1 else value

    @field_validator("column", "derive", mode="before")
    @classmethod
    def _pairs(cls, value: Any, info: ValidationInfo) -> Any:
        pairs = [value] if isinstance(value, str) else value
        if isinstance(pairs, dict):
            return {number_as_name(name): kind for name, kind in pairs.items()}
        if not isinstance(pairs, list):
            return value
        is_sql = info.field_name == "derive"
        for pair in pairs:
            if not isinstance(pair, str) or "=" not in pair:
                raise ValueError(
                    f"--{info.field_name} takes NAME={'SQL' if is_sql else 'TYPE'}, but it is "
                    f"{str(pair)[:80]!r}."
                )
        return dict(pair.split("=", 1) if is_sql else pair.rsplit("=", 1) for pair in pairs)

    @field_validator("tables", mode="before")
    @classmethod
    def _path_alone(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        for name, one in value.items():
            check_keys(name, one if isinstance(one, dict) else {})
            if isinstance(one, dict) and isinstance(one.get("id_column"), list):
                raise ValueError(
                    f"Table {str(name)[:80]!r}, id_column: it takes one column. Join several with "
                    "derive, as in derive = { id = \"region || '|' || number\" }, on both sides."
                )
        return {name: {"path": one} if isinstance(one, str) else one for name, one in value.items()}

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), value)
        except LookupError:
            raise ValueError(
                f"There is no encoding {value[:80]!r}. Try utf-8, utf-16, cp1252 or latin-1."
            ) from None
        return value

    @model_validator(mode="after")
    def _linked_tables(self) -> Self:
        if self.predict and not self.tables:
            raise ValueError("--predict names one of several linked tables. Give them in --config.")
        if self.question and not self.tables:
            raise ValueError("A question is asked of linked tables. Give them in --config.")
        for option in _NOT_FOR_LINKED if self.tables else ():
            if not self.is_default(option):
                raise ValueError(f"{option} doesn't go with linked tables. Leave it out.")
        if self.tables and self.time_column:
            raise ValueError("Give each linked table its own time_column, in its own section.")
        if self.tables and self.scale == "rows":
            raise ValueError("--scale rows doesn't go with linked tables. Give auto or none.")
        check_tables(self.tables, self.predict)
        for name in self.tables:
            self.of_table(name)
        return self

    @model_validator(mode="after")
    def _one_kind_of_input(self) -> Self:
        if self.dataset and (self.edges or self.nodes):
            raise ValueError("Give either --dataset, or --edges and --nodes, and not both.")
        if self.documents and (self.dataset or self.edges or self.nodes):
            raise ValueError("--documents makes its own graph. Give no other input beside it.")
        if not (self.edges or self.dataset or self.documents or self.tables):
            raise ValueError(
                "The option edges is required: give --edges, or else --dataset or --documents, "
                "or linked tables in --config."
            )
        if not self.documents and not self.is_default("text_column"):
            raise ValueError("--text-column goes with --documents. For nodes, give --column.")
        if self.group_column and not self.nodes:
            raise ValueError("--group-column names a column of the nodes. Give --nodes.")
        if self.part_column and not self.group_column:
            raise ValueError("--part-column divides groups. Give --group-column too.")
        if self.split_index and not self.dataset:
            raise ValueError("--split-index goes with --dataset. For tables, give --split-column.")
        if (self.time_column or self.as_of or self.delay) and (self.dataset or self.documents):
            raise ValueError("--time-column, --delay and --as-of go with --edges. Leave them out.")
        if self.val_from and self.test_from and self.val_from > self.test_from:
            raise ValueError("--val-from is later than --test-from. Swap them.")
        return self

    @model_validator(mode="after")
    def _expressions_have_tables(self) -> Self:
        if self.dataset and (self.derive or self.where):
            raise ValueError("--derive and --where go with tables, and not with --dataset.")
        if self.time_format and (self.edges or self.documents) and not self.time_column:
            raise ValueError("--time-format says how --time-column is written. Give that too.")
        for text in [*self.derive, *self.where]:
            self._table_of(text)
        for table in self._table_names():
            names = [name.casefold() for name in self.expressions(table)[0]]
            if not all(names) or len({*names}) < len(names):
                raise ValueError(f"Give each derived column of {table!r} a name of its own.")
        return self

    @model_validator(mode="after")
    def _edges_to_rank(self) -> Self:
        unused = [*_NOT_FOR_RANKING, *["directed"] * (self.ranks == "recommend")]
        for option in unused if self.ranks else ():
            if not self.is_default(option):
                flag = option.replace("_", "-")
                raise ValueError(f"--task {self.ranks} has no use for --{flag}. Leave it out.")
        return self

    def for_task(self, task: str) -> "GraphSpec":
        """Edges that are to be ranked are read in a way of their own."""
        if not (self.edges and task in get_args(RankingTask)):
            return self
        return GraphSpec.parse(self.model_dump(exclude_unset=True) | {"ranks": task})

    def expressions(self, table: str) -> tuple[dict[str, str], list[str]]:
        """One table's derived columns by name, and the conditions that its rows must meet."""
        own = self.tables.get(table)
        derive = {name.strip(): sql for name, sql in own.derive.items()} if own else {}
        for text, sql in self.derive.items():
            if (found := self._table_of(text))[0] == table:
                derive[found[1]] = sql
        where = [sql for name, sql in map(self._table_of, self.where) if name == table]
        # Sorted, since a stored JSON object may not keep its order.
        return dict(sorted(derive.items())), [own.where, *where] if own and own.where else where

    def _table_names(self) -> list[str]:
        return [*self.tables] or (["documents"] if self.documents else ["nodes", "edges"])

    def _table_of(self, text: str) -> tuple[str, str]:
        """The table that a name or a condition starts with, and the rest of it."""
        names, text = self._table_names(), text.strip()
        for name in sorted(names, key=len, reverse=True):
            if text.startswith(f"{name}."):
                return name, text.removeprefix(f"{name}.")
        if len(names) == 1 or not (self.tables or self.nodes):
            return names[-1], text
        raise ValueError(
            f"Say which table {text[:80]!r} is for: start it with "
            f"{' or '.join(f'{name}.' for name in names[:8])}"
        )

    @property
    def edge_addresses(self) -> list[str]:
        return [self.edges] if isinstance(self.edges, str) else self.edges or []

    @property
    def cutoff(self) -> int | None:
        """In microseconds since 1970, where `as_of` names a moment."""
        return moment_microseconds(self.as_of) if isinstance(self.as_of, datetime) else None

    def of_table(self, name: str) -> Self:
        """The reading options for one linked table: its own, and else those of the graph."""
        own = self.tables[name].reading_options()
        for option in own.keys() & {"ignore_column", "keep_column", "null", "no_label"}:
            own[option] = self._one_or_many(own[option])
        table = self.tables[name]
        if (source := table.links.get(table.time_link or "")) in self.tables and self.predict:
            # The items of an order that has no time go as the order does.
            own.setdefault("missing_time", self.of_table(str(source)).missing_time)
        if "encoding" in own:
            self._known_encoding(own["encoding"])
        return self.model_copy(update=own)

    def without_addresses(self) -> dict[str, Any]:
        """As JSON, the options that stay the same wherever the files lie."""
        options = self.model_dump(mode="json", exclude={*INPUT_OPTIONS})
        tables = {name: one.model_dump(exclude={"path"}) for name, one in self.tables.items()}
        return options | {"tables": tables} if tables else options

    def is_default(self, option: str) -> bool:
        """A column that has its default name may be absent. One that the user named may not."""
        return bool(getattr(self, option) == type(self).model_fields[option].default)
