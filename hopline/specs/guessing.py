"""What `hopline init` and `POST /v1/configs` take."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from hopline.specs.base import as_list
from hopline.specs.columns import DateOrder, Decimal, Quote, ShortRows
from hopline.specs.graph import GraphSpec
from hopline.specs.question import QuestionSpec
from hopline.specs.tables import MAX_TABLES


def _as_for_ingest(option: str) -> Any:
    info = GraphSpec.model_fields[option]
    return Field(default=info.default, description=info.description)


class InitSpec(QuestionSpec):
    """Guessing a config."""

    folder: str | None = Field(default=None, min_length=1, json_schema_extra={"flag": False})
    """A folder in which each file or subfolder is a table, or a database."""
    uploads: list[str] | dict[str, str] = Field(
        default=[], max_length=MAX_TABLES, json_schema_extra={"flag": False}
    )
    """In place of a folder, each table's address. In a list, a table is named after its file."""
    predict: str | None = Field(default=None, min_length=1)
    """The table whose rows get predictions. Default: one that has a label, or else the entities of
    the question."""
    label_column: str | None = Field(default=None, min_length=1)
    """The column to predict. Default: one with a name such as label or target."""
    ask: bool = False
    """Suggest questions, even if a table has a column like a label."""
    encoding: str = _as_for_ingest("encoding")
    null: Annotated[list[str], BeforeValidator(as_list)] = _as_for_ingest("null")
    quote: Quote | None = _as_for_ingest("quote")
    short_rows: ShortRows = _as_for_ingest("short_rows")
    no_header: bool = _as_for_ingest("no_header")
    decimal: Decimal | None = _as_for_ingest("decimal")
    date_order: DateOrder | None = _as_for_ingest("date_order")
    time_format: str | None = _as_for_ingest("time_format")

    @model_validator(mode="after")
    def _one_kind_of_input(self) -> Self:
        if bool(self.folder) == bool(self.uploads):
            raise ValueError("Give either a folder, or uploads.")
        if (self.target or self.ask) and self.label_column:
            raise ValueError("A question makes its own labels. Leave --label-column out.")
        GraphSpec.parse({"edges": "-", "encoding": self.encoding})
        return self

    @property
    def question(self) -> QuestionSpec:
        return QuestionSpec(**self.model_dump(include={*QuestionSpec.model_fields}))

    def reading_options(self) -> dict[str, Any]:
        """Those that were given, and that every table's section takes as they are."""
        others = {"folder", "uploads", "predict", "label_column", "ask", "time_format"}
        others |= {*QuestionSpec.model_fields}
        return self.model_dump(exclude=others, exclude_defaults=True)
