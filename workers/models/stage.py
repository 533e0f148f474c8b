"""The train stage: from a stored graph to a model with a prediction for every node."""

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from hopline._arrays import Float64s
from hopline.errors import InputError, NotFoundError
from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.chunked import Array
from hopline.storage.graphs.graph import Graph
from hopline.storage.manifests import ModelManifest
from hopline.storage.models.model import Model, ModelDraft
from hopline.storage.models.training import SplitMetrics, Training
from hopline.storage.models.training_labels import TrainingLabels
from hopline.storage.store import Store
from hopline.workers.models.auto import search
from hopline.workers.models.config import suited, with_defaults
from hopline.workers.models.evaluation.quality_warnings import with_warnings
from hopline.workers.models.examples import (
    EXAMPLE_BYTES,
    SPLIT_BYTES,
    Examples,
    all_labels,
    choose_examples,
)
from hopline.workers.models.fitted_rows import FittedRows
from hopline.workers.models.fitting import Outputs, Weights
from hopline.workers.models.inputs import FeatureCache, View, make_views, training_labels
from hopline.workers.models.kind import TrainKind
from hopline.workers.models.learning import Learner
from hopline.workers.models.model_type import TrainingConfig
from hopline.workers.models.registry import stored_config
from hopline.workers.models.scoring import store_predictions
from hopline.workers.models.tasks.base import Calibration
from hopline.workers.propagate.stage import Propagated
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.disk import require_disk


@dataclass(frozen=True)
class Trained:
    manifest: ModelManifest
    features: Propagated | None
    example_metrics: Float64s | None = None
    """Of validation examples, for a model that is not kept."""


def train(
    context: Context,
    kind: TrainKind,
    graph: Graph,
    propagation: PropagationSpec,
    spec: ModelSpec,
    keep: bool = True,
) -> Trained:
    """The caller publishes the manifest. Without `keep`, the model's arrays are removed."""
    config, examples = _prepare(context, kind, graph, propagation, spec)
    with context.store.scratch() as scratch, context.store.draft() as data:
        first_data = f"{scratch}/first" if spec.refit else data
        learner = _learner(context, kind, graph, config, examples, first_data, scratch)
        config = learner.with_chosen_features(config)
        if not config.model_type.searches:
            # Few libraries are loaded yet, if any, so propagation has nearly the whole budget.
            loaded_bytes = sum(library.loaded_bytes for library in config.loaded)
            beside_labels = context.holding(examples.held_bytes(SPLIT_BYTES) + loaded_bytes)
            features = learner.feature_set(beside_labels, config)
            fit, model_input = learner.fit(config)
        else:
            config, fit = search.choose(learner, config)
            loaded = learner.context.holding(config.library_bytes)
            computed = learner.cache.find(learner.whole.graph, config)
            features = learner.feature_set(loaded, config, computed)
            model_input = learner.model_input(learner.val.graph, config, "chosen")
        fit, outputs = learner.calibrate(config, fit, model_input)
        if learner.val is not learner.whole:
            outputs = learner.predict(config, fit.weights, fit.training)
        stored = _store(learner, config, fit.weights, outputs, fit.calibration, first_data)
        if fit.refitted:
            stored["metrics"]["val"] = learner.held_out(fit)
        if spec.refit:
            first = {"first_fit": True}
            measured = {name: x.model_copy(update=first) for name, x in stored["metrics"].items()}
            examples = all_labels(graph, examples)
            _check_disk(graph, examples)
            learner = _learner(context, kind, graph, config, examples, data, f"{scratch}/again")
            features = learner.feature_set(learner.context.holding(config.library_bytes), config)
            fit = learner.refit(config, fit)
            outputs = learner.predict(config, fit.weights, fit.training)
            stored = _store(learner, config, fit.weights, outputs, fit.calibration, data)
            stored["metrics"] = measured
        _fitted_to(graph, examples, fit.training).save(graph.files, data)
    manifest = ModelManifest(
        name=spec.name or graph.manifest.name,
        type=spec.type,
        task=spec.task,
        feature_set=features.feature_set.manifest.key if features else None,
        parts=learner.parts,
        propagation=kind.effective(config.propagation, graph.manifest).model_dump(),
        options=config.spec.model_dump(exclude_none=True),
        training=fit.training,
        **stored,
    )
    if keep:
        return Trained(with_warnings(manifest), features)
    graph.files.remove(data)
    assert fit.validation is not None
    example_metrics = examples.task.example_metrics(fit.validation, learner.sample.targets)
    return Trained(manifest, features, example_metrics)


def validate(
    context: Context, kind: TrainKind, graph: Graph, propagation: PropagationSpec, spec: ModelSpec
) -> SplitMetrics:
    """The validation metrics of a head. No other node is scored, and nothing is kept."""
    config, examples = _prepare(context, kind, graph, propagation, spec)
    with context.store.scratch() as scratch:
        learner = _learner(context, kind, graph, config, examples, scratch, scratch)
        fit, _ = learner.calibrate(config, *learner.fit(config))
        return learner.held_out(fit)


