"""The nodes that a model ranks highest, found in one pass over its stored predictions."""

from typing import NamedTuple

import numpy as np
from pydantic_core import from_json, to_json

from hopline._arrays import Mask
from hopline.errors import InputError
from hopline.specs.answering import TopSpec
from hopline.specs.model import ModelSpec
from hopline.specs.times import moment_microseconds
from hopline.storage.models.model import Model
from hopline.workers.inference.exports import Beside
from hopline.workers.inference.lookups import Lookup
from hopline.workers.ingest.outline import outline_of
from hopline.workers.models.examples import are_labelled
from hopline.workers.models.predictions.decoders import output_named
from hopline.workers.models.tasks import TASKS
from hopline.workers.propagate.names import distinct
from hopline.workers.tables.formats.names import list_names


class Ranking(NamedTuple):
    label: str
    """The output that the nodes are ranked by."""
    rows: list[int]
    """From the highest down. Nodes that tie keep the order of their table."""


def rank(lookup: Lookup, spec: TopSpec) -> Ranking:
    lookup.predictions.check_size(1)
    label, stored = _label(lookup, spec), lookup.predictions
    output = output_named(lookup.manifest, label)
    wanted = _wanted(lookup.model, spec)
    rows, values = np.empty(0, np.int64), np.empty(0, np.float32)
    for block in stored.blocks:
        span = stored.array.span(block)
        column = stored.chunk(block)[: span.stop - span.start, output]  # the last one is padded
        entering = column > (values[-1] if len(values) == spec.count else -np.inf)
        places = np.flatnonzero(entering if wanted is None else entering & wanted[span])
        rows, values = np.append(rows, places + span.start), np.append(values, column[places])
        best = np.argsort(-values, kind="stable")[: spec.count]
        rows, values = rows[best], values[best]
    return Ranking(label, rows.tolist())


def top_as_json(lookup: Lookup, beside: Beside | None, spec: TopSpec) -> bytes:
    lookup.predictions.check_size(min(spec.count, lookup.manifest.nodes))
    label, rows = rank(lookup, spec)
    ids = lookup.ids.take(np.array(rows, np.int64)).to_pylist()
    text = lookup.predictions.as_json(ids, lookup.values(rows), label=label)
    if not (beside and rows and (more := beside(np.array(rows)))):
        return text
    answer = from_json(text)
    names = distinct([*answer["predictions"][0], *more])[-len(more) :]
    for name, column in zip(names, more.values(), strict=True):
        for record, value in zip(answer["predictions"], column.to_pylist(), strict=True):
            record[name] = value
    return to_json(answer)


def read_ahead(lookup: Lookup, beside: Beside | None) -> None:
    """Read each file of the graph that any ranking would."""
    if lookup.manifest.classes:
        _wanted(lookup.model, TopSpec(unlabelled=True))
    if beside:
        beside(np.zeros(1, np.int64))


def _wanted(model: Model, spec: TopSpec) -> Mask | None:
    """None for all. A question lists only the entities that it is asked of."""
    graph = model.graph()
    masks = [graph.admitted(), _unlabelled(model) if spec.unlabelled else None]
    if spec.since:
        if (times := graph.times()) is None:
            raise InputError("--since is for predicted rows that have times. Leave it out.")
        since = times.max() if spec.since == "latest" else moment_microseconds(spec.since)
        masks.append(times >= since)
    given = [mask for mask in masks if mask is not None]
    return np.logical_and.reduce(given) if given else None


def _label(lookup: Lookup, spec: TopSpec) -> str:
    names = lookup.manifest.classes
    if spec.label is not None:
        return spec.label
    if (positive := lookup.manifest.positive) is not None:
        return positive
    if len(names) > 1:
        raise InputError(f"Give --label, to say what to rank by. It is one of {list_names(names)}.")
    return names[0]


def _unlabelled(model: Model) -> Mask:
    outline, spec = outline_of(model.graph()), ModelSpec.parse(model.manifest.options)
    task = TASKS[spec.task](outline.classes, spec)
    return ~are_labelled(task, (outline.groups or outline).labels)
