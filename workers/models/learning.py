"""Fitting a model, calibrating it and predicting with it."""

from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

from hopline.errors import InputError
from hopline.storage.arrays import Array
from hopline.storage.graphs import Graph
from hopline.workers.models.correction import correct_and_smooth
from hopline.workers.models.examples import Examples, Part
from hopline.workers.models.fitting import Fit, ModelInput, Outputs, Problem, Weights
from hopline.workers.models.inputs import Views, features_for
from hopline.workers.models.kind import Shape
from hopline.workers.models.kinds import TrainingConfig
from hopline.workers.models.scoring import logits_of
from hopline.workers.models.tasks.base import Calibration, Codes, Logits
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import release_memory


@dataclass(frozen=True)
class FittedModel:
    fit: Fit
    calibration: Calibration
    outputs: Outputs | None
    """On the whole graph, if calibration has needed them already."""
    validation: tuple[Logits, Codes]
    """The logits that it was calibrated on, and their targets."""


@dataclass(frozen=True)
class Learner:
    context: Context
    """Its budget has torch and the examples taken off."""
    examples: Examples
    parts: list[str]
    """Those of each group that are pooled on their own."""

    def model_input(
        self, graph: Graph, config: TrainingConfig, scratch: str, given: Array | None = None
    ) -> ModelInput:
        context, manifest, outputs = self.context, graph.manifest, len(self.examples.task.outputs)
        features = given or features_for(context, graph, config, self.parts, scratch)
        tables = manifest.kind == "tables"
        rows, columns = features.shape if tables else (manifest.nodes, manifest.features)
        shape = Shape(rows, manifest.entries, columns, outputs, config.propagation.hops)
        spare = context.budget.available_bytes - config.kind.working_bytes(shape, config.spec)
        propagation, spec = config.propagation, config.spec
        return ModelInput(context, graph, features, propagation, spec, outputs, spare, scratch)

    def fit(self, views: Views, config: TrainingConfig, scratch: str) -> tuple[Fit, ModelInput]:
        """Also gives the model input of the validation examples."""
        train = val = self.model_input(views.train.graph, config, f"{scratch}/train")
        if views.val is not views.train:
            val = self.model_input(views.val.graph, config, f"{scratch}/val")
        none = self.examples.test.take(slice(0))
        examples = replace(self.examples, train=views.train.train, val=views.val.val, test=none)
        fit: Fit = _module(config).fit(Problem(train, val, examples))
        release_memory()
        return fit, val

    def calibrate(
        self, views: Views, config: TrainingConfig, fit: Fit, model_input: ModelInput
    ) -> FittedModel:
        """`model_input` is that of `views.val`."""
        task, spec = self.examples.task, config.spec
        sample = views.val.val.take(replace(self.examples, val=views.val.val).calibration_sample)
        targets = sample.targets
        outputs: Outputs = _module(config).predict(model_input, fit.weights)
        logits = fit.validation
        if logits is None:
            logits = logits_of(self.context, outputs, sample.rows)
        calibration = task.calibrate(logits, targets, spec.calibrate)
        if spec.correct_and_smooth:
            first = calibration.temperature
            fit = replace(fit, training=fit.training | {"first_temperature": first})
            outputs = correct_and_smooth(
                _after(config, model_input), outputs, first, views.val.train
            )
            logits = logits_of(self.context, outputs, sample.rows)
            calibration = task.calibrate(logits, targets, spec.calibrate)
        whole = outputs if views.val is views.whole else None
        return FittedModel(fit, calibration, whole, (logits, targets))

    def held_out(self, views: Views, fitted_model: FittedModel) -> dict[str, Any]:
        """The validation metrics of a refitted model, from before it saw those examples."""
        task, calibration = self.examples.task, fitted_model.calibration
        sample = views.val.val.take(replace(self.examples, val=views.val.val).calibration_sample)
        assert fitted_model.fit.validation is not None
        logits = calibration.apply(fitted_model.fit.validation.copy())
        evidence = task.evidence(logits, sample.targets, calibration.threshold)
        return {"nodes": len(sample)} | task.metrics(evidence)

    def predict(
        self,
        model_input: ModelInput,
        config: TrainingConfig,
        weights: Weights,
        training: dict[str, Any],
        raw: Outputs | None = None,
    ) -> Outputs:
        outputs: Outputs = raw or _module(config).predict(model_input, weights)
        if not config.spec.correct_and_smooth:
            return outputs
        temperature = training["first_temperature"]
        return correct_and_smooth(
            _after(config, model_input), outputs, temperature, self._labelled()
        )

    def _labelled(self) -> Part:
        train = self.examples.train
        if known := train.take(self.examples.task.learnable(train.targets)):
            return known
        raise InputError(
            "The model uses Correct and Smooth, and no node of this graph is in the train split "
            "with one of its classes. Give the labels, or train without --correct-and-smooth."
        )


def _after(config: TrainingConfig, model_input: ModelInput) -> ModelInput:
    return replace(model_input, context=model_input.context.holding(config.kind.library_bytes))


def _module(config: TrainingConfig) -> Any:
    return import_module(f"hopline.workers.{config.kind.module}")
