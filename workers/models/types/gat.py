"""GAT (Veličković et al., 2018), trained on the whole graph at once."""

from hopline.workers.models.fitting import Fit, ModelInput, Outputs, Problem, Weights
from hopline.workers.models.model_type import Shape, TrainingConfig
from hopline.workers.models.types.network import ADAM, GraphNetwork, whole_graph_bytes


class Gat(GraphNetwork):
    defaults = ADAM | {
        "hidden": 8,
        "heads": 8,
        "learning_rate": 0.005,
        "dropout": 0.6,
        "epochs": 1000,
        "patience": 100,
    }
    fixed_options = ("filter", "alpha", "normalization")

    def working_bytes(self, shape: Shape, config: TrainingConfig) -> int:
        spec = config.spec
        assert spec.hidden and spec.heads
        width, inner = spec.hidden * spec.heads, config.propagation.hops - 1
        weights = width * (shape.columns + inner * width + shape.outputs)
        kept = inner * (4 * width + 32 * spec.heads) + 4 * shape.outputs + 64
        node_bytes = 24 * inner * width + 16 * width + 24 * shape.outputs
        entry_bytes = kept + 14 * max(width, shape.outputs)
        return whole_graph_bytes(shape, spec, weights, node_bytes, entry_bytes)

    def fit(self, problem: Problem) -> Fit:
        from hopline.workers.models.networks import gat, whole_graph

        return whole_graph.fit(gat.GatNetwork, problem)

    def predict(self, model_input: ModelInput, weights: Weights) -> Outputs:
        from hopline.workers.models.networks import gat, whole_graph

        return whole_graph.predict(gat.GatNetwork, model_input, weights)
