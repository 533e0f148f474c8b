"""A store: the graphs, feature sets and models under one address. See docs/store-format.md."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hopline.errors import HoplineError, InputError, NotFoundError
from hopline.storage.arrays.chunked import damaged
from hopline.storage.backends.files import Files
from hopline.storage.backends.folder import SCRATCH, Folder
from hopline.storage.graphs.feature_sets import FeatureSets
from hopline.storage.graphs.graph import Graph
from hopline.storage.graphs.patched_graph import open_graph
from hopline.storage.manifests import GraphManifest, ModelManifest
from hopline.storage.migrations import FORMAT
from hopline.storage.models.history import History, ModelVersions
from hopline.storage.models.model import Model
from hopline.storage.pins import Pin, await_removal, read_pins
from hopline.storage.versions import GraphVersions, V, Versions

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
        self.graphs = GraphVersions(self.files, "graph", GraphManifest)
        self.models = ModelVersions(self.files, "model", ModelManifest, self._raise_format)
        self.feature_sets = FeatureSets(self.files, self._claim_feature_set)
        self._pins: list[Pin] = []  # one for each run, and threads may have several going
        self._check_format()

    def graph(self, name: str, version: int | None = None) -> Graph:
        """A version of a graph, by default the newest."""
        manifest = self.graphs.get(name, version)
        while not self._hold_version(self.graphs, manifest, manifest.digest):
            manifest = self.graphs.get(name, version)
        return open_graph(self.files, manifest)

    def model(self, name: str, version: int | None = None) -> Model:
        """A version of a model, by default the live one."""
        while True:
            manifest = self.models.live(name) if version is None else self.models.get(name, version)
            if self._hold_version(self.models, manifest, manifest.input.digest):
                return Model(self.files, manifest)

    def publish_graph(self, manifest: GraphManifest) -> Graph:
        self.hold(manifest.data, manifest.digest)
        self.before_publishing()
        self._raise_format()
        return open_graph(self.files, self.graphs.publish(manifest))

    def publish_model(self, manifest: ModelManifest, onto: History | None = None) -> Model:
        """Raises OvertakenError if the model's history has gone on from `onto`."""
        self.before_publishing()
        onto = onto or self.models.state(manifest.name)
        return Model(self.files, self.models.add(manifest, onto))

    def before_publishing(self) -> None:
        """The last chance to find that a version must not be published."""
        for pin in tuple(self._pins):
            pin.check()

    def live_version(self, name: str) -> int:
        return self.models.state(name).known_live() or self.models.live(name).version

    def require_store(self) -> None:
        """Refuse a folder where Hopline has neither published, nor worked, nor queued a job."""
        marked = any(map(self.files.exists, (_MARKER, "jobs.sqlite")))
        if not marked and not read_pins(self.files):
            raise NotFoundError(f"There is no store at {self.files.url('')}. Check --store.")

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

    def _hold_version(self, versions: Versions[V], manifest: V, digest: str) -> bool:
        """False if it was deleted before it was held, as `gc` may then be removing its files."""
        # A store that is full or read-only can still be read.
        with suppress(OSError, HoplineError):
            self.hold(*manifest.prefixes(), digest)
        return not self._pins or manifest.version in versions.numbers(manifest.name)

    def _claim_feature_set(self, prefix: str) -> None:
        """Equal work gives an equal key, so a run may come to need one that `gc` has given up."""
        if self._pins:
            with suppress(OSError, HoplineError):
                self.hold(prefix)
            await_removal(self.files, prefix)

    def _raise_format(self) -> None:
        """Do this before publishing, so that an older Hopline never opens what it would misread."""
        marker = json.dumps({"format": FORMAT}).encode()
        if self._check_format() < FORMAT:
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
