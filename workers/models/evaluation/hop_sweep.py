"""SGC's quality on the validation split at each hop count, and whether the hops help."""

from dataclasses import replace
from typing import Any

from hopline.specs.studies import AnalyzeRequest
from hopline.storage.graphs.graph import Graph
from hopline.workers.models.kind import TrainKind
from hopline.workers.models.stage import validate
from hopline.workers.models.ties import best_of
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.progress import Prefixed


def sweep_verdict(sweep: list[dict[str, Any]], metric: str | None) -> str:
    """Hops help only if the best of them passes the 95% interval of the figure with none."""
    if not sweep:
        return "Whether the graph helps can't be told, as there are no labels to validate on."
    alone, hopped = sweep[0]["metrics"]["val"], [row for row in sweep if row["hops"]]
    if not hopped:
        return f"With no graph, the validation {metric} is {alone['score']:.3f}. No hop was tried."
    best = best_of(hopped, lambda row: (1 - row["metrics"]["val"]["score"],))
    score, hops = best["metrics"]["val"]["score"], best["hops"]
    if score <= alone["score"]:
        finding = "Smoothing over the graph doesn't help"
    elif metric not in alone["intervals"]:
        finding = "The graph may help"
    elif score > alone["intervals"][metric][1]:
        finding = "The graph helps"
    else:
        finding = "The graph helps by no more than noise"
    steps = "1 hop" if hops == 1 else f"{hops} hops"
    loops = " and no self-loops" if best["self_loops"] == "none" else ""
    return (
        f"{finding}: the validation {metric} is {alone['score']:.3f} with no hops, and at best "
        f"{score:.3f}, with {steps}{loops}."
    )


def sweep_hops(
    context: Context, kind: TrainKind, graph: Graph, request: AnalyzeRequest
) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    for loops in (request.propagation.self_loops, "none"):
        for hops in range(request.max_hops + 1):
            row = {"hops": hops, "self_loops": loops}
            if rows and not hops:  # X itself, whatever the loops
                rows.append(rows[0] | row)
                continue
            named = Prefixed(context.progress, f"K={hops}, {'no ' * (loops == 'none')}loops")
            propagation = request.propagation.model_copy(update=row)
            own = replace(context, progress=named)
            found = validate(own, kind, graph, propagation, request.model)
            rows.append(row | {"metrics": {"val": found.figures | {"intervals": found.intervals}}})
    return rows
