"""Ingest from end to end, for any kind of graph."""

from dataclasses import replace
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

from hopline.errors import DamagedStoreError, NotFoundError
from hopline.specs.graph import GraphSpec
from hopline.storage.arrays.chunked import loading_once
from hopline.storage.damage import Damage
from hopline.storage.graphs.contents import file_checks
from hopline.storage.graphs.graph import Graph, GraphDraft
from hopline.storage.manifests import GraphManifest
from hopline.storage.store import Store
from hopline.workers.ingest.kind import Ingestion, IngestKind
from hopline.workers.ingest.opening import survey_bytes
from hopline.workers.ingest.outline import BudgetCheck, Outline, outline_of
from hopline.workers.runtime.context import Context


def ingest(
    context: Context,
    kind: IngestKind,
    name: str,
    spec: GraphSpec,
    *,
    check_budget: BudgetCheck | None = None,
    like: GraphManifest | None = None,
    made_for: str | None = None,
    correct: bool = False,
) -> Graph:
    """Publish a new version of the graph `name`.

    `check_budget` is given an outline before the heavy work, and may refuse it. With `like`, the
    graph of a model, the tables are encoded as that graph's were, and need no labels.
    `made_for` names the model that it is for, unless this is a plain ingest.
    """
    store, ingester = context.store, kind.ingester
    inputs = ingester.find_inputs(spec)
    check = partial(_check_budget, context, spec, check_budget)
    context = context.surveying(survey_bytes(spec))
    learnt = f"{ingester.learnt(store.files, like)} {correct}" if like else None
    with store.scratch() as scratch:
        inputs = inputs.snapshot(context, scratch)
        digests = inputs.digests(context)
        origin = {"sources": inputs.marks(digests), "paths": inputs.paths()}
        until = {"read_until": inputs.read_until(digests)}
        fingerprint = inputs.fingerprint(digests, learnt)
        if earlier := _same_inputs(context, kind, name, fingerprint):
            check(outline_of(earlier if like else earlier.as_labelled()))
            fields = earlier.manifest.model_dump(exclude={"created", "version"})
        else:
            with store.draft() as data, loading_once(store.files, [f"{scratch}/tables"]):
                draft, inputs = GraphDraft(store.files, data), inputs.within_reach(context, scratch)
                fields = dict(
                    ingester.build(Ingestion(context, draft, scratch, inputs, check, like, correct))
                )
                fields |= {"kind": kind.name, "data": data}
    options = inputs.spec.model_dump(mode="json")
    own = {"name": name, "job": context.job, "inputs": fingerprint, "options": options}
    maker = {"made_for": made_for, "plain": not made_for}
    return store.publish_graph(GraphManifest(**fields | own | origin | until | maker))


def preview(context: Context, kind: IngestKind, spec: GraphSpec) -> dict[str, Any]:
    """How the columns would be read. Nothing is stored."""
    ingester = kind.ingester
    inputs, context = ingester.find_inputs(spec), context.surveying(survey_bytes(spec))
    with TemporaryDirectory(prefix="hopline-") as folder:
        if context.cluster.local:
            context = replace(context, store=Store(folder))
        with context.store.scratch() as scratch:
            draft = GraphDraft(context.store.files, f"{scratch}/draft")
            inputs = inputs.snapshot(context, scratch).within_reach(context, scratch)
            job = Ingestion(context, draft, scratch, inputs)
            found = ingester.preview(job)
    return found.model_dump(include={"nodes", "features", "report"})


def _check_budget(
    context: Context, spec: GraphSpec, later_stages: BudgetCheck | None, outline: Outline
) -> None:
    """The later stages have the first chance to refuse, since their figure covers ingest too."""
    outline = replace(outline, reading_bytes=max(outline.reading_bytes, survey_bytes(spec)))
    if later_stages:
        later_stages(outline)
    context.budget.require(outline.ingest_bytes, "read this graph")


def _same_inputs(context: Context, kind: IngestKind, name: str, fingerprint: str) -> Graph | None:
    """The newest version that was made from the same input, if all that it stored is whole."""
    try:
        history = reversed(context.store.graphs.history(name, Damage()))
        earlier = next((manifest for manifest in history if manifest.inputs == fingerprint), None)
        if earlier is None:
            return None
        graph = context.store.graph(name, earlier.version)
        keys = (f"{earlier.data}/{file}" for file in kind.stored_files(graph))
        checks = [check for key in keys for check in file_checks(graph.files, key)]
        context.run("Checking the stored graph", checks)
    except (DamagedStoreError, NotFoundError):
        return None
    return graph
