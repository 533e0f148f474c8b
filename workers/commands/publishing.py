"""The last step of `run`, `train`, `apply` and `update`: publishing the new version."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from hopline.storage.damage import Damage
from hopline.storage.manifests import Check, GraphManifest, ModelManifest
from hopline.storage.models.history import History, OvertakenError
from hopline.storage.store import Store
from hopline.storage.summaries import graph_summary, model_summary
from hopline.workers.propagate.stage import Propagated
from hopline.workers.runtime.context import Context


def publish(
    context: Context,
    manifest: ModelManifest,
    began: History,
    redo: Callable[[History], bool] = lambda now: False,
) -> ModelManifest:
    """Store the next version. It goes live only if the live one is still that of `began`.

    If nobody chose or deleted meanwhile, `redo` may say that the command will do its work again on
    what was published since: OvertakenError. A version that was not stored has the number 0.
    """
    store = context.store
    manifest = manifest.model_copy(update={"parent": manifest.parent or began.live})
    while True:
        now = store.models.state(manifest.name)
        if earlier := published_by_job(context, manifest.name):
            return earlier
        if now.deletions != began.deletions or (context.job and now.last_job == context.job):
            why = "The model was deleted while this ran, so nothing was published."
            return _discard(store, _held_back(manifest, why))
        if manifest.held_back and not now.versions:
            return _discard(store, manifest)
        if now.choices == began.choices and redo(now):
            raise OvertakenError(now)
        stored = manifest
        if manifest.live and (now.live, now.choices) != (began.live, began.choices):
            how = "published" if now.choices == began.choices else "chosen with hopline live"
            stored = _held_back(manifest, f"Version {now.live} was {how} while this ran.")
        with suppress(OvertakenError):
            return store.publish_model(stored, now).manifest


def published_by_job(context: Context, name: str) -> ModelManifest | None:
    """What an earlier attempt of this job published."""
    history = context.store.models.history(name, Damage()) if context.job else []
    return next((one for one in history if one.job == context.job), None)


def _held_back(manifest: ModelManifest, why: str) -> ModelManifest:
    check = Check(name="history", value=None, limit=0, passed=False, detail=why)
    return manifest.model_copy(update={"live": False, "checks": [*manifest.checks, check]})


def _discard(store: Store, manifest: ModelManifest) -> ModelManifest:
    store.files.remove(manifest.data)
    return manifest


def result_of(
    store: Store,
    graph: GraphManifest,
    features: Propagated | None,
    model: ModelManifest,
    notes: list[str] | None = None,
) -> dict[str, Any]:
    """What `--json` prints. `notes` are warnings that are not about the versions' differences."""
    live = store.models.state(model.name).live if model.version else None
    warnings = [*(notes or []), *model.warnings, *model.diff_warnings]
    # A later version may have taken its place by now.
    went_live = live is not None and (
        live == model.version or (model.live and live > model.version)
    )
    return {
        "graph": graph_summary(graph),
        "features": features.summary() if features else None,
        "model": model_summary(model) | {"version": model.version or None},
        "live": went_live,
        "live_version": live,
        "held_back": model.held_back,
        "checks": [check.model_dump() for check in model.checks],
        "warnings": warnings,
    }
