"""The models that this process has open, and how it learns that another version is live."""

import asyncio
import logging
import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any
from weakref import WeakValueDictionary

from hopline.errors import DamagedStoreError, HoplineError, InputError
from hopline.service.siblings import Notices
from hopline.storage.backends.kept import KeptFiles
from hopline.storage.backends.s3 import S3Files
from hopline.storage.backends.watched import is_intact, watched
from hopline.storage.models.model import Model
from hopline.storage.store import Store
from hopline.workers.inference.answers import Answers
from hopline.workers.inference.lists.answers import ListAnswers
from hopline.workers.inference.lookups import Lookup
from hopline.workers.inference.ranking import read_ahead
from hopline.workers.kinds.registry import kind_of

log = logging.getLogger(__name__)

_FRESH_FOR = 1.0
"""The seconds after which the store is asked again which version is live."""
_WAIT = 0.25
"""How long a lookup waits for that, before it answers from the version that it has."""
_SILENCE = 3.0
"""After so long without an answer the store is taken to be away, and nothing waits for it."""
_MAX_OPEN = 64
_MAX_ANSWERING = 8

_FINAL = (InputError, DamagedStoreError)
"""After these, the version that was open must not answer. After an outage it may."""

_Key = tuple[str, int | None]


@dataclass
class _Entry:
    folder: str
    lookup: Lookup | None = None
    stamp: tuple[int | None, int] | None = None
    checked: float = -math.inf
    newest: int = 0
    """The newest version known to exist when it was checked."""
    overdue: bool = True
    """Whether it is known to be out of date, and so answers only if the store is away."""
    check: asyncio.Task[Lookup] | None = None
    check_began: float = 0
    patience: asyncio.Task[None] | None = None
    """Ends with the check, or once the store is silent."""


class ServedModels:
    """For use on the event loop only. A `Lookup` is one version, so no answer mixes two."""

    def __init__(self, store: Store, notices: Notices) -> None:
        self._store, self._notices = store, notices
        self._entries: dict[_Key, _Entry] = {}
        # A version that is live and also pinned, or live once more, is opened only once.
        self._lookups: WeakValueDictionary[_Key, Lookup] = WeakValueDictionary()
        self._answers = lru_cache(_MAX_ANSWERING)(_open_answers)
        self._listener = ThreadPoolExecutor(1, "hopline-store")

    def answers(self, lookup: Lookup) -> Answers | ListAnswers:
        """What scores and explains for that version. It may be slow, so call it in a thread."""
        if not is_intact(self._answers(lookup).model.files):
            self._answers.cache_clear()
        return self._answers(lookup)

    async def get(self, name: str, version: int | None = None) -> Lookup:
        key, now = (name, version), time.monotonic()
        entry = self._entries.get(key) or self._new_entry(name, version)
        notice = self._notices.read(name)
        stamp = self._store.files.stamp(entry.folder), notice.chosen
        if entry.lookup and not is_intact(entry.lookup.model.files):
            entry = _Entry(entry.folder)
        if stamp != entry.stamp or entry.newest < notice.newest:
            entry = _Entry(entry.folder, entry.lookup, stamp, newest=notice.newest)
        if entry.lookup and now < entry.checked + _FRESH_FOR:
            return entry.lookup
        self._entries[key] = entry
        if entry.check is None:
            entry.check, entry.check_began = asyncio.create_task(self._check(key, entry)), now
            entry.check.add_done_callback(partial(_note_failure, name))
        check = entry.check
        if entry.lookup and entry.overdue:
            entry.patience = entry.patience or asyncio.create_task(self._outwait(entry, check))
            await asyncio.shield(entry.patience)
        if entry.lookup and not entry.overdue:
            await asyncio.wait([check], timeout=max(entry.check_began + _WAIT - now, 0))
            if not check.done() or not isinstance(check.exception(), _FINAL):
                return entry.lookup
        return await asyncio.shield(check)

    def note_choice(self, name: str) -> None:
        """Have the next lookup ask the store which version is live."""
        self._notices.announce_choice(name)

    def note_result(self, result: dict[str, Any] | None) -> None:
        """A client that is told of a new model must find it served."""
        if result and (model := result.get("model") or {}).get("version"):
            self._notices.announce_version(model["name"], model["version"])

    def _new_entry(self, name: str, version: int | None) -> _Entry:
        """What is known of the live version holds for it under its number too."""
        live, lookup = self._entries.get((name, None)), self._lookups.get((name, version))
        if live and lookup and live.lookup is lookup:
            return replace(live, check=None, patience=None)
        return _Entry(self._store.models.folder(name), lookup)

    async def _outwait(self, entry: _Entry, check: asyncio.Task[Lookup]) -> None:
        """A new version may take long to open, and is waited for as long as the store answers."""
        ask = partial(self._store.files.children, entry.folder)
        with suppress(HoplineError, OSError):
            while not (await asyncio.wait([check], timeout=_WAIT))[0]:
                answer = asyncio.get_running_loop().run_in_executor(self._listener, ask)
                await asyncio.wait_for(answer, _SILENCE)
        entry.overdue = False

    async def _check(self, key: _Key, entry: _Entry) -> Lookup:
        try:
            lookup, newest = await asyncio.to_thread(self._open, key)
        except Exception as error:
            if entry.lookup is None or isinstance(error, _FINAL):
                if self._entries.get(key) is entry:
                    del self._entries[key]
            else:
                entry.checked = time.monotonic()
            raise
        finally:
            entry.check = None
        entry.lookup, entry.checked, entry.overdue = lookup, entry.check_began, False
        entry.newest = max(entry.newest, newest)
        if len(self._entries) > _MAX_OPEN:
            del self._entries[min(self._entries, key=lambda key: self._entries[key].check_began)]
        return lookup

    def _open(self, key: _Key) -> tuple[Lookup, int]:
        newest = max(self._store.models.numbers(key[0]), default=0)
        model = self._store.model(*key)
        lookup = self._lookups.get(pinned := (key[0], model.manifest.version))
        if lookup is None or lookup.manifest != model.manifest or not is_intact(lookup.model.files):
            lookup = self._lookups[pinned] = _open_lookup(model)
        return lookup, newest


def _open_lookup(model: Model) -> Lookup:
    """Loaded, so that no lookup blocks the event loop, and nothing that ranks waits for S3."""
    if not isinstance(model.files, S3Files):
        (lookup := Lookup(Model(watched(model.files), model.manifest))).load()
        return lookup
    files = KeptFiles(model.files.bucket, model.files.prefix)
    with files.keeping():
        (lookup := Lookup(Model(files, model.manifest))).load()
        with suppress(*_FINAL):  # reported to whoever asks for a ranking
            read_ahead(lookup, kind_of(model.manifest.input).beside_ids(lookup.model.graph()))
    return lookup


def _open_answers(lookup: Lookup) -> Answers | ListAnswers:
    """With a watch of its own, so that a lookup needn't check the maps of the graph."""
    model = Model(watched(lookup.model.files), lookup.manifest)
    return kind_of(model.manifest.input).answers(lookup, model)


def _note_failure(name: str, check: asyncio.Task[Lookup]) -> None:
    error = None if check.cancelled() else check.exception()
    if error and not isinstance(error, InputError):
        log.warning("Can't tell which version of %s is live: %s", name, error)
