"""The base of the records that are stored as JSON, in a manifest or in a file of their own."""

from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from hopline.storage.arrays.chunked import damaged
from hopline.storage.backends.files import Files


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


class RecordFile(Record):
    """One that lies beside the arrays of a result, under the prefix `data`."""

    FILE: ClassVar[str]

    @classmethod
    def load(cls, files: Files, data: str) -> Self:
        try:
            return cls.model_validate_json(files.read(f"{data}/{cls.FILE}").tobytes())
        except (FileNotFoundError, ValidationError):
            raise damaged(files, f"{data}/{cls.FILE}", "is missing or unreadable") from None

    def save(self, files: Files, data: str) -> None:
        files.create(f"{data}/{self.FILE}", self.model_dump_json().encode())
