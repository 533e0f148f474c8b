"""Gradient-boosted trees on propagated features, by default on neighbour statistics."""

from hopline.specs.model import ModelSpec
from hopline.storage.models.model import Model
from hopline.workers.models.fitting import Fit, ModelInput, Outputs, Problem, Weights
from hopline.workers.models.model_type import ModelType, Shape, TrainingConfig
from hopline.workers.models.trees.forest import Forest
from hopline.workers.models.trees.memory import minimum_bytes
from hopline.workers.runtime.libraries import LIGHTGBM, Library


class Trees(ModelType):
    defaults = {"learning_rate": None, "epochs": None, "patience": None} | {
        "leaves": 16,
        "splits": "best",
        "loss": "squared",
    }
    propagation_defaults = {"filter": "statistics"}
    bears_rounding = False

    def libraries(self, spec: ModelSpec) -> list[Library]:
        return [LIGHTGBM]

    def working_bytes(self, shape: Shape, config: TrainingConfig) -> int:
        return minimum_bytes(shape)

    def fit(self, problem: Problem) -> Fit:
        from hopline.workers.models.trees import boosting

        return boosting.fit(problem)

    def predict(self, model_input: ModelInput, weights: Weights) -> Outputs:
        return Outputs(model_input.features, Forest.load(weights, model_input.outputs).logits)

    def head(self, model: Model) -> Forest:
        manifest = model.manifest
        outputs = len(manifest.classes)
        return Forest.load(model.weights(), outputs, manifest.temperature, manifest.offsets)
