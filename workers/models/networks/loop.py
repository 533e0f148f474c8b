"""What every graph network has, and the one loop that trains it: Adam, with early stopping."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from hopline.errors import InputError
from hopline.storage.models.training import Training
from hopline.workers.models.fitting import Fit, ModelInput, Problem, Weights
from hopline.workers.models.networks.sparse import Dropout
from hopline.workers.models.tasks.base import Task
from hopline.workers.models.tensors import quality, using_torch
from hopline.workers.models.ties import WORST, Cost, beats

N = TypeVar("N", bound="Network")

PATIENCE_EPOCHS, PATIENCE_STEPS = 2, 50
"""Where a model has no patience of its own, both must pass without a gain."""
LEAST_GAIN = 0.002
"""A smaller relative fall of the loss counts as none, as does a rise of the score by a quarter."""
PAPER_EXAMPLES = 140
"""The papers set their L2 for Cora, which has so many training nodes."""


class Network(torch.nn.Module):
    """Numbered layers, dropout, and weights under names of our own."""

    paper_l2 = 5e-4
    """For Cora. Unless --l2 is given, it falls as the training nodes grow in number."""

    def __init__(self, model_input: ModelInput, layers: Iterable[torch.nn.Module]) -> None:
        super().__init__()
        self.layers: Any = torch.nn.ModuleList(layers)
        self.drop = Dropout(model_input.spec.dropout or 0)

    def decayed(self) -> Iterable[Tensor]:
        """The parameters that L2 applies to."""
        return self.parameters()

    def weights(self, scale: float) -> Weights:
        """A copy. It was fitted to X times `scale`, and the copy is for X itself."""
        return {
            name: (array.detach() * (scale if name.partition("_")[0] == "weight1" else 1))
            .cpu()
            .contiguous()
            .numpy()
            for name, array in self._arrays().items()
        }

    @torch.no_grad()
    def load(self, weights: Weights) -> None:
        for name, array in self._arrays().items():
            array.copy_(torch.tensor(weights[name]))

    def _arrays(self) -> dict[str, Tensor]:
        layers = (layer.arrays(number) for number, layer in enumerate(self.layers, 1))
        return {name: array for arrays in layers for name, array in arrays.items()}


class Batch(NamedTuple):
    inputs: tuple[Any, ...]
    """What the network is called with."""
    targets: Tensor
    rows: Tensor | slice = slice(None)
    """The rows of the network's result that the targets are for."""


class Feed(Protocol):
    """The examples, as one kind of network takes them."""

    steps: int
    """The batches of an epoch."""
    scale: float
    """What X has been multiplied by."""

    def training(self, rng: np.random.Generator) -> Iterable[Batch]: ...

    def validation(self) -> Iterable[Batch]:
        """The same at every call."""


def train_network(
    problem: Problem, make: Callable[[ModelInput], N], feed: Callable[[Problem, N], Feed]
) -> Fit:
    problem = problem.with_first_choices()
    model_input = problem.train
    with using_torch(model_input):
        network = make(model_input).to(model_input.context.device)
        return _descend(problem, network, feed(problem, network))


def _descend(problem: Problem, network: Network, feed: Feed) -> Fit:
    spec, task, progress = problem.train.spec, problem.task, problem.train.context.progress
    assert spec.epochs and spec.learning_rate
    l2 = spec.l2
    if l2 is None:  # a prior counts for less in a mean over more examples
        l2 = network.paper_l2 * min(PAPER_EXAMPLES / len(problem.examples.train), 1)
        l2 = float(f"{l2:.1e}")
    optimizer = _adam(network, spec.learning_rate, l2)
    patience = spec.patience or max(PATIENCE_EPOCHS, -(-PATIENCE_STEPS // feed.steps))
    rng, watch = np.random.default_rng(spec.seed), _Watch()
    kept: Weights = {}
    progress.start("Fitting", spec.epochs * feed.steps)
    for epoch in range(1, spec.epochs + 1):
        network.train()
        for inputs, targets, rows in feed.training(rng):
            optimizer.zero_grad()
            torch.autograd.backward(task.tensor_losses(network(*inputs)[rows], targets).mean())
            optimizer.step()
            progress.advance()
        # With nothing to validate on, each epoch counts as better than the last.
        score, loss = _quality(network, feed, task) if problem.examples.val else (0, 1 / epoch)
        if not math.isfinite(loss + sum(float(w.detach().sum()) for w in network.parameters())):
            raise InputError(
                "Training diverged. Lower --learning-rate, or ingest with --scale standard."
            )
        if watch.is_best(epoch, score, loss, task.cost(score, loss)):
            kept = network.weights(feed.scale)
        if problem.examples.val and epoch - watch.gained >= patience:
            break
    training = Training(optimizer="adam", l2=l2, learning_rate=spec.learning_rate)
    stopped = "epochs" if epoch == spec.epochs else "validation"
    return Fit(kept, training | Training(passes=epoch, kept_epoch=watch.best, stopped=stopped))


def _adam(network: Network, rate: float, l2: float) -> torch.optim.Adam:
    decayed = set(network.decayed())
    groups = [
        {"params": [w for w in network.parameters() if w in decayed], "weight_decay": l2},
        {"params": [w for w in network.parameters() if w not in decayed], "weight_decay": 0.0},
    ]
    return torch.optim.Adam(groups, rate, fused=True)


@torch.no_grad()
def _quality(network: Network, feed: Feed, task: Task) -> tuple[float, float]:
    network.eval()
    batches = ((network(*inputs)[rows], targets) for inputs, targets, rows in feed.validation())
    return quality(task, batches)


class _Watch:
    """The epoch of least cost, and the last at which the loss or the score gained."""

    def __init__(self) -> None:
        self.best = self.gained = 0
        self._least, self._loss_to_beat = WORST, math.inf
        self._score_to_beat = -math.inf

    def is_best(self, epoch: int, score: float, loss: float, cost: Cost) -> bool:
        if loss < self._loss_to_beat:
            self.gained, self._loss_to_beat = epoch, loss * (1 - LEAST_GAIN)
        if score > self._score_to_beat:
            self.gained, self._score_to_beat = epoch, score + LEAST_GAIN / 4
        if beats(cost, self._least):
            self.best, self._least = epoch, cost
        return self.best == epoch
