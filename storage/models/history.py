"""A model's one history: `models/NAME/step-K.json` says which versions exist, and which is live.

Publishing, choosing and deleting each create the next step if it is absent. Of two processes that
read the same step, one succeeds, and the other reads again. No step is ever removed, so a process
that was paused for any time can't take a number that was used.
"""

import errno
import os
import re
import uuid
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from hopline.errors import DamagedStoreError, InputError, NotFoundError
from hopline.storage.arrays.chunked import damaged
from hopline.storage.manifests import LiveChoice, Manifest, ModelManifest
from hopline.storage.migrations import live_without_steps
from hopline.storage.versions import Versions, encode_manifest, read_manifest, read_numbers

_STEP = re.compile(r"step-([0-9]+)\.json")
_RESERVE_BYTES = 1 << 16


class History(Manifest):
    """A model as one step left it."""

    step: int = 0
    writer: str = ""
    """Random, so that a write whose answer was lost knows its own file."""
    versions: list[int] = []
    highest: int = 0
    """The highest number that was ever given to a version."""
    live: int | None = None
    choices: int = 0
    """How often `hopline live` has changed the live version."""
    deletions: int = 0
    """How often the whole model was deleted."""
    last_job: str | None = None
    """The last job that published a version, which may since have been deleted."""
    last_graph: tuple[str, int] | None = None
    """The graph that was live when the whole model was deleted."""
    publishing: ModelManifest | None = None
    """The version that this step added, until it has a file of its own."""
    damage: str | None = Field(default=None, exclude=True)
    """Why nobody can tell which version is live, if that is so."""

    @classmethod
    def migrate(cls, record: dict[str, Any]) -> None:
        if record.get("publishing"):
            ModelManifest.migrate(record["publishing"])

    def known_live(self) -> int | None:
        if self.damage:
            raise DamagedStoreError(self.damage)
        return self.live


class OvertakenError(Exception):
    """The model's history went on while a command worked."""

    def __init__(self, now: History) -> None:
        self.now = now


