"""What the sampled networks share: batches in training, and whole layers in prediction.

The features and the edges lie in memory if they fit, and otherwise in temporary files.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from hopline._arrays import Int32s
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.chunked import Array
from hopline.workers.models.examples import SplitExamples
from hopline.workers.models.fitting import ModelInput, Problem
from hopline.workers.models.networks.inputs import count_scale, hold, targets_of
from hopline.workers.models.networks.loop import Batch
from hopline.workers.models.networks.network import Network
from hopline.workers.models.networks.sampling import Sampler
from hopline.workers.models.scoring import transform
from hopline.workers.models.tensors import TensorLayer, on_arrays, torch_threads
from hopline.workers.propagate.smoothing import smoothed
from hopline.workers.sparse.rows import Allocator

VALIDATION_FANOUT = 2
"""Validation draws so many times the neighbours, and the same ones at every epoch."""
MOST_VALIDATED = 8192
"""More validation nodes than this would cost time, and not move the epoch that is kept."""


class Source:
    """What the batches of one graph are drawn from."""

    def __init__(
        self,
        model_input: ModelInput,
        features: Array,
        hop: PropagationSpec,
        scale: float,
        allocator: Allocator,
    ) -> None:
        self.sampler = Sampler(model_input.graph, hop, allocator)
        self.features = hold(model_input.context, features, scale, allocator)


class Minibatches(ABC):
    """A `Feed`."""

    def __init__(self, problem: Problem, network: Network) -> None:
        model_input, examples = problem.train, problem.examples
        assert model_input.spec.batch_size
        self.spec, self._input, self._size = (
            model_input.spec,
            model_input,
            model_input.spec.batch_size,
        )
        self._train = examples.train
        self._val = examples.val.take(slice(None, None, len(examples.val) // MOST_VALIDATED + 1))
        self.steps, self.scale = -(-len(self._train) // self._size), count_scale(model_input)
        # Propagating may use the whole budget, so it comes before anything is held.
        model_inputs = [model_input] if problem.val is model_input else [model_input, problem.val]
        rows, allocator = (
            [self.rows(each) for each in model_inputs],
            Allocator(model_input.spare_bytes),
        )
        self.sources = [
            Source(each, features, self.hop(each), self.scale, allocator)
            for each, features in zip(model_inputs, rows, strict=True)
        ]

    def rows(self, model_input: ModelInput) -> Array:
        """What the first layer reads."""
        return model_input.features

    def hop(self, model_input: ModelInput) -> PropagationSpec:
        """How S is made."""
        return model_input.propagation

    @abstractmethod
    def draw(
        self, source: Source, nodes: Int32s, rng: np.random.Generator, validating: bool
    ) -> tuple[Any, ...]:
        """What the network is called with, to give the logits of `nodes`."""

    def training(self, rng: np.random.Generator) -> Iterator[Batch]:
        for batch in np.array_split(rng.permutation(len(self._train)), self.steps):
            yield self._batch(self._train.take(batch), rng, False)

    def validation(self) -> Iterator[Batch]:
        rng, size = np.random.default_rng(self.spec.seed), -(-self._size // VALIDATION_FANOUT)
        for start in range(0, len(self._val), size):
            yield self._batch(self._val.take(slice(start, start + size)), rng, True)

    def _batch(self, split: SplitExamples, rng: np.random.Generator, validating: bool) -> Batch:
        inputs = self.draw(self.sources[-1 if validating else 0], split.rows, rng, validating)
        device = self._input.context.device
        return Batch(tuple(one.to(device) for one in inputs), targets_of(self._input, split))


def one_hop(model_input: ModelInput, source: Array, hop: PropagationSpec, name: str) -> Array:
    once = hop.model_copy(update={"hops": 1})
    return smoothed(
        model_input.context, model_input.graph, source, once, f"{model_input.scratch}/{name}"
    )


def projected(
    model_input: ModelInput, source: Array, layer: TensorLayer, weight: torch.Tensor, name: str
) -> Array:
    """`layer` of `source`, times `weight`. That comes before a hop, as it is the narrower."""
    key, columns = f"{model_input.scratch}/{name}", weight.shape[1]
    product = on_arrays(lambda x: layer(x) @ weight, model_input.context.device)
    with torch_threads(1):  # each block has a thread of its own
        return transform(model_input.context, source, product, columns, key)[0]
