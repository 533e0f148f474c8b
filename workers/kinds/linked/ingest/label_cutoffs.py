"""The cutoffs that rows without times were labelled under. They stay when the present moves on.

A label looks ahead from its cutoff. At a later one, the row would see what its label tells of.
"""

import numpy as np
import xxhash

from hopline.specs.graph import GraphSpec
from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.graphs.graph import UNLABELLED, Graph
from hopline.storage.manifests import GraphManifest
from hopline.workers.kinds.linked.ingest.required import needs_as_of
from hopline.workers.kinds.linked.stored import LABEL_CUTOFFS, StoredTables, TableFiles, take


def labelled_as_of(spec: GraphSpec, like: GraphManifest | None) -> str | None:
    """None where rows have their own times, or no table has."""
    if like or spec.question:
        return like.labelled_as_of if like else None
    return str(spec.as_of) if needs_as_of(spec.tables, str(spec.predict)) else None


def keep_label_cutoffs(
    earlier: Graph, stored: TableFiles, ids: IdIndex, spec: GraphSpec, digest: str
) -> str | None:
    """Store them for tables that follow `earlier`, and give the digest of the tables at them.

    None if they are all the present cutoff.
    """
    if not earlier.manifest.labelled_as_of:
        return None
    present = stored.load(f"{stored.data}/nows")
    before = StoredTables.of(earlier.as_labelled()).examples()[1]
    labelled = earlier.labels() != UNLABELLED
    for_new = present[0]
    if earlier.manifest.labelled_as_of != "latest" and not spec.as_of:
        for_new = (before[labelled] if labelled.any() else before).max()
    places = np.concatenate([*map(earlier.ids().find, ids.batches(range(len(ids))))])
    cutoffs = take(np.where(labelled, before, for_new), places, for_new)
    if np.array_equal(cutoffs, present):
        return None
    arrays.save(stored.files, f"{stored.data}/{LABEL_CUTOFFS}", cutoffs)
    return xxhash.xxh3_128_hexdigest(digest.encode() + cutoffs.tobytes())
