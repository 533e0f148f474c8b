"""Training rows that stay with a cluster's workers, which each sum the gradient of their own."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from threadpoolctl import threadpool_limits

from hopline._arrays import Floats
from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays.chunked import Array
from hopline.storage.backends.files import Files
from hopline.workers.models.examples import SplitExamples
from hopline.workers.models.fitting import Problem
from hopline.workers.models.linear.curvature import centre
from hopline.workers.models.linear.heads import to_unit_length
from hopline.workers.models.linear.objective import Evaluation, Rows
from hopline.workers.models.tasks.base import Task
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import Need
from hopline.workers.sparse.threads import even_spans

_TASKS_PER_THREAD = 2


@dataclass(frozen=True)
class ClusterRows:
    """An `Objective`. The rows of each block of the features lie in scratch, centred."""

    context: Context
    task: Task
    shares: list[dict[str, int]]
    """For each task, the keys of its blocks, and the rows of each."""
    stride: int = 1

    @classmethod
    def select(cls, problem: Problem, means: Floats) -> tuple[Self, Floats]:
        """Store the training rows. Also gives each column's mean square about `means`."""
        given, train = problem.train, problem.examples.train
        context, source, unit_rows = given.context, given.features, bool(given.spec.unit_rows)
        blocks = [train.within(source.span(block)) for block in range(source.grid[0])]
        filled = [(f"{given.scratch}/rows/{at}", own) for at, own in enumerate(blocks) if len(own)]
        spans = even_spans(len(filled), _TASKS_PER_THREAD * context.cluster.threads)
        tasks = [
            partial(_store_share, source, dict(filled[span]), problem.task, means, unit_rows)
            for span in spans
        ]
        at_once = context.budget.tasks_at_once(Need(8 * source.chunks[0] * source.shape[1]))
        squares = np.sum(context.run("Selecting rows", tasks, at_once), 0)
        shares = [{key: len(own) for key, own in filled[span]} for span in spans]
        return cls(context, problem.task, shares), squares / len(train)

    def __len__(self) -> int:
        return sum(-(-rows // self.stride) for share in self.shares for rows in share.values())

    def take(self, chosen: slice) -> Self:
        return replace(self, stride=self.stride * chosen.step)

    def evaluate(self, parameters: Floats) -> Evaluation:
        cluster, files = self.context.cluster, self.context.store.files
        tasks = [
            partial(_sum_share, files, list(share), self.task, self.stride, parameters)
            for share in self.shares
        ]
        sums = cluster.run(tasks, cluster.threads, lambda: None)
        return Evaluation.of(np.sum(sums, 0) / len(self))


def _store_share(
    source: Array, blocks: dict[str, SplitExamples], task: Task, means: Floats, unit_rows: bool
) -> Floats:
    squares = np.zeros(len(means))
    for key, own in blocks.items():
        checkpoint()
        rows = Rows(source.read_rows(own.rows), own.targets, task, 1, "cpu")
        if unit_rows:
            to_unit_length(rows)
        squares += centre(rows, means) * len(rows)
        arrays.save(source.files, f"{key}/features", rows.features)
        arrays.save(source.files, f"{key}/targets", rows.targets)
    return squares


def _sum_share(
    files: Files, keys: list[str], task: Task, stride: int, parameters: Floats
) -> Floats:
    sums = np.zeros((len(parameters), parameters.shape[1] + 2))
    with threadpool_limits(1, "blas"):
        for key in keys:
            checkpoint()
            x, y = (arrays.load(files, f"{key}/{name}") for name in ("features", "targets"))
            sums += Rows(x[::stride], y[::stride], task, 1, "cpu").sums(parameters)
    return sums