@dataclass(frozen=True)
class ModelVersions(Versions[ModelManifest]):
    before_step: Callable[[], None]

    def state(self, name: str) -> History:
        entries = self.files.children(self.folder(name))
        step = max((int(found[1]) for found in map(_STEP.fullmatch, entries) if found), default=0)
        versions, highest = read_numbers(entries)
        listed = History(step=step, versions=versions, highest=highest)
        try:
            if step:
                return read_manifest(self.files, self._step_key(name, step), History) or listed
            return listed.model_copy(update={"live": self._live_without_steps(name, versions)})
        except DamagedStoreError as error:
            return listed.model_copy(update={"damage": str(error)})

    def numbers(self, name: str) -> list[int]:
        return self.state(name).versions

    def live(self, name: str) -> ModelManifest:
        while True:
            state = self.state(name)
            if (live := state.known_live()) is None:
                newest = self.get(name).version
                raise NotFoundError(
                    f"No version of the model {name!r} is live. To serve the newest, run "
                    f"'hopline live {name} {newest}'."
                )
            if manifest := self._read(name, live):  # or else it was replaced and deleted meanwhile
                return manifest

    def live_since(self, name: str, version: int) -> set[int | None]:
        """The versions that have been live since this one was published."""
        found = set()
        for step in range(self.state(name).step, 0, -1):
            with suppress(DamagedStoreError):
                state = read_manifest(self.files, self._step_key(name, step), History)
                if not state or state.highest < version:
                    break
                found.add(state.live)
        return found

    def add(self, manifest: ModelManifest, onto: History) -> ModelManifest:
        """Publish the next version, unless the history has gone on from `onto`: OvertakenError."""
        self.files.sync(manifest.data)
        number = onto.highest + 1
        numbered = manifest.model_copy(update={"version": number})
        changes = {
            "versions": [*onto.versions, number],
            "highest": number,
            "live": number if manifest.live else onto.known_live(),
            "last_job": manifest.job or onto.last_job,
            "publishing": numbered,
        }
        if not self._take_step(manifest.name, onto, changes):
            raise OvertakenError(self.state(manifest.name))
        return numbered

    def choose(self, name: str, version: int) -> None:
        """Make a version the live one."""
        while True:
            state = self.state(name)
            self.get(name, version)
            changes = {"live": version, "choices": state.choices + 1}
            if state.live == version or self._take_step(name, state, changes):
                return

    def delete(self, name: str, version: int) -> None:
        if not self.drop(name, [version]) and version == self.state(name).live:
            raise InputError(
                f"Version {version} of {name!r} is live. Choose another with "
                f"'hopline live {name} VERSION' first, or delete the whole model."
            )

    def drop(self, name: str, versions: Collection[int]) -> list[int]:
        """Delete those of these versions that are not live, and say which went."""
        while True:
            state = self.state(name)
            gone = sorted({*state.versions} & {*versions} - {state.live})
            left = [number for number in state.versions if number not in gone]
            if state.damage and gone:  # the damaged version itself may be the one to go
                self._remove_manifests(name, gone)
                return gone
            if not gone or self._take_step(name, state, {"versions": left}):
                return gone

    def delete_all(self, name: str) -> None:
        while (state := self.state(name)).versions:
            changes: dict[str, Any] = {"versions": [], "live": None}
            changes["deletions"] = state.deletions + 1
            with suppress(DamagedStoreError, NotFoundError):
                live = self.live(name)
                changes["last_graph"] = live.graph, live.graph_version
            if self._take_step(name, state, changes):
                return

    def _take_step(self, name: str, last: History, changes: dict[str, Any]) -> bool:
        """False if another process took it first."""
        self.before_step()
        self._file_manifest(name, last)
        own = {"step": last.step + 1, "writer": uuid.uuid4().hex}
        state = History(**last.model_dump(exclude={"created", "publishing"}) | own | changes)
        key = self._step_key(name, state.step)
        if not self._create_step(key, state):
            found = read_manifest(self.files, key, History)
            if not found or found.writer != state.writer:
                return False
        self.files.sync(key)
        self._file_manifest(name, state)
        stored, _ = read_numbers(self.files.children(self.folder(name)))
        self._remove_manifests(
            name, [one for one in stored if one <= state.highest and one not in state.versions]
        )
        return True

    def _create_step(self, key: str, state: History) -> bool:
        """Deleting takes a step too, so a little room is set aside for when the disk is full."""
        reserve = f"{self.noun}s/.reserve"
        if state.publishing and self.files.free_bytes() and not self.files.exists(reserve):
            self.files.create(reserve, os.urandom(_RESERVE_BYTES))
        try:
            return self.files.create(key, encode_manifest(state))
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT) or state.publishing:
                raise
        self.files.remove(reserve)
        return self.files.create(key, encode_manifest(state))

    def _file_manifest(self, name: str, state: History) -> None:
        """Move a new manifest from its step to its own file. Any process may finish this."""
        if manifest := state.publishing:
            self.files.replace(key := self._key(name, manifest.version), encode_manifest(manifest))
            self.files.sync(key)
            filed = state.model_copy(update={"publishing": None})
            self.files.replace(self._step_key(name, state.step), encode_manifest(filed))

    def _remove_manifests(self, name: str, versions: list[int]) -> None:
        for version in versions:
            Versions.delete(self, name, version)

    def _read(self, name: str, version: int) -> ModelManifest | None:
        if manifest := Versions._read(self, name, version):
            return manifest
        state = self.state(name)
        if state.publishing and state.publishing.version == version:
            return state.publishing
        manifest = Versions._read(self, name, version)
        if manifest is None and version in state.versions and version in self.numbers(name):
            raise damaged(self.files, self._key(name, version), "is missing")
        return manifest

    def _live_without_steps(self, name: str, versions: list[int]) -> int | None:
        def was_live(version: int) -> bool:
            manifest = Versions._read(self, name, version)
            return bool(manifest and manifest.live)

        choice = read_manifest(self.files, f"{self.folder(name)}/live.json", LiveChoice)
        chosen = (choice.version, choice.newest) if choice else None
        return live_without_steps(versions, was_live, chosen)

    def _step_key(self, name: str, step: int) -> str:
        return f"{self.folder(name)}/step-{step}.json"
