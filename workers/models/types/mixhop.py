"""MixHop (Abu-El-Haija et al., 2019), trained on the whole graph at once."""

from hopline.workers.models.fitting import Fit, ModelInput, Outputs, Problem, Weights
from hopline.workers.models.model_type import Shape, TrainingConfig
from hopline.workers.models.types.network import ADAM, GraphNetwork, whole_graph_bytes


class MixHop(GraphNetwork):
    defaults = ADAM | {"hidden": 20, "dropout": 0.7, "epochs": 2000, "patience": 40}

    def working_bytes(self, shape: Shape, config: TrainingConfig) -> int:
        assert config.spec.hidden
        sections = config.propagation.hops + 1
        first, second = config.spec.hidden * sections, shape.outputs * sections
        weights = first * (shape.columns + second)
        return whole_graph_bytes(shape, config.spec, weights, 28 * (first + second))

    def fit(self, problem: Problem) -> Fit:
        from hopline.workers.models.networks import mixhop, whole_graph

        return whole_graph.fit(mixhop.MixHopNetwork, problem)

    def predict(self, model_input: ModelInput, weights: Weights) -> Outputs:
        from hopline.workers.models.networks import mixhop, whole_graph

        return whole_graph.predict(mixhop.MixHopNetwork, model_input, weights)
