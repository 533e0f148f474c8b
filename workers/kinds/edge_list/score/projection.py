"""A linear head commutes with S: f(S) X W = f(S) (X W), which has a column for each output."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count

import numpy as np

from hopline._arrays import Floats
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.panels import create_panels
from hopline.storage.graphs.graph import Graph
from hopline.storage.models.model import Model
from hopline.workers.kinds.edge_list.score.heads import reads_linear_features
from hopline.workers.models.linear.stored_head import Head, layers_of
from hopline.workers.models.model_type import TrainingConfig
from hopline.workers.propagate.smoothing import smoothed
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.disk import require_disk
from hopline.workers.runtime.memory import Need
from hopline.workers.sparse.formulas import directions, kept_hops

_ARRAYS_AT_ONCE = 5


def project_first(
    context: Context, model: Model, config: TrainingConfig, graph: Graph, scratch: str
) -> Array | None:
    """A linear head's f(S) X W + b, where its outputs are fewer to propagate than the features."""
    manifest = model.manifest
    plain = reads_linear_features(manifest) and not manifest.grouped
    head = config.model_type.head(model) if plain else None
    narrower = len(manifest.classes) <= graph.manifest.features
    if not (isinstance(head, Head) and head.linear and narrower) or head.unit_rows:
        return None
    [(weight, bias)] = layers_of(model.weights())
    spec, nodes, outputs = config.propagation, graph.manifest.nodes, len(bias)
    require_disk(graph.files, _ARRAYS_AT_ONCE * 4 * nodes * outputs, "apply this model")
    work = _Work(context, graph, outputs, scratch)
    # W has a slice for each section of the filter.
    slices = weight.reshape(len(directions(spec)), len(kept_hops(spec)), -1, outputs)
    sides = []
    for direction, (*earlier, last) in zip(directions(spec), slices, strict=True):
        side, total = spec.model_copy(update={"direction": direction}), work.add([], last)
        if spec.filter == "stack":
            # X W_0 + S (X W_1 + S (...)) takes one narrow matrix through each hop.
            hop = side.model_copy(update={"filter": "power", "hops": 1})
            for section in reversed(earlier):
                total = work.add([work.smooth(total, hop)], section)
        elif spec.hops:
            total = work.smooth(total, side)
        sides.append(total)
    return work.add(sides, None, bias)


@dataclass(frozen=True)
class _Work:
    """Steps from matrices of nodes by outputs to another. A step removes those that it read."""

    context: Context
    graph: Graph
    outputs: int
    prefix: str
    _numbers: "count[int]" = field(default_factory=count)

    def add(self, terms: Sequence[Array], weight: Floats | None, bias: Floats | float = 0) -> Array:
        """The sum of `terms`, X `weight` and `bias`."""
        x = self.graph.features()
        target = create_panels(x.files, self._next_key(), x.shape[0], self.outputs)
        each = 4 * (2 * x.chunks[0] * x.shape[1] + 3 * target.chunks[0] * self.outputs)
        task = partial(_add_block, terms, x, weight, bias, target)
        tasks = [partial(task, block) for block in range(target.grid[0])]
        self.context.run("Adding up" if weight is None else "Projecting", tasks, Need(each))
        for term in terms:
            term.files.remove(term.key)
        return target

    def smooth(self, source: Array, spec: PropagationSpec) -> Array:
        target = smoothed(self.context, self.graph, source, spec, self._next_key())
        source.files.remove(source.key)
        return target

    def _next_key(self) -> str:
        return f"{self.prefix}/{next(self._numbers)}"


def _add_block(
    terms: Sequence[Array],
    x: Array,
    weight: Floats | None,
    bias: Floats | float,
    target: Array,
    block: int,
) -> None:
    rows, height = target.span(block), x.chunks[0]
    total = np.full((rows.stop - rows.start, target.shape[1]), bias, np.float32)
    # What passes the range of float32 is refused by the next hop, or when it is scored.
    with np.errstate(over="ignore", invalid="ignore"):
        for term in terms:
            total += term.read_block(block)
        for source in range(rows.start // height, -(-rows.stop // height)):
            if weight is not None:
                checkpoint()
                first = max(rows.start, source * height)
                values = x.read_block(source)[first - source * height : rows.stop - source * height]
                total[first - rows.start :][: len(values)] += values @ weight
    target.write_block(block, total)
