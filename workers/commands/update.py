"""`hopline update`: `apply`, from one day's changes to the graph that a model has."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from hopline._output_files import path_mark
from hopline.errors import DamagedStoreError, InputError, NotFoundError
from hopline.specs.updating import ChangesSpec, UpdateRequest
from hopline.storage.arrays.chunked import loading_once
from hopline.storage.manifests import ModelManifest
from hopline.storage.models.history import History, OvertakenError
from hopline.storage.models.model import Model
from hopline.storage.models.standing import standings
from hopline.storage.store import Store
from hopline.workers.commands.budget import update_within_budget
from hopline.workers.commands.judging import judge
from hopline.workers.commands.publishing import publish, published_by_job, result_of
from hopline.workers.commands.trainers import trainer_of
from hopline.workers.ingest.changes import Changes, Update, Updated
from hopline.workers.ingest.inherited_options import options_for_update
from hopline.workers.kinds.kind import Kind
from hopline.workers.kinds.registry import kind_of
from hopline.workers.runtime.context import Context
from hopline.workers.tables.bad_values import quote

Result = dict[str, Any]


def update(request: UpdateRequest, context: Context) -> Result:
    """If another version is published meanwhile, the work is done again on top of that one."""
    store, name = context.store, request.name
    began = store.models.state(name)
    store.models.get(name)
    with store.scratch() as scratch:
        given = Changes.find(context.surveying(), scratch, request.addresses())
        while True:
            if own := published_by_job(context, name):
                return _reused(store, own, []) | {"reused": False}
            served = _served_graph(store, name)
            try:
                return _update_once(context, request, given, began)
            except OvertakenError as overtaken:
                # --version holds only while it leaves out no rows that went live meanwhile.
                replaced = request.version == began.live != overtaken.now.live
                if replaced or _served_graph(store, name) != served:
                    request = request.model_copy(update={"version": None})
                began = overtaken.now


def _served_graph(store: Store, name: str) -> int | None:
    with suppress(NotFoundError, DamagedStoreError):
        return store.models.live(name).graph_version
    return None


def _update_once(
    context: Context, request: UpdateRequest, given: Changes, began: History
) -> Result:
    store = context.store
    base = store.model(request.name, request.version)
    if request.version is None:
        _refuse_to_pass_over(store, base.manifest)
    changes, skipped = given.without(() if request.again else _read_files(request, base.manifest))
    if _adds_nothing(request, given, base.manifest):
        return _reused(store, base.manifest, skipped)
    if twin := _made_before(store, request, given, base.manifest):
        return _reused(store, twin, given.without(_read_files(request, twin))[1])
    with loading_once(store.files, base.manifest.prefixes()):
        return _publish_next(context, request, base, changes, began) | {"skipped": skipped}


def _refuse_to_pass_over(store: Store, live: ModelManifest) -> None:
    """A day that isn't served must not be left out in silence."""
    state = store.models.state(live.name)
    if state.live != live.version:
        return  # this update is overtaken, and publishing finds that
    if not (newest := _newest_update(store, live, state)):
        return
    # A retraining on the live graph has a higher number than the update, and lacks its rows too.
    has_more = newest.graph == live.graph and newest.graph_version > live.graph_version
    if newest.version < live.version and not has_more:
        return
    [standing] = standings(store.models, [newest], live.version)
    if standing not in ("live", "replaced"):
        raise InputError(
            f"Version {newest.version} of the model {live.name!r} is an update that is {standing}, "
            f"and version {live.version} is live. Give --version {newest.version} to build on the "
            f"update, or --version {live.version} to leave its rows out. hopline diff compares the "
            "two."
        )


def _newest_update(store: Store, live: ModelManifest, state: History) -> ModelManifest | None:
    """It looks no further back than the live version's graph."""
    for number in reversed(state.versions):
        try:
            model = store.models.get(live.name, number)
        except NotFoundError:  # deleted meanwhile
            continue
        except DamagedStoreError:
            if number > live.version:
                raise
            continue
        if model.update_of is not None:
            return model
        if number < live.version and model.graph_version < live.graph_version:
            break
    return None


