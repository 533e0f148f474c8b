"""What `hopline init` and `POST /v1/configs` take."""

from typing import Self

from pydantic import Field, model_validator

from hopline.specs.base import Spec
from hopline.specs.graph import GraphSpec
from hopline.specs.tables import MAX_TABLES


class InitSpec(Spec):
    """Guessing a config."""

    folder: str | None = Field(default=None, min_length=1, json_schema_extra={"flag": False})
    """A folder in which each file or subfolder is a table, or a database."""
    uploads: list[str] = Field(default=[], max_length=MAX_TABLES, json_schema_extra={"flag": False})
    """In place of a folder, the address of each table. It is named after its file."""
    predict: str | None = Field(default=None, min_length=1)
    """The table whose rows get predictions. Default: one that has a label."""
    label_column: str | None = Field(default=None, min_length=1)
    """The column to predict. Default: one with a name such as label or target."""
    encoding: str = "utf-8"
    """The encoding of text files."""

    @model_validator(mode="after")
    def _one_kind_of_input(self) -> Self:
        if bool(self.folder) == bool(self.uploads):
            raise ValueError("Give either a folder, or uploads.")
        GraphSpec.parse({"edges": "-", "encoding": self.encoding})
        return self
