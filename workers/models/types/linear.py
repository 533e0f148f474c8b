"""A linear head on propagated features. That is SGC, and with other filters ssgc and linear."""

from hopline.errors import InputError
from hopline.specs.model import ModelSpec
from hopline.storage.models.model import Model
from hopline.workers.models.fitting import Fit, ModelInput, Outputs, Problem, Weights
from hopline.workers.models.linear.limits import (
    MOST_COVARIANCE_COLUMNS,
    STRONG_DIRECTIONS,
)
from hopline.workers.models.linear.stored_head import Head
from hopline.workers.models.model_type import ModelType, Shape, TrainingConfig, scoring_bytes
from hopline.workers.runtime.libraries import TORCH, TORCH_OPTIMIZERS, Library
from hopline.workers.runtime.memory import MIB


class Linear(ModelType):
    defaults = {
        "optimizer": "lbfgs",
        "l2": None,
        "learning_rate": None,
        "epochs": None,
        "unit_rows": None,
    }

    def check(self, config: TrainingConfig) -> None:
        if config.spec.learning_rate is not None and config.spec.optimizer != "adam":
            raise InputError("L-BFGS has no learning rate. Add --optimizer adam, or leave it out.")

    def libraries(self, spec: ModelSpec) -> list[Library]:
        return [TORCH, TORCH_OPTIMIZERS] if spec.optimizer == "adam" else []

    def working_bytes(self, shape: Shape, config: TrainingConfig) -> int:
        covariance = 40 * min(shape.columns, MOST_COVARIANCE_COLUMNS) ** 2
        directions = 24 * STRONG_DIRECTIONS * shape.columns
        history = 8 * 42 * shape.outputs * (shape.columns + 1)
        scoring = scoring_bytes(shape.nodes, shape.columns, shape.outputs)
        return max(covariance + directions + history + 16 * MIB, scoring)

    def fit(self, problem: Problem) -> Fit:
        from hopline.workers.models.linear import fit as linear

        return linear.fit(problem)

    def predict(self, model_input: ModelInput, weights: Weights) -> Outputs:
        from hopline.workers.models.linear import heads

        return heads.predict(model_input, weights)

    def head(self, model: Model) -> Head:
        return Head.of(model)
