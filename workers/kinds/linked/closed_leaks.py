"""Where newer tables hide rows from a prediction that earlier ones showed it."""

from collections.abc import Iterator

import numpy as np

from hopline.specs.graph import GraphSpec
from hopline.storage.graphs.graph import Graph
from hopline.workers.kinds.linked.schema import Schema
from hopline.workers.kinds.linked.stored import latest_cutoff


def closed_in_time(old: Graph, new: Graph) -> Iterator[str]:
    before, after = (Schema.load(one.files, one.manifest.data) for one in (old, new))
    was, now = (GraphSpec.parse(one.manifest.options) for one in (old, new))
    any_time = np.zeros(1, np.int64)
    for name in sorted(was.tables.keys() & now.tables.keys()):
        first, second = before.tables[name], after.tables[name]
        if second.timed and not first.timed:
            yield f"with no times in {name!r}"
        elif second.time_column and first.time_link:
            yield f"with the rows of {name!r} at the times of another table"
        elif name != after.predict and second.known(any_time) > first.known(any_time):
            yield f"on rows of {name!r} before they were known"
        if now.tables[name].valid_from and not was.tables[name].valid_from:
            yield f"with no versions of the rows of {name!r}"
    labelled = was.model_copy(update={"as_of": old.manifest.labelled_as_of or was.as_of})
    if not (after.asks or after.own_cutoffs) and latest_cutoff(now) < latest_cutoff(labelled):
        yield "on rows from after --as-of"
