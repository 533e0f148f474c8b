"""Fitting a model to one graph's examples, calibrating it and predicting with it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hopline._arrays import Integers
from hopline.errors import InputError
from hopline.storage.arrays.chunked import Array
from hopline.storage.graphs.graph import Graph
from hopline.storage.models.training import Smoothing, SplitMetrics, Training
from hopline.storage.models.training_labels import TrainingLabels
from hopline.workers.models.correction import correct_and_smooth
from hopline.workers.models.examples import Examples, SplitExamples
from hopline.workers.models.fitting import Fit, ModelInput, Outputs, Problem, Weights, ranked
from hopline.workers.models.inputs import FeatureCache, View
from hopline.workers.models.kind import TrainKind
from hopline.workers.models.model_type import Shape, TrainingConfig
from hopline.workers.models.scoring import logits_of
from hopline.workers.propagate.names import pooled_names
from hopline.workers.propagate.stage import (
    Propagated,
    feature_blocks,
    feature_count,
    feature_names,
    propagate,
)
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.heap import release_memory
from hopline.workers.sparse.formulas import sections


@dataclass(frozen=True)
class Learner:
    context: Context
    """Its budget has the examples taken off."""
    kind: TrainKind
    examples: Examples
    parts: list[str]
    """Those of each group that are pooled on their own."""
    scratch: str
    labels: Callable[[], TrainingLabels]
    """Gives what label features are made of."""
    train: View
    val: View
    whole: View
    """The three views are one and the same, except under --inductive."""
    cache: FeatureCache

    @property
    def sample(self) -> SplitExamples:
        """The validation examples that a fit gives logits for, as rows of `val.graph`."""
        return self.val.val.take(replace(self.examples, val=self.val.val).calibration_sample)

    def labels_for(self, config: TrainingConfig) -> TrainingLabels | None:
        return self.labels() if config.spec.label_features else None

    def shape(self, config: TrainingConfig) -> Shape:
        """What a model on precomputed features would be given, with nothing computed."""
        graph, outputs = self.whole.graph, len(self.examples.task.outputs)
        columns = feature_count(self.kind, graph, config.propagation, self.labels_for(config))
        manifest = graph.manifest
        return Shape(manifest.nodes, manifest.entries, columns * (1 + len(self.parts)), outputs)

    def with_chosen_features(self, config: TrainingConfig) -> TrainingConfig:
        if not config.model_type.chooses_features or config.propagation.chosen:
            return config
        context, view = self.context.holding(config.library_bytes), self.train
        examples = replace(self.examples, train=view.train, val=view.val)
        _load_libraries(config)
        chosen = self.kind.choose_features(context, view.graph, config, examples)
        release_memory()
        return replace(config, propagation=chosen, loaded=config.libraries)

    def feature_set(
        self, context: Context, config: TrainingConfig, computed: Array | None = None
    ) -> Propagated | None:
        """Store that of the whole graph, if the model reads one."""
        if not config.propagates:
            return None
        labels = self.labels_for(config)
        return propagate(context, self.kind, self.whole.graph, config.propagation, labels, computed)

    def model_input(
        self, graph: Graph, config: TrainingConfig, name: str, given: Array | None = None
    ) -> ModelInput:
        """`name` is that of its scratch folder. `given` stands in for its features."""
        scratch, outputs = f"{self.scratch}/{name}", len(self.examples.task.outputs)
        labels = self.labels_for(config)
        loaded = self.context.holding(sum(library.loaded_bytes for library in config.loaded))
        features = given or self.cache.features(loaded, graph, config, self.parts, labels)
        context = self.context.holding(config.library_bytes)
        shape = config.model_type.input_shape(graph, features, outputs)
        spare = context.budget.available_bytes - config.working_bytes(shape)
        propagation, spec = config.propagation, config.spec
        blocks = None if given else self._column_blocks(graph, config)
        for_member = partial(self._member_input, graph, f"{name}/member", config)
        return ModelInput(
            context,
            graph,
            features,
            propagation,
            spec,
            outputs,
            spare,
            scratch,
            for_member,
            blocks,
            sections(self.kind.effective(propagation, graph.manifest)),
        )

    def problem(self, config: TrainingConfig, name: str = "fit") -> Problem:
        train = val = self.model_input(self.train.graph, config, f"{name}/train")
        if self.val is not self.train:
            val = self.model_input(self.val.graph, config, f"{name}/val")
        none = self.examples.test.take(slice(0))
        examples = replace(self.examples, train=self.train.train, val=self.val.val, test=none)
        return Problem(train, val, examples)

    def fit(self, config: TrainingConfig, name: str = "fit") -> tuple[Fit, ModelInput]:
        """Also gives the model input of the validation examples."""
        problem = self.problem(config, name)
        _load_libraries(config)
        fit = config.model_type.fit(problem)
        release_memory()
        return self._with_importance(config, fit), problem.val

    def refit(self, config: TrainingConfig, first: Fit) -> Fit:
        """New weights, with the choices and the calibration of `first`."""
        again = config.model_type.fit(replace(self.problem(config), first_fit=first.training))
        release_memory()
        training = first.training | Training(refit_nodes=len(self.examples.train))
        return replace(first, weights=again.weights, training=training, refitted=False)

    def calibrate(
        self, config: TrainingConfig, fit: Fit, model_input: ModelInput
    ) -> tuple[Fit, Outputs]:
        """The fit with its calibration and validation logits, and its outputs on `val.graph`."""
        task, spec, sample = self.examples.task, config.spec, self.sample
        outputs = config.model_type.predict(model_input, fit.weights)
        logits = fit.validation
        if logits is None:
            logits = logits_of(outputs, sample.rows)
        if spec.correct_and_smooth:
            first = task.temperature(logits, sample.targets) if spec.calibrate else 1.0
            outputs = correct_and_smooth(model_input, outputs, first, self.val.train)
            plain, logits = logits, logits_of(outputs, sample.rows)
            training = fit.training | Training(first_temperature=first)
            if len(sample):
                before, after = (task.quality(x, sample.targets)[0] for x in (plain, logits))
                training |= Training(smoothing=Smoothing(before=before, after=after))
            fit = replace(fit, training=training)
        calibration = task.calibrate(logits, sample.targets, spec.calibrate)
        return replace(fit, calibration=calibration, validation=logits), outputs

    def held_out(self, fit: Fit) -> SplitMetrics:
        """The metrics of a calibrated fit's validation logits."""
        task, sample = self.examples.task, self.sample
        assert fit.validation is not None
        logits = fit.calibration.apply(fit.validation.copy())
        evidence = task.evidence(logits, sample.targets, fit.calibration.threshold)
        return SplitMetrics(nodes=len(sample), **task.metrics(evidence))

    def predict(
        self,
        config: TrainingConfig,
        weights: Weights,
        training: Training,
        raw: Array | None = None,
    ) -> Outputs:
        """On the whole graph. `raw` is what the weights give there, if the caller has that."""
        model_input = self.model_input(self.whole.graph, config, "whole", raw)
        outputs = Outputs(raw) if raw else config.model_type.predict(model_input, weights)
        if not config.spec.correct_and_smooth:
            return outputs
        temperature = training.first_temperature
        return correct_and_smooth(model_input, outputs, temperature, self._labelled())

    def _member_input(
        self, graph: Graph, name: str, ensemble: TrainingConfig, place: int
    ) -> ModelInput:
        config = ensemble.model_type.member_configs[place]
        least = config.library_bytes + config.working_bytes(self.shape(config))
        self.context.budget.require(least, f"use the member {config.spec.type} of this model")
        return self.model_input(graph, config, name)

    def _column_blocks(self, graph: Graph, config: TrainingConfig) -> Integers | None:
        """None for a linear filter of X, whose scale was settled at ingest."""
        if not config.propagates:
            return None
        blocks = feature_blocks(self.kind, graph, config.propagation, self.labels_for(config))
        if config.model_type.has_raw_input and not blocks.any():
            return None
        pools = range(1 + len(self.parts))
        return np.concatenate([blocks + pool * (blocks.max() + 1) for pool in pools])

    def _with_importance(self, config: TrainingConfig, fit: Fit) -> Fit:
        if fit.importance is None:
            return fit
        names = feature_names(
            self.kind, self.train.graph, config.propagation, self.labels_for(config)
        )
        amounts = np.nan_to_num(fit.importance, posinf=0)
        shares = (amounts / (amounts.sum() or 1)).tolist()
        listed = ranked(dict(zip(pooled_names(names, self.parts), shares, strict=True)))
        return replace(fit, training=fit.training | Training(importance=listed))

    def _labelled(self) -> SplitExamples:
        train = self.whole.train
        if known := train.take(self.examples.task.learnable(train.targets)):
            return known
        raise InputError(
            "The model uses Correct and Smooth, and no node of this graph is in the train split "
            "with one of its classes. Give the labels, or train without --correct-and-smooth."
        )


def _load_libraries(config: TrainingConfig) -> None:
    """An import would do the same, but its error names no remedy."""
    for library in config.model_type.libraries(config.spec):
        library.load()
