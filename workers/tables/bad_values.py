"""The error for a value that can't be read, and how a message shows a value."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import SupportsInt

import pyarrow as pa

from hopline._arrays import Mask
from hopline.errors import InputError


class BadValueError(InputError):
    """Whoever knows where the array came from adds the file, the row and the id."""

    def __init__(self, position: int, reason: str, column: str | None = None) -> None:
        super().__init__(position, reason, column)
        self.position, self.reason, self.column = position, reason, column

    def __str__(self) -> str:
        return f"Column {quote(self.column)}: {self.reason}" if self.column else self.reason


def bad_value(values: pa.Array, position: int, reason: str) -> BadValueError:
    """`reason` follows the value."""
    return BadValueError(position, f"{quote(values[position].as_py())} {reason}")


def refuse(values: pa.Array, bad: Mask, reason: str) -> None:
    """Raise for the first bad value, if there is one."""
    if bad.any():
        raise bad_value(values, int(bad.argmax()), reason)


@contextmanager
def relocated(place: Callable[[int], SupportsInt], column: str | None = None) -> Iterator[None]:
    """For work on a part of some values: `place` gives a position of the part in the whole."""
    try:
        yield
    except BadValueError as error:
        raise BadValueError(int(place(int(error.position))), error.reason, column) from None


def quote(value: object) -> str:
    text = "" if value is None else str(value)
    return repr(text if len(text) <= 80 else text[:77] + "...")
