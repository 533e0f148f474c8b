"""A chain: one Parquet table of `id`, `x` and `label`, in which each row follows the one above.

A row's features are its own x, and that of each of the `--hops` rows before it.
"""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.graphs.contents import node_files
from hopline.storage.graphs.description import GraphDescription
from hopline.storage.manifests import GraphContents
from hopline.workers.ingest.inputs import Inputs
from hopline.workers.ingest.nodes import graph_digest
from hopline.workers.kinds.kind import Kind
from hopline.workers.models.types.linear import Linear
from hopline.workers.propagate.kind import Footprint, Propagator
from hopline.workers.tables.listing import find_sources


class ChainIngester:
    def find_inputs(self, spec):
        return Inputs(spec, [find_sources(spec.dataset)])

    def learnt(self, files, like):
        return "nothing"

    def preview(self, job):
        rows = pq.read_metadata(job.inputs.spec.dataset).num_rows
        return GraphDescription(nodes=rows, features=1, has_split=False, report={})

    def build(self, job):
        table, draft = pq.read_table(job.inputs.spec.dataset), job.draft
        ids, _ = IdIndex.build(table["id"].combine_chunks().cast(pa.large_string()))
        classes, labels = np.unique(table["label"].to_pylist(), return_inverse=True)
        x = table["x"].to_numpy()
        draft.save_ids(ids)
        draft.save_labels(labels.astype(np.int32), pa.array(classes))
        arrays.save(draft.files, f"{draft.data}/x", x)
        digest = graph_digest(ids, "chain", x.tobytes().hex())
        described = self.preview(job)
        return GraphContents(**dict(described), edges=len(x) - 1, digest=digest)


class ChainPropagator(Propagator):
    def feature_names(self, graph, spec):
        return [f"x_{hop}_before" for hop in range(spec.hops + 1)]

    def footprint(self, outline, spec, labels=0):
        columns = spec.hops + 1 if spec else 1
        return Footprint(16 * outline.nodes * columns, 4 * outline.nodes * columns, columns)

    def estimate(self, context, graph, spec):
        mib = 1 + (16 * graph.manifest.nodes * (spec.hops + 1) >> 20)
        return {"memory_mib": mib, "disk_mib": mib, "tasks": 1}

    def fill(self, context, graph, spec, prefix, create):
        x = arrays.load(graph.files, f"{graph.manifest.data}/x")
        columns = [np.pad(x, (hop, 0))[: len(x)] for hop in range(spec.hops + 1)]
        values = np.column_stack(columns).astype(np.float32)
        target = create(*values.shape)
        for block in range(target.grid[0]):
            target.write_block(block, values[target.span(block)])
        return target


class Chain(Kind):
    name = "chain"
    noun = "a chain"
    input_flags = "--dataset"
    model_types = {"sgc": Linear()}
    compared = ["sgc"]
    ingester = ChainIngester()
    propagator = ChainPropagator()

    def stored_files(self, graph):
        return [*node_files(graph.manifest), "x"]


KIND = Chain()
