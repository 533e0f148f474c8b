"""A version of a model that ranks: what the engine stores, with ids and a manifest beside it."""

from collections.abc import Iterator
from typing import Any

from hopline.errors import InputError
from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.specs.request import option_name
from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays.ids import copy_ids
from hopline.storage.graphs.contents import files_under
from hopline.storage.graphs.graph import Graph
from hopline.storage.manifests import ModelManifest
from hopline.storage.models.model import ITEMS, Model, ModelDraft
from hopline.storage.models.training import ListsRecord, SplitMetrics, Training
from hopline.workers.models.predictions.lists import POPULAR, RANKING
from hopline.workers.models.ranking import stage
from hopline.workers.models.ranking.edges import StoredEdges
from hopline.workers.models.ranking.lists import LENGTH
from hopline.workers.models.ranking.ranker import Ranker
from hopline.workers.models.ranking.records import Figures, Options, Report
from hopline.workers.models.ranking.schedule import Period, Schedule
from hopline.workers.models.stage import Trained
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.disk import require_disk

METRIC = "recall_at_20"
_USED = {"type", "name", "task", "seed", "repeats_allowed"}


def with_ranking_defaults(propagation: PropagationSpec, spec: ModelSpec) -> ModelSpec:
    """Refuses the options that ranking would ignore in silence."""
    for group in (propagation, spec):
        for field in sorted(group.model_dump(exclude_defaults=True).keys() - _USED):
            flag = option_name(type(group), field).replace("_", "-")
            raise InputError(f"--task {spec.task} has no use for --{flag}. Leave it out.")
    if spec.type not in ("sgc", "auto"):
        raise InputError(f"{spec.type} can't rank. Use --model auto or --model sgc.")
    return ModelSpec.parse({"type": "auto"} | spec.model_dump(exclude_unset=True))


def ranking_options(spec: ModelSpec, serve_test: bool) -> Options:
    trees, repeats = spec.type == "auto", bool(spec.repeats_allowed)
    return Options(trees=trees, repeats=repeats, serve_test=serve_test, seed=spec.seed)


def fit_lists(
    context: Context,
    graph: Graph,
    items: Graph,
    edges: StoredEdges,
    spec: ModelSpec,
    options: Options,
    schedule: Schedule | None = None,
) -> Trained:
    """`graph` has the sources as its nodes, and `items` the items. The caller publishes."""
    require_disk(graph.files, 8 * LENGTH * edges.sources, "store the lists")
    with context.store.draft() as data:
        report = stage.fit(context, edges, options, f"{data}/{RANKING}", schedule)
        stored = _finish(context, graph, items, edges, data)
    metrics = {split: _split_metrics(report, split) for split in report.metrics}
    learnt = report.model_dump(mode="json", exclude={"metrics", "baselines"})
    learnt["filters_alone"] = report.filters_alone and _figures(report.filters_alone)
    manifest = ModelManifest(
        name=spec.name or graph.manifest.name,
        type=spec.type,
        task=spec.task,
        feature_set=None,
        classes=[],
        metric=METRIC,
        weights=[],
        propagation={},
        options=spec.model_dump(include=_USED, exclude_none=True)
        | {"repeats_allowed": options.repeats},
        training=Training.model_validate(learnt),
        metrics=metrics,
        warnings=[*_warnings(metrics, edges.timed and not options.repeats)],
        **stored,
    )
    return Trained(manifest, None)


def refresh_lists(
    context: Context,
    model: Model,
    graph: Graph,
    items: Graph,
    edges: StoredEdges,
    served: Period | None = None,
) -> Trained:
    """New lists from newer edges, by what `model` learnt. It keeps the metrics of its training."""
    old = model.manifest
    require_disk(graph.files, 8 * LENGTH * edges.sources, "store the lists")
    with context.store.draft() as data:
        stage.refresh(context, edges, f"{old.data}/{RANKING}", f"{data}/{RANKING}", served)
        stored = _finish(context, graph, items, edges, data)
    learnt = {"name", "type", "task", "classes", "metric", "weights", "propagation", "options"}
    manifest = ModelManifest(
        **old.model_dump(include={*learnt, "requested", "warnings", "feature_set"}),
        training=old.training.inherited_from(old.version),
        metrics=old.metrics,
        **stored,
    )
    return Trained(manifest, None)


def _finish(
    context: Context, graph: Graph, items: Graph, edges: StoredEdges, data: str
) -> dict[str, Any]:
    """Store what a lookup needs beside the lists, and give the manifest's account of it all."""
    files, popular = graph.files, Ranker.open(edges, f"{data}/{RANKING}").popular(LENGTH)
    arrays.save(files, f"{data}/{POPULAR}/items", popular.items)
    arrays.save(files, f"{data}/{POPULAR}/scores", popular.scores)
    ModelDraft(files, data).copy_ids(graph)
    copy_ids(files, items.manifest.data, f"{data}/{ITEMS}")
    return {
        "job": context.job,
        "data": data,
        "graph": graph.manifest.name,
        "graph_version": graph.manifest.version,
        "input": graph.manifest,
        "nodes": edges.sources,
        "lists": ListsRecord(items=edges.targets, files=files_under(files, data)),
    }


def _split_metrics(report: Report, split: str) -> SplitMetrics:
    figures = report.metrics[split]
    more = {
        "intervals": {METRIC: [*figures.recall_interval]},
        "baselines": {name: _figures(one) for name, one in report.baselines[split].items()},
    }
    return SplitMetrics.model_validate(_figures(figures) | more)


def _figures(figures: Figures) -> dict[str, Any]:
    own = figures.model_dump(exclude={"sources", "recall_interval"})
    return {"nodes": figures.sources, "score": own[METRIC]} | own


def _warnings(metrics: dict[str, SplitMetrics], hides_repeats: bool) -> Iterator[str]:
    if not (val := metrics.get("val")):
        more = ", or --repeats-allowed if the later ones are repeats" * hides_repeats
        yield (
            "No source has a validation edge to find, so the model is untuned. Give more "
            f"edges{more}."
        )
        return
    popular = val.baselines["popular"][METRIC] or 0
    if val.intervals[METRIC][0] <= popular:
        yield (
            f"On {val.nodes:,} validation sources, the lists are no better than the popular one, "
            f"beyond noise: their {METRIC} is {val.figures[METRIC]:.3f}, against {popular:.3f}. "
            "Check the ids, or give more edges."
        )
