"""A two-layer GCN, trained on minibatches of sampled neighbours."""

from hopline.workers.models.fitting import Fit, ModelInput, Outputs, Problem, Weights
from hopline.workers.models.model_type import Shape, TrainingConfig
from hopline.workers.models.types.network import MINIBATCHES, GraphNetwork, minibatch_bytes


class SampledGcn(GraphNetwork):
    defaults = MINIBATCHES | {"hidden": 64, "fanout": 10, "batch_size": 512}
    fixed_options = ("filter", "alpha", "hops")

    def working_bytes(self, shape: Shape, config: TrainingConfig) -> int:
        spec = config.spec
        assert spec.batch_size and spec.fanout
        return minibatch_bytes(shape, spec, spec.batch_size * (spec.fanout + 1), spec.fanout)

    def fit(self, problem: Problem) -> Fit:
        from hopline.workers.models.networks import sampled_gcn

        return sampled_gcn.fit(problem)

    def predict(self, model_input: ModelInput, weights: Weights) -> Outputs:
        from hopline.workers.models.networks import sampled_gcn

        return sampled_gcn.predict(model_input, weights)
