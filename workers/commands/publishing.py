"""The last step of `run`, `train`, `apply` and `update`: the gates, and then the new version."""

from typing import Any

from hopline.errors import DamagedStoreError
from hopline.specs.gates import PublishingRequest
from hopline.storage.manifests import GraphManifest, ModelManifest
from hopline.storage.models.model import Model
from hopline.storage.store import Store
from hopline.storage.summaries import graph_summary, model_summary
from hopline.workers.inference.gates import run_checks, wants_diff
from hopline.workers.ingest.reach import GivenRows
from hopline.workers.kinds.registry import kind_of
from hopline.workers.propagate.stage import Propagated
from hopline.workers.runtime.context import Context


def judge(
    context: Context,
    request: PublishingRequest,
    manifest: ModelManifest,
    warn: bool,
    given: dict[str, GivenRows] | None = None,
) -> ModelManifest:
    """`manifest`, with what the gates found. `warn` compares it with the live version anyway.

    `given` are the rows of an update, which are also looked at on their own.
    """
    store, found, previous = context.store, None, None
    try:
        if store.models.numbers(manifest.name):
            previous = store.live_version(manifest.name)
        if previous and (warn or wants_diff(request)):
            from hopline.workers.inference.diff.versions import ModelOfKind, compare_versions

            context.progress.start("Comparing with the live version", 1)
            live = store.model(manifest.name, previous)
            old = ModelOfKind(kind_of(live.manifest.input), live)
            new = ModelOfKind(kind_of(manifest.input), Model(store.files, manifest))
            found = compare_versions(old, new, given)
            context.progress.advance()
        warnings = found["warnings"] if found else []
    except DamagedStoreError as error:
        # A new version is the remedy for a damaged one, so only a gate lets that stand in its way.
        if wants_diff(request):
            raise
        warnings = [f"It could not be compared with the live version: {error}"]
    checks = run_checks(request, manifest, found)
    live_at_once = request.live and all(check.passed for check in checks)
    verdict = {"live": live_at_once, "checks": checks, "diff_warnings": warnings}
    return manifest.model_copy(update=verdict | {"previous": previous})


def publish(context: Context, manifest: ModelManifest) -> ModelManifest:
    """A first version is served whatever its manifest says, so one that failed is thrown away."""
    store = context.store
    if manifest.held_back and not store.models.numbers(manifest.name):
        store.files.remove(manifest.data)
        return manifest
    return store.publish_model(manifest).manifest


def result_of(
    store: Store,
    graph: GraphManifest,
    features: Propagated | None,
    model: ModelManifest,
    notes: list[str] | None = None,
) -> dict[str, Any]:
    """What `--json` prints. `notes` are warnings that are not about the versions' differences."""
    live = store.live_version(model.name) if model.version else None
    warnings = [*(notes or []), *model.warnings, *model.diff_warnings]
    if live == model.version and not model.live:
        warnings.append(
            f"Version {live} is served in spite of --no-live, as the model has no live version."
        )
    return {
        "graph": graph_summary(graph),
        "features": features.summary() if features else None,
        "model": model_summary(model) | {"version": model.version or None},
        "live": live == model.version,
        "live_version": live,
        "held_back": model.held_back,
        "checks": [check.model_dump() for check in model.checks],
        "warnings": warnings,
    }
