"""Where the models that use torch meet the rest of training, which works in NumPy."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from hopline._arrays import Float32s
from hopline.workers.models.fitting import ModelInput
from hopline.workers.models.tasks.base import Task
from hopline.workers.runtime.libraries import openmp_threads

TensorLayer = Callable[[torch.Tensor], torch.Tensor]


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Leave a Python user's setting as it was."""
    before = torch.get_num_threads()
    torch.set_num_threads(openmp_threads(count))
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def seeded(seed: int, device: str) -> Iterator[None]:
    """Leave a Python user's random state as it was. By default, torch would start every GPU."""
    gpus = [] if device == "cpu" else [torch.cuda.current_device()]
    with torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed(seed)
        yield


@contextmanager
def using_torch(model_input: ModelInput) -> Iterator[None]:
    """With the model's seed and cores."""
    context = model_input.context
    with seeded(model_input.spec.seed, context.device), torch_threads(context.cores):
        yield


def on_arrays(layer: TensorLayer, device: str) -> Callable[[Float32s], Float32s]:
    return lambda rows: layer(torch.from_numpy(rows).to(device)).cpu().numpy()


def quality(
    task: Task, batches: Iterable[tuple[torch.Tensor, torch.Tensor]]
) -> tuple[float, float]:
    """The score and the mean loss, over batches of logits and targets."""
    metrics, total = [], 0.0
    for logits, targets in batches:
        metrics.append(task.example_metrics(logits.cpu().numpy(), targets.cpu().numpy()))
        total += float(task.tensor_losses(logits, targets).sum())
    return task.score(np.concatenate(metrics)), total / sum(map(len, metrics))


class DeviceMatrix:
    """Rows on a GPU, which an array can be multiplied by. They go there once, for all products."""

    __array_ufunc__ = None

    def __init__(self, rows: Float32s | torch.Tensor, device: str) -> None:
        self._tensor, self._device = torch.as_tensor(rows, device=device), device

    @property
    def T(self) -> "DeviceMatrix":
        return DeviceMatrix(self._tensor.T, self._device)

    def __rmatmul__(self, array: Float32s) -> Float32s:
        return on_arrays(lambda left: left @ self._tensor, self._device)(array)
