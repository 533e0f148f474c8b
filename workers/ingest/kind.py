"""What ingest and `update` need from a kind of graph."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from hopline.specs.graph import GraphSpec
from hopline.storage.backends.files import Files
from hopline.storage.graphs.description import GraphDescription
from hopline.storage.graphs.graph import Graph, GraphDraft
from hopline.storage.manifests import GraphContents, GraphManifest

if TYPE_CHECKING:
    from hopline.workers.ingest.changes import Update, Updated
    from hopline.workers.ingest.inputs import Inputs
    from hopline.workers.ingest.outline import BudgetCheck
    from hopline.workers.runtime.context import Context


class IngestKind(ABC):
    name: str
    """That of its package, which a manifest has as its `kind`."""
    noun: str
    """What a message calls it."""
    input_flags: str
    """The options that name its files, as a message gives them."""

    @property
    @abstractmethod
    def ingester(self) -> Ingester: ...

    @abstractmethod
    def stored_files(self, graph: Graph) -> list[str]:
        """The arrays, tables and JSON files that a whole graph has under its `data`."""

    @property
    def updater(self) -> Updater | None:
        """Without one, `apply` is the only way to score newer rows."""
        return None


@dataclass(frozen=True)
class Ingestion:
    """What the ingest of any kind of graph starts from."""

    context: Context
    draft: GraphDraft
    scratch: str
    inputs: Inputs
    check_budget: BudgetCheck = lambda outline: None
    """Is told what ingest needs before the heavy work, and may refuse it."""
    like: GraphManifest | None = None
    """The graph of a model which is to score the new one. What was learnt from it, such as
    encoders, is used again, and the new graph needs no labels."""
    correct: bool = False
    """Whether the files stand for all time, so that nothing is kept of the rows of `like`."""


class Ingester(Protocol):
    """One way of turning files into a stored graph."""

    def find_inputs(self, spec: GraphSpec) -> Inputs:
        """The files that `spec` names. Options that don't go with this kind are refused."""

    def learnt(self, files: Files, like: GraphManifest) -> str:
        """As text, all that a new graph takes from `like`. It goes into the inputs' fingerprint."""

    def preview(self, job: Ingestion) -> GraphDescription:
        """What `build` would say of the tables, without the heavy work."""

    def build(self, job: Ingestion) -> GraphContents:
        """Store every array in the draft, and give the manifest's fields that describe them."""


@dataclass(frozen=True)
class DaySize:
    changes: int
    """At least as many as any step of the update holds at once."""
    nodes: int
    """The rows that can have a label."""


@dataclass(frozen=True)
class Updater:
    """What a kind of graph needs for `update`."""

    merge: Callable[[Update], Updated]
    measure: Callable[[Update], DaySize]
    """It holds none of the changes."""
