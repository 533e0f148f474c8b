"""`hopline analyze`: homophily, the largest eigenvalues, and SGC's quality at each hop count."""

from typing import Any

from hopline.errors import InputError
from hopline.specs.studies import AnalyzeRequest
from hopline.storage.graphs.choice import choose_graph
from hopline.storage.graphs.graph import UNLABELLED
from hopline.storage.summaries import graph_summary
from hopline.workers.commands.budget import check_analyze
from hopline.workers.kinds.registry import kind_of
from hopline.workers.models.config import with_defaults
from hopline.workers.models.evaluation.hop_sweep import sweep_hops, sweep_verdict
from hopline.workers.models.examples import choose_examples
from hopline.workers.propagate.spectrum import largest_eigenvalues
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.libraries import SCIPY_LINALG


def analyze(request: AnalyzeRequest, context: Context) -> dict[str, Any]:
    context = context.holding(SCIPY_LINALG.loaded_bytes)
    chosen = choose_graph(context.store, request.name, request.graph_version)
    graph, propagation, spec = chosen.graph, request.propagation, request.model
    kind = kind_of(graph.manifest)
    if not (homophily := kind.homophily):
        remedy = "hopline train sets its model beside the baselines."
        if kind.compared:
            remedy = "To see what each hop adds, use compare, or train with --hops 0, 1 and 2."
        raise InputError(f"The graph {request.name!r} has no edge list to analyze. {remedy}")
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
    sweep = sweep_hops(context, kind, graph, request) if swept else []
    return {
        "graph": graph_summary(graph.manifest),
        "verdict": {"text": sweep_verdict(sweep, metric)},
        **alike,
        "largest_eigenvalue": {"loops": loops, "no_loops": no_loops},
        "converged": converged,
        "metric": metric,
        "sweep": sweep,
        "warnings": chosen.warnings,
    }
