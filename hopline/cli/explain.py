"""`hopline explain`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

import hopline
from hopline.cli.command import Command, Result
from hopline.cli.flags import add_flags, given_options
from hopline.specs.answering import ExplainSpec


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="The model's name.")
    parser.add_argument("node", metavar="NODE", help="The id of the node to explain.")
    parser.add_argument("--version", type=int, help="Default: the live version.")
    add_flags(parser, ExplainSpec)


def _run(arguments: Namespace) -> Result:
    return hopline.open(arguments.store).explain(
        arguments.model, arguments.node, version=arguments.version, **given_options(arguments)
    )


def _describe(result: Result) -> Iterator[str]:
    chance = result["prediction"].get("probabilities", {}).get(result["label"])
    odds = "" if chance is None else f", probability {chance:.4f}"
    yield f"Node {result['node']}, {result['label']}: logit {result['logit']:+.4f}{odds}"
    nodes = [(one["contribution"], _placed(one, result["node"])) for one in result["nodes"]]
    features = [(one["contribution"], one["feature"]) for one in result["features"]]
    for noun, rows in (("node", nodes), ("feature", features)):
        if (rest := result["rest"][f"{noun}s"])["count"]:
            rows.append((rest["contribution"], f"({rest['count']:,} more)"))
        yield ""
        yield f"By {noun}"
        yield from (f"  {value:+10.4f}  {name}" for value, name in rows)
        yield f"  {result['bias']:+10.4f}  (bias)"


def _placed(share: Result, explained: str) -> str:
    node, hop = share["node"], share["hop"]
    near = {0: "itself" if node == explained else "in the group", 1: "1 hop"}
    return str(node) if hop is None else f"{node}  ({near.get(hop, f'{hop} hops')})"


COMMAND = Command(
    "explain",
    "Split a prediction by the nodes and the features behind it.",
    _add_arguments,
    _run,
    _describe,
)
