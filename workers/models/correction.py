"""Correct and Smooth (Huang et al., 2021), on stored matrices with a column for each class.

With Z the probabilities and Y the training labels, the errors E = Y - Z of the training nodes are
spread over the graph, scaled on each node to their mean size, and added to Z. Then the training
nodes are given Y, and the whole is spread. Each spreading is the ppr filter.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from hopline._arrays import Float32s
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.panels import create_panels
from hopline.workers.models.examples import SplitExamples
from hopline.workers.models.fitting import ModelInput, Outputs
from hopline.workers.models.model_type import scoring_bytes
from hopline.workers.models.predictions.decoders import ClassDecoder
from hopline.workers.models.scoring import transform
from hopline.workers.propagate.smoothing import smoothed
from hopline.workers.runtime.memory import Need

HOPS, ALPHA = 20, 0.2
MOST_SCALE = 1000.0
"""A node that the errors hardly reach is left as it is, and not given scaled-up rounding."""
LEAST_PROBABILITY = 1e-6


def correct_and_smooth(
    model_input: ModelInput, outputs: Outputs, temperature: float, train: SplitExamples
) -> Outputs:
    """`train` has rows of `model_input`. The logits that come out are the logs of probabilities."""
    context, key = model_input.context, f"{model_input.scratch}/correction"
    classes = model_input.outputs
    direction = "out" if model_input.propagation.direction == "out" else "in"
    spec = PropagationSpec(
        hops=HOPS, filter="ppr", alpha=ALPHA, self_loops="none", direction=direction
    )

    def probabilities(rows: Float32s) -> Float32s:
        return ClassDecoder([]).activate(outputs.logits(rows) / temperature)

    first = transform(context, outputs.last_input, probabilities, classes, f"{key}/first")
    sizes: dict[int, float] = {}

    def errors(block: int, own: SplitExamples) -> Float32s:
        z = first.read_block(block)
        result = np.zeros_like(z)
        result[own.rows] = -z[own.rows]
        result[own.rows, own.targets] += 1
        sizes[block] = float(np.abs(result).sum(dtype=np.float64))
        return result

    def corrected(block: int, own: SplitExamples) -> Float32s:
        result = spread.read_block(block)
        reached = np.abs(result).sum(1, keepdims=True)
        result *= np.divide(size, reached, np.ones_like(reached), where=reached * MOST_SCALE > size)
        result += first.read_block(block)
        result[own.rows] = 0
        result[own.rows, own.targets] = 1
        return result

    def spread_out(make: Callable[[int, SplitExamples], Float32s], name: str) -> Array:
        target = create_panels(first.files, f"{key}/{name}", *first.shape)

        def write(block: int) -> None:
            span = target.span(block)
            own = train.within(span)
            in_block = SplitExamples(own.rows - np.int32(span.start), own.targets)
            target.write_block(block, make(block, in_block))

        tasks = [partial(write, block) for block in range(target.grid[0])]
        each = 2 * scoring_bytes(first.shape[0], classes, classes)
        context.here().run("Correcting", tasks, context.budget.tasks_at_once(Need(each)))
        return smoothed(context, model_input.graph, target, spec, f"{key}/{name}-spread")

    spread = spread_out(errors, "errors")
    size = sum(sizes[block] for block in sorted(sizes)) / len(train)
    return Outputs(spread_out(corrected, "labels"), _log_shares)


def _log_shares(rows: Float32s) -> Float32s:
    rows = rows.clip(min=LEAST_PROBABILITY)
    return np.asarray(np.log(rows / rows.sum(1, keepdims=True)))
