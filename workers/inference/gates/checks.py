"""Running the gates: those that are on by default, and those that a request asks for."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from hopline.specs.gates import PublishingRequest
from hopline.storage.manifests import Check, GraphManifest, ModelManifest
from hopline.storage.models.new_rows import NewColumn
from hopline.workers.inference.diff.predictions import Version, common_and_flipped
from hopline.workers.inference.diff.versions import ModelOfKind, column_changes
from hopline.workers.inference.gates.broken import Last, check_broken, examine
from hopline.workers.inference.gates.flips import FLIPS, check_flips
from hopline.workers.inference.gates.new_rows import Given
from hopline.workers.inference.gates.worse import check_worse
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.formats.names import fold

SHRINK = 0.2


@dataclass(frozen=True)
class Findings:
    checks: list[Check] = field(default_factory=list)
    new_rows: list[NewColumn] = field(default_factory=list)


def against_live(
    request: PublishingRequest, old: ModelOfKind, new: ModelOfKind, given: Given | None, last: Last
) -> Findings:
    """A version that isn't meant to be served at once meets only the limits that were given."""
    by_default = request.gates and request.live
    first, second = old.model.manifest, new.model.manifest
    same_weights = second.training.weights_of == (first.training.weights_of or first.version)
    before, after = Version(old.model), Version(new.model)
    # A limit that is looser than the default replaces all of `flips`.
    judge_flips = by_default and same_weights and (request.max_flips or 0) <= FLIPS
    checks, new_rows, common, flipped = [], [], 0, 0
    if judge_flips or request.max_flips is not None:
        common, flipped = common_and_flipped(before, after)
    if request.max_flips is not None:
        share = flipped / common if common else 0.0
        detail = f"The predictions of {share:.1%} of the nodes flipped."
        checks.append(_at_most("max_flips", share, request.max_flips, detail))
    if request.max_drift is not None:
        checks.append(_drift(column_changes(old, new), request.max_drift))
    if request.max_shrink is not None:
        checks.append(_shrink("max_shrink", first.input, second.input, request.max_shrink))
    if not by_default:
        return Findings(checks)
    if old.kind is new.kind and first.input.data != second.input.data:
        new_rows = examine(new.kind.new_values(old.model.graph(), new.model.graph(), given), last)
    checks.append(check_broken(new_rows))
    if request.max_shrink is None:
        checks.append(_shrink("shrink", first.input, second.input, SHRINK))
    if judge_flips:
        checks.append(check_flips(new.kind, before, after, common, flipped))
    task = _task(first, second)
    if task.passed:
        checks.append(check_worse(new.kind, before, after, same_weights))
    return Findings([*checks, task], new_rows)


def _at_most(name: str, value: float, limit: float, detail: str) -> Check:
    # A limit of 0.1 is met by a fall from 100 to 90, whatever the rounding.
    return Check(name=name, value=value, limit=limit, passed=value <= limit + 1e-12, detail=detail)


def _drift(columns: list[dict[str, Any]], limit: float) -> Check:
    if not columns:
        return _at_most("max_drift", 0.0, limit, "The model has no columns that could drift.")
    worst = max(columns, key=lambda column: column["drift"])
    detail = f"The column {quote(worst['name'])} drifted most, by an index of {worst['drift']:.3g}."
    return _at_most("max_drift", worst["drift"], limit, detail)


def _shrink(name: str, old: GraphManifest, new: GraphManifest, limit: float) -> Check:
    falls = [(1 - now / was, what, was, now) for what, was, now in _sizes(old, new) if was > now]
    if not falls:
        return _at_most(name, 0.0, limit, "There are no fewer nodes, edges or rows.")
    # Edges go with their nodes, so the first count that fell too far is the cause.
    _, what, was, now = next((one for one in falls if one[0] > limit + 1e-12), max(falls))
    detail = f"The {what} fell by {1 - now / was:.0%}, from {was:,} to {now:,}."
    return _at_most(name, max(falls)[0], limit, detail)


def _sizes(old: GraphManifest, new: GraphManifest) -> Iterator[tuple[str, int, int]]:
    """A table or a link that was left out, or edges that are counted otherwise, are no loss."""
    rows = {table.name: table.rows for table in new.tables}
    for table in old.tables:
        if table.name in rows and not table.from_links:
            yield f"rows of {table.name}", table.rows, rows[table.name]
    yield "nodes", old.nodes, new.nodes
    if old.interactions and new.interactions:
        yield "items", old.interactions.items, new.interactions.items
    before, after = ({(x.table, x.column): x.matched for x in one.links} for one in (old, new))
    if old.links:
        shared = before.keys() & after.keys()
        yield "links", sum(before[key] for key in shared), sum(after[key] for key in shared)
    elif (old.kind, old.directed) == (new.kind, new.directed):
        yield "edges", old.edges, new.edges


def _task(old: ModelManifest, new: ModelManifest) -> Check:
    """Stored weights keep their task, whatever a day's file calls its labels."""
    pairs = [("task", old.task, new.task)]
    if not new.training.weights_of:
        if old.input.tables and new.input.tables:
            pairs.append(("predicted table", old.input.tables[0].name, new.input.tables[0].name))
        asked = [one.input.question.asks if one.input.question else "none" for one in (old, new)]
        pairs.insert(0, ("question", asked[0], asked[1]))
        was, now = (one.input.column_with("label") for one in (old, new))
        pairs += [("label column", was, now)] if was and now else []
    changes = [
        f"The {what} is {quote(now)}; that of version {old.version} is {quote(was)}."
        for what, was, now in pairs
        if fold(was) != fold(now)
    ]
    return _at_most("task", len(changes), 0, changes[0] if changes else "The task is the same.")


def check_score(new: ModelManifest, limit: float) -> Check:
    """A version that can't be measured fails, since lost labels are a broken feed too."""
    val = new.metrics["val"].figures if "val" in new.metrics else {}
    score, detail = val.get(new.metric), "There is no score, as no validation node has a label."
    if val and score is None:
        detail = f"There is no {new.metric}, as all validation labels, or none, are positive."
    elif score is not None:
        detail = f"The {new.metric} on the validation split is {score:.4f}."
    passed = score is not None and score >= limit
    return Check(name="min_score", value=score, limit=limit, passed=passed, detail=detail)
