"""`gc`: removing what no version and no running job or command needs."""

import re
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

from hopline.specs.service import GcSpec
from hopline.storage.backends.folder import SCRATCH
from hopline.storage.jobs.job import Job, JobFileError
from hopline.storage.jobs.uploads import UPLOADS
from hopline.storage.manifests import VersionManifest
from hopline.storage.pins import Pin, read_pins
from hopline.storage.store import Store

DATA = "data"
FEATURES = "features"
_DAY = 86_400
# Only what Hopline has named is ever removed, even from a folder that holds other things too.
_OWN_NAME = re.compile("[0-9a-f]{32}")


def collect(store: Store, spec: GcSpec) -> dict[str, Any]:
    """Do what `hopline gc` does, and say what went."""
    store.require_store()
    if not spec.dry_run:
        store.require_writable()
    collector, warnings = Collector(store, spec.dry_run), []
    forgotten = 0
    try:
        forgotten = _collect_with_jobs(collector, spec)
    except JobFileError:
        # SQLite must write even to be read. So make room without it, and then try again.
        collector.collect(spec.keep)
        try:
            forgotten = _collect_with_jobs(collector, spec)
        except JobFileError as error:
            warnings.append(f"{error} Uploads and the records of jobs were left alone.")
    return {
        "dry_run": spec.dry_run,
        "versions": [
            {"kind": kind, "name": name, "version": version}
            for kind, name, version in sorted(collector.dropped)
        ],
        "jobs": forgotten,
        "removed": collector.removed,
        "freed_bytes": collector.freed,
        "warnings": warnings,
    }


def _collect_with_jobs(collector: "Collector", spec: GcSpec) -> int:
    """Gives the number of jobs that were forgotten."""
    # SQLAlchemy is slow to load, and no other use of a store needs it.
    from hopline.storage.jobs.database import default_file
    from hopline.storage.jobs.queue import Queue

    files, age, forgotten = collector.store.files, spec.keep_days * _DAY, 0
    if spec.database or default_file(files).exists():
        with closing(Queue(files, spec.database)) as queue:
            collector.jobs = queue.unfinished()
            forgotten = queue.forget(age, spec.dry_run) if spec.keep else 0
    collector.collect(spec.keep)
    collector.drop_uploads(age if spec.keep else None)
    return forgotten


