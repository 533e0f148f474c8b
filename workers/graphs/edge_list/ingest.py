"""Ingest from end to end."""

from dataclasses import replace
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import xxhash

from hopline.errors import DamagedStoreError, NotFoundError
from hopline.specs.graph import GraphSpec
from hopline.storage.arrays import Array
from hopline.storage.graphs import Adjacency, Graph, GraphDraft
from hopline.storage.ids import IDS_FILE, IdIndex
from hopline.storage.manifests import GraphManifest
from hopline.storage.parquet import load_table
from hopline.storage.store import Store
from hopline.workers.graphs.adjacency import MergedEdges, build_adjacency
from hopline.workers.graphs.edge_list.edges import drop_warnings, map_edges
from hopline.workers.graphs.edge_list.survey import survey
from hopline.workers.graphs.features import write_features
from hopline.workers.graphs.inputs import Inputs
from hopline.workers.graphs.outline import BudgetCheck, outline_of
from hopline.workers.runtime.context import Context
from hopline.workers.tables.encoders.fitted import Encoders


def ingest(
    context: Context,
    name: str,
    spec: GraphSpec,
    *,
    check_budget: BudgetCheck | None = None,
    encoders: Encoders | None = None,
) -> Graph:
    """Publish a new version of the graph `name`.

    `check_budget` is given an outline before the heavy work, and may refuse it. `encoders`, those
    of an earlier graph, are used in place of fitting new ones.
    """
    store, inputs = context.store, Inputs.find(spec)
    check_budget = check_budget or (lambda outline: None)
    fingerprint = inputs.fingerprint(context, encoders)
    if earlier := _same_inputs(context, name, fingerprint):
        check_budget(outline_of(Graph(store.files, earlier)))
        fields = earlier.model_dump(exclude={"created", "version"})
    else:
        with store.draft() as data, store.scratch() as scratch:
            inputs = inputs.within_reach(context, scratch)
            fields = _build(
                context, GraphDraft(store.files, data), scratch, inputs, check_budget, encoders
            )
    options = spec.model_dump(mode="json")
    own = {"name": name, "job": context.job, "inputs": fingerprint, "options": options}
    return store.publish_graph(GraphManifest(**fields | own))


def preview(context: Context, spec: GraphSpec) -> dict[str, Any]:
    """How the columns would be read. Nothing is stored."""
    inputs = Inputs.find(spec)
    with TemporaryDirectory(prefix="hopline-") as folder:
        if context.cluster.local:
            context = replace(context, store=Store(folder))
        with context.store.scratch() as scratch:
            draft = GraphDraft(context.store.files, f"{scratch}/draft")
            found = survey(context, draft, scratch, inputs.within_reach(context, scratch))
            sizes = {"nodes": len(found.nodes.ids), "features": found.fitted.encoders.width}
            return sizes | {"report": found.report()}


def graph_digest(ids: IdIndex, edges: str, features: str) -> str:
    digest = xxhash.xxh3_128(f"{edges} {features}".encode())
    digest.update(ids.offsets.data)
    digest.update(ids.text.data)
    return digest.hexdigest()


def _build(
    context: Context,
    draft: GraphDraft,
    scratch: str,
    inputs: Inputs,
    check_budget: BudgetCheck,
    given: Encoders | None,
) -> dict[str, Any]:
    """Store every array, and give the manifest's account of them."""
    spec, found = inputs.spec, survey(context, draft, scratch, inputs, check_budget, given)
    nodes, encoders, count = found.nodes, found.fitted.encoders, len(found.nodes.ids)
    context = context.holding(nodes.held_bytes)
    draft.save_labels(nodes.labels, nodes.classes)
    if nodes.split is not None:
        draft.save_split(nodes.split)
    if nodes.groups:
        draft.save_groups(nodes.groups)
    (given or encoders).save(draft.files, draft.data)

    mapped = map_edges(context, draft, f"{scratch}/spills", found.edges, count, spec)
    weighted, warnings = bool(found.edges.weight), drop_warnings(mapped, draft, found.edges)
    merged = build_adjacency(
        context, draft, mapped.spills, count, spec.directed, weighted, spec.duplicates
    )
    # Removed this early, spills are mostly never written to the disk.
    for prefix in ("spills", "edges"):
        draft.files.remove(f"{scratch}/{prefix}")
    features, filled = write_features(
        context, draft, f"{scratch}/features", found.tables, encoders, count, spec.null
    )

    report = found.report(filled)
    report |= {
        "warnings": report["warnings"] + warnings,
        "merged_edges": merged.merged,
        "dropped_edges": mapped.unknown,
        "self_loops": merged.loops,
        "degrees": _degrees(draft, merged),
    }
    return {
        "data": draft.data,
        "nodes": count,
        "edges": merged.edges,
        "features": encoders.width,
        "directed": spec.directed,
        "weighted": merged.weighted,
        "blocks": merged.blocks,
        "digest": graph_digest(nodes.ids, merged.digest, features),
        "has_split": nodes.split is not None,
        "report": report,
    }


def _degrees(draft: GraphDraft, merged: MergedEdges) -> dict[str, float]:
    """Of the edges that lead in. A node is isolated if none leads out either."""
    counts = {
        direction: np.diff(draft.adjacency(direction, blocks, merged.weighted).indptr())
        for direction, blocks in merged.blocks.items()
    }
    degrees = counts["in"]
    return {
        "min": int(degrees.min()),
        "mean": float(degrees.mean()),
        "max": int(degrees.max()),
        "isolated": int(((degrees == 0) & (counts.get("out", degrees) == 0)).sum()),
        "median": float(np.median(degrees, overwrite_input=True)),
    }


def _same_inputs(context: Context, name: str, fingerprint: str) -> GraphManifest | None:
    """The newest version that was made from the same input, if all that it stored is whole."""
    files = context.store.files
    try:
        history = reversed(context.store.graphs.history(name))
        earlier = next((manifest for manifest in history if manifest.inputs == fingerprint), None)
        if earlier is None:
            return None
        graph = context.store.graph(name, earlier.version)
        graph.ids(), graph.labels(), graph.class_array(), graph.split(), graph.groups()
        load_table(files, f"{earlier.data}/{IDS_FILE}")
        scaled = Encoders.load(files, earlier.data).numbers
        matrices = [graph.features(), *([graph.numbers()] if scaled else [])]
        tasks = [partial(_check_features, one, at) for one in matrices for at in range(one.grid[0])]
        tasks += [partial(_check_adjacency, graph.adjacency(way)) for way in earlier.blocks]
        context.run("Checking the stored graph", tasks)
    except (DamagedStoreError, NotFoundError):
        return None
    return earlier


def _check_features(features: Array, block: int) -> None:
    for panel in range(features.grid[1]):
        features.read_chunk((block, panel))


def _check_adjacency(adjacency: Adjacency) -> None:
    indptr = adjacency.indptr()
    adjacency.degrees(), adjacency.looped()
    for block in range(len(adjacency.bounds) - 1):
        adjacency.block(block, indptr)
