"""The error for a value that can't be read, and how a message shows a value."""

import pyarrow as pa

from hopline.errors import InputError
from hopline.workers.tables.arrow import Mask


class BadValueError(InputError):
    """Whoever knows where the array came from adds the file, the row and the id."""

    def __init__(self, position: int, reason: str, column: str | None = None) -> None:
        super().__init__(position, reason, column)
        self.position, self.reason, self.column = position, reason, column

    def __str__(self) -> str:
        return f"Column {quote(self.column)}: {self.reason}" if self.column else self.reason


def refuse(values: pa.Array, bad: Mask, reason: str) -> None:
    """Raise for the first bad value, if there is one. `reason` follows the value."""
    if bad.any():
        position = int(bad.argmax())
        raise BadValueError(position, f"{quote(values[position].as_py())} {reason}")


def quote(value: object) -> str:
    text = "" if value is None else str(value)
    return repr(text if len(text) <= 80 else text[:77] + "...")
