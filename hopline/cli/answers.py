"""The commands that ask a model: `predict`, `top` and `explain`."""

from argparse import SUPPRESS, ArgumentParser
from collections.abc import Iterator
from typing import Any

from hopline.cli.command import Command, Result
from hopline.cli.describe import describe_result
from hopline.cli.describe_report import aligned
from hopline.cli.flags import add_flags
from hopline.specs.answering import ExplainSpec, TopSpec
from hopline.specs.compute import ComputeSpec

_SHOWN = ("node", "label", "labels", "probability", "value")
_MOST_NUMBERS = 8


def add_model(parser: ArgumentParser, out: str | None = None) -> None:
    """`out` is the help of `--out`, for a command that has it."""
    parser.add_argument("model", metavar="MODEL", help="The model's name.")
    if out:
        parser.add_argument("--out", metavar="FILE", help=out)
    parser.add_argument("--version", type=int, help="Default: the live version.")


def _predict_arguments(parser: ArgumentParser) -> None:
    add_model(parser, out="Write them, or all, as Parquet, CSV or DATABASE#TABLE.")
    meaning = "The ids to look up."
    parser.add_argument("nodes", metavar="NODE", nargs="*", default=SUPPRESS, help=meaning)
    meaning = "Write a question's examples instead: id, cutoff, label, split and the prediction."
    parser.add_argument("--backtest", action="store_true", help=meaning)
    meaning = "For a model that ranks: score each source and target of this table instead."
    parser.add_argument("--pairs", metavar="FILE", help=meaning)
    add_flags(parser, ComputeSpec, skip=ComputeSpec.model_fields.keys() - {"memory"})


def _top_arguments(parser: ArgumentParser) -> None:
    add_model(parser, out="Write the list as Parquet, CSV or DATABASE#TABLE.")
    add_flags(parser, TopSpec)


def _explain_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("node", metavar="NODE", help="The id of the node to explain.")
    add_flags(parser, ExplainSpec)


def _describe_predictions(result: Result) -> Iterator[str]:
    if "out" in result:
        yield from describe_result({"out": result["out"]})
        if unknown := result.get("unknown_targets"):
            yield f"  {unknown:,} pairs have a target that the model doesn't know, and no score."
        return
    if "pairs" in result:
        pairs = ([x["source"], x["target"], _numbers(x["score"])] for x in result["pairs"])
        yield from aligned([["source", "target", "score"], *pairs])
        return
    fields = [field for field in _SHOWN if field in result["predictions"][0]]
    rows = ([_cell(one, field) for field in fields] for one in result["predictions"])
    yield from aligned([fields, *rows])
    yield from _as_of(result)


def _as_of(result: Result) -> list[str]:
    return [f"As of {result['as_of']}."] if "as_of" in result else []


def _describe_top(result: Result) -> Iterator[str]:
    if "out" in result:
        yield from describe_result({"out": result["out"]})
        return
    if not (records := result["predictions"]):
        yield "No node is left to list. Check --unlabelled, --since or the question's among."
        return
    beside = [field for field in records[0] if field not in (*_SHOWN, "probabilities")]
    fields = [one for one in ("node", *beside, "label", "labels", "value") if one in records[0]]
    rows = [fields, *([_cell(record, field) for field in fields] for record in records)]
    if "probabilities" in records[0]:
        rows[0] = [*fields, f"probability of {result['label']}"]
        for row, record in zip(rows[1:], records, strict=True):
            row.append(f"{record['probabilities'][result['label']]:.4f}")
    yield from aligned(rows)
    yield from _as_of(result)


def _cell(prediction: Result, field: str) -> str:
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


def _describe_item(result: Result) -> Iterator[str]:
    place = f"number {result['rank']} on the list" if result["rank"] else "not on the stored list"
    yield f"Item {result['item']} for {result['node']}: score {result['score']:+.4f}, {place}"
    for title, key, name in (
        ("its own edge to", "edges", "target"),
        ("feature", "features", "feature"),
    ):
        yield ""
        yield f"By {title}"
        yield from (f"  {one['contribution']:+10.4f}  {one[name]}" for one in result[key])
    yield f"  {result['bias']:+10.4f}  (bias)"


def _describe_explanation(result: Result) -> Iterator[str]:
    if "item" in result:
        yield from _describe_item(result)
        return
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


COMMANDS = [
    Command(
        "predict",
        "Look up or export a model's predictions.",
        _predict_arguments,
        _describe_predictions,
    ),
    Command("top", "List the nodes that a model ranks highest.", _top_arguments, _describe_top),
    Command(
        "explain",
        "Split a prediction by the nodes and the features behind it.",
        _explain_arguments,
        _describe_explanation,
    ),
]
