"""`hopline predict`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

import hopline
from hopline.cli.command import Command, Result
from hopline.cli.describe import describe_result
from hopline.cli.flags import add_flags, given_options
from hopline.specs.compute import ComputeSpec

_SHOWN = ("node", "label", "labels", "probability", "value")
_MOST_NUMBERS = 8


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="The model's name.")
    parser.add_argument("nodes", metavar="NODE", nargs="*", help="The ids to look up.")
    parser.add_argument(
        "--out", metavar="FILE", help="Write them, or all, as Parquet, CSV or DATABASE#TABLE."
    )
    parser.add_argument("--version", type=int, help="Default: the live version.")
    add_flags(parser, ComputeSpec, skip=ComputeSpec.model_fields.keys() - {"memory"})


def _run(arguments: Namespace) -> Result:
    options = {"out": arguments.out, "version": arguments.version} | given_options(arguments)
    session = hopline.open(arguments.store)
    return session.predict(arguments.model, arguments.nodes or None, frame=False, **options)


def _describe(result: Result) -> Iterator[str]:
    if "out" in result:
        yield from describe_result({"out": result["out"]})
        return
    fields = [field for field in _SHOWN if field in result["predictions"][0]]
    rows = ([cell(one, field) for field in fields] for one in result["predictions"])
    yield from aligned([fields, *rows])


def aligned(rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def cell(prediction: Result, field: str) -> str:
    value = prediction[field]
    if field == "probability":
        return f"{value:.4f}"
    if field == "labels":
        return "|".join(value) or "(none)"
    return _numbers(value) if field == "value" else str(value)


def _numbers(value: Any) -> str:
    if not isinstance(value, list):
        return "null" if value is None else f"{value:.6g}"
    more = [f"and {len(value) - _MOST_NUMBERS:,} more"] * (len(value) > _MOST_NUMBERS)
    return f"[{', '.join([*map(_numbers, value[:_MOST_NUMBERS]), *more])}]"


COMMAND = Command(
    "predict", "Look up or export a model's predictions.", _add_arguments, _run, _describe
)
