"""The kinds of graph. Each is loaded when it is first asked for."""

from importlib import import_module

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.storage.manifests import GraphManifest
from hopline.workers.kinds.kind import Kind

KINDS = {
    "interactions": ["ranks"],
    "edge_list": ["edges", "dataset"],
    "documents": ["documents"],
    "linked.question": ["question"],
    "linked.question.lists": [],
    "linked": ["tables"],
}
"""Each is a package here, whose `kind.py` has its `KIND`. Any one of its options selects it,
and the first that is selected is taken."""


def kind_for(spec: GraphSpec) -> Kind:
    """That of the graph which `spec` would make."""
    given = (name for name, options in KINDS.items() if any(getattr(spec, x) for x in options))
    return kind_named(kind_named(next(given)).narrowed(spec))


def kind_of(graph: GraphManifest) -> Kind:
    return kind_named(graph.kind)


def kind_named(name: str) -> Kind:
    if name not in KINDS:
        raise InputError(f"This Hopline can't read a graph of the kind {name!r}. Upgrade Hopline.")
    kind: Kind = import_module(f"{__package__}.{name}.kind").KIND
    return kind
