"""The JSON records that make a result exist. Their fields are part of the store's format."""

from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from hopline.specs.propagation import Direction
from hopline.storage import migrations
from hopline.storage.graphs.description import GraphDescription
from hopline.storage.graphs.question import ExamplesRecord, Outcome, QuestionRecord
from hopline.storage.models.new_rows import NewColumn
from hopline.storage.models.training import ListsRecord, SplitDates, SplitMetrics, Training


class Manifest(BaseModel):
    """Options and reports are plain JSON here, so a record outlives changes to the specs."""

    model_config = ConfigDict(frozen=True)

    format: int = migrations.FORMAT
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))

    @classmethod
    def migrate(cls, record: migrations.Record) -> None:
        """Bring the JSON of a stored manifest up to date, in place."""


class Check(BaseModel, frozen=True):
    """What one gate found."""

    name: str
    value: float | None
    limit: float
    passed: bool
    detail: str


class VersionManifest(Manifest):
    name: str
    version: int = 0
    """Set when the version is published."""
    job: str | None = None
    """The job that made it. A job publishes one version of a name, however often it is tried."""
    data: str
    """The prefix that holds its arrays. Versions with equal input may share one."""

    def prefixes(self) -> set[str]:
        """The folders under `data/` that it needs."""
        return {self.data}


class GraphBase(BaseModel, frozen=True):
    """The whole graph that a patch lies on. Its fields are those that its own manifest had."""

    data: str
    nodes: int
    weighted: bool
    blocks: dict[Direction, list[int]]
    has_split: bool
    shares_classes: bool = False
    """Whether the patched graph has the same classes, and so stores none."""


class GraphContents(GraphDescription):
    """What a kind of graph says of the arrays that it stored."""

    edges: int
    """Pairs after merging, with the input's own loops."""
    directed: bool = False
    weighted: bool = False
    blocks: dict[Direction, list[int]] = {}
    """The first row of each block of the adjacency, and then the number of nodes. An undirected
    graph has only `in`, and one that stores no adjacency has none."""
    digest: str
    """A hash of the ids, the edges and the features, and not of the labels or the split."""
    labelled_digest: str | None = Field(default=None, exclude_if=lambda digest: digest is None)
    """Set if labels were given under other cutoffs than the present one: the `digest` at those."""
    labelled_as_of: str | None = Field(default=None, exclude_if=lambda time: time is None)
    """A time, or `latest`: the `--as-of` of the first labels of rows that keep their cutoff."""
    question: QuestionRecord | None = Field(default=None, exclude_if=lambda asked: asked is None)


class GraphManifest(VersionManifest, GraphContents):
    kind: str = "edge_list"
    """What it was made from: edge_list, documents, or linked (tables)."""
    inputs: str | None = None
    """A hash of the input files and the options."""
    made_for: str | None = None
    """The model whose `run`, `apply` or `update` made it."""
    plain: bool = False
    """Whether `ingest` alone made it. Formats 1 and 2 don't tell that from `run`."""
    sources: list[str] = []
    """A hash of the role and the content of each file that it descends from."""
    paths: list[str] = []
    """A hash of where each of those lay, so that no result is written over one."""
    read_until: dict[str, int] = {}
    """For those of `sources` whose later edges may have been left out, the cutoff."""
    base: GraphBase | None = None
    """Set if `data` holds only a patch."""
    moved_split: SplitDates | None = None
    """Set once `train --like` has moved the dates in `options`. The split follows from those."""
    options: dict[str, Any]

    @classmethod
    def migrate(cls, record: migrations.Record) -> None:
        migrations.migrate(record, migrations.GRAPH_STEPS)

    @property
    def entries(self) -> int:
        """At most so many are in one direction's adjacency."""
        return self.edges * (1 if self.directed else 2)

    @property
    def grouped(self) -> bool:
        return bool(self.options.get("group_column"))

    def of_base(self) -> "GraphManifest":
        """Enough of its base's manifest to read that. Without a base, it is itself."""
        if self.base is None:
            return self
        own = self.base.model_dump(exclude={"shares_classes"})
        return self.model_copy(update=own | {"base": None})

    def of_examples(self, examples: ExamplesRecord, data: str) -> "GraphManifest":
        """With a question's examples, which lie under `data`, as its nodes."""
        own = {"data": data, "has_split": True, "timed": True, "question": None}
        return self.model_copy(update=dict(examples) | own)

    def prefixes(self) -> set[str]:
        # A graph that was scaled again for a model lies inside that model's data.
        return {"/".join(data.split("/")[:2]) for data in (self.data, self.of_base().data)}


