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
from hopline.storage.manifests import GraphManifest, Manifest, VersionManifest

M = TypeVar("M", bound=Manifest)
V = TypeVar("V", bound=VersionManifest)

_ENTRY = re.compile(r"([0-9]+)\.(json|deleted)")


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


def read_numbers(entries: list[str]) -> tuple[list[int], int]:
    """From a folder's listing: the versions that have a file, and the highest number given out."""
    found = [entry for entry in map(_ENTRY.fullmatch, entries) if entry]
    numbers = sorted(int(entry[1]) for entry in found if entry[2] == "json")
    return numbers, max((int(entry[1]) for entry in found), default=0)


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
        return read_numbers(self.files.children(self.folder(name)))[0]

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
        numbers = self.numbers(name)
        wanted = max(numbers, default=0) if version is None else version
        if wanted in numbers and (manifest := self._read(name, wanted)):
            return manifest
        if wanted in numbers and self.numbers(name) != numbers:  # it was deleted meanwhile
            return self.get(name, version)
        if numbers:
            raise NotFoundError(
                f"The {self.noun} {name!r} has no version {wanted}. The newest is {numbers[-1]}."
            )
        known = ", ".join(self.names()[:20]) or "none yet"
        raise NotFoundError(f"The store has no {self.noun} named {name!r}. It has: {known}.")

    def delete(self, name: str, version: int) -> None:
        """Remove a version's manifest. Its arrays are left for `gc`."""
        marker = self._key(name, version, "deleted")
        self.files.create(marker)
        self.files.sync(marker)
        self.files.remove(self._key(name, version))

    def _key(self, name: str, version: int, suffix: str = "json") -> str:
        return f"{self.folder(name)}/{version}.{suffix}"

    def _read(self, name: str, version: int) -> V | None:
        return read_manifest(self.files, self._key(name, version), self.kind)


class GraphVersions(Versions[GraphManifest]):
    def publish(self, manifest: GraphManifest) -> GraphManifest:
        """Give `manifest` the next free number. If its job has ingested before, return that."""
        self.files.sync(manifest.data)
        name = manifest.name
        while True:
            _, highest = read_numbers(self.files.children(self.folder(name)))
            for earlier in self.history(name, Damage()) if manifest.job and manifest.inputs else []:
                if earlier.job == manifest.job:
                    return earlier
            numbered = manifest.model_copy(update={"version": highest + 1})
            key = self._key(name, numbered.version)
            # A write whose answer was lost is sent again, and then finds its own file.
            created = self.files.create(key, encode_manifest(numbered))
            if created and self.files.exists(self._key(name, numbered.version, "deleted")):
                self.files.remove(key)
            elif created or self._holds(key, numbered):
                self.files.sync(key)
                return numbered

    def _holds(self, key: str, manifest: GraphManifest) -> bool:
        with suppress(FileNotFoundError):
            return self.files.read(key).tobytes() == encode_manifest(manifest)
        return False
