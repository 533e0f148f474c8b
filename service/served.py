"""The models that this process has open, and how it learns that another version is live."""

import asyncio
import logging
import math
import time
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any
from weakref import WeakValueDictionary

from hopline.errors import DamagedStoreError, InputError
from hopline.service.siblings import Notices
from hopline.storage.backends.watched import is_intact, watched
from hopline.storage.models.model import Model
from hopline.storage.store import Store
from hopline.workers.inference.answers import Answers
from hopline.workers.inference.lists.answers import ListAnswers
from hopline.workers.inference.lookups import Lookup
from hopline.workers.kinds.registry import kind_of

log = logging.getLogger(__name__)

_FRESH_FOR = 1.0
"""The seconds after which the store is asked again which version is live."""
_WAIT = 0.25
"""How long a lookup waits for that, before it answers from the version that it has."""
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
    """Whether it is known to be out of date, and so must not answer."""
    check: asyncio.Task[Lookup] | None = None
    check_began: float = 0


class ServedModels:
    """For use on the event loop only. A `Lookup` is one version, so no answer mixes two."""

    def __init__(self, store: Store, notices: Notices) -> None:
        self._store, self._notices = store, notices
        self._entries: dict[_Key, _Entry] = {}
        # A version that is live and also pinned, or live once more, is opened only once.
        self._lookups: WeakValueDictionary[_Key, Lookup] = WeakValueDictionary()
        self._answers = lru_cache(_MAX_ANSWERING)(_open_answers)

    def answers(self, lookup: Lookup) -> Answers | ListAnswers:
        """What scores and explains for that version. It may be slow, so call it in a thread."""
        if not is_intact(self._answers(lookup).model.files):
            self._answers.cache_clear()
        return self._answers(lookup)

    async def get(self, name: str, version: int | None = None) -> Lookup:
        key, now = (name, version), time.monotonic()
        entry = self._entries.get(key) or _Entry(self._store.models.folder(name))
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

    async def _check(self, key: _Key, entry: _Entry) -> Lookup:
        try:
            lookup, newest = await asyncio.to_thread(self._open, key)
        except Exception as error:
            if entry.overdue or isinstance(error, _FINAL):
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
            lookup = Lookup(Model(watched(model.files), model.manifest))
            lookup.load()  # so that no lookup blocks the event loop
            self._lookups[pinned] = lookup
        return lookup, newest


def _open_answers(lookup: Lookup) -> Answers | ListAnswers:
    """With a watch of its own, so that a lookup needn't check the maps of the graph."""
    model = Model(watched(lookup.model.files), lookup.manifest)
    return kind_of(model.manifest.input).answers(lookup, model)


def _note_failure(name: str, check: asyncio.Task[Lookup]) -> None:
    error = None if check.cancelled() else check.exception()
    if error and not isinstance(error, InputError):
        log.warning("Can't tell which version of %s is live: %s", name, error)
