"""The commands that give lists: `recommend` and `similar`."""

from argparse import SUPPRESS, ArgumentParser
from collections.abc import Iterator

from hopline.cli.answers import add_model
from hopline.cli.command import Command, Result
from hopline.cli.describe import describe_result
from hopline.cli.describe_report import aligned
from hopline.cli.flags import add_flags
from hopline.specs.answering import ListSpec, SimilarSpec
from hopline.specs.compute import ComputeSpec


def _recommend_arguments(parser: ArgumentParser) -> None:
    add_model(parser, out="Write their lists, or all, as Parquet, CSV or DATABASE#TABLE.")
    meaning = "The ids to give a list for."
    parser.add_argument("nodes", metavar="NODE", nargs="*", default=SUPPRESS, help=meaning)
    add_flags(parser, ListSpec)
    add_flags(parser, ComputeSpec, skip=ComputeSpec.model_fields.keys() - {"memory"})


def _similar_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    meaning = "The id of a node, or under --task recommend of an item."
    parser.add_argument("node", metavar="NODE", help=meaning)
    add_flags(parser, SimilarSpec)


def _describe_lists(result: Result) -> Iterator[str]:
    if "out" in result:
        yield from describe_result({"out": result["out"]})
        return
    rows = [
        [own["node"], str(rank), item["id"], f"{item['score']:.4g}"]
        for own in result["recommendations"]
        for rank, item in enumerate(own["items"], 1)
    ]
    yield from aligned([["node", "rank", "item", "score"], *rows])
    for own in result["recommendations"]:
        if own.get("fallback"):
            yield f"The model doesn't know {own['node']}, who gets the popular list."
        if not own["items"]:
            yield f"No item is left for {own['node']}."


def _describe_similar(result: Result) -> Iterator[str]:
    rows = ([one["id"], f"{one['score']:.4f}"] for one in result["similar"])
    yield from aligned([["id", "score"], *rows])


COMMANDS = [
    Command(
        "recommend",
        "Look up or export each node's ranked list of items.",
        _recommend_arguments,
        _describe_lists,
    ),
    Command(
        "similar",
        "List the items or the nodes that are most like one.",
        _similar_arguments,
        _describe_similar,
    ),
]
