"""FastGCN (Chen et al., 2018): a two-layer GCN whose second layer has one sample for a whole batch.

As in the paper, S X is computed once beforehand, so the first layer needs no sample.
"""

from functools import cached_property, partial
from typing import Any

import numpy as np

from hopline._arrays import Int32s
from hopline.storage.arrays.chunked import Array
from hopline.workers.models.fitting import ModelInput
from hopline.workers.models.networks.fanouts import FASTGCN_VALIDATION_FANOUT
from hopline.workers.models.networks.importance import LayerSampler
from hopline.workers.models.networks.inputs import selected
from hopline.workers.models.networks.loop import train_network
from hopline.workers.models.networks.minibatches import Minibatches, Source, one_hop
from hopline.workers.models.networks.sampled_gcn import SampledGcnNetwork
from hopline.workers.models.networks.sampling import narrowed


class _Feed(Minibatches):
    def rows(self, model_input: ModelInput) -> Array:
        return one_hop(model_input, model_input.features, model_input.propagation, "smoothed")

    def draw(
        self, source: Source, nodes: Int32s, rng: np.random.Generator, validating: bool
    ) -> tuple[Any, ...]:
        assert self.spec.samples
        if validating:  # a batch's own sample is too noisy to judge an epoch by
            rows = source.sampler.sample(nodes, FASTGCN_VALIDATION_FANOUT, rng)
            outer, reached, _ = narrowed(rows)
        else:
            outer, reached = self._layer.sample(nodes, self.spec.samples, rng)
        return selected(reached, source.features), outer

    @cached_property
    def _layer(self) -> LayerSampler:
        return LayerSampler(self.sources[0].sampler)


fit = partial(train_network, make=SampledGcnNetwork, feed=_Feed)
