"""`hopline analyze`: homophily, the largest eigenvalues, and SGC's quality at each hop count."""

from dataclasses import replace
from typing import Any

from hopline.errors import InputError
from hopline.specs.studies import AnalyzeRequest
from hopline.storage.graphs.choice import choose_graph
from hopline.storage.graphs.graph import UNLABELLED, Graph
from hopline.storage.summaries import graph_summary
from hopline.workers.commands.budget import check_analyze
from hopline.workers.kinds.kind import Kind
from hopline.workers.kinds.registry import kind_of
from hopline.workers.models.config import with_defaults
from hopline.workers.models.examples import choose_examples
from hopline.workers.models.stage import validate
from hopline.workers.propagate.spectrum import largest_eigenvalues
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.libraries import SCIPY_LINALG
from hopline.workers.runtime.progress import Prefixed


def analyze(request: AnalyzeRequest, context: Context) -> dict[str, Any]:
    context = context.holding(SCIPY_LINALG.loaded_bytes)
    chosen = choose_graph(context.store, request.name, request.graph_version)
    graph, propagation, spec = chosen.graph, request.propagation, request.model
    kind = kind_of(graph.manifest)
    if not (homophily := kind.homophily):
        raise InputError(
            f"The graph {request.name!r} has no edge list to analyze. To see what each hop adds, "
            "use compare, or train with --hops 0, 1 and 2."
        )
    if propagation.self_loops == "none":
        raise InputError("analyze tries both with and without loops. Leave --self-loops none out.")
    longest = propagation.model_copy(update={"hops": max(request.max_hops, 1)})
    config = with_defaults(kind, longest, spec, graph.manifest.grouped)
    groups, metric, swept = graph.groups(), None, False
    labelled = ((groups.labels if groups else graph.labels()) != UNLABELLED).any()
    check_analyze(context, kind, config if labelled else None, graph)
    if labelled:
        examples = choose_examples(graph, spec)
        metric = examples.task.metric
        swept = bool(examples.task.learnable(examples.val.targets).any())
        del examples
    (loops, no_loops), converged = largest_eigenvalues(context, graph, propagation.self_loops)
    alike = homophily(context, graph, spec.task if metric and not groups else None)
    sweep = _sweep(context, kind, graph, request) if swept else []
    return {
        "graph": graph_summary(graph.manifest),
        "verdict": {"text": _verdict(sweep, metric)},
        **alike,
        "largest_eigenvalue": {"loops": loops, "no_loops": no_loops},
        "converged": converged,
        "metric": metric,
        "sweep": sweep,
        "warnings": chosen.warnings,
    }


def _verdict(sweep: list[dict[str, Any]], metric: str | None) -> str:
    """Hops help only if the best of them passes the 95% interval of the figure with none."""
    if not sweep:
        return "Whether the graph helps can't be told, as there are no labels to validate on."
    alone, hopped = sweep[0]["metrics"]["val"], [row for row in sweep if row["hops"]]
    if not hopped:
        return f"With no graph, the validation {metric} is {alone['score']:.3f}. No hop was tried."
    best = max(hopped, key=lambda row: row["metrics"]["val"]["score"])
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


def _sweep(
    context: Context, kind: Kind, graph: Graph, request: AnalyzeRequest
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
