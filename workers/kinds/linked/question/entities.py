"""Which entities there are, and when each came to exist."""

from dataclasses import dataclass

import numpy as np

from hopline._arrays import Int32s, slices
from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.specs.times import format_moment
from hopline.storage.graphs.graph import UNLABELLED
from hopline.workers.ingest.labels.distinct import DistinctLabels
from hopline.workers.ingest.nodes import Nodes
from hopline.workers.kinds.linked.ingest.assembly import Span, time_spans
from hopline.workers.kinds.linked.stored import TableFiles, latest_cutoff
from hopline.workers.tables.arrow import from_texts
from hopline.workers.tables.times import NEVER, Times

_ALWAYS = np.iinfo(np.int64).min


@dataclass(frozen=True)
class Entities:
    arrivals: Times
    """For each row of the predicted table."""
    spans: dict[str, Span]
    now: int
    """The current cutoff."""
    rows: Int32s
    """Those that exist now."""
    nodes: Nodes
    """The same, under their own ids and without labels."""


def find_entities(stored: TableFiles, spec: GraphSpec) -> Entities:
    """One exists once its own row is known or, if that has no time, the first that links to it."""
    table, ids = stored.schema.predicted, stored.ids(stored.schema.predict)
    spans, now = time_spans(stored, latest_cutoff(spec))
    if now is None:
        raise InputError("No row has a time, so there is no past to learn from. Check time_column.")
    if (times := stored.times(table.name)) is not None:
        arrivals = table.known(times)
    elif not table.from_links and spec.tables[table.name].static:
        arrivals = np.full(len(ids), _ALWAYS)
    else:
        arrivals = _first_links(stored, len(ids))
        if not table.from_links:  # its file shows that it is there today, and not since when
            arrivals[arrivals == NEVER] = now
    rows = np.flatnonzero(arrivals <= now).astype(np.int32)
    if not len(rows):
        raise InputError(
            f"No row of {table.name!r} exists at {format_moment(now)}. Check --as-of and the links."
        )
    ids, labels = ids if len(rows) == len(ids) else ids.subset(rows), np.int32(UNLABELLED)
    nodes = Nodes(ids, np.full(len(rows), labels), DistinctLabels(from_texts([])))
    return Entities(arrivals, spans, now, rows, nodes)


def _first_links(stored: TableFiles, count: int) -> Times:
    schema, firsts = stored.schema, np.full(count, NEVER)
    for number in schema.links_to(schema.predict):
        source = schema.source(number)
        targets, times = stored.targets(number), stored.times(source.name)
        for span in slices(len(targets)):
            linked = targets[span] >= 0
            known = _ALWAYS if times is None else source.known(times[span][linked])
            np.minimum.at(firsts, targets[span][linked], known)
    return firsts
