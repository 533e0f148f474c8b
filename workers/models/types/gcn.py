"""GCN (Kipf and Welling, 2017), trained on the whole graph at once."""

from hopline.workers.models.fitting import Fit, ModelInput, Outputs, Problem, Weights
from hopline.workers.models.model_type import Shape, TrainingConfig
from hopline.workers.models.types.network import ADAM, GraphNetwork, whole_graph_bytes


class Gcn(GraphNetwork):
    defaults = ADAM | {"hidden": 16, "epochs": 1000, "patience": 30}

    def working_bytes(self, shape: Shape, config: TrainingConfig) -> int:
        hidden, columns, outputs = config.spec.hidden, shape.columns, shape.outputs
        assert hidden
        inner = hidden * (config.propagation.hops - 1)
        weights = hidden * (columns + inner + outputs) + columns * outputs
        node_bytes = 14 * inner + 16 * hidden + 24 * outputs
        return whole_graph_bytes(shape, config.spec, weights, node_bytes)

    def fit(self, problem: Problem) -> Fit:
        from hopline.workers.models.networks import gcn, whole_graph

        return whole_graph.fit(gcn.GcnNetwork, problem)

    def predict(self, model_input: ModelInput, weights: Weights) -> Outputs:
        from hopline.workers.models.networks import gcn, whole_graph

        return whole_graph.predict(gcn.GcnNetwork, model_input, weights)
