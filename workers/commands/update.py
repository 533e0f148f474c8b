"""`hopline update`: `apply`, from one day's changes to the graph that a model has."""

from dataclasses import replace
from typing import Any

from hopline.errors import InputError
from hopline.specs.updating import UpdateRequest
from hopline.storage.arrays.chunked import loading_once
from hopline.storage.damage import Damage
from hopline.storage.graphs.choice import choose_graph
from hopline.storage.manifests import ModelManifest
from hopline.storage.models.model import Model
from hopline.storage.store import Store
from hopline.storage.versions import OvertakenError
from hopline.workers.commands.budget import update_within_budget
from hopline.workers.commands.publishing import judge, result_of
from hopline.workers.inference.applying import apply_model
from hopline.workers.inference.recomputing import recompute
from hopline.workers.ingest.changes import Changes, Update, Updated
from hopline.workers.ingest.inherited_options import options_for_update
from hopline.workers.kinds.kind import Kind
from hopline.workers.kinds.registry import kind_of
from hopline.workers.models.stage import Trained
from hopline.workers.runtime.context import Context

Result = dict[str, Any]


def update(request: UpdateRequest, context: Context) -> Result:
    context.store.models.get(request.name)
    with context.store.scratch() as scratch:
        changes = Changes.find(context.surveying(), scratch, request.addresses())
        return _update_newest(context, request, changes)


def _update_newest(context: Context, request: UpdateRequest, changes: Changes) -> Result:
    """If another version is published meanwhile, the work is done again on top of that one."""
    store, name = context.store, request.name
    while True:
        seen = store.models.highest(name)
        if done := _done_by_job(context, request):
            return done
        base = store.model(name, request.version)
        if done := _done_before(store, request, base.manifest, changes):
            return done
        try:
            with loading_once(store.files, base.manifest.prefixes()):
                return _publish_next(context, request, base, changes, seen)
        except OvertakenError:
            if store.models.get(name).update_of is not None:
                request = request.model_copy(update={"version": None})


def _done_by_job(context: Context, request: UpdateRequest) -> Result | None:
    """What an earlier attempt of this job published. A graph without its model is discarded."""
    if context.job is None:
        return None
    store = context.store
    history = store.models.history(request.name, Damage())
    if own := next((one for one in history if one.job == context.job), None):
        return _reused(store, own) | {"reused": False}
    for name in {one.graph for one in history}:
        for graph in store.graphs.history(name, Damage()):
            if graph.job == context.job:
                store.graphs.delete(name, graph.version)
    return None


def _done_before(
    store: Store, request: UpdateRequest, base: ModelManifest, changes: Changes
) -> Result | None:
    """The result of a repeated command. Refuses to pass over an update that isn't served."""
    numbers = [number for number in store.models.numbers(base.name) if number > base.version]
    newer = [store.models.get(base.name, number) for number in numbers]
    updates = [one for one in newer if one.update_of is not None]
    if updates and request.version is None:
        waiting = updates[-1].version
        raise InputError(
            f"Version {waiting} of the model {base.name!r} is an update that is held back, and "
            f"version {base.version} is live. Give --version {waiting} to build on the update, or "
            f"--version {base.version} to leave its rows out. hopline diff compares the two."
        )
    live = store.live_version(base.name)
    twins = [one for one in updates if (one.update_of, one.version) == (base.version, live)]
    for made in (base, *twins):
        if made.input.changes == changes.fingerprint:
            return _reused(store, made)
    return None


def _reused(store: Store, model: ModelManifest) -> Result:
    result = result_of(store, model.input, None, model)
    held_back = result["held_back"] and not result["live"]
    return result | {"held_back": held_back, "reused": True, "changes": None}


def _publish_next(
    context: Context, request: UpdateRequest, base: Model, changes: Changes, seen: int
) -> Result:
    """`seen` is the highest version number that there was when `base` was chosen."""
    store, kind = context.store, kind_of(base.manifest.input)
    notes = _rows_left_out(store, base.manifest)
    with store.draft() as data:
        updated = _updated_graph(context, kind, request, base, changes, data)
        scored, recomputed = _score(context, kind, base, updated)
        marked = scored.manifest.model_copy(update={"update_of": base.manifest.version})
        model = judge(context, request, marked, warn=True, given=updated.given)
    graph = store.publish_graph(updated.graph.manifest).manifest
    try:
        model = model.model_copy(update={"input": graph, "graph_version": graph.version})
        model = store.publish_model(model, after=seen).manifest
    except OvertakenError:
        store.graphs.delete(graph.name, graph.version)
        for prefix in (data, model.data):
            store.files.remove(prefix)
        raise
    if not _any_count(updated.counts):
        notes.append("The day's files change nothing. Check that the feed is running.")
    result = result_of(store, graph, scored.features, model, notes + updated.warnings)
    return result | {"reused": False, "changes": updated.counts | {"recomputed": recomputed}}


def _updated_graph(
    context: Context, kind: Kind, request: UpdateRequest, base: Model, changes: Changes, data: str
) -> Updated:
    if not (updater := kind.updater):
        raise InputError(
            f"The model {request.name!r} was trained on {kind.input_flags}. Use hopline apply."
        )
    given = request.graph.model_dump(mode="json", exclude_unset=True)
    spec = options_for_update(base.manifest, given)
    with context.store.scratch() as scratch:
        update = Update(context.here(), base.graph(), changes, spec, data, scratch)
        updated = update_within_budget(kind, updater, update, base.manifest)
    own = {
        "version": 0,
        "job": context.job,
        "inputs": None,
        "made_for": request.name,
        "changes": changes.fingerprint,
        "options": spec.model_dump(mode="json"),
    }
    manifest = updated.graph.manifest.model_copy(update=own)
    context.store.hold(manifest.digest)  # no version has it yet, to keep its feature set from gc
    return replace(updated, graph=replace(updated.graph, manifest=manifest))


def _score(context: Context, kind: Kind, base: Model, updated: Updated) -> tuple[Trained, int]:
    """Also gives the number of predictions that were computed."""
    if few := recompute(context, kind, base, updated):
        return few
    scored = apply_model(context, kind, base, updated.graph)
    return scored, scored.manifest.nodes


def _any_count(counts: dict[str, Any]) -> bool:
    return any(_any_count(one) if isinstance(one, dict) else one for one in counts.values())


def _rows_left_out(store: Store, base: ModelManifest) -> list[str]:
    """A model that was trained while an update ran is newer than that, and lacks its rows."""
    if base.version != store.live_version(base.name) or base.update_of is not None:
        return []
    try:
        newest = choose_graph(store, base.graph, None).graph.manifest
    except InputError:
        return []
    if newest.version <= base.graph_version or not newest.changes or newest.made_for != base.name:
        return []
    return [
        f"Version {base.version} has version {base.graph_version} of the graph, so this update "
        f"lacks the rows that version {newest.version} of the graph added. Give those again."
    ]
