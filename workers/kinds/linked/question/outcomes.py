"""How the answers that a model served have fared, once their horizon is over."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa

from hopline._arrays import Floats, Int64s
from hopline.errors import DamagedStoreError, NotFoundError
from hopline.specs.model import ModelSpec
from hopline.storage.graphs.graph import Graph
from hopline.storage.graphs.question import Outcome
from hopline.storage.manifests import ModelManifest
from hopline.storage.models.model import Model
from hopline.storage.store import Store
from hopline.workers.inference.diff.stability import sample_rows
from hopline.workers.ingest.id_index import find_linked
from hopline.workers.ingest.labels.distinct import DistinctLabels
from hopline.workers.kinds.linked.question.examples import sorted_codes
from hopline.workers.kinds.linked.question.formulas import Asker
from hopline.workers.models.tasks import TASKS, decoder_of, predictions_of
from hopline.workers.tables.arrow import nulls

KEPT = 30
"""A version's record has so many, and the newest come last."""


def find_outcomes(
    store: Store, manifest: ModelManifest, measure: Callable[[Graph, Model], Iterator[Outcome]]
) -> list[Outcome]:
    """Those that the version before it had, and those that its own tables add."""
    known, matured = list[Outcome](), dict[int, ModelManifest]()
    asked = manifest.input.question
    assert asked
    for served in _served_before(store, manifest):
        question = served.input.question
        assert question
        known = known or served.outcomes
        if known and question.as_of <= known[-1].as_of:  # such text sorts as the times do
            break
        if asked.labels_until is not None and question.cutoff <= asked.labels_until:
            matured.setdefault(question.cutoff, served)
    graph, found = Graph(store.files, manifest.input), list[Outcome]()
    for served in islice(matured.values(), KEPT):
        with suppress(NotFoundError, DamagedStoreError):
            found += measure(graph, store.model(served.name, served.version))
    return sorted([*known, *found], key=lambda one: one.as_of)[-KEPT:]


def _served_before(store: Store, manifest: ModelManifest) -> Iterator[ModelManifest]:
    """The newest first, as far back as they answer the same question."""
    asked = manifest.input.question
    assert asked
    replaced = {manifest.previous}
    for number in reversed(store.models.numbers(manifest.name)):
        with suppress(NotFoundError, DamagedStoreError):
            if (one := store.models.get(manifest.name, number)).live or number in replaced:
                if not one.input.question or one.input.question.asks != asked.asks:
                    return
                replaced.add(one.previous)
                yield one


def admitted_sample(graph: Graph) -> Int64s:
    """The nodes that `among` admits, or some of them."""
    admitted = graph.admitted()
    assert admitted is not None
    return np.flatnonzero(admitted)[sample_rows(int(admitted.sum()))]


def measure_answers(graph: Graph, model: Model) -> Iterator[Outcome]:
    """`graph` is a later one than that of `model`."""
    asker, question = Asker.of(graph), model.manifest.input.question
    assert question
    rows = admitted_sample(model.graph())
    entities = find_linked(
        asker.tables.stored.ids(asker.tables.schema.predict), model.ids().take(rows)
    )
    rows, entities = rows[entities >= 0], entities[entities >= 0]
    labels = asker.labels(entities, np.full(len(rows), question.cutoff))
    if len(rows := rows[~nulls(labels)]):
        figures = measured(model.manifest, labels.drop_null(), predictions_of(model).read(rows))
        yield Outcome(version=model.manifest.version, as_of=question.as_of, figures=figures)


def measured(model: ModelManifest, labels: pa.Array, values: Floats) -> dict[str, float]:
    """The figures of its task, for values such as it serves."""
    codes, classes = sorted_codes([labels.cast(pa.large_string()).dictionary_encode()])
    task, decoder = (
        TASKS[model.task](DistinctLabels(classes), ModelSpec(**model.options)),
        decoder_of(model),
    )
    task.stated()
    task.prepare(codes, model.classes)
    with np.errstate(divide="ignore"):
        evidence = task.evidence(decoder.logits_of(values), task.targets(codes), decoder.threshold)
    found = task.metrics(evidence)
    return {"nodes": len(codes)} | {name: x for name, x in found.items() if isinstance(x, float)}
