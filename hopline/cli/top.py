"""`hopline top`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

import hopline
from hopline.cli.command import Command, Result
from hopline.cli.describe import describe_result
from hopline.cli.flags import add_flags, given_options
from hopline.cli.predict import aligned, cell
from hopline.specs.answering import TopSpec


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="The model's name.")
    parser.add_argument(
        "--out", metavar="FILE", help="Write the list as Parquet, CSV or DATABASE#TABLE."
    )
    parser.add_argument("--version", type=int, help="Default: the live version.")
    add_flags(parser, TopSpec)


def _run(arguments: Namespace) -> Result:
    options = {"out": arguments.out, "version": arguments.version} | given_options(arguments)
    return hopline.open(arguments.store).top(arguments.model, **options)


def _describe(result: Result) -> Iterator[str]:
    if "out" in result:
        yield from describe_result({"out": result["out"]})
        return
    if not (records := result["predictions"]):
        yield "Every node has a label. Leave --unlabelled out."
        return
    fields = [field for field in ("node", "label", "labels", "value") if field in records[0]]
    rows = [fields, *([cell(record, field) for field in fields] for record in records)]
    if "probabilities" in records[0]:
        rows[0] = [*fields, f"probability of {result['label']}"]
        for row, record in zip(rows[1:], records, strict=True):
            row.append(f"{record['probabilities'][result['label']]:.4f}")
    yield from aligned(rows)


COMMAND = Command(
    "top", "List the nodes that a model ranks highest.", _add_arguments, _run, _describe
)
