"""Linked tables: several, joined by keys. The nodes are the rows of the predicted one."""

from collections.abc import Iterator

from hopline.errors import InputError
from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.storage.graphs.contents import node_files
from hopline.storage.graphs.graph import Graph
from hopline.storage.manifests import GraphManifest
from hopline.storage.models.model import Model
from hopline.workers.inference.diff.samples import ColumnSample
from hopline.workers.inference.exports import Beside
from hopline.workers.inference.gates.new_rows import Given, NewValues
from hopline.workers.inference.kind import Answerer
from hopline.workers.ingest.kind import Ingester, Updater
from hopline.workers.kinds.kind import Kind
from hopline.workers.kinds.linked.features.selection import DEFAULT_WINDOWS, windows_of
from hopline.workers.kinds.linked.schema import Schema
from hopline.workers.kinds.linked.stored import linked_arrays
from hopline.workers.models.auto.candidates import Candidate, labelled, other_trees
from hopline.workers.models.examples import Examples
from hopline.workers.models.model_type import ModelType, TrainingConfig
from hopline.workers.models.types.linear import Auto, Linear, Mlp
from hopline.workers.models.types.trees import Trees
from hopline.workers.propagate.kind import Propagator
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.libraries import LIGHTGBM, Library


class _OnPaths(ModelType):
    """A type of model on linked tables, which have feature sets and no X or adjacency."""

    has_raw_input = False

    def check(self, config: TrainingConfig) -> None:
        if config.spec.inductive:
            raise InputError(
                "--inductive is for an edge list. On linked tables, times keep later rows out of "
                "training: give the tables a time_column, and leave --inductive out."
            )
        if config.spec.correct_and_smooth:
            raise InputError(
                "Linked tables have no edges to smooth over. Leave --correct-and-smooth out, or "
                "give --label-features in its place."
            )
        super().check(config)


class LinkedLinear(_OnPaths, Linear): ...


class LinkedMlp(_OnPaths, Mlp): ...


class LinkedTrees(_OnPaths, Trees):
    chooses_features = True


class LinkedAuto(_OnPaths, Auto):
    propagation_defaults = {"filter": "statistics"}
    chooses_features = True

    def libraries(self, spec: ModelSpec) -> list[Library]:
        return [LIGHTGBM]


class LinkedTables(Kind):
    name = "linked"
    noun = "linked tables"
    input_flags = "linked tables, from --config"
    model_types = {
        "auto": LinkedAuto(),
        "trees": LinkedTrees(),
        "sgc": LinkedLinear(),
        "ssgc": LinkedLinear(),
        "sign": LinkedMlp(hops=2),
        "linear": LinkedLinear(hops=0),
        "mlp": LinkedMlp(hops=0),
    }
    compared = ["linear", "sgc", "sign", "trees"]
    scores_tables = True

    @property
    def ingester(self) -> Ingester:
        from hopline.workers.kinds.linked.ingest.stage import LinkedIngester

        return LinkedIngester()

    @property
    def updater(self) -> Updater:
        from hopline.workers.kinds.linked.update import day, stage

        return Updater(stage.update_linked, day.measure_linked)

    @property
    def propagator(self) -> Propagator:
        from hopline.workers.kinds.linked.features.propagator import LinkedPropagator

        return LinkedPropagator()

    def effective(self, spec: PropagationSpec, graph: GraphManifest) -> PropagationSpec:
        """Every hop of a path is kept and is a mean, so the filters of S are one and the same."""
        timed = any(table.time_column for table in graph.tables)
        windows = windows_of(spec)[::-1]
        return PropagationSpec(
            hops=spec.hops,
            filter=spec.filter if spec.filter == "statistics" else "power",
            window=windows if timed and windows != DEFAULT_WINDOWS else [],
            time_step=spec.time_step if timed else None,
            max_features=spec.max_features,
            chosen=spec.chosen,
        )

    def stored_files(self, graph: Graph) -> list[str]:
        Schema.load(graph.files, graph.manifest.data)  # valid JSON may still be no schema
        return [*node_files(graph.manifest), Schema.FILE, *linked_arrays(graph.manifest)]

    def auto_candidates(self, graph: Graph) -> list[Candidate]:
        """All read the features that were chosen."""
        linear, trees = Candidate("sgc"), Candidate("trees")
        with_labels = [] if graph.manifest.timed else [labelled(linear), labelled(trees)]
        return [
            linear.always(),
            trees.always(),
            *(one.after() for one in with_labels),
            *other_trees(trees),
        ]

    def choose_features(
        self, context: Context, graph: Graph, config: TrainingConfig, examples: Examples
    ) -> PropagationSpec:
        from hopline.workers.kinds.linked.choosing.search import choose_features

        return choose_features(context, graph, config.propagation, examples, config.spec.seed)

    def defaults_to_auto(self, graph: Graph) -> bool:
        return True

    def answerer(self, model: Model, config: TrainingConfig) -> Answerer | str:
        from hopline.workers.kinds.linked.score.answers import LinkedAnswers

        head = config.model_type.head(model)
        return LinkedAnswers(model, head) if head else "can't score a row of features on its own"

    def beside_ids(self, graph: Graph) -> Beside | None:
        from hopline.workers.kinds.linked.beside import links_and_time

        return links_and_time(graph)

    def closed_in_time(self, old: Graph, new: Graph) -> Iterator[str]:
        from hopline.workers.kinds.linked.closed_leaks import closed_in_time

        return closed_in_time(old, new)

    def column_samples(self, graph: Graph) -> Iterator[ColumnSample]:
        from hopline.workers.kinds.linked.samples import linked_samples

        return linked_samples(graph)

    def new_values(self, old: Graph, new: Graph, given: Given | None) -> Iterator[NewValues]:
        from hopline.workers.kinds.linked.new_rows import linked_values

        return linked_values(old, new, given)


KIND = LinkedTables()
