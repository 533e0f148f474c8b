"""How the lists that a version served have fared, once their horizon is over."""

from collections.abc import Iterator

import numpy as np

from hopline._arrays import slices
from hopline.storage.graphs.graph import Graph
from hopline.storage.graphs.question import Outcome
from hopline.storage.models.model import Model
from hopline.workers.inference.lists.backtests import AskedEdges
from hopline.workers.kinds.linked.question.outcomes import admitted_sample
from hopline.workers.models.predictions.lists import ListPredictions
from hopline.workers.models.ranking.memory import BATCH
from hopline.workers.models.ranking.metrics import DEPTH, Tally, figures_of, truth_of


def measure_lists(graph: Graph, model: Model) -> Iterator[Outcome]:
    """`graph` is a later one than that of `model`."""
    stored, lists = AskedEdges.of(graph), ListPredictions(model)
    question = model.manifest.input.question
    assert question
    ids = model.graph().ids().take(admitted_sample(model.graph()))
    rows, sources = model.ids().find(ids), stored.sources.ids().find(ids)
    rows, sources = rows[sources >= 0], sources[sources >= 0]
    edges, period = stored.edges.open(), stored.period(question.cutoff, sources)
    numbers = np.append(stored.items.ids().find(lists.items.to_arrow()), -1)
    items = numbers[lists.array.read_rows(rows)[:, :DEPTH]]
    tally, repeats = Tally.empty(stored.counts.items), model.manifest.options["repeats_allowed"]
    for span in slices(len(rows), BATCH):
        truth = truth_of(edges, sources[span], period, repeats)
        if (own := truth.counts > 0).any():
            tally.add(items[span][own], truth_of(edges, sources[span][own], period, repeats))
    if tally.sums[0]:
        found = figures_of([tally])
        figures = {"nodes": found.sources} | found.model_dump(
            exclude={"sources", "recall_interval"}
        )
        yield Outcome(version=model.manifest.version, as_of=question.as_of, figures=figures)
