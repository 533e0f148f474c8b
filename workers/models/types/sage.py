"""GraphSAGE (Hamilton et al., 2017), trained on minibatches of sampled neighbours."""

from hopline.workers.models.fitting import Fit, ModelInput, Outputs, Problem, Weights
from hopline.workers.models.model_type import Shape, TrainingConfig
from hopline.workers.models.networks.fanouts import SAGE_FANOUTS
from hopline.workers.models.types.network import MINIBATCHES, GraphNetwork, minibatch_bytes


class Sage(GraphNetwork):
    defaults = MINIBATCHES | {
        "hidden": 128,
        "fanout": None,
        "batch_size": 512,
        "aggregator": "mean",
    }
    propagation_defaults = {"normalization": "mean"}
    fixed_options = ("filter", "alpha", "hops", "normalization", "self_loops")

    def working_bytes(self, shape: Shape, config: TrainingConfig) -> int:
        spec = config.spec
        assert spec.batch_size
        near, far = (spec.fanout or usual for usual in SAGE_FANOUTS)
        terms = 2 if spec.aggregator == "mean" else 1
        return minibatch_bytes(shape, spec, spec.batch_size * (near + 1), far, terms)

    def fit(self, problem: Problem) -> Fit:
        from hopline.workers.models.networks import sage

        return sage.fit(problem)

    def predict(self, model_input: ModelInput, weights: Weights) -> Outputs:
        from hopline.workers.models.networks import sage

        return sage.predict(model_input, weights)
