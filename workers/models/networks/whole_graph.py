"""Fitting a network, and predicting with it, with all of X and all of S in memory."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hopline.storage.arrays.panels import create_panels
from hopline.workers.models.examples import SplitExamples
from hopline.workers.models.fitting import Fit, ModelInput, Outputs, Problem, Weights
from hopline.workers.models.networks.inputs import count_scale, hold, targets_of
from hopline.workers.models.networks.loop import Batch, train_network
from hopline.workers.models.networks.network import Network
from hopline.workers.models.networks.sampling import Sampler
from hopline.workers.models.networks.sparse import Features, Sparse
from hopline.workers.models.tensors import seeded, torch_threads
from hopline.workers.sparse.rows import Allocator


class WholeNetwork(Network):
    """It is called with X and the edges, and gives a row for each node."""

    def edges(self, s: Sparse, rows: Tensor | slice) -> Any:
        """S in the form that it takes. Only these `rows` of its result will be read."""
        return s


Make = Callable[[ModelInput], WholeNetwork]


def fit(make: Make, problem: Problem) -> Fit:
    return train_network(problem, make, _Feed)


def predict(make: Make, model_input: ModelInput, weights: Weights) -> Outputs:
    context = model_input.context
    with (
        seeded(model_input.spec.seed, context.device),
        torch_threads(context.cores),
    ):
        network = make(model_input).requires_grad_(False).eval()
        network.load(weights)
        edges = network.to(context.device).edges(_operator(model_input), slice(None))
        logits = network(_features(model_input, 1), edges).cpu().numpy()
    stored = create_panels(model_input.graph.files, f"{model_input.scratch}/logits", *logits.shape)
    for block in range(stored.grid[0]):
        stored.write_block(block, logits[stored.span(block)])
    return Outputs(stored)


def _features(model_input: ModelInput, scale: float) -> Features:
    allocator = Allocator(model_input.features.stored_bytes)
    return hold(model_input.context, model_input.features, scale, allocator).to(
        model_input.context.device
    )


def _operator(model_input: ModelInput) -> Sparse:
    manifest = model_input.graph.manifest
    sampler = Sampler(model_input.graph, model_input.propagation, Allocator(8 * manifest.entries))
    s = sampler.whole().to(model_input.context.device)
    if not manifest.directed and model_input.propagation.normalization != "mean":
        s.transposed = Sparse(s.indptr, s.columns, s.values, s.width)
    return s


class _Feed:
    steps = 1

    def __init__(self, problem: Problem, network: WholeNetwork) -> None:
        def batch(s: Sparse, x: Features, split: SplitExamples) -> Batch:
            rows = torch.tensor(split.rows, dtype=torch.long, device=model_input.context.device)
            return Batch((x, network.edges(s, rows)), targets_of(model_input, split), rows)

        model_input = problem.train
        self.scale = count_scale(model_input)
        train = val = _operator(model_input), _features(model_input, self.scale)
        if problem.val is not model_input:
            val = _operator(problem.val), _features(problem.val, self.scale)
        self._train = batch(*train, problem.examples.train)
        self._val = batch(*val, problem.examples.val)

    def training(self, rng: np.random.Generator) -> Iterable[Batch]:
        return [self._train]

    def validation(self) -> Iterable[Batch]:
        return [self._val]
