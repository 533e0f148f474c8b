"""`verify`: reading all that is published, and naming what is missing or altered."""

from collections.abc import Callable
from typing import Any

from hopline.errors import NotFoundError
from hopline.storage.arrays.chunked import damaged
from hopline.storage.arrays.halves import SCALES
from hopline.storage.arrays.ids import IDS_FILE
from hopline.storage.damage import Damage
from hopline.storage.graphs.contents import ID_FILES, file_checks, files_under, patch_files
from hopline.storage.graphs.graph import Graph
from hopline.storage.manifests import GraphManifest, ModelManifest
from hopline.storage.store import Store

GraphFiles = Callable[[Graph], list[str]]
"""Gives the arrays and tables that a graph must have under its `data`."""


def find_damage(store: Store, graph_files: GraphFiles) -> dict[str, Any]:
    if not store.files.children(""):
        raise NotFoundError(f"There is no store at {store.files.url('')}. Check --store.")
    check = _Check(store, graph_files)
    check.versions(store.graphs, check.graph)
    check.versions(store.models, check.model)
    for name in store.models.names():
        with check.noting(f"model {name}"):
            store.models.state(name).known_live()
    for key in store.files.children("features"):
        with check.noting(owner := f"feature set {key}"):
            if found := store.feature_sets.find(key):
                scales = [f"values{SCALES}"] if found.scales_url else []
                check.prefix(owner, f"features/{key}", ["values", *scales, IDS_FILE])
    return {"ok": not check.found, "files": check.files, "damage": check.found}


def _model_files(model: ModelManifest) -> list[str]:
    if model.lists:
        return model.lists.files
    ids = () if model.input.base and not model.grouped else ID_FILES
    predictions = patch_files("predictions") if model.base else ["predictions"]
    return [*ids, *predictions, *(f"weights/{name}" for name in model.weights)]


class _Check(Damage):
    def __init__(self, store: Store, graph_files: GraphFiles) -> None:
        super().__init__(NotFoundError)
        self._graph_files = graph_files
        self._files, self._feature_sets = store.files, store.feature_sets
        self._seen: set[str] = set()
        self.files = 0

    def graph(self, owner: str, graph: GraphManifest) -> None:
        if graph.data in self._seen:
            return
        required: list[str] = []
        with self.noting(owner):
            required = self._graph_files(Graph(self._files, graph))
        self.prefix(owner, graph.data, required)
        if graph.base:
            self.graph(owner, graph.of_base())

    def model(self, owner: str, model: ModelManifest) -> None:
        """With what it scores and explains from, which no version of a graph may own."""
        self.prefix(owner, model.data, _model_files(model))
        if model.base:
            self.prefix(owner, model.base, ["predictions"])
        self.graph(owner, model.input)
        if model.feature_set and not self._feature_sets.find(model.feature_set):
            raise damaged(self._files, f"features/{model.feature_set}/manifest.json", "is missing")

    def versions(self, versions: Any, check: Callable[[str, Any], None]) -> None:
        for name in versions.names():
            for number in versions.numbers(name):
                owner, before = f"{versions.noun} {name}, version {number}", len(self.owners)
                with self.noting(owner):
                    check(owner, versions.get(name, number))
                if len(self.owners) > before and number not in versions.numbers(name):
                    self.owners = dict([*self.owners.items()][:before])  # it was deleted meanwhile

    def prefix(self, owner: str, prefix: str, required: list[str]) -> None:
        """Check the files that must be there, and any other array or table that is."""
        if prefix in self._seen:
            return
        self._seen.add(prefix)
        found = files_under(self._files, prefix)
        # A model's own graph is checked as a graph.
        present = (name for name in found if not name.startswith(("work/", "graph/")))
        for key in (f"{prefix}/{name}" for name in sorted({*present, *required})):
            self.files += 1
            with self.noting(owner):
                checks = file_checks(self._files, key)
                self.files += 0 if key.endswith((".parquet", ".json")) else len(checks)
                for check in checks:
                    with self.noting(owner):
                        check()
