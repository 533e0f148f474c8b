"""FastGCN (Chen et al., 2018), trained on minibatches that share one sample of a layer."""

from hopline.workers.models.fitting import Fit, ModelInput, Outputs, Problem, Weights
from hopline.workers.models.model_type import Shape, TrainingConfig
from hopline.workers.models.networks.fanouts import FASTGCN_VALIDATION_FANOUT
from hopline.workers.models.types.network import MINIBATCHES, GraphNetwork, minibatch_bytes
from hopline.workers.propagate.plan import hop_bytes


class FastGcn(GraphNetwork):
    defaults = MINIBATCHES | {"hidden": 128, "samples": 400, "batch_size": 256}
    fixed_options = ("filter", "alpha", "hops")

    def working_bytes(self, shape: Shape, config: TrainingConfig) -> int:
        spec = config.spec
        assert spec.batch_size and spec.samples
        reached = max(spec.samples, spec.batch_size * (FASTGCN_VALIDATION_FANOUT + 1) // 2)
        entries = min(spec.batch_size * spec.samples, shape.edges) + spec.batch_size
        training = minibatch_bytes(shape, spec, reached, 1) + 64 * shape.nodes + 24 * entries
        return max(training, hop_bytes(shape.nodes, shape.columns))

    def fit(self, problem: Problem) -> Fit:
        from hopline.workers.models.networks import fastgcn

        return fastgcn.fit(problem)

    def predict(self, model_input: ModelInput, weights: Weights) -> Outputs:
        from hopline.workers.models.networks import sampled_gcn

        return sampled_gcn.predict(model_input, weights)
