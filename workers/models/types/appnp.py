"""APPNP (Gasteiger et al., 2019), trained on the whole graph at once."""

from hopline.workers.models.fitting import Fit, ModelInput, Outputs, Problem, Weights
from hopline.workers.models.model_type import Shape, TrainingConfig
from hopline.workers.models.types.network import ADAM, GraphNetwork, whole_graph_bytes


class Appnp(GraphNetwork):
    defaults = ADAM | {"hidden": 64, "epochs": 1000, "patience": 100}
    propagation_defaults = {"filter": "ppr", "hops": 10}
    fixed_options = ("filter",)

    def working_bytes(self, shape: Shape, config: TrainingConfig) -> int:
        hidden = config.spec.hidden
        assert hidden
        weights = hidden * (shape.columns + shape.outputs)
        return whole_graph_bytes(shape, config.spec, weights, 28 * hidden + 32 * shape.outputs)

    def fit(self, problem: Problem) -> Fit:
        from hopline.workers.models.networks import appnp, whole_graph

        return whole_graph.fit(appnp.AppnpNetwork, problem)

    def predict(self, model_input: ModelInput, weights: Weights) -> Outputs:
        from hopline.workers.models.networks import appnp, whole_graph

        return whole_graph.predict(appnp.AppnpNetwork, model_input, weights)