class FeatureSetManifest(Manifest):
    key: str
    graph_digest: str
    nodes: int
    columns: int
    propagation: dict[str, Any]

    @classmethod
    def migrate(cls, record: migrations.Record) -> None:
        migrations.migrate(record, migrations.FEATURE_SET_STEPS)


class ModelManifest(VersionManifest):
    type: str
    task: str
    live: bool = True
    """Whether publishing it made it the version that is served."""
    graph: str
    graph_version: int
    input: GraphManifest
    """The graph as the model saw it. Its data is kept for as long as this version is."""
    feature_set: str | None
    nodes: int
    """Those that have a prediction. They are groups if it is `grouped`."""
    grouped: bool = False
    parts: list[str] = []
    """Those of a group that are pooled on their own, in the order of their columns."""
    smoothed: bool = False
    """Whether Correct and Smooth changed the predictions."""
    classes: list[str]
    """A name for each output."""
    temperature: float = 1.0
    offsets: list[float] = []
    """A logit is what the weights give, over `temperature`, plus its offset if there are any."""
    threshold: float | None = None
    """The least probability at which `positive`, or one of several labels, is given."""
    floor: float | None = None
    """The least that a regression predicts."""
    positive: str | None = None
    """The class that the threshold and the ranking metrics are about."""
    metric: str
    """The name of the figure that the metrics repeat as `score`."""
    weights: list[str]
    """The names of the arrays under `weights/`."""
    propagation: dict[str, Any]
    options: dict[str, Any]
    training: Training
    metrics: dict[str, SplitMetrics]
    requested: dict[str, dict[str, Any]] = {"propagation": {}, "model": {}}
    """The `propagation` and `model` options that training was given, without any defaults."""
    predates_leak_checks: bool = Field(default=False, exclude_if=lambda does: not does)
    """Whether its weights are of formats 1 or 2, which refused no column that leaks."""
    parent: int | None = None
    """The version whose weights `apply` or `update` took, or else `previous`."""
    previous: int | None = None
    """The version that was live when it was made."""
    update_of: int | None = None
    """The version that `update` made it from."""
    base: str | None = None
    """If `data` holds only a patch of the predictions, the prefix of those that it lies on."""
    backtest: ExamplesRecord | None = Field(default=None, exclude_if=lambda one: one is None)
    """For a question, the examples that its weights were fitted and measured on."""
    lists: ListsRecord | None = Field(default=None, exclude_if=lambda one: one is None)
    """Set if it ranks. It then has no classes, and stores lists in place of predictions."""
    outcomes: list[Outcome] = Field(default=[], exclude_if=lambda some: not some)
    """For a question, how earlier versions' answers fared."""
    checks: list[Check] = []
    new_rows: list[NewColumn] = []
    """What the check `broken` saw of the rows that `previous` didn't have."""
    warnings: list[str] = []
    """Sentences for a person, where the model is poor."""
    diff_warnings: list[str] = []
    """From comparing it with `previous`, where that was done."""

    @classmethod
    def migrate(cls, record: migrations.Record) -> None:
        GraphManifest.migrate(record["input"])
        migrations.migrate(record, migrations.MODEL_STEPS)

    @property
    def held_back(self) -> bool:
        return not all(check.passed for check in self.checks)

    def prefixes(self) -> set[str]:
        return {self.data, self.base or self.data, *self.input.prefixes()}


class LiveChoice(Manifest):
    """`live.json` of formats 1 and 2: a version that was chosen by hand."""

    version: int
    newest: int
    """The newest version that there was at the time."""
