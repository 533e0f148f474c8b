"""`hopline compare`: train each model from X, measure it, keep nothing of it, and judge."""

from datetime import UTC, datetime
from typing import Any

from hopline.errors import InputError
from hopline.specs.studies import CompareRequest
from hopline.storage.graphs.choice import choose_graph
from hopline.storage.graphs.comparisons import save_comparison
from hopline.storage.summaries import graph_summary
from hopline.workers.commands.budget import check_train
from hopline.workers.inference.applying import as_labelled
from hopline.workers.kinds.registry import kind_of
from hopline.workers.models.config import with_defaults
from hopline.workers.models.evaluation import comparison
from hopline.workers.models.examples import choose_examples
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.libraries import Library


def compare(request: CompareRequest, context: Context) -> dict[str, Any]:
    chosen = choose_graph(context.store, request.name, request.graph_version)
    graph, kind = as_labelled(context, chosen.graph), kind_of(chosen.graph.manifest)
    if not kind.compared:
        raise InputError(
            f"The graph {request.name!r} is of {kind.noun}, so it has no models to compare. "
            "hopline train sets its own beside the baselines."
        )
    model = kind.with_task(graph.manifest.options, request.model)
    request = request.model_copy(update={"model": model})
    entered = comparison.candidates(kind, request, graph.manifest)
    task = choose_examples(graph, request.model).task
    seeds = [(request.model.seed + turn) % 2**32 for turn in range(request.repeats)]
    trials: dict[str, list[comparison.Trial]] = {}
    loaded: set[Library] = set()
    grouped = graph.manifest.grouped
    refusals = {candidate.type: candidate.refusal for candidate in entered if candidate.refusal}
    # The networks come last, so that what PyG holds is in no other model's peak.
    for candidate in sorted(entered, key=lambda candidate: candidate.is_network):
        if not candidate.refusal:
            try:
                config = with_defaults(kind, candidate.propagation, candidate.spec, grouped)
                # Unlike in `train`, libraries are already loaded while features are propagated.
                held = context.holding(sum(one.loaded_bytes for one in loaded | config.libraries))
                check_train(held, kind, config, graph)
                loaded |= config.libraries
                trials[candidate.type] = [
                    comparison.run_trial(held, kind, graph, candidate, seed) for seed in seeds
                ]
            except InputError as error:
                refusals[candidate.type] = str(error)
    names = [candidate.type for candidate in entered]
    verdict, gains = comparison.judge(
        task, {name: trials[name] for name in names if name in trials}
    )
    result = {
        "graph": graph_summary(chosen.graph.manifest),
        "created": datetime.now(UTC).isoformat(),
        "task": request.model.task,
        "log_target": request.model.log_target,
        "metric": task.metric,
        "repeats": request.repeats,
        "models": [
            {"type": name, "skipped": refusals.get(name)}
            | comparison.figures_of(trials.get(name))
            | gains.get(name, {"gain": None, "noise": None})
            for name in names
        ],
        "verdict": verdict,
        "warnings": chosen.warnings,
    }
    if trials:
        save_comparison(context.store, chosen.graph, result)
    return result
