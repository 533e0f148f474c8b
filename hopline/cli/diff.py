"""`hopline diff`: two versions of a model, side by side."""

from argparse import ArgumentParser
from collections.abc import Iterator

import hopline
from hopline.cli.command import Command, Result
from hopline.errors import InputError

_SHOWN = 20
_SHOWN_OUTCOMES = 5


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="The model's name.")
    parser.add_argument(
        "versions",
        nargs="*",
        type=int,
        metavar="OLD NEW",
        help="Two versions. Default: the newest, against the one that was live before it.",
    )


def _run(store: str | None, model: str, versions: list[int]) -> Result:
    if len(versions) not in (0, 2):
        raise InputError("Give two versions, the old one first, or none for the newest.")
    return hopline.open(store).diff(model, *versions)


def _describe(diff: Result) -> Iterator[str]:
    yield f"Model {diff['model']}, from version {diff['old']} to version {diff['new']}"
    for what in ("nodes", "edges"):
        counts, changes = diff[what], ""
        if counts["added"] is not None:
            changes = f" ({counts['added']:,} added, {counts['removed']:,} removed)"
        yield f"  {what.capitalize():<7}{counts['old']:,} -> {counts['new']:,}{changes}"
    yield f"  Flips  {diff['flips']:.2%} of the nodes that both have"
    if scores := diff["scores"]:
        old, new = scores["old"], scores["new"]
        yield (
            f"  Scores {scores['of']}: mean {old['mean']:.4g} -> {new['mean']:.4g}, median "
            f"{old['quantiles'][5]:.4g} -> {new['quantiles'][5]:.4g}, drift {scores['drift']:.3f}"
        )
    moved = sorted(diff["labels"], key=lambda label: -abs(label["new"] - label["old"]))[:5]
    if moved:
        shares = (f"{one['label'][:40]} {one['old']:.1%} -> {one['new']:.1%}" for one in moved)
        yield f"  Labels {', '.join(shares)}"
    for one in diff["outcomes"][-_SHOWN_OUTCOMES:]:
        figures = (f"{name} {x:,.6g}" for name, x in one["figures"].items() if name != "score")
        yield f"  Version {one['version']}, as of {one['as_of']}, fared: {', '.join(figures)}"
    yield from _columns(diff["columns"])
    yield from _new_rows(diff["new_rows"])
    yield from (f"Warning: {warning}" for warning in diff["warnings"])


def _columns(columns: list[Result]) -> Iterator[str]:
    shown = sorted(columns, key=lambda column: -column["drift"])[:_SHOWN]
    width = max((len(column["name"][:40]) for column in shown), default=0) + 6
    if shown:
        yield f"  {'Column':<{width}}{'Drift':>8}{'Missing':>20}{'Unseen':>9}"
    for one in shown:
        missing = f"{one['missing_before']:.1%} -> {one['missing']:.1%}"
        yield f"  {one['name'][:40]:<{width}}{one['drift']:>8.3f}{missing:>20}{one['unseen']:>9.1%}"
    if len(columns) > _SHOWN:
        yield f"  ... and {len(columns) - _SHOWN:,} that drifted less, which --json lists"


def _new_rows(columns: list[Result]) -> Iterator[str]:
    """What the gates saw when the new version was made, with the broken columns first."""
    shown = sorted(columns, key=lambda column: not column["fault"])[:_SHOWN]
    for which in dict.fromkeys(one["of"] for one in shown):
        width = max(len(one["name"][:40]) for one in shown) + 6
        yield f"  In the {which}:"
        yield f"  {'Column':<{width}}{'Rows':>8}{'Missing':>20}{'Unseen':>9}"
        for one in (one for one in shown if one["of"] == which):
            missing = f"{one['missing_before']:.1%} -> {one['missing']:.1%}"
            name = one["name"][:40]
            yield f"  {name:<{width}}{one['rows']:>8,}{missing:>20}{one['unseen']:>9.1%}"
    yield from (f"Broken: {one['fault']}" for one in columns if one["fault"])


COMMAND = Command(
    "diff",
    "Compare two versions of a model: their nodes, edges, columns and predictions.",
    _add_arguments,
    _describe,
    _run,
)
