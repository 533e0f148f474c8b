"""`hopline run`: ingest, propagate and train."""

from functools import partial
from typing import Any

import numpy as np

from hopline.specs.requests import RunRequest
from hopline.workers.commands.ingest import read_graph
from hopline.workers.commands.train import train_on
from hopline.workers.graphs.outline import Outline
from hopline.workers.models.examples import divide
from hopline.workers.models.kind import Shape
from hopline.workers.models.kinds import TrainingConfig, with_defaults
from hopline.workers.models.stage import least_training_bytes
from hopline.workers.propagate.plan import Sizes, least_bytes
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.disk import require_disk
from hopline.workers.sparse.formulas import result_parts


def run(request: RunRequest, context: Context) -> dict[str, Any]:
    spec = request.graph
    graph_kind = "documents" if spec.documents else "tables"
    config = with_defaults(request.propagation, request.model, graph_kind, bool(spec.group_column))
    check_budget = partial(_check_run_budget, config, not spec.documents, context)
    return train_on(read_graph(context, request.name, spec, check_budget), request, context)


def _check_run_budget(
    config: TrainingConfig, stores_features: bool, context: Context, outline: Outline
) -> None:
    """Refuse, before the graph is stored, what a later stage would."""
    sizes, work = Sizes(outline.nodes, 1 << 30, outline.features, True), "run on this graph"

    def require(outputs: int) -> None:
        shape = Shape(outline.nodes, 0, outline.features, outputs)
        training = least_training_bytes(config, shape, outline.groups)
        hop = (
            least_bytes(sizes, config.propagation if config.propagates else None) * stores_features
        )
        context.budget.require(max(training, hop, outline.least_bytes), work)

    def outputs() -> int:
        # Any order will do here: how the examples are shuffled hardly changes what is learnable.
        order = np.arange(len((outline.groups or outline).labels), dtype=np.uint64)
        return len(divide(outline, lambda seed: order, config.spec).task.outputs)

    # Where ingest itself doesn't fit, the labels may be those of the first rows alone.
    if outline.least_bytes > context.budget.available_bytes:
        require(min(max(len(outline.classes), 2), 256))
    require(outputs())
    parts = result_parts(config.propagation) * config.propagates
    require_disk(context.store.files, sizes.stored_bytes * (1 + parts) * stores_features, work)
