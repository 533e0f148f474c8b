"""Ranking at a question's cutoffs: the periods that teach and measure, and today's lists."""

from dataclasses import replace

from hopline.errors import InputError
from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.storage.graphs.contents import files_under
from hopline.storage.graphs.graph import Graph, Split
from hopline.storage.models.model import Model
from hopline.storage.models.training import ListsRecord, Training
from hopline.workers.inference.applying import as_labelled
from hopline.workers.inference.diff.predictions import Version, common_and_flipped
from hopline.workers.inference.gates.flips import FLIPS
from hopline.workers.inference.lists.backtests import (
    BACKTEST_FILE,
    SECOND,
    Asked,
    AskedEdges,
    EdgeCounts,
    save_backtest,
)
from hopline.workers.inference.lists.trainer import ListTrainer
from hopline.workers.inference.lists.versions import fit_lists, ranking_options, refresh_lists
from hopline.workers.ingest.outline import Outline
from hopline.workers.kinds.linked.question.lists.edges import storing_bytes
from hopline.workers.kinds.linked.question.lists.features import (
    FEATURE_BYTES,
    OWN_FEATURES,
    with_features,
)
from hopline.workers.kinds.linked.schema import tables_prefix
from hopline.workers.models.predictions.lists import RANKING
from hopline.workers.models.ranking.memory import minimum_bytes
from hopline.workers.models.ranking.ranker import read_recipe
from hopline.workers.models.ranking.schedule import Schedule
from hopline.workers.models.stage import Trained

_TEACHING_PERIODS = 8
_EXAMPLE_BYTES = 32


class QuestionListTrainer(ListTrainer):
    def fit(self, graph: Graph, propagation: PropagationSpec, spec: ModelSpec) -> Trained:
        context, stored, options = self._context, AskedEdges.of(graph), ranking_options(spec, True)
        as_labelled(context, graph)  # refuses tables that give too few examples
        with context.store.scratch() as scratch:
            teaching, val, test = _chosen(stored, scratch)
            periods = {one.cutoff: one.period for one in (*teaching, *val, *test)}
            periods[_cutoff(graph)] = stored.served(_cutoff(graph))
            if options.trees:
                periods = with_features(context, stored, OWN_FEATURES, periods, scratch)
            schedule = Schedule(
                teaching=[periods[one.cutoff] for one in teaching],
                val=[periods[one.cutoff] for one in val],
                test=[periods[one.cutoff] for one in test],
                served=periods[_cutoff(graph)],
                horizon=stored.horizon / SECOND,
            )
            ends = stored.sources, stored.items
            trained = fit_lists(context, *ends, stored.edges, spec, options, schedule)
            if "test" not in trained.manifest.metrics:
                raise InputError(
                    "In the test split, no entity has an item that is new to it. Leave "
                    "--no-repeats-allowed out."
                )
            save_backtest(stored, test, options.repeats, trained.manifest.data)
        has_trees = read_recipe(graph.files, f"{trained.manifest.data}/{RANKING}").trees
        features = OWN_FEATURES.model_dump(mode="json") if has_trees else {}
        return _finished(trained, graph, features)

    def apply(self, model: Model, graph: Graph) -> Trained:
        trained = self._refreshed(model, graph, _cutoff(graph))
        files, old, new = graph.files, model.manifest, trained.manifest
        files.copy(f"{old.data}/{BACKTEST_FILE}", f"{new.data}/{BACKTEST_FILE}")
        usual = Training(usual_flips=self._usual_flips(model, Model(files, new)))
        new = new.model_copy(update={"training": new.training | usual})
        return _finished(replace(trained, manifest=new), graph, old.propagation)

    def _refreshed(self, model: Model, graph: Graph, cutoff: int) -> Trained:
        context, stored = self._context, AskedEdges.of(graph)
        if not stored.counts.items:
            raise InputError(
                "The target's path leads to no item in these tables. Check its links, its FILTER "
                "and --as-of."
            )
        with context.store.scratch() as scratch:
            periods = {cutoff: stored.served(cutoff)}
            if features := model.manifest.propagation:
                spec = PropagationSpec(**features)
                periods = with_features(context, stored, spec, periods, scratch)
            ends = stored.sources, stored.items
            return refresh_lists(context, model, *ends, stored.edges, periods[cutoff])

    def _usual_flips(self, old: Model, new: Model) -> float:
        """The share that flipped in as long a time up to the old cutoff, if the gate needs it."""
        before, after = _cutoff(old.graph()), _cutoff(new.graph())
        if after <= before or _flipped(old, new) <= FLIPS:
            return 0.0
        earlier = self._refreshed(old, old.graph(), 2 * before - after).manifest
        usual = _flipped(Model(old.files, earlier), old)
        old.files.remove(earlier.data)
        return usual

    def minimum_bytes(self, spec: ModelSpec, outline: Outline) -> int:
        assert outline.stored_at
        files, data = outline.stored_at
        counts = EdgeCounts.load(files, tables_prefix(data))
        sizes = counts.sources, counts.items
        ranking = minimum_bytes(*sizes, counts.entries, 0, ranking_options(spec, True))
        periods = FEATURE_BYTES + _EXAMPLE_BYTES * outline.labelled
        return max(ranking, periods, storing_bytes(*sizes))


def _chosen(stored: AskedEdges, scratch: str) -> tuple[list[Asked], list[Asked], list[Asked]]:
    """The trees are taught on the latest training periods that don't overlap."""
    teaching, val, test = list[Asked](), list[Asked](), list[Asked]()
    for asked in reversed([*stored.backtest()]):
        if asked.split == Split.TEST:
            period = replace(asked.period, kept_at=f"{scratch}/lists/{asked.cutoff}")
            test.insert(0, replace(asked, period=period))
        elif asked.split == Split.VAL:
            val.append(asked)
        elif not teaching or asked.cutoff + stored.horizon <= teaching[-1].cutoff:
            teaching.append(asked)
    return teaching[:_TEACHING_PERIODS], val, test


def _finished(trained: Trained, graph: Graph, features: dict[str, object]) -> Trained:
    manifest = trained.manifest
    assert manifest.lists
    lists = ListsRecord(items=manifest.lists.items, files=files_under(graph.files, manifest.data))
    own = {"input": graph.manifest, "lists": lists, "propagation": features}
    return replace(trained, manifest=manifest.model_copy(update=own))


def _cutoff(graph: Graph) -> int:
    assert graph.manifest.question
    return graph.manifest.question.cutoff


def _flipped(old: Model, new: Model) -> float:
    common, flipped = common_and_flipped(Version(old), Version(new))
    return flipped / max(common, 1)
