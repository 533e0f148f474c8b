"""Text files, read a run of whole lines at a time."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from hopline.errors import InputError
from hopline.workers.tables.sources import Source

MAX_LINE = 1 << 22
"""The most characters in a line, or in a row that spans lines."""
CHUNK = 1 << 21


class Lines:
    def __init__(self, source: Source, file: TextIO, started: bool = False) -> None:
        self.address, self._file, self._started = source.address, file, started

    def read(self, size: int) -> str:
        """Up to `size` characters. Every line ends in \\n, however the file ends them."""
        text = self._file.read(size)
        if not self._started:
            text, self._started = text.removeprefix("\ufeff"), True
            if "\0" in text:
                raise UnicodeError("it holds NUL characters")
        return text

    def chunk(self, size: int = CHUNK) -> str:
        """About `size` characters, up to the end of a line. Empty at the end of the file."""
        text = self.read(size)
        begun = len(text) - text.rfind("\n") - 1
        return text + (self.line(begun) or "\n") if begun else text

    def line(self, begun: int = 0) -> str:
        line = self._file.readline(MAX_LINE + 1 - begun)
        if begun + len(line.removesuffix("\n")) > MAX_LINE:
            raise InputError(
                f"{self.address} has a line that is past the limit of {MAX_LINE:,} characters. "
                "Check that it is a table, or save it as Parquet."
            )
        return line if not line or line.endswith("\n") else line + "\n"


@contextmanager
def open_lines(source: Source, encoding: str, span: range | None = None) -> Iterator[Lines]:
    """The whole file, or the bytes `span` of one that is not compressed."""
    with source.stream() as stream:
        content = stream.get_stream(span.start, len(span)) if span else stream
        try:
            yield Lines(source, io.TextIOWrapper(content, encoding), bool(span and span.start))
        except UnicodeError as error:
            reason = getattr(error, "reason", error)
            raise InputError(
                f"{source.address} is not {encoding.upper()} text ({reason}). Name its encoding "
                "with --encoding, such as cp1252 or utf-16, or save it as UTF-8 CSV or Parquet."
            ) from None
