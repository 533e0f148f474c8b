"""Fitting a linear head to many rows, with few passes over all of them.

L2 is chosen on a sample. The penalty stands for a prior, which counts for less in a mean over more
rows, so a sample of a tenth is fitted with ten times the L2. The chosen weights are then carried
to ever larger samples, and last to all the rows, where a few steps remain to be taken.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from threadpoolctl import threadpool_limits

from hopline._arrays import Float32s, Floats
from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays.chunked import Array
from hopline.storage.backends.files import Files
from hopline.storage.models.training import Training
from hopline.workers.models.examples import SplitExamples
from hopline.workers.models.fitting import Problem
from hopline.workers.models.linear.curvature import Covariance, centre
from hopline.workers.models.linear.heads import to_unit_length
from hopline.workers.models.linear.l2_search import l2_unit, search_l2
from hopline.workers.models.linear.lbfgs import follow
from hopline.workers.models.linear.objective import Evaluation, Objective, Rows
from hopline.workers.models.linear.primal import HeadMinimiser, HeadPoint
from hopline.workers.models.tasks.base import Task
from hopline.workers.models.ties import WORST, beats
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import Need
from hopline.workers.sparse.threads import even_spans

LARGE_FIT = 5e8
"""Rows times columns times outputs. From here on, passes are dear."""
SAMPLE_WORK = 3e8
"""A sample of this much work is cheap, however few rows would do."""
SAMPLE_ROWS_A_COLUMN, SAMPLE_ROWS_AN_OUTPUT = 16, 128
SAMPLE_TOLERANCE = 3e-3
"""A sample's own noise moves its loss by far more than this share."""
GROWTH = 16
"""Each sample has about so many times the rows of the one before."""
JUDGED_VALUES = 1 << 18
"""The logits of validation examples that a step is judged by."""
LEAST_VALIDATION_GAIN, LEAST_TRAINING_GAIN, PATIENCE = 3e-3, 1e-2, 3
"""A step is idle if the validation cost falls by less than the first share. The descent ends at an
idle step that lowers the objective by less than the second, or after PATIENCE idle steps."""
TOLERANCE = 3e-4
_TASKS_PER_THREAD = 2


def is_large(rows: int, columns: int, outputs: int) -> bool:
    return rows * columns * outputs >= LARGE_FIT


def sample_stride(rows: int, columns: int, outputs: int) -> int:
    """Every so many rows are the sample. It is odd, as tables often alternate."""
    cheap = SAMPLE_WORK / ((columns + 200) * max(outputs, 8))  # a softmax costs 200 columns
    wanted = max(cheap, SAMPLE_ROWS_A_COLUMN * columns, SAMPLE_ROWS_AN_OUTPUT * outputs)
    return _odd(int(rows / wanted))


def fit_large(
    problem: Problem, train: Objective, sample: Rows, val: Rows, variances: Floats
) -> tuple[Floats, Training]:
    """The parameters, and what the fit did. All rows are centred."""
    unit = l2_unit(variances, len(train))
    spec, progress = problem.train.spec, problem.train.context.progress
    progress.start("Fitting", 0)
    steps, most = spec.epochs or 500, max(JUDGED_VALUES // val.outputs, 256)
    judged = val.take(slice(None, None, -(-len(val) // most)))
    covariance = Covariance.of(sample, variances, stops_early=False)
    minimiser = HeadMinimiser(sample, covariance, progress.advance)
    latest = minimiser.start(problem.task.first_bias(problem.examples.train.targets))

    def settle(point: HeadPoint, rows: Objective, l2: float) -> HeadPoint:
        path = minimiser.descend(point, l2 * len(train) / len(rows), SAMPLE_TOLERANCE)
        return follow(point, path, steps)[0]

    def attempt(l2: float) -> tuple[HeadPoint, Float32s]:
        nonlocal latest
        latest = settle(latest, sample, l2)
        return latest, judged.logits(latest.parameters)

    l2, point, tried = search_l2(attempt, unit, judged)
    stride = len(train) // len(sample)
    while (stride := _odd(stride // GROWTH)) > 1:
        larger = train.take(slice(None, None, stride))
        point = settle(minimiser.move_to(larger, point), larger, l2)
    sample_passes, point = minimiser.passes, minimiser.move_to(train, point)
    path = minimiser.descend(point, l2, TOLERANCE)
    if spec.epochs is None:
        point, stopped = _until_idle(point, path, l2, judged)
    else:
        point, stopped = follow(point, path, steps)
    training = Training(optimizer="lbfgs", l2=l2, passes=minimiser.passes - sample_passes)
    return point.parameters, training | Training(stopped=stopped, l2_search=tried)


def _until_idle(
    point: HeadPoint, path: Iterator[HeadPoint], l2: float, val: Rows
) -> tuple[HeadPoint, str]:
    """The last point, and why the descent ended."""
    least, idle = WORST, 0
    for reached in path:
        cost = val.task.validation_cost(val.logits(reached.parameters), val.targets)
        idle = 0 if beats(cost, least, LEAST_VALIDATION_GAIN) else idle + 1
        settled = reached.objective(l2) > point.objective(l2) * (1 - LEAST_TRAINING_GAIN)
        point, least = reached, min(least, cost)
        if idle == PATIENCE or (idle and settled):
            return point, "validation"
    return point, "converged"


@dataclass(frozen=True)
class ClusterRows:
    """An `Objective` whose rows stay with a cluster's workers, which each sum their own gradient.

    The rows of each block of the features lie in scratch, centred.
    """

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


def _odd(number: int) -> int:
    """The greatest odd number up to `number`, and at least 1."""
    return max(number - 1, 0) | 1
