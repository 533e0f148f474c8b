"""Ingest of an edge list: the survey, then the features, and then the adjacency."""

import numpy as np

from hopline._arrays import AnyArray
from hopline.specs.graph import GraphSpec
from hopline.specs.propagation import Direction
from hopline.storage.backends.files import Files
from hopline.storage.graphs.description import GraphDescription
from hopline.storage.graphs.graph import GraphDraft
from hopline.storage.manifests import GraphContents, GraphManifest
from hopline.workers.ingest.edge_tables.features import write_features
from hopline.workers.ingest.inputs import Inputs
from hopline.workers.ingest.kind import Ingestion
from hopline.workers.ingest.nodes import graph_digest, save_nodes
from hopline.workers.kinds.edge_list.datasets.convert import find_dataset
from hopline.workers.kinds.edge_list.ingest.adjacency import MergedEdges, build_adjacency
from hopline.workers.kinds.edge_list.ingest.edges import drop_warnings, map_edges
from hopline.workers.kinds.edge_list.ingest.survey import survey
from hopline.workers.tables.encoders.fitted import Encoders
from hopline.workers.tables.listing import find_sources


class EdgeListIngester:
    """A table of edges with any tables of nodes, or a benchmark's download."""

    def find_inputs(self, spec: GraphSpec) -> Inputs:
        """The files of each node table and then those of the edges, or those of the dataset."""
        if spec.dataset:
            return Inputs(spec, [find_dataset(spec.dataset)])
        edges = [source for address in spec.edge_addresses for source in find_sources(address)]
        roles = ["nodes"] * len(spec.nodes) + ["edges"]
        return Inputs(spec, [*map(find_sources, spec.nodes), edges], roles)

    def learnt(self, files: Files, like: GraphManifest) -> str:
        return Encoders.load(files, like.data).model_dump_json()

    def preview(self, job: Ingestion) -> GraphDescription:
        return survey(job).describe()

    def build(self, job: Ingestion) -> GraphContents:
        draft, scratch, spec = job.draft, job.scratch, job.inputs.spec
        given = Encoders.load(draft.files, job.like.data) if job.like else None
        found = survey(job, given)
        nodes, encoders, count = found.nodes, found.fitted.encoders, len(found.nodes.ids)
        context = job.context.holding(nodes.held_bytes)
        save_nodes(draft, nodes)
        (given or encoders).save(draft.files, draft.data)

        # The features come first, so that they are flushed to the disk while the edges are read.
        features, filled = write_features(
            context, draft, f"{scratch}/features", found.tables, encoders, count, spec.null
        )
        mapped = map_edges(context, draft, f"{scratch}/spills", found.edges, count, spec)
        weighted, warnings = bool(found.edges.weight), drop_warnings(mapped, draft, found.edges)
        merged = build_adjacency(
            context, draft, mapped.spills, count, spec.directed, weighted, spec.duplicates
        )
        # Removed this early, spills are mostly never written to the disk.
        mapped.spills.clear()
        for prefix in ("spills", "edges"):
            draft.files.remove(f"{scratch}/{prefix}")

        described = found.describe(
            filled,
            warnings,
            merged_edges=merged.merged,
            dropped_edges=mapped.unknown,
            self_loops=merged.loops,
            degrees=_degrees(draft, merged),
            **({"empty_loops": mapped.empty_loops} if mapped.empty_loops else {}),
        )
        return GraphContents(
            **dict(described),
            edges=merged.edges,
            directed=spec.directed,
            weighted=merged.weighted,
            blocks=merged.blocks,
            digest=graph_digest(nodes.ids, merged.digest, features),
        )


def _degrees(draft: GraphDraft, merged: MergedEdges) -> dict[str, float]:
    counts = {
        direction: np.diff(draft.adjacency(direction, blocks, merged.weighted).indptr())
        for direction, blocks in merged.blocks.items()
    }
    return degree_report(counts)


def degree_report(counts: dict[Direction, AnyArray]) -> dict[str, float]:
    """Of the edges that lead in. A node is isolated if none leads out either. Reorders `counts`."""
    degrees = counts["in"]
    return {
        "min": int(degrees.min()),
        "mean": float(degrees.mean()),
        "max": int(degrees.max()),
        "isolated": int(((degrees == 0) & (counts.get("out", degrees) == 0)).sum()),
        "median": float(np.median(degrees, overwrite_input=True)),
    }
