"""Setting a new version against the live one, before it is published."""

from contextlib import suppress
from functools import partial

from hopline.errors import DamagedStoreError, NotFoundError
from hopline.specs.gates import PublishingRequest
from hopline.storage.manifests import ModelManifest
from hopline.storage.models.model import Model
from hopline.storage.models.new_rows import NewColumn
from hopline.storage.store import Store
from hopline.workers.inference.diff.versions import ModelOfKind
from hopline.workers.inference.diff.warnings import label_warnings
from hopline.workers.inference.gates.checks import Findings, against_live, check_score
from hopline.workers.inference.gates.new_rows import Given
from hopline.workers.kinds.registry import kind_of
from hopline.workers.runtime.context import Context

_LOOK_BACK = 8
"""Retrainings, and days without rows of a table, lie between the versions that saw a column."""


def judge(
    context: Context,
    request: PublishingRequest,
    manifest: ModelManifest,
    given: Given | None = None,
) -> ModelManifest:
    """`manifest`, with what the gates found. `given` are the rows of an update."""
    store, found, previous, warnings = context.store, Findings(), None, []
    try:
        if live := _live_model(store, manifest.name):
            context.progress.start("Comparing with the live version", 1)
            previous = live.manifest.version
            old = ModelOfKind(kind_of(live.manifest.input), live)
            new = ModelOfKind(kind_of(manifest.input), Model(store.files, manifest))
            found = against_live(
                request, old, new, given, partial(_last_seen, store, live.manifest)
            )
            if manifest.training.weights_of:
                warnings = label_warnings(live.manifest, manifest)
            context.progress.advance()
    except DamagedStoreError as error:
        # A new version is the remedy for a damaged one, so only a given limit lets that stop it.
        if (request.max_flips, request.max_drift, request.max_shrink) != (None, None, None):
            raise
        warnings = [f"It could not be compared with the live version: {error}"]
    checks = found.checks
    if request.min_score is not None:
        checks = [check_score(manifest, request.min_score), *checks]
    verdict = {
        "live": request.live and all(check.passed for check in checks),
        "checks": checks,
        "new_rows": found.new_rows,
        "diff_warnings": warnings,
        "previous": previous,
    }
    judged = manifest.model_copy(update=verdict)
    return judged.model_copy(update={"outcomes": kind_of(judged.input).outcomes(store, judged)})


def _live_model(store: Store, name: str) -> Model | None:
    with suppress(NotFoundError):
        return store.model(name)
    return None


def _last_seen(store: Store, served: ModelManifest, column: NewColumn) -> NewColumn | None:
    """The same column of the same sort of rows, in the latest served version that had any."""
    for _ in range(_LOOK_BACK):
        for one in served.new_rows:
            if (one.name, one.of) == (column.name, column.of):
                return one
        try:
            served = store.models.get(served.name, served.previous or 0)
        except (NotFoundError, DamagedStoreError):
            break
    return None
