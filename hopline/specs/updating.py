"""The request that brings a model up to date from one day's changes."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from hopline.specs.base import Name, as_list
from hopline.specs.gates import PublishingRequest
from hopline.specs.graph import GraphSpec

Paths = Annotated[list[str], BeforeValidator(as_list)]

CHANGES = ("edges", "nodes", "remove_edges", "remove_nodes")
CHANGES_BY_TABLE = ("rows", "remove_rows")

READING_OPTIONS = frozenset(
    {"id_column", "label_column", "split_column", "source_column", "target_column"}
    | {"weight_column", "ignore_column", "unknown_nodes", "encoding", "null", "no_header"}
    | {"decimal", "date_order", "no_label", "quote", "short_rows", "missing_time", "as_of"}
    | {"time_format", "keep_column"}
)
"""What may differ for one day's files. The other options say what the graph is."""


class ChangesSpec(GraphSpec):
    """Reading the changes. An option that is left out is as it was for the model's graph."""

    @model_validator(mode="before")
    @classmethod
    def _only_reading(cls, given: Any) -> Any:
        for option in sorted(given.keys() - READING_OPTIONS) if isinstance(given, dict) else ():
            if option in (*CHANGES, *CHANGES_BY_TABLE):
                raise ValueError(f"An update has {option} at the top of its body. Move it there.")
            if option in cls.model_fields:
                raise ValueError(f"update can't change --{option.replace('_', '-')}. Leave it out.")
        return given

    @model_validator(mode="after")
    def _one_kind_of_input(self) -> Self:
        """It names no files."""
        return self


class UpdateRequest(PublishingRequest):
    """Add a day's changes to a model's graph, and score it with the same weights."""

    withheld = frozenset(GraphSpec.model_fields.keys() - READING_OPTIONS)

    kind: Literal["update"] = "update"
    name: Name
    """The model's name."""
    edges: Paths = []
    """A table of edges to add, under the graph's --duplicates."""
    nodes: Paths = []
    """A table of nodes. A row replaces the one with its id, or is new. Several are joined by id."""
    remove_edges: Paths = []
    """A table of the sources and targets of edges to remove. Removals come first."""
    remove_nodes: Paths = []
    """A table of the ids of nodes to remove, with their edges."""
    rows: dict[str, str] = {}
    """For linked tables, TABLE=PATH adds rows. A row replaces the one with its id, or is new."""
    remove_rows: dict[str, str] = {}
    """For linked tables, TABLE=PATH has the ids of rows to remove."""
    deleted_column: str | None = Field(default=None, min_length=1)
    """The column of a change file that marks the rows which are removals."""
    correct: bool = False
    """Rewrite or remove linked rows for all time. Default: earlier cutoffs see the old rows."""
    version: int | None = Field(default=None, ge=1)
    """The version to build on. Default: the live one."""
    again: bool = False
    """Apply a file once more, though it was given before in the same role and table."""
    graph: ChangesSpec = Field(default_factory=ChangesSpec)

    @field_validator(*CHANGES_BY_TABLE, mode="before")
    @classmethod
    def _pairs(cls, value: Any) -> Any:
        texts = [value] if isinstance(value, str) else [] if value is None else value
        if not isinstance(texts, list):
            return value
        pairs: dict[str, str] = {}
        for text in texts:
            if not isinstance(text, str) or "=" not in text:
                raise ValueError(f"Give rows as TABLE=PATH, and not as {str(text)[:80]!r}.")
            table, path = text.split("=", 1)
            if table in pairs:
                raise ValueError(
                    f"The table {table[:80]!r} is given twice. Give a folder or a glob."
                )
            pairs[table] = path
        return pairs

    @model_validator(mode="after")
    def _some_change(self) -> Self:
        addresses = [address for some in self.addresses().values() for address in some]
        if not (addresses or self.graph.as_of) or not all(addresses):
            raise ValueError(
                "Name the day's files with --edges, --nodes, --remove-edges or --remove-nodes, or "
                "for linked tables with --rows or --remove-rows. A day without rows needs only "
                "--as-of."
            )
        return self

    @classmethod
    def from_options(cls, name: str, options: dict[str, Any]) -> Self:
        """`edges` and `nodes` are its own here, and not those of the group `graph`."""
        reading = {key: value for key, value in options.items() if key in READING_OPTIONS}
        own = {key: value for key, value in options.items() if key not in READING_OPTIONS}
        return cls.parse(own | {"graph": reading, "name": name})

    def addresses(self) -> dict[str, list[str]]:
        """By option. One that goes by table has a key for each, such as `rows.payments`."""
        found = {option: getattr(self, option) for option in CHANGES if getattr(self, option)}
        for option in CHANGES_BY_TABLE:
            found |= {f"{option}.{table}": [path] for table, path in getattr(self, option).items()}
        return found