@dataclass
class Collector:
    """A damaged manifest stops it, since nobody can tell what that version needs."""

    store: Store
    dry_run: bool = False
    jobs: Sequence[Job] = ()
    """Those that wait or run."""
    dropped: set[tuple[str, str, int]] = field(default_factory=set)
    removed: list[str] = field(default_factory=list)
    freed: int = 0

    def collect(self, keep: int | None) -> None:
        """It sweeps first, since on a full disk even dropping a version may need some room."""
        self.sweep([p for folder in (DATA, FEATURES, SCRATCH) for p in self.own(folder)])
        if keep:
            self.drop_versions(keep)
            self.collect(None)

    def own(self, folder: str) -> list[str]:
        names = self.store.files.children(folder)
        return [f"{folder}/{name}" for name in names if _OWN_NAME.fullmatch(name)]

    def drop_versions(self, keep: int) -> None:
        store, jobs = self.store, {job.id for job in self.jobs}

        def old(history: Sequence[VersionManifest]) -> set[int]:
            # A job that is tried again must find what it has published, or it would twice.
            return {one.version for one in history[:-keep] if one.job not in jobs}

        for name in store.models.names():
            gone = old(store.models.history(name)) - {store.models.state(name).known_live()}
            # Another version may be live by now, and then that one stays.
            numbers = gone if self.dry_run else store.models.drop(name, gone)
            self.dropped |= {("model", name, number) for number in numbers}
        used = {(model.graph, model.graph_version) for model in self._remaining(store.models)}
        held = self._held()
        for name in store.graphs.names():
            history = store.graphs.history(name)
            # Versions may share their data, and then a run holds the newest of them.
            spared = {one.data: one.version for one in history if one.data in held}.values()
            spared_too = {version for of, version in used if of == name}
            for number in old(history) - {*spared, *spared_too}:
                self.dropped.add(("graph", name, number))
                if not self.dry_run:
                    store.graphs.delete(name, number)

    def drop_uploads(self, age: float | None) -> None:
        """Drop uploads of at least this age, and with or without one, those that broke off."""
        named = set(_OWN_NAME.findall(" ".join(str(job.request) for job in self.jobs)))
        for prefix in self.own(UPLOADS):
            files = list(self.store.files.walk(prefix))
            whole = any("/." not in file.key for file in files)
            limit = age if whole else _DAY
            idle = time.time() - max((file.modified for file in files), default=time.time())
            if files and limit is not None and idle >= limit and prefix[-32:] not in named:
                self._remove(prefix)

    def sweep(self, candidates: list[str]) -> None:
        """Remove those of the prefixes that nothing needs. List them before this is called."""
        held, needed = self._in_use()
        feature_sets = []
        for prefix in dict.fromkeys(candidates):
            if prefix.startswith(f"{FEATURES}/"):
                feature_sets.append(prefix)
            elif prefix not in needed:
                self._remove(prefix)
        if not (waste := self._waste(feature_sets, held, needed)):
            return
        # A run may take up a feature set again. It holds that and then looks for this notice.
        with closing(Pin(self.store.files, removing=True)) as notice:
            if not self.dry_run:
                with suppress(OSError):  # on a full disk, no run can take one up either
                    notice.hold(*waste)
            for part in self._waste([*waste], *self._in_use()).values():
                self._remove(part)

    def _waste(self, feature_sets: list[str], held: set[str], needed: set[str]) -> dict[str, str]:
        """By the prefix of each feature set, the part of it that can go."""
        waste = {}
        for prefix in (one for one in feature_sets if one not in held):
            if whole := self.store.feature_sets.find(prefix[-32:]):
                if not needed & {prefix, whole.manifest.graph_digest}:
                    waste[prefix] = prefix
                elif self.store.files.children(f"{prefix}/work"):
                    waste[prefix] = f"{prefix}/work"
            elif not self._may_resume() and prefix not in needed:
                waste[prefix] = prefix
        return waste

    def _in_use(self) -> tuple[set[str], set[str]]:
        """The prefixes and digests that runs hold, and those with what the versions need.

        A run holds a prefix before it writes there, and publishes before it lets go. It borrows
        only from a version that exists. So none is missed if no version comes or goes meanwhile.
        """
        store, before = self.store, self._listings()
        while True:
            held = self._held()
            needed = set(held)
            for graph in self._remaining(store.graphs):
                needed |= {*graph.prefixes(), graph.digest}
            for model in self._remaining(store.models):
                needed |= model.prefixes() | {f"{FEATURES}/{model.feature_set}"}
            if before == (before := self._listings()):
                return held, needed

    def _listings(self) -> dict[str, list[str]]:
        children = self.store.files.children
        folders = (f"{kind}/{name}" for kind in ("graphs", "models") for name in children(kind))
        return {folder: children(folder) for folder in folders}

    def _may_resume(self) -> bool:
        """Whether a job that was interrupted may come back for a half-made feature set."""
        return any(job.attempt for job in self.jobs)

    def _remaining(self, versions: Any) -> list[Any]:
        every = (found for name in versions.names() for found in versions.history(name))
        return [m for m in every if (versions.noun, m.name, m.version) not in self.dropped]

    def _held(self) -> set[str]:
        held: set[str] = set()
        for key, pin in read_pins(self.store.files).items():
            if pin.is_alive():
                held.update(pin.held)
            elif not self.dry_run:
                self.store.files.remove(key)
        return held

    def _remove(self, prefix: str) -> None:
        files = self.store.files
        if prefix in self.removed:
            return
        if sizes := [file.size for file in files.walk(prefix)]:
            self.removed.append(prefix)
            self.freed += sum(sizes)
        if not self.dry_run:
            files.remove(f"{prefix}/manifest.json")  # first, so that no reader finds half of it
            files.remove(prefix)
