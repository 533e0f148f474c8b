"""The gates: limits on how far a new version may differ from the live one, and on its score."""

from collections.abc import Iterator
from typing import Any

from hopline.specs.gates import PublishingRequest
from hopline.storage.manifests import Check, ModelManifest
from hopline.workers.inference.diff.warnings import shrinkage
from hopline.workers.tables.bad_values import quote


def wants_diff(request: PublishingRequest) -> bool:
    return (request.max_flips, request.max_drift, request.max_shrink) != (None, None, None)


def run_checks(
    request: PublishingRequest, new: ModelManifest, diff: dict[str, Any] | None
) -> list[Check]:
    """One for each gate that is given. A first version has no `diff`, and only its score counts."""
    checks = [*_against_live(request, diff)] if diff else []
    if request.min_score is not None:
        checks.append(_score(new, request.min_score))
    return checks


def _against_live(request: PublishingRequest, diff: dict[str, Any]) -> Iterator[Check]:
    def at_most(name: str, value: float, limit: float, detail: str) -> Check:
        # A limit of 0.1 is met by a fall from 100 to 90, whatever the rounding.
        passed = value <= limit + 1e-12
        return Check(name=name, value=value, limit=limit, passed=passed, detail=detail)

    if request.max_flips is not None:
        detail = f"The predictions of {diff['flips']:.1%} of the nodes flipped."
        yield at_most("max_flips", diff["flips"], request.max_flips, detail)
    if request.max_drift is not None:
        drift, detail = 0.0, "The model has no columns that could drift."
        found = [(column, "") for column in diff["columns"]]
        found += [(column["day"], " in the day's rows") for column, _ in found if "day" in column]
        if found:
            worst, where = max(found, key=lambda pair: pair[0]["drift"])
            drift, name = worst["drift"], quote(worst["name"])
            detail = f"The column {name} drifted most, by an index of {drift:.3g}{where}."
        yield at_most("max_drift", drift, request.max_drift, detail)
    if request.max_shrink is not None:
        nodes, edges = diff["nodes"], diff["edges"]
        detail = (
            f"The nodes went from {nodes['old']:,} to {nodes['new']:,}, and the edges from "
            f"{edges['old']:,} to {edges['new']:,}."
        )
        shrink = max(shrinkage(nodes), shrinkage(edges))
        yield at_most("max_shrink", shrink, request.max_shrink, detail)


def _score(new: ModelManifest, limit: float) -> Check:
    """A version that can't be measured fails, since lost labels are a broken feed too."""
    val = new.metrics["val"].figures if "val" in new.metrics else {}
    score, detail = val.get(new.metric), "There is no score, as no validation node has a label."
    if val and score is None:
        detail = f"There is no {new.metric}, as all validation labels, or none, are positive."
    elif score is not None:
        detail = f"The {new.metric} on the validation split is {score:.4f}."
    passed = score is not None and score >= limit
    return Check(name="min_score", value=score, limit=limit, passed=passed, detail=detail)
