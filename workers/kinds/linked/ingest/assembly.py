"""All that follows from the stored values, times and link targets: reversed links, and cutoffs."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import xxhash

from hopline._arrays import AnyArray, Int32s, Int64s, slices
from hopline._native import native
from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.graphs.graph import GraphDraft
from hopline.workers.ingest.nodes import Nodes, save_nodes
from hopline.workers.kinds.linked.schema import Schema
from hopline.workers.kinds.linked.stored import END_OF_TIME, TableFiles, take
from hopline.workers.kinds.linked.versions.past import PAST
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import TASK_BYTES, Need
from hopline.workers.tables.times import NEVER, Times

SORTED_AT_ONCE = 1 << 21
"""The members of one range of targets. A hub's are sorted together, however many they are."""


@dataclass(frozen=True)
class Span:
    """Of a table's times."""

    first: int | None
    last: int | None
    missing: int


class Timing(NamedTuple):
    spans: dict[str, Span]
    """Of each table that has times."""
    cutoff: int | None
    """The one cutoff of a predicted table without times, if any table has them."""


def assemble(
    context: Context,
    stored: TableFiles,
    rows: Int32s,
    nodes: Nodes,
    latest: int,
    reversed_already: Mapping[int, bool] | None = None,
) -> tuple[str, Timing]:
    """Gives the digest. `rows` are those of `nodes`, and `latest` is --as-of or END_OF_TIME.

    `reversed_already` has the `leads_later` of each link whose members are stored.
    """
    schema, files, data = stored.schema, stored.files, stored.data
    sizes = [len(stored.ids(link.target)) for link in schema.links]
    done = reversed_already or {}
    tasks = [
        partial(bool, done[number])
        if number in done
        else partial(_reverse_link, stored, number, size)
        for number, size in enumerate(sizes)
    ]
    need = Need(reversing_bytes(max(sizes, default=0)))
    leads_later = context.run("Sorting links", tasks, need)
    arrays.save(files, f"{data}/leads_later", np.array(leads_later, np.bool_))
    timing, draft = time_spans(stored, latest), GraphDraft(files, data)
    draft.save_ids(nodes.ids)
    save_nodes(draft, nodes)
    if schema.own_cutoffs:
        times = stored.array(schema.predict, "times")[rows]
        arrays.save(files, f"{data}/times", times)
        cutoffs = np.minimum(times, latest)
    else:
        cutoffs = np.full(len(rows), timing.cutoff or 0)
    arrays.save(files, f"{data}/examples", rows)
    arrays.save(files, f"{data}/nows", cutoffs)
    return _digest(stored, nodes.ids), timing


def time_spans(stored: TableFiles, latest: int) -> Timing:
    schema, timed = stored.schema, (one for one in stored.schema.tables.values() if one.timed)
    spans = {one.name: _span(stored.array(one.name, "times")) for one in timed}
    if schema.own_cutoffs or not spans:
        return Timing(spans, None)
    return Timing(spans, latest_time(schema, spans) if latest == END_OF_TIME else latest)


def latest_time(schema: Schema, spans: Mapping[str, Span]) -> int | None:
    """The moment at which the last row of any table becomes known."""
    lasts = {name: span.last for name, span in spans.items() if span.last is not None}
    known = (schema.tables[name].known(np.array([last])) for name, last in lasts.items())
    return max((int(one[0]) for one in known), default=None)


def reversing_bytes(targets: int) -> int:
    """What one task holds, for a link to a table of so many rows."""
    return TASK_BYTES + 16 * targets


def _span(times: Times) -> Span:
    ends, missing = list[int](), 0
    for span in slices(len(times)):
        given = times[span][times[span] != NEVER]
        missing += span.stop - span.start - len(given)
        ends += [int(given.min()), int(given.max())] if len(given) else []
    return Span(min(ends, default=None), max(ends, default=None), missing)


def _reverse_link(stored: TableFiles, number: int, size: int) -> bool:
    """Store each target's members, the oldest first. Says whether one may be seen before it."""
    key, files, source = stored.link(number), stored.files, stored.schema.source(number)
    targets, times = stored.targets(number), stored.times(source.name)
    starts, later, is_later = np.zeros(size + 1, np.int64), False, leading_later(stored, number)
    for span in slices(len(targets)):
        own = targets[span] if times is None else np.where(times[span] == NEVER, -1, targets[span])
        np.add.at(starts, own[own >= 0] + 1, 1)
        later |= is_later(own, None if times is None else times[span])
    starts.cumsum(out=starts)
    count = int(starts[-1])
    arrays.save(files, f"{key}/starts", starts)
    arrays.save_stream(files, f"{key}/rows", (count,), np.int32, _members(targets, times, starts))
    rows, count = stored.load(f"{key}/rows"), 0 if times is None else count
    known = () if times is None else (source.known(times[rows[span]]) for span in slices(count))
    arrays.save_stream(files, f"{key}/times", (count,), np.int64, known)
    return later


def leading_later(stored: TableFiles, link: int) -> Callable[[Int32s, Times | None], bool]:
    """Tests whether any of some rows, with these targets and times, is seen before its target."""
    source, target = stored.schema.source(link), stored.schema.target(link)
    target_times = stored.times(target.name)

    def test(targets: Int32s, times: Times | None) -> bool:
        if target_times is None:
            return False
        theirs = target.joinable(take(target_times, targets, NEVER))
        older = True if times is None else source.joinable(times) < theirs
        return bool((older & (theirs != NEVER)).any())

    return test


def _members(targets: Int32s, times: Times | None, starts: Int64s) -> Iterator[Int32s]:
    """Rows of one time keep the order of their table."""
    cuts = np.searchsorted(starts, np.arange(0, starts[-1], SORTED_AT_ONCE), "right") - 1
    for low, high in pairwise([*np.unique(cuts).tolist(), len(starts) - 1]):
        checkpoint()
        rows = np.concatenate(
            [
                span.start
                + np.flatnonzero((targets[span] >= low) & (targets[span] < high)).astype(np.int32)
                for span in slices(len(targets))
            ]
        )
        if times is not None:
            own = times[rows]
            if (own[1:] < own[:-1]).any():
                rows = rows[np.argsort(own, kind="stable")]
            rows = rows[: starts[high] - starts[low]]  # those without a time came last
        yield _by_target(rows, targets[rows] - low, starts[low:high] - starts[low])


@native
def _by_target(rows: Int32s, targets: Int32s, starts: Int64s) -> Int32s:
    """A counting sort, which is stable. It uses `starts` up."""
    out = np.empty(len(rows), np.int32)
    for at in range(len(rows)):
        out[starts[targets[at]]] = rows[at]
        starts[targets[at]] += 1
    return out


def _digest(stored: TableFiles, ids: IdIndex) -> str:
    """Of all that the features follow from, which leaves out the labels."""
    schema, keys = stored.schema, [f"{stored.data}/examples", f"{stored.data}/nows"]
    keys += [f"{stored.table(name)}/values" for name in schema.tables]
    keys += [f"{stored.table(name)}/times" for name, table in schema.tables.items() if table.timed]
    keys += [f"{stored.link(number)}/targets" for number in range(len(schema.links))]
    pasts = (
        file.key
        for name in schema.tables
        for file in stored.files.walk(f"{stored.table(name)}/{PAST}")
    )
    keys += sorted({key.rpartition("/")[0] for key in pasts})
    digest = xxhash.xxh3_128(schema.model_dump_json().encode())
    for values in chain[AnyArray]([ids.offsets, ids.text], map(stored.load, keys)):
        digest.update(repr(values.shape).encode())
        digest.update(values.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
