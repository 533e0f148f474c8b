"""A toy type of model: each node takes the class whose mean row is nearest to its own."""

import numpy as np

from hopline.errors import InputError
from hopline.storage.models.training import Training
from hopline.workers.models.fitting import Fit, ModelInput, Outputs, Problem, Weights
from hopline.workers.models.model_type import ModelType, Shape, TrainingConfig, scoring_bytes


class Centroid(ModelType):
    def check(self, config: TrainingConfig) -> None:
        if config.spec.task != "classification":
            raise InputError("centroid only classifies. Use another --model.")

    def working_bytes(self, shape: Shape, config: TrainingConfig) -> int:
        rows = 8 * shape.nodes * shape.columns
        return rows + scoring_bytes(shape.nodes, shape.columns, shape.outputs)

    def fit(self, problem: Problem) -> Fit:
        train = problem.examples.train
        rows = problem.train.features.read_rows(train.rows)
        means = [rows[train.targets == place].mean(0) for place in range(problem.train.outputs)]
        return Fit({"means": np.array(means)}, Training(passes=1, stopped="converged"))

    def predict(self, model_input: ModelInput, weights: Weights) -> Outputs:
        means = weights["means"]
        return Outputs(model_input.features, lambda rows: rows @ means.T - (means**2).sum(1) / 2)
