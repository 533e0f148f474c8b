"""A store: the graphs, feature sets and models under one address. See docs/store-format.md."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hopline.errors import DamagedStoreError, HoplineError, InputError, UnavailableError
from hopline.storage.arrays.chunked import damaged
from hopline.storage.backends.files import Files
from hopline.storage.backends.folder import SCRATCH, Folder
from hopline.storage.graphs.feature_sets import FeatureSets
from hopline.storage.graphs.graph import Graph
from hopline.storage.graphs.patched_graph import open_graph
from hopline.storage.manifests import GraphManifest, LiveChoice, ModelManifest
from hopline.storage.migrations import FORMAT
from hopline.storage.models.model import Model
from hopline.storage.pins import Pin
from hopline.storage.versions import Versions, encode_manifest, read_manifest

_MARKER = "hopline.json"


def open_files(address: str | os.PathLike[str]) -> Files:
    address = os.fspath(address)
    if address.startswith("s3://"):
        from hopline.storage.backends.s3 import S3Files

        return S3Files.at(address)
    if "://" in address:
        raise InputError(
            f"Can't open a store at {address.split('://')[0]}://. Name a folder, or "
            "s3://BUCKET/PREFIX."
        )
    folder = Folder(address)
    if any(path.is_file() for path in (folder.root, *folder.root.parents)):
        raise InputError(f"The store {address} is a file, or lies under one. Name a folder.")
    return folder


class Store:
    """Opening a store writes nothing. It comes into being with its first graph."""

    def __init__(self, address: str | os.PathLike[str]) -> None:
        self.files = open_files(address)
        self.graphs = Versions(self.files, "graph", GraphManifest)
        self.models = Versions(self.files, "model", ModelManifest)
        self.feature_sets = FeatureSets(self.files, self.hold)
        self._pins: list[Pin] = []  # one for each run, and threads may have several going
        self._check_format()

    def graph(self, name: str, version: int | None = None) -> Graph:
        """A version of a graph, by default the newest."""
        manifest = self.graphs.get(name, version)
        self._hold_to_read(*manifest.prefixes(), manifest.digest)
        return open_graph(self.files, manifest)

    def model(self, name: str, version: int | None = None) -> Model:
        """A version of a model, by default the live one."""
        if version is None:
            version = self.live_version(name)
        manifest = self.models.get(name, version)
        self._hold_to_read(*manifest.prefixes())
        return Model(self.files, manifest)

    def publish_graph(self, manifest: GraphManifest) -> Graph:
        borrowed = any(not pin.holds(manifest.data) for pin in self._pins)
        self.hold(manifest.data, manifest.digest)
        if borrowed and not any(self.files.walk(manifest.data)):
            raise UnavailableError("The version to be reused was just deleted. Run this again.")
        self.before_publishing()
        self._raise_format()
        return open_graph(self.files, self.graphs.publish(manifest))

    def publish_model(self, manifest: ModelManifest, after: int | None = None) -> Model:
        self.before_publishing()
        self._raise_format()
        return Model(self.files, self.models.publish(manifest, after))

    def before_publishing(self) -> None:
        """The last chance to find that a version must not be published."""
        for pin in tuple(self._pins):
            pin.check()

    def live_version(self, name: str) -> int:
        """The last version to be published as live or chosen by hand, or else the first."""
        choice = read_manifest(self.files, self._choice_key(name), LiveChoice)
        numbers = self.models.numbers(name) or [self.models.get(name).version]
        for number in reversed(numbers):
            if choice and number <= choice.newest:
                return choice.version
            if self.models.get(name, number).live:
                return number
        return numbers[0]

    def choose_live(self, name: str, version: int) -> None:
        self.require_writable()
        self.models.get(name, version)
        choice = LiveChoice(version=version, newest=self.models.numbers(name)[-1])
        self.files.replace(self._choice_key(name), encode_manifest(choice))
        self.files.sync(self._choice_key(name))

    def delete_model(self, name: str) -> None:
        """Delete every version, the live one last, so that no other is served meanwhile."""
        live = None
        with suppress(DamagedStoreError):
            live = self.live_version(name)
        for number in sorted(self.models.numbers(name), key=lambda number: number == live):
            self.models.delete(name, number)
        self.files.remove(self._choice_key(name))

    @contextmanager
    def working(self) -> Iterator[None]:
        """Keep from `gc` whatever is opened or begun through this object inside the block."""
        pin = Pin(self.files)
        self._pins.append(pin)
        try:
            yield
        finally:
            self._pins.remove(pin)
            pin.close()

    @contextmanager
    def scratch(self) -> Iterator[str]:
        """A prefix for files that are needed only inside the block."""
        prefix = f"{SCRATCH}/{uuid.uuid4().hex}"
        self.hold(prefix)
        try:
            yield prefix
        finally:
            self.files.remove(prefix)

    @contextmanager
    def draft(self) -> Iterator[str]:
        """A prefix for the arrays of a new version, removed if the block fails.

        Publish after the block: a publish that seems to fail may have taken effect.
        """
        prefix = f"data/{uuid.uuid4().hex}"
        self.hold(prefix)
        try:
            yield prefix
        except BaseException:
            self.files.remove(prefix)
            raise

    def hold(self, *names: str) -> None:
        """Keep from `gc`, while work goes on, these prefixes or these digests' feature sets."""
        self.require_writable()
        for pin in tuple(self._pins):
            pin.hold(*names)

    def require_writable(self) -> None:
        if self.files.is_read_only():
            raise InputError(
                f"The store at {self.files.url('')} is read-only, and this needs to write there. "
                "Name a --store that can be written."
            )

    def _hold_to_read(self, *names: str) -> None:
        # A store that is full or read-only can still be read.
        with suppress(OSError, HoplineError):
            self.hold(*names)

    def _choice_key(self, name: str) -> str:
        return f"{self.models.folder(name)}/live.json"

    def _raise_format(self) -> None:
        """Do this before publishing, so that an older Hopline never opens what it would misread."""
        marker = json.dumps({"format": FORMAT}).encode()
        if not self.files.create(_MARKER, marker) and self._check_format() < FORMAT:
            self.files.replace(_MARKER, marker)
            self.files.sync(_MARKER)

    def _check_format(self) -> int:
        """The format that the store states, or 0 if it is empty."""
        try:
            found = int(json.loads(self.files.read(_MARKER).tobytes())["format"])
        except FileNotFoundError:
            return 0
        except (ValueError, KeyError, TypeError):
            raise damaged(self.files, _MARKER, "states no format version") from None
        if found > FORMAT:
            raise InputError(
                f"The store at {self.files.url('')} has format {found}, and this Hopline reads "
                f"up to format {FORMAT}. Upgrade Hopline."
            )
        return found
