"""What tells a predicted row from the others, beside its id: its links and its time."""

import pyarrow as pa

from hopline._arrays import Integers
from hopline.storage.graphs.graph import Graph
from hopline.workers.inference.exports import Beside, as_timestamps
from hopline.workers.kinds.linked.stored import StoredTables
from hopline.workers.tables.arrow import from_numpy


def links_and_time(graph: Graph) -> Beside:
    tables, times = StoredTables.of(graph), graph.times()
    schema, stamps = tables.schema, None if times is None else as_timestamps(times)
    links = schema.links_from(schema.predict)
    ids = [tables.stored.ids(schema.links[link].target).to_arrow() for link in links]

    def columns(nodes: Integers) -> dict[str, pa.Array]:
        found = {}
        for link, named in zip(links, ids, strict=True):
            targets = tables.targets(link, tables.examples()[0][nodes])
            absent = (targets < 0) | (targets >= len(named))  # or since removed
            found[schema.links[link].column] = named.take(from_numpy(targets, absent)).cast(
                pa.string()
            )
        if stamps is not None:
            found[schema.predicted.time_column or "time"] = stamps.take(from_numpy(nodes))
        return found

    return columns