def _read_files(request: UpdateRequest, model: ModelManifest) -> set[str]:
    """The marks of those that have nothing more to give by this update's cutoff."""
    cutoff, read_until = request.graph.cutoff, model.input.read_until
    unfinished = {mark for mark, until in read_until.items() if cutoff is None or cutoff > until}
    return {*model.input.sources} - unfinished


def _adds_nothing(request: UpdateRequest, given: Changes, model: ModelManifest) -> bool:
    """A quiet day's files may be the same as yesterday's, and its --as-of still counts."""
    cutoff = request.graph.cutoff
    earlier = ChangesSpec.parse({"as_of": model.input.options.get("as_of")}).cutoff
    if request.again or (cutoff is not None and (earlier is None or cutoff > earlier)):
        return False
    return not given.without(_read_files(request, model))[0].files


def _made_before(
    store: Store, request: UpdateRequest, given: Changes, base: ModelManifest
) -> ModelManifest | None:
    """The live version, if the same command with the same --version made it."""
    with suppress(NotFoundError):
        live = store.models.live(base.name)
        if live.update_of == base.version and _adds_nothing(request, given, live):
            return live
    return None


def _reused(store: Store, model: ModelManifest, skipped: list[str]) -> Result:
    result = result_of(store, model.input, None, model)
    held_back = result["held_back"] and not result["live"]
    return result | {"held_back": held_back, "reused": True, "changes": None, "skipped": skipped}


def _publish_next(
    context: Context, request: UpdateRequest, base: Model, changes: Changes, began: History
) -> Result:
    store, kind, notes = context.store, kind_of(base.manifest.input), []
    with store.draft() as data:
        updated = _updated_graph(context, kind, request, base, changes, data)
        scored, recomputed = trainer_of(context, kind).update(base, updated)
        parent = base.manifest.version
        marked = scored.manifest.model_copy(update={"update_of": parent, "parent": parent})
        model = judge(context, request, marked, given=updated.given)
    graph = store.publish_graph(updated.graph.manifest).manifest
    model = model.model_copy(update={"input": graph, "graph_version": graph.version})
    try:
        model = publish(context, model, began, redo=lambda now: now.highest != began.highest)
    except OvertakenError:
        store.graphs.delete(graph.name, graph.version)
        for prefix in (data, model.data):
            store.files.remove(prefix)
        raise
    if request.addresses() and not _any_count(updated.counts):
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
    until, marks = base.manifest.input.read_until, changes.marks
    resumed = {source.address: until[mark] for (_, source), mark in marks.items() if mark in until}
    with context.store.scratch() as scratch:
        update = Update(
            context.here(),
            base.graph(),
            changes,
            spec,
            data,
            scratch,
            request.deleted_column,
            request.correct,
            {} if request.again else resumed,
        )
        updated = update_within_budget(trainer_of(context, kind), updater, update, base.manifest)
    if update.deleted_column and changes.whole and not update.marked:
        raise InputError(
            f"None of the day's rows has the column {quote(update.deleted_column)}, which "
            "--deleted-column names. Check its spelling."
        )
    paths = (path_mark(source.address) for _, source in changes.marks)
    until = {mark: until[mark] for mark in until.keys() - marks.values()}
    own = {
        "version": 0,
        "job": context.job,
        "inputs": None,
        "made_for": request.name,
        "plain": False,
        "sources": [*dict.fromkeys([*base.manifest.input.sources, *changes.marks.values()])],
        "paths": [*dict.fromkeys([*base.manifest.input.paths, *paths])],
        "read_until": until | dict.fromkeys(updated.unfinished, spec.cutoff),
        "options": spec.model_dump(mode="json"),
    }
    manifest = updated.graph.manifest.model_copy(update=own)
    context.store.hold(manifest.digest)  # no version has it yet, to keep its feature set from gc
    return replace(updated, graph=replace(updated.graph, manifest=manifest))


def _any_count(counts: dict[str, Any]) -> bool:
    return any(_any_count(one) if isinstance(one, dict) else one for one in counts.values())
