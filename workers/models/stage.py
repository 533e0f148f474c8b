"""The train stage: from a stored graph to a published model with a prediction for every node."""

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

from hopline.errors import InputError
from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays import Array
from hopline.storage.graphs import Graph, Groups
from hopline.storage.manifests import ModelManifest
from hopline.storage.models import Model, ModelDraft
from hopline.workers.models.decoders import DECODERS
from hopline.workers.models.examples import NODE_BYTES, Examples, choose_examples
from hopline.workers.models.inputs import make_views
from hopline.workers.models.kind import Shape
from hopline.workers.models.kinds import TrainingConfig, kind_of, with_defaults
from hopline.workers.models.tasks.base import Calibration, Metrics
from hopline.workers.propagate.pooling import pooling_bytes
from hopline.workers.propagate.stage import Propagated, effective, propagate
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.disk import require_disk
from hopline.workers.runtime.memory import TORCH_BYTES
from hopline.workers.sparse.formulas import sections
from hopline.workers.tables.encoders.fitted import Encoders

if TYPE_CHECKING:
    from hopline.workers.models.fitting import Outputs, Weights
    from hopline.workers.models.learning import Learner


@dataclass(frozen=True)
class Trained:
    manifest: ModelManifest
    features: Propagated | None
    example_metrics: Metrics | None = None
    """Of validation examples, for a model that is not published."""


def least_training_bytes(config: TrainingConfig, shape: Shape, groups: Groups | None = None) -> int:
    """What training holds at the very least, torch included. `shape` has the columns of X."""
    parts = sections(config.propagation) if config.propagates else 1
    columns = shape.columns * parts
    seen = replace(shape, columns=columns * (1 + len(groups.parts) if groups else 1))
    working = max(
        config.working_bytes(seen),
        pooling_bytes(len(groups.ids), shape.nodes, columns) if groups else 0,
    )
    return TORCH_BYTES + NODE_BYTES * shape.nodes + working


def train(
    context: Context,
    graph: Graph,
    propagation: PropagationSpec,
    spec: ModelSpec,
    live: bool,
    publish: bool = True,
) -> Trained:
    """Without `publish`, nothing of the model is kept, and its manifest is version 0."""
    config, examples, parts = _prepare(context, graph, propagation, spec)
    with context.store.scratch() as scratch, context.store.draft() as data:
        views = make_views(context, graph, examples, spec.inductive, data, scratch)
        whole, chooses = views.whole.graph, spec.type == "auto"
        # torch is loaded only after this, so that propagation has the whole budget.
        features = None if chooses else _feature_set(context, whole, config)
        learner = _learner(context, graph, examples, parts)
        if chooses:
            from hopline.workers.models.auto import choose

            config, fit = choose(learner, views, config, f"{scratch}/auto")
            features = _feature_set(learner.context, whole, config)
            model_input = learner.model_input(views.val.graph, config, f"{scratch}/fit")
        else:
            fit, model_input = learner.fit(views, config, f"{scratch}/fit")
        fitted_model = learner.calibrate(views, config, fit, model_input)
        weights, training = fitted_model.fit.weights, fitted_model.fit.training
        outputs = fitted_model.outputs or learner.predict(
            learner.model_input(whole, config, f"{scratch}/whole"), config, weights, training
        )
        stored = _store(learner, whole, config, weights, outputs, fitted_model.calibration, data)
        if fit.refitted:
            stored["metrics"]["val"] = learner.held_out(views, fitted_model)
    manifest = ModelManifest(
        name=spec.name or graph.manifest.name,
        type=spec.type,
        task=spec.task,
        live=live,
        feature_set=features.feature_set.manifest.key if features else None,
        parts=learner.parts,
        propagation=effective(config.propagation, graph.manifest).model_dump(),
        options=config.spec.model_dump(exclude_none=True),
        training=training,
        **stored,
    )
    if publish:
        return Trained(context.store.publish_model(manifest).manifest, features)
    graph.files.remove(data)
    return Trained(manifest, features, examples.task.example_metrics(*fitted_model.validation))


def validate(
    context: Context, graph: Graph, propagation: PropagationSpec, spec: ModelSpec
) -> dict[str, Any]:
    """The validation metrics of a head. No other node is scored, and nothing is kept."""
    config, examples, parts = _prepare(context, graph, propagation, spec)
    learner = _learner(context, graph, examples, parts)
    with context.store.scratch() as scratch:
        views = make_views(learner.context, graph, examples, spec.inductive, scratch, scratch)
        fit, model_input = learner.fit(views, config, f"{scratch}/fit")
        return learner.held_out(views, learner.calibrate(views, config, fit, model_input))


