"""A graph of documents has no feature sets: its models multiply by S as they are fitted."""

from typing import Any, NoReturn

from hopline.errors import InputError
from hopline.specs.propagation import PropagationSpec
from hopline.storage.graphs.graph import Graph
from hopline.storage.manifests import GraphManifest
from hopline.workers.ingest.outline import Outline
from hopline.workers.kinds.edge_list.features.propagator import EdgeListPropagator
from hopline.workers.propagate.kind import Needs
from hopline.workers.runtime.context import Context


class DocumentPropagator:
    def effective(self, spec: PropagationSpec, graph: GraphManifest) -> PropagationSpec:
        return EdgeListPropagator().effective(spec, graph)

    def feature_count(self, graph: Graph, spec: PropagationSpec) -> int:
        _refuse(graph)

    def feature_names(self, graph: Graph, spec: PropagationSpec) -> NoReturn:
        _refuse(graph)

    def feature_blocks(self, graph: Graph, spec: PropagationSpec) -> NoReturn:
        _refuse(graph)

    def least_needs(self, outline: Outline, spec: PropagationSpec | None, labels: int = 0) -> Needs:
        return Needs(memory_bytes=0, disk_bytes=0)

    def estimate(self, context: Context, graph: Graph, spec: PropagationSpec) -> dict[str, Any]:
        _refuse(graph)

    def write(self, context: Context, graph: Graph, spec: PropagationSpec, key: str) -> None:
        _refuse(graph)

    def compute(self, context: Context, graph: Graph, spec: PropagationSpec, key: str) -> NoReturn:
        _refuse(graph)

    def warnings(self, graph: Graph, spec: PropagationSpec) -> list[str]:
        return []

    def label_names(self, graph: Graph, spec: PropagationSpec, outputs: list[str]) -> NoReturn:
        _refuse(graph)

    def label_sections(self, context: Context, graph: Graph, *_: object, **__: object) -> NoReturn:
        _refuse(graph)


def _refuse(graph: Graph) -> NoReturn:
    raise InputError(
        f"The graph {graph.manifest.name!r} is of documents, so X is the identity and S^K X is "
        "never stored. Use train or compare on it."
    )
