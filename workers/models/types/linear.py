"""The heads, which map a row of propagated features to its logits."""

from hopline.errors import InputError
from hopline.specs.model import ModelSpec
from hopline.storage.models.model import Model
from hopline.workers.models.fitting import Fit, ModelInput, Outputs, Problem, Weights
from hopline.workers.models.linear.curvature import MOST_COVARIANCE_COLUMNS, STRONG_DIRECTIONS
from hopline.workers.models.linear.stored_head import Head, layers_of
from hopline.workers.models.model_type import ModelType, Shape, TrainingConfig, scoring_bytes
from hopline.workers.runtime.libraries import TORCH, TORCH_OPTIMIZERS, Library
from hopline.workers.runtime.memory import MIB


class _HeadType(ModelType):
    def predict(self, model_input: ModelInput, weights: Weights) -> Outputs:
        head = Head(layers_of(weights), bool(model_input.spec.unit_rows), weights.get("fill"))
        return Outputs(model_input.features, head.logits)

    def head(self, model: Model) -> Head:
        return Head.of(model)


class Linear(_HeadType):
    """A linear head. That is SGC, and with other filters ssgc and linear."""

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


class Auto(Linear):
    """The best of several models. Its minimum memory is that of the first, a linear head."""

    defaults = {"time_budget": 600, "l2": None, "unit_rows": None, "loss": "squared"}
    searches = True

    def check(self, config: TrainingConfig) -> None:
        for option in sorted({"filter", "hops"} & config.propagation.model_fields_set):
            raise InputError(f"auto chooses --{option}. Leave it out, or name another --model.")


class Mlp(_HeadType):
    """A head with one hidden layer. On X it is mlp, and on stacked hops it is sign."""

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


def require_adam(spec: ModelSpec) -> None:
    if spec.optimizer != "adam":
        raise InputError(f"{spec.type} is trained by Adam. Leave --optimizer out.")
