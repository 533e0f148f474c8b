"""Fitting a model, calibrating it and predicting with it. This is where torch is loaded."""

from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import torch

from hopline.errors import InputError
from hopline.storage.arrays import Array
from hopline.storage.graphs import Graph
from hopline.workers.models.correction import correct_and_smooth
from hopline.workers.models.examples import Examples, Part
from hopline.workers.models.fitting import Fit, Outputs, Problem, Scene, Weights
from hopline.workers.models.kind import Shape
from hopline.workers.models.kinds import Recipe
from hopline.workers.models.scenes import Views, features_for
from hopline.workers.models.scoring import logits_of
from hopline.workers.models.tasks.base import Calibration
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import release_memory


@dataclass(frozen=True)
class Learnt:
    fit: Fit
    calibration: Calibration
    outputs: Outputs | None
    """On the whole graph, if calibration has needed them already."""
    validation: tuple[torch.Tensor, torch.Tensor]
    """The logits that it was calibrated on, and their targets."""


@dataclass(frozen=True)
class Learner:
    context: Context
    """Its budget has torch and the examples taken off."""
    examples: Examples
    parts: list[str]
    """Those of each group that are pooled on their own."""

    def scene(
        self, graph: Graph, recipe: Recipe, scratch: str, given: Array | None = None
    ) -> Scene:
        context, manifest, outputs = self.context, graph.manifest, len(self.examples.task.outputs)
        features = given or features_for(context, graph, recipe, self.parts, scratch)
        tables = manifest.kind == "tables"
        rows, columns = features.shape if tables else (manifest.nodes, manifest.features)
        shape = Shape(rows, manifest.entries, columns, outputs, recipe.propagation.hops)
        spare = context.budget.room - recipe.kind.working_bytes(shape, recipe.spec)
        propagation, spec = recipe.propagation, recipe.spec
        return Scene(context, graph, features, propagation, spec, outputs, spare, scratch)

    def fit(self, views: Views, recipe: Recipe, scratch: str) -> tuple[Fit, Scene]:
        """Also gives the scene of the validation examples."""
        train = val = self.scene(views.train.graph, recipe, f"{scratch}/train")
        if views.val is not views.train:
            val = self.scene(views.val.graph, recipe, f"{scratch}/val")
        none = self.examples.test.take(slice(0))
        examples = replace(self.examples, train=views.train.train, val=views.val.val, test=none)
        fit: Fit = _module(recipe).fit(Problem(train, val, examples))
        release_memory()
        return fit, val

    def calibrate(self, views: Views, recipe: Recipe, fit: Fit, scene: Scene) -> Learnt:
        """`scene` is that of `views.val`."""
        task, spec = self.examples.task, recipe.spec
        sample = views.val.val.take(replace(self.examples, val=views.val.val).calibration_sample)
        targets = torch.tensor(sample.targets).long()
        outputs: Outputs = _module(recipe).predict(scene, fit.weights)
        logits = fit.validation
        if logits is None:
            logits = logits_of(self.context, outputs, sample.rows)
        calibration = task.calibrate(logits, targets, spec.calibrate)
        if spec.correct_and_smooth:
            first = calibration.temperature
            fit = replace(fit, training=fit.training | {"first_temperature": first})
            outputs = correct_and_smooth(_after(recipe, scene), outputs, first, views.val.train)
            logits = logits_of(self.context, outputs, sample.rows)
            calibration = task.calibrate(logits, targets, spec.calibrate)
        whole = outputs if views.val is views.whole else None
        return Learnt(fit, calibration, whole, (logits, targets))

    def held_out(self, views: Views, learnt: Learnt) -> dict[str, Any]:
        """The validation metrics of a refitted model, from before it saw those examples."""
        task, calibration = self.examples.task, learnt.calibration
        sample = views.val.val.take(replace(self.examples, val=views.val.val).calibration_sample)
        assert learnt.fit.validation is not None
        logits = calibration.apply(learnt.fit.validation.numpy().copy())
        evidence = task.evidence(logits, sample.targets, calibration.threshold)
        return {"nodes": len(sample)} | task.metrics(evidence)

    def predict(
        self,
        scene: Scene,
        recipe: Recipe,
        weights: Weights,
        training: dict[str, Any],
        raw: Outputs | None = None,
    ) -> Outputs:
        outputs: Outputs = raw or _module(recipe).predict(scene, weights)
        if not recipe.spec.correct_and_smooth:
            return outputs
        temperature = training["first_temperature"]
        return correct_and_smooth(_after(recipe, scene), outputs, temperature, self._labelled())

    def _labelled(self) -> Part:
        train = self.examples.train
        if known := train.take(self.examples.task.learnable(train.targets)):
            return known
        raise InputError(
            "The model uses Correct and Smooth, and no node of this graph is in the train split "
            "with one of its classes. Give the labels, or train without --correct-and-smooth."
        )


def _after(recipe: Recipe, scene: Scene) -> Scene:
    return replace(scene, context=scene.context.holding(recipe.kind.library_bytes))


def _module(recipe: Recipe) -> Any:
    return import_module(f"hopline.workers.{recipe.kind.module}")
