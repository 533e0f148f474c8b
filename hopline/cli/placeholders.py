"""What stands for a flag's value in the help, such as `TIME` in `--as-of TIME`."""

from collections.abc import Iterator
from datetime import date, datetime
from typing import Any, Literal, get_args, get_origin

from pydantic import ByteSize

_OPTIONS = {
    "CLASS": ["label", "positive"],
    "DURATION": ["label_horizon", "time_step", "window"],
    "FOLDER": ["data_root"],
    "MODEL": ["like"],
    "NAME": ["encoding", "host", "name"],
    "NAME=TYPE": ["column"],
    "PATH": ["dataset", "documents", "edges", "nodes", "remove_edges", "remove_nodes"],
    "RULE": ["threshold"],
    "SECONDS": ["idle_timeout", "lease", "time_budget"],
    "SHARE": ["alpha", "dropout", "max_flips", "max_shrink"],
    "TABLE": ["predict"],
    "TABLE=PATH": ["remove_rows", "rows"],
    "URL": ["database", "s3_prefix", "scheduler", "source_database"],
}
"""The options whose type says too little."""
_BY_OPTION = {option: word for word, options in _OPTIONS.items() for option in options}
_BY_TYPE = {ByteSize: "SIZE", datetime: "TIME", date: "DATE", int: "N", float: "NUMBER"}


def placeholder(option: str, annotation: Any) -> str:
    if option in _BY_OPTION:
        return _BY_OPTION[option]
    if option.endswith("_column"):
        return "COLUMN"
    parts = list(_parts(annotation))
    choices = [choice for part in parts if get_origin(part) is Literal for choice in get_args(part)]
    words = (word for kind, word in _BY_TYPE.items() if kind in parts)
    return "|".join(choices) or next(words, "TEXT")


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    for part in get_args(annotation):
        yield from _parts(part)