def rescore(
    context: Context, model: Model, graph: Graph, live: bool, outputs: Array | None = None
) -> Trained:
    """A new version of `model`, with the same weights and calibration, that predicts on `graph`.

    `outputs` is what the weights give on `graph`, before calibration, if the caller has that.
    """
    old, spec = model.manifest, ModelSpec.parse(model.manifest.options)
    if (graph.manifest.kind, graph.manifest.grouped) != (old.input.kind, old.grouped):
        raise InputError(
            f"The model {old.name!r} was trained on another kind of input. Give the same kind of "
            "tables, with the same --group-column."
        )
    config = TrainingConfig(
        kind_of(old.type, old.input.kind), PropagationSpec(**old.propagation), spec
    )
    examples = choose_examples(graph, spec, old.classes)
    check_budget(context, graph, config, examples, "score this graph")
    features = None if outputs else _feature_set(context, graph, config)
    learner, weights = _learner(context, graph, examples, old.parts), model.weights()
    from hopline.workers.models.fitting import Outputs

    with context.store.scratch() as scratch, context.store.draft() as data:
        model_input = learner.model_input(graph, config, scratch, outputs)
        raw = Outputs(outputs) if outputs else None
        found = learner.predict(model_input, config, weights, old.training, raw)
        calibration = Calibration(old.temperature, old.offsets, old.threshold)
        stored = _store(learner, graph, config, weights, found, calibration, data)
    manifest = ModelManifest(
        **old.model_dump(include={"name", "type", "task", "parts", "propagation", "options"}),
        live=live,
        feature_set=features.feature_set.manifest.key if features else None,
        training=old.training | {"weights_of": old.training.get("weights_of", old.version)},
        **stored,
    )
    return Trained(context.store.publish_model(manifest).manifest, features)


def _prepare(
    context: Context, graph: Graph, propagation: PropagationSpec, spec: ModelSpec
) -> tuple[TrainingConfig, Examples, list[str]]:
    """A recipe that fits the budget, its examples, and the parts of a group that are pooled."""
    config = with_defaults(propagation, spec, graph.manifest.kind, graph.manifest.grouped)
    config, examples, groups = _suited(config, graph), choose_examples(graph, spec), graph.groups()
    check_budget(context, graph, config, examples, f"train {spec.type} on this graph")
    return config, examples, groups.parts if groups else []


def _suited(config: TrainingConfig, graph: Graph) -> TrainingConfig:
    """Fill in the default that depends on the graph's features."""
    if config.spec.unit_rows is not None or "unit_rows" not in config.kind.defaults:
        return config
    encoders = Encoders.load(graph.files, graph.manifest.data).columns
    random = all(encoder.type == "random" for encoder in encoders)
    return replace(config, spec=config.spec.model_copy(update={"unit_rows": random}))


def check_budget(
    context: Context, graph: Graph, config: TrainingConfig, examples: Examples, work: str
) -> None:
    manifest = graph.manifest
    shape = Shape(manifest.nodes, manifest.entries, manifest.features, len(examples.task.outputs))
    context.budget.require(least_training_bytes(config, shape, graph.groups()), work)
    require_disk(graph.files, 4 * shape.nodes * shape.outputs, "store the predictions")


def _feature_set(context: Context, graph: Graph, config: TrainingConfig) -> Propagated | None:
    return propagate(context, graph, config.propagation) if config.propagates else None


def _learner(context: Context, graph: Graph, examples: Examples, parts: list[str]) -> "Learner":
    from hopline.workers.models.learning import Learner

    held = TORCH_BYTES + NODE_BYTES * graph.manifest.nodes
    return Learner(context.holding(held), examples, parts)


def _store(
    learner: "Learner",
    graph: Graph,
    config: TrainingConfig,
    weights: "Weights",
    outputs: "Outputs",
    calibration: Calibration,
    data: str,
) -> dict[str, Any]:
    """Store a version's arrays, and give the manifest's account of them."""
    from hopline.workers.models.scoring import store_predictions

    context, examples, spec = learner.context, learner.examples, config.spec
    draft, names = ModelDraft(graph.files, data), examples.task.outputs
    decoder = DECODERS[spec.task](names, calibration.threshold, spec.log_target)
    metrics = store_predictions(context, outputs, calibration, decoder, examples, draft)
    draft.save_weights(weights)
    draft.copy_ids(graph)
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
        "weights": list(weights),
        "metric": examples.task.metric,
        "metrics": metrics,
    }
