"""Named things with numbered versions: `graphs/NAME/3.json`, `models/NAME/1.json`.

Deleting a version leaves `3.deleted`, so that its number is never given out again.
"""

import re
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from pydantic_core import from_json

from hopline.errors import InputError, NotFoundError
from hopline.specs.base import check_name
from hopline.storage.arrays.chunked import damaged
from hopline.storage.backends.files import Files
from hopline.storage.damage import Damage
from hopline.storage.manifests import Manifest, VersionManifest

M = TypeVar("M", bound=Manifest)
V = TypeVar("V", bound=VersionManifest)

_ENTRY = re.compile(r"([0-9]+)\.(json|deleted)")


class OvertakenError(Exception):
    """Another version was published first."""


def read_manifest(files: Files, key: str, kind: type[M]) -> M | None:
    """Every manifest is read here, and so every one is migrated."""
    try:
        stored = files.read(key).tobytes()
    except FileNotFoundError:
        return None
    try:
        record = from_json(stored)
        kind.migrate(record)
        return kind.model_validate(record)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise damaged(files, key, "is damaged: it is not a whole manifest") from None


def encode_manifest(manifest: Manifest) -> bytes:
    return manifest.model_dump_json(indent=1).encode()


@dataclass(frozen=True)
class Versions(Generic[V]):
    files: Files
    noun: str
    kind: type[V]

    def folder(self, name: str) -> str:
        return f"{self.noun}s/{check_name(name)}"

    def names(self) -> list[str]:
        found = []
        for name in self.files.children(f"{self.noun}s"):
            with suppress(InputError):  # a stray file, whose name can't be a name
                if self.numbers(name):
                    found.append(name)
        return found

    def numbers(self, name: str) -> list[int]:
        return self._listing(name)[0]

    def history(self, name: str, damage: Damage | None = None) -> list[V]:
        """Every version of `name`, oldest first. With `damage`, one that is damaged goes there."""
        found = []
        for number in self.numbers(name):
            owner = f"{self.noun} {name}, version {number}"
            with damage.noting(owner) if damage else nullcontext():
                found.append(self._read(name, number))
        return [manifest for manifest in found if manifest]

    def get(self, name: str, version: int | None = None) -> V:
        """One version, by default the newest."""
        if version is None:
            version = max(self.numbers(name), default=0)
        if manifest := self._read(name, version):
            return manifest
        if numbers := self.numbers(name):
            raise NotFoundError(
                f"The {self.noun} {name!r} has no version {version}. The newest is {numbers[-1]}."
            )
        known = ", ".join(self.names()[:20]) or "none yet"
        raise NotFoundError(f"The store has no {self.noun} named {name!r}. It has: {known}.")

    def highest(self, name: str) -> int:
        """The highest number that was ever given out."""
        return self._listing(name)[1]

    def publish(self, manifest: V, after: int | None = None) -> V:
        """Give `manifest` the next free number. If its job has published before, return that.

        With `after`, it is the very next number or none: if that is taken, OvertakenError.
        """
        self.files.sync(manifest.data)
        name = manifest.name
        while True:
            highest = self._listing(name)[1]
            for earlier in self.history(name, Damage()) if manifest.job else []:
                if earlier.job == manifest.job:
                    return earlier
            if after not in (None, highest):
                raise OvertakenError
            numbered = manifest.model_copy(update={"version": highest + 1})
            key = self._key(name, numbered.version)
            # A write whose answer was lost is sent again, and then finds its own file.
            created = self.files.create(key, encode_manifest(numbered))
            if created and self.files.exists(self._key(name, numbered.version, "deleted")):
                self.files.remove(key)
            elif created or self._holds(key, numbered):
                self.files.sync(key)
                return numbered

    def delete(self, name: str, version: int) -> None:
        """Remove a version's manifest. Its arrays are left for `gc`."""
        marker = self._key(name, version, "deleted")
        self.files.create(marker)
        self.files.sync(marker)
        self.files.remove(self._key(name, version))

    def _listing(self, name: str) -> tuple[list[int], int]:
        """The versions that exist, and the highest number that was ever given out."""
        entries = self.files.children(self.folder(name))
        found = [entry for entry in map(_ENTRY.fullmatch, entries) if entry]
        numbers = sorted(int(entry[1]) for entry in found if entry[2] == "json")
        return numbers, max((int(entry[1]) for entry in found), default=0)

    def _holds(self, key: str, manifest: V) -> bool:
        with suppress(FileNotFoundError):
            return self.files.read(key).tobytes() == encode_manifest(manifest)
        return False

    def _key(self, name: str, version: int, suffix: str = "json") -> str:
        return f"{self.folder(name)}/{version}.{suffix}"

    def _read(self, name: str, version: int) -> V | None:
        if not 0 < version < 1 << 63:
            return None
        return read_manifest(self.files, self._key(name, version), self.kind)