def rescore(
    context: Context, kind: TrainKind, model: Model, graph: Graph, outputs: Array | None = None
) -> Trained:
    """A new version of `model`, with the same weights and calibration, that predicts on `graph`.

    `outputs` is what the weights give on `graph`, before calibration, if the caller has that.
    """
    old = model.manifest
    if graph.manifest.grouped != old.grouped:
        raise InputError(
            f"The model {old.name!r} was trained on another kind of input. Give the same kind of "
            "tables, with the same --group-column."
        )
    config, fitted = stored_config(kind, old), fitted_rows(context.store, model)
    examples = choose_examples(graph, config.spec, old.classes, fitted)
    _check_disk(graph, examples)
    labels = cache(partial(TrainingLabels.load, model.files, old.data))
    beside_labels = context.holding(examples.held_bytes(SPLIT_BYTES))
    known = all_labels(graph, examples) if config.spec.refit else examples
    weights, view = model.weights(), View(graph, known.train, known.val)
    with context.store.scratch() as scratch, context.store.draft() as data:
        held = context.holding(examples.held_bytes(EXAMPLE_BYTES))
        computed = FeatureCache(kind, f"{scratch}/features")
        learner = Learner(
            held, kind, examples, old.parts, scratch, labels, view, view, view, computed
        )
        features = None if outputs else learner.feature_set(beside_labels, config)
        found = learner.predict(config, weights, old.training, outputs)
        calibration = Calibration(old.temperature, old.offsets, old.threshold, old.floor)
        stored = _store(learner, config, weights, found, calibration, data)
        fitted.save(graph.files, data)
    manifest = ModelManifest(
        **old.model_dump(include={"name", "type", "task", "parts", "propagation", "options"}),
        feature_set=features.feature_set.manifest.key if features else None,
        requested=old.requested,
        predates_leak_checks=old.predates_leak_checks,
        training=old.training.inherited_from(old.version),
        **stored,
    )
    return Trained(with_warnings(manifest), features)


def fitted_rows(store: Store, model: Model) -> FittedRows:
    """Those of a version that stored none are worked out from the graph that it was trained on."""
    if stored := FittedRows.load(model.files, model.manifest.data):
        return stored
    manifest, graph = model.manifest, training_graph(store, model)
    spec = ModelSpec(**manifest.options)
    examples = choose_examples(graph, spec, manifest.classes)
    return _fitted_to(
        graph, all_labels(graph, examples) if spec.refit else examples, manifest.training
    )


def training_graph(store: Store, model: Model) -> Graph:
    """If the version that was trained has been deleted, the model's own is the nearest to it."""
    if trained := model.manifest.training.weights_of:
        with suppress(NotFoundError):
            return store.model(model.manifest.name, trained).graph()
    return model.graph()


def _fitted_to(graph: Graph, examples: Examples, training: Training) -> FittedRows:
    borrowed = [examples.val.rows] if getattr(training, "refitted", False) else []
    return FittedRows.of(graph, np.concatenate([examples.train.rows, *borrowed]))


def _prepare(
    context: Context, kind: TrainKind, graph: Graph, propagation: PropagationSpec, spec: ModelSpec
) -> tuple[TrainingConfig, Examples]:
    config = with_defaults(kind, propagation, spec, graph.manifest.grouped)
    config = suited(kind, config, graph)
    examples = choose_examples(graph, spec)
    rule = examples.task.default_threshold(examples.train.targets, examples.val.targets)
    if rule and spec.threshold is None:
        config = replace(config, spec=config.spec.model_copy(update={"threshold": rule}))
        examples = choose_examples(graph, config.spec)
    _check_disk(graph, examples)
    return config, examples


def _check_disk(graph: Graph, examples: Examples) -> None:
    size = 4 * graph.manifest.nodes * len(examples.task.outputs)
    require_disk(graph.files, size, "store the predictions")


def _learner(
    context: Context,
    kind: TrainKind,
    graph: Graph,
    config: TrainingConfig,
    examples: Examples,
    data: str,
    scratch: str,
) -> Learner:
    inductive = kind.subgraphs if config.spec.inductive else None
    views = make_views(context, graph, examples, inductive, data, f"{scratch}/views")
    held = context.holding(examples.held_bytes(EXAMPLE_BYTES))
    labels = cache(partial(training_labels, graph, examples))
    parts = groups.parts if (groups := graph.groups()) else []
    computed = FeatureCache(kind, f"{scratch}/features")
    return Learner(held, kind, examples, parts, scratch, labels, *views, computed)


def _store(
    learner: Learner,
    config: TrainingConfig,
    weights: Weights,
    outputs: Outputs,
    calibration: Calibration,
    data: str,
) -> dict[str, Any]:
    """Store a version's arrays, and give the manifest's account of them."""
    graph, examples, spec = learner.whole.graph, learner.examples, config.spec
    context = learner.context.holding(config.library_bytes)
    draft, names = ModelDraft(graph.files, data), examples.task.outputs
    positive = examples.task.positive
    decoder = examples.task.decoder(names, calibration.threshold, spec.log_target, positive)
    metrics = store_predictions(context, outputs, calibration, decoder, examples, draft)
    draft.save_weights(weights)
    draft.copy_ids(graph)
    if labels := learner.labels_for(config):
        labels.save(graph.files, data)
    return asdict(calibration) | {
        "job": context.job,
        "data": data,
        "graph": graph.manifest.name,
        "graph_version": graph.manifest.version,
        "input": graph.manifest,
        "nodes": outputs.last_input.shape[0],
        "grouped": graph.manifest.grouped,
        "smoothed": spec.correct_and_smooth,
        "classes": names,
        "positive": positive,
        "weights": list(weights),
        "metric": examples.task.metric,
        "metrics": metrics,
    }
