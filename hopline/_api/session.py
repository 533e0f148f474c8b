"""`hopline.open`: a store, with a method for each command."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from numbers import Integral
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal, overload

from pydantic_core import from_json

from hopline._api.client_records import score_body, tables_frame
from hopline._api.frames import with_addresses
from hopline._api.notebook import Shown
from hopline._output_files import PREDICTION_FORMATS, check_target, refuse_input
from hopline.errors import InputError, UnavailableError
from hopline.specs.answering import MAX_EDGES, ExplainSpec, ListSpec, NewNodes, SimilarSpec, TopSpec
from hopline.specs.compute import ComputeSpec, store_address
from hopline.specs.config import with_config
from hopline.specs.request import BaseRequest
from hopline.specs.requests import (
    ApplyRequest,
    EstimateRequest,
    IngestRequest,
    PropagateRequest,
    RunRequest,
    TrainRequest,
)
from hopline.specs.service import GcSpec
from hopline.specs.studies import AnalyzeRequest, CompareRequest
from hopline.specs.updating import UpdateRequest
from hopline.storage.arrays.chunked import Array
from hopline.storage.graphs.choice import choose_graph
from hopline.storage.graphs.graph import Graph
from hopline.storage.maintenance import upkeep
from hopline.storage.maintenance.garbage import collect
from hopline.storage.store import Store
from hopline.workers.inference import exports
from hopline.workers.inference.backtests import backtest_file, labels_file, measured_model
from hopline.workers.inference.lookups import Lookup
from hopline.workers.runtime.memory import Budget
from hopline.workers.runtime.progress import Progress

if TYPE_CHECKING:
    import pyarrow as pa
    import zarr
    from pandas import DataFrame

    from hopline.workers.inference.answers import Answers
    from hopline.workers.inference.lists.answers import ListAnswers

Result = dict[str, Any]
Ids = Iterable[str | int] | str | int
Address = str | os.PathLike[str]

_LISTED_BYTES = 256
"""A row of a frame of lists, with its two ids, in Arrow and in pandas."""


def open(store: Address | None = None, **resources: Any) -> "Session":
    """Open the store at a folder or URL: by default HOPLINE_STORE, or else ./hopline-store.

    `resources` are `memory`, `workers`, `scheduler` and `device`. Each method takes them too.
    """
    ComputeSpec.with_environment(resources)
    return Session(Store(store_address(store)), resources, Progress())


class Session:
    """Made by `hopline.open`.

    A method takes its command's options as keywords, so `--self-loops add` is `self_loops="add"`,
    and gives the dictionary that `--json` prints. Those that compute also take `config`, a TOML
    file of options. Bad input raises `hopline.InputError`.
    """

    def __init__(self, store: Store, resources: dict[str, Any], progress: Progress) -> None:
        self._store, self._resources, self._progress = store, resources, progress
        self._last_answers: Answers | ListAnswers | None = None

    def run(self, name: str, **options: Any) -> Result:
        """Ingest, propagate and train. `edges` and `nodes` are paths, frames or Arrow tables."""
        return self._execute(RunRequest, name, options)

    def init(self, folder: Address, predict: str | None = None, **options: Any) -> Result:
        """Guess a config for the tables in `folder`. `toml` is its text, and `out` a new file."""
        from hopline._api.guessing import init

        return Shown(init(folder, predict, **options))

    def ingest(self, graph: str, **options: Any) -> Result:
        """Read `edges` and `nodes` into a new version of `graph`."""
        return self._execute(IngestRequest, graph, options)

    @overload
    def propagate(self, graph: str, *, frame: Literal[True], **options: Any) -> "DataFrame": ...

    @overload
    def propagate(self, graph: str, *, frame: Literal[False] = ..., **options: Any) -> Result: ...

    def propagate(
        self,
        graph: str,
        *,
        out: Address | None = None,
        wide: bool = False,
        frame: bool = False,
        **options: Any,
    ) -> "Result | DataFrame":
        """Compute a feature set, unless the store has it. `out` is Parquet, or a database's table.

        With `wide`, that file has a named column for each feature, and may be CSV. `frame`
        gives those columns in memory, with the result as their `attrs`.
        """
        if wide and out is None and not frame:
            raise InputError("--wide says how --out is written. Give --out FILE too.")
        formats = exports.WIDE_FORMATS if wide else exports.FEATURE_FORMATS
        path = None if out is None else exports.table_target(out, formats)
        from hopline.workers.commands.budget import check_export
        from hopline.workers.kinds.registry import kind_of

        memory, check = (
            options.get("memory"),
            partial(check_export, target=path, wide=wide) if path else None,
        )
        result = self._execute(PropagateRequest, graph, options, check)
        if not (path or frame) or not (
            features := self._store.feature_sets.find(result["features"]["key"])
        ):
            return result
        source = self._store.graph(result["graph"]["name"], result["graph"]["version"])
        refuse_input(path, source.manifest.options, source.manifest.paths)
        kind = kind_of(source.manifest)
        if path:
            export = partial(exports.export_wide, kind) if wide else exports.export_features
            result["out"] = export(source, features, path)
        if not frame:
            return result
        self._admit_frame(features.values(), memory)
        return tables_frame(exports.wide_tables(kind, source, features), result)

    def features(self, graph: str, **options: Any) -> tuple["pa.ChunkedArray", "zarr.Array[Any]"]:
        """The ids, and a row of features for each, which stay in the store until they are indexed.

        It takes the options of `propagate`, and computes the feature set unless the store has it.
        """
        from hopline.storage.arrays.zarr_arrays import as_zarr

        key = self._execute(PropagateRequest, graph, options)["features"]["key"]
        if (found := self._store.feature_sets.find(key)) is None:
            raise UnavailableError("The feature set was just deleted. Run this again.")
        return found.ids(), as_zarr(found.values())

    def train(self, graph: str, **options: Any) -> Result:
        """Fit a model to `graph`, and score every node. `name` is the model's name."""
        return self._execute(TrainRequest, graph, options)

    def estimate(self, graph: str, **options: Any) -> Result:
        """Project the memory, disk and tasks of a propagation."""
        return self._execute(EstimateRequest, graph, options)

    def compare(self, graph: str, **options: Any) -> Result:
        """Train several `models` on `graph`, and give the quality, time and memory of each."""
        return self._execute(CompareRequest, graph, options)

    def analyze(self, graph: str, *, plot: Address | None = None, **options: Any) -> Result:
        """Measure homophily, the spectrum and quality by hop count. `plot` is an image to draw."""
        path = None if plot is None else check_target(plot, (".png", ".svg", ".pdf"))
        result = self._execute(AnalyzeRequest, graph, options)
        if path:
            from hopline._api.plot import draw

            draw(result, path)
            result["plot"] = str(path)
        return result

    def apply(self, model: str, **options: Any) -> Result:
        """Score a newer graph with the weights of `model`, as a new version of it."""
        return self._execute(ApplyRequest, model, options)

    def update(self, model: str, **options: Any) -> Result:
        """Add a day's `nodes` and `edges` to the graph of `model`, and score it as a new version.

        `remove_nodes` and `remove_edges` come first. Linked tables take `rows` and `remove_rows`.
        """
        return self._execute(UpdateRequest, model, options)

    @overload
    def predict(
        self, model: str, nodes: Ids | None = ..., *, frame: Literal[True], **options: Any
    ) -> "DataFrame": ...

    @overload
    def predict(
        self, model: str, nodes: Ids | None = ..., *, frame: Literal[False] = ..., **options: Any
    ) -> Result: ...

    def predict(  # type: ignore[misc]
        self,
        model: str,
        nodes: Ids | None = None,
        *,
        out: Address | None = None,
        version: int | None = None,
        memory: str | int | None = None,
        frame: bool = False,
        backtest: bool = False,
        pairs: Any = None,
    ) -> "Result | DataFrame":
        """The predictions for `nodes`. With `out` or `frame`, those or all as a file or a frame.

        With `backtest`, the rows are a question's examples, with their labels. `pairs` is a table
        of sources and targets, to which a model that ranks gives a score each.
        """
        if pairs is not None:
            if backtest or nodes is not None:
                raise InputError("--pairs names all that is scored. Give no nodes or --backtest.")
            return self._score_pairs(self._list_answers(model, version), pairs, out, memory, frame)
        if backtest and (nodes is not None or (out is None and not frame)):
            raise InputError("--backtest writes all the examples. Give --out FILE, and no nodes.")
        if nodes is None and out is None and not frame:
            raise InputError("Name the nodes to look up, or give --out FILE to write them all.")
        path = None if out is None else exports.table_target(out, PREDICTION_FORMATS)
        ids, lookup = _as_ids(nodes) or [], Lookup(self._store.model(model, version))
        if path is None and not frame:
            return Shown(lookup.answer(ids))
        refuse_input(path, lookup.manifest.input.options, lookup.manifest.input.paths)
        rows = None if nodes is None else lookup.rows(ids)
        result = Shown(model=model, version=lookup.manifest.version)
        file = partial(exports.predictions_file, lookup, _beside(lookup), rows)
        if backtest:
            file = partial(backtest_file, lookup.model)
            lookup = Lookup(measured_model(lookup.model))
        if path:
            needed = lookup.predictions.export_bytes(exports.target_format(path))
            needed += exports.target_bytes(path, lookup.predictions.array.shape[1])
            self._require(needed, memory, "write this file")
            result["out"] = file().save(path)
        if not frame:
            return result
        if rows is None:
            self._admit_frame(lookup.predictions.array, memory)
        names = {} if backtest else {"id": "node"}
        return tables_frame((table.rename_columns(names) for table in file().tables), result)

    @overload
    def recommend(
        self, model: str, nodes: Ids | None = ..., *, frame: Literal[True], **options: Any
    ) -> "DataFrame": ...
    @overload
    def recommend(
        self, model: str, nodes: Ids | None = ..., *, frame: Literal[False] = ..., **options: Any
    ) -> Result: ...
    def recommend(
        self,
        model: str,
        nodes: Ids | None = None,
        *,
        out: Address | None = None,
        version: int | None = None,
        frame: bool = False,
        memory: str | int | None = None,
        **options: Any,
    ) -> "Result | DataFrame":
        """The `count` best items for `nodes`. With `out` or `frame`, those or all as a table.

        `exclude` and `only` are ids of items. An unknown node gets the popular list.
        """
        from hopline._api.lists import recommend

        if nodes is None and out is None and not frame:
            raise InputError("Name the nodes to give lists for, or --out FILE to write them all.")
        path = None if out is None else exports.table_target(out, PREDICTION_FORMATS)
        spec, answers = ListSpec.parse(options), self._list_answers(model, version)
        if frame and nodes is None:
            listed = answers.lookup.manifest.nodes * spec.count
            self._require(_LISTED_BYTES * listed, memory, "hold this frame")
        if path:
            needed = answers.lookup.predictions.export_bytes(exports.target_format(path))
            self._require(needed + exports.target_bytes(path, 4), memory, "write this file")
        return recommend(answers, _as_ids(nodes), spec, path, frame)

    def similar(
        self, model: str, node: str | int, *, version: int | None = None, **options: Any
    ) -> Result:
        """The `count` items most like an item, or the nodes whose features are nearest."""
        from hopline.workers.inference.similar import NoFeatureSetError

        count, answers = SimilarSpec.parse(options).count, self._answers(model, version)
        with suppress(NoFeatureSetError):
            return Shown(answers.similar(str(node), count))
        stored = answers.model.manifest
        self.propagate(stored.graph, graph_version=stored.graph_version, **stored.propagation)
        return Shown(answers.similar(str(node), count))

    def labels(self, graph: str | None = None, *, out: Address, **options: Any) -> Result:
        """Write the examples of a question to `out`, and store nothing.

        They are those of a stored `graph`, unless `options` give tables and a question.
        """
        path = exports.table_target(out, PREDICTION_FORMATS)
        if graph and options.keys() <= ComputeSpec.model_fields.keys():
            return _write_labels(choose_graph(self._store, graph, None).graph, path)
        with TemporaryDirectory(prefix="hopline-") as folder:
            own = Session(Store(folder), self._resources, self._progress)
            own._execute(IngestRequest, "labels", options | {"scheduler": None})
            return _write_labels(own._store.graph("labels"), path)

    def top(
        self, model: str, *, out: Address | None = None, version: int | None = None, **options: Any
    ) -> Result:
        """The `count` nodes likeliest to be `label`. With `out`, write them as `predict` does."""
        from hopline.workers.inference.ranking import rank, top_as_json

        path = None if out is None else exports.table_target(out, PREDICTION_FORMATS)
        spec, lookup = TopSpec.parse(options), Lookup(self._store.model(model, version))
        if path is None:
            return Shown(from_json(top_as_json(lookup, _beside(lookup), spec)))
        refuse_input(path, lookup.manifest.input.options, lookup.manifest.input.paths)
        label, rows = rank(lookup, spec)
        written = exports.predictions_file(lookup, _beside(lookup), rows).save(path)
        return {"model": model, "version": lookup.manifest.version, "label": label, "out": written}

    def score(
        self,
        model: str,
        nodes: Any = (),
        edges: Any = (),
        *,
        known: Any = (),
        tables: Mapping[str, Any] | None = None,
        version: int | None = None,
        max_edges: int = MAX_EDGES,
        pairs: Any = (),
        **options: Any,
    ) -> Result:
        """Predictions for new `nodes` with their `edges`: dictionaries, frames or Arrow tables.

        `known` nodes are scored again, with those edges and the columns that are given for them.
        A model that ranks gives the lists of the sources of `edges`, or the scores of `pairs`.
        """
        new = NewNodes.parse(score_body(nodes, edges, tables, known, pairs) | options)
        limit = ExplainSpec.parse({"max_edges": max_edges}).max_edges
        return Shown(from_json(self._answers(model, version).score(new, limit)))

    def explain(
        self, model: str, node: str | int, *, version: int | None = None, **options: Any
    ) -> Result:
        """Split a logit of `node` by the nodes and by the features, or an `item`'s score."""
        spec = ExplainSpec.parse(options)
        return Shown(self._answers(model, version).explain(str(node), spec))

    def diff(self, model: str, old: int | None = None, new: int | None = None) -> Result:
        """Compare two versions: by default the newest with the one that was live before it."""
        from hopline.workers.commands.diff import diff

        return Shown(diff(self._store, model, old, new))

    def live(self, model: str, version: int) -> Result:
        """Choose the version of `model` that is served."""
        return upkeep.choose_live(self._store, model, version)

    def list(self) -> Result:
        """The graphs, feature sets and models in the store."""
        return Shown(upkeep.list_all(self._store))

    def delete(self, kind: str, name: str, *, version: int | None = None) -> Result:
        """Delete a "graph" or a "model", or one version of it."""
        return upkeep.delete(self._store, kind, name, version)

    def verify(self) -> Result:
        """Read all that is stored. `damage` names what is missing or altered."""
        from hopline.workers.commands.verify import verify

        return verify(self._store)

    def gc(self, **options: Any) -> Result:
        """Remove what no version and no running job needs."""
        return collect(self._store, GcSpec.with_environment(options))

    def _answers(self, model: str, version: int | None) -> "Answers | ListAnswers":
        """The last version that was asked stays open, with what it has projected."""
        from hopline.workers.kinds.registry import kind_of

        stored, last = self._store.model(model, version), self._last_answers
        if last is None or last.lookup.manifest != stored.manifest:
            last = self._last_answers = kind_of(stored.manifest.input).answers(
                Lookup(stored), stored
            )
        return last

    def _list_answers(self, model: str, version: int | None) -> "ListAnswers":
        from hopline.workers.inference.lists.answers import list_answers

        return list_answers(self._answers(model, version))

    def _score_pairs(
        self,
        answers: "ListAnswers",
        pairs: Any,
        out: Address | None,
        memory: str | int | None,
        frame: bool,
    ) -> "Result | DataFrame":
        from hopline._api.lists import score_pairs

        path = None if out is None else exports.table_target(out, PREDICTION_FORMATS)
        own = {"scheduler": None} | ({} if memory is None else {"memory": memory})
        compute = ComputeSpec.with_environment(self._resources | own)
        return score_pairs(answers, pairs, compute, path, frame)

    def _admit_frame(self, values: Array, memory: str | int | None) -> None:
        """Arrow's blocks and pandas' copy of them, and the ids."""
        row = 2 * values.dtype.itemsize * values.shape[1] + 128
        self._require(row * values.shape[0], memory, "hold this frame")

    def _require(self, needed: int, memory: str | int | None, work: str) -> None:
        own = {} if memory is None else {"memory": memory}
        if total := ComputeSpec.with_environment(self._resources | own).memory:
            Budget(total).require(needed, work)

    def _execute(
        self,
        kind: type[BaseRequest],
        name: str,
        options: dict[str, Any],
        check: Callable[..., None] | None = None,
    ) -> Result:
        """`check` is given the request and its context first, and may refuse them."""
        # Dask is loaded only by the methods that compute.
        from hopline.workers.commands.pipeline import execute
        from hopline.workers.runtime.context import open_context

        name, options = with_config(kind, name, options)
        own = {key: options.pop(key) for key in ComputeSpec.model_fields if key in options}
        compute = ComputeSpec.with_environment(self._resources | own)
        with with_addresses(options) as addressed:
            request = kind.from_options(name, addressed)
            with open_context(self._store, compute, self._progress) as context:
                if check:
                    check(request, context)
                return Shown(execute(request, context))


def _as_ids(nodes: Ids | None) -> list[str] | None:
    if nodes is None:
        return None
    return [*map(str, [nodes] if isinstance(nodes, str | int | Integral) else nodes)]


def _beside(lookup: Lookup) -> exports.Beside | None:
    from hopline.workers.kinds.registry import kind_of

    return kind_of(lookup.manifest.input).beside_ids(lookup.model.graph())


def _write_labels(graph: Graph, path: exports.Target) -> Result:
    refuse_input(path, graph.manifest.options, graph.manifest.paths)
    return Shown(out=labels_file(graph).save(path), question=graph.manifest.report["question"])
