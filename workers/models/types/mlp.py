"""A head with one hidden layer. On X it is mlp, and on stacked hops it is sign."""

from hopline.errors import InputError
from hopline.specs.model import ModelSpec
from hopline.storage.models.model import Model
from hopline.workers.models.fitting import Fit, ModelInput, Outputs, Problem, Weights
from hopline.workers.models.linear.stored_head import Head
from hopline.workers.models.model_type import ModelType, Shape, TrainingConfig, scoring_bytes
from hopline.workers.runtime.libraries import TORCH, TORCH_OPTIMIZERS, Library


class Mlp(ModelType):
    defaults = {
        "optimizer": "adam",
        "l2": 5e-4,
        "learning_rate": 0.01,
        "epochs": 200,
        "patience": None,
        "hidden": 64,
        "dropout": 0.5,
        "batch_size": 512,
        "unit_rows": None,
    }

    def check(self, config: TrainingConfig) -> None:
        require_adam(config.spec)

    def libraries(self, spec: ModelSpec) -> list[Library]:
        return [TORCH, TORCH_OPTIMIZERS]

    def working_bytes(self, shape: Shape, config: TrainingConfig) -> int:
        spec, widths = config.spec, shape.columns + shape.outputs
        assert spec.hidden and spec.batch_size
        batch = 16 * min(spec.batch_size, shape.nodes) * (widths + spec.hidden)
        scoring = scoring_bytes(shape.nodes, shape.columns, shape.outputs)
        return 24 * spec.hidden * widths + max(batch, scoring)

    def fit(self, problem: Problem) -> Fit:
        from hopline.workers.models.linear import heads, mlp

        return heads.fit(problem, mlp.fit)

    def predict(self, model_input: ModelInput, weights: Weights) -> Outputs:
        from hopline.workers.models.linear import heads

        return heads.predict(model_input, weights)

    def head(self, model: Model) -> Head:
        return Head.of(model)


def require_adam(spec: ModelSpec) -> None:
    if spec.optimizer != "adam":
        raise InputError(f"{spec.type} is trained by Adam. Leave --optimizer out.")
