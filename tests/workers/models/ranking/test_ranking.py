import math
import subprocess
import sys
from dataclasses import replace

import lightgbm
import numpy as np
import pytest
import scipy.sparse as sp

from hopline.specs.compute import ComputeSpec
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.panels import create_panels
from hopline.storage.store import Store
from hopline.workers.models.ranking import boosting, building, edges, memory, nearest, stage
from hopline.workers.models.ranking.edges import TEST, TRAIN, VAL, History, Selection
from hopline.workers.models.ranking.filters import Vectors
from hopline.workers.models.ranking.forest import MOST_LEAVES, Forest, tree_of
from hopline.workers.models.ranking.kernels import quantized
from hopline.workers.models.ranking.ranker import Ranker
from hopline.workers.models.ranking.records import Options
from hopline.workers.models.ranking.schedule import Period, Schedule
from hopline.workers.runtime.context import open_context
from hopline.workers.runtime.memory import MIB, Budget, TooLittleMemoryError
from hopline.workers.runtime.progress import Progress
from tests.workers.models.ranking.shops import (
    DAY,
    Shop,
    friends,
    habits,
    read_lists,
    tastes,
    with_features,
)


def ints(*values):
    return np.array(values, np.int32)


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("ranking"))
    with open_context(store, ComputeSpec(workers=1), Progress()) as opened:
        yield opened


@pytest.fixture(scope="module")
def shop(context):
    return tastes().fit(context)


@pytest.fixture(scope="module")
def graph(context):
    return friends().fit(context)


def fit_with_trees(shop, context, **options):
    """Whatever validation says of them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(boosting, "MOST_ROUNDS", 10)
        patch.setattr(boosting, "surely_gains", lambda *_: True)
        return shop.fit(context, trees=True, **options)


@pytest.fixture(scope="module")
def timed(context):
    fitted = fit_with_trees(habits(), context, repeats=True)
    assert fitted.report.trees
    return fitted


@pytest.fixture(params=["shop", "graph", "timed"])
def fitted(request):
    return request.getfixturevalue(request.param)


def figures(lists, truths):
    rows = []
    for items, truth in zip(lists, truths, strict=True):
        if truth:
            ranks = [rank for rank, item in enumerate(items[:20], 1) if item in truth]
            first = [rank for rank in ranks if rank <= 10]
            ideal = sum(1 / math.log2(rank + 2) for rank in range(min(len(truth), 20)))
            ndcg = sum(1 / math.log2(rank + 1) for rank in ranks) / ideal
            average = sum(hit / rank for hit, rank in enumerate(first, 1)) / min(len(truth), 10)
            rows.append((len(ranks) / len(truth), ndcg, average, len(first) / 10))
    return [*np.mean(rows, 0), len(rows)]


def reported(found):
    names = "recall_at_20", "ndcg_at_20", "map_at_10", "precision_at_10", "sources"
    return [getattr(found, name) for name in names]


def test_metrics_equal_a_plain_computation_from_the_lists(fitted):
    truths, found = fitted.shop.sets(TEST), fitted.report.metrics["test"]
    assert reported(found) == pytest.approx(figures(fitted.items.tolist(), truths))
    shown = {item for row, truth in enumerate(truths) if truth for item in fitted.items[row, :10]}
    assert found.coverage == pytest.approx(len(shown - {-1}) / fitted.shop.shape[1])
    assert found.recall_interval[0] <= found.recall_at_20 <= found.recall_interval[1]


def test_the_popular_baseline_is_the_best_sellers_that_a_source_lacks(shop):
    known = shop.shop.sets(TRAIN, VAL)
    sellers = np.argsort(-np.bincount([one for some in known for one in some]), kind="stable")
    lists = [[item for item in sellers.tolist() if item not in had] for had in known]
    expected = figures(lists, shop.shop.sets(TEST))
    assert reported(shop.report.baselines["test"]["popular"]) == pytest.approx(expected)
    assert shop.ranker.popular(5).items.tolist() == sellers[:5].tolist()


def test_the_structure_is_found(fitted):
    found, baselines = fitted.report.metrics["test"], fitted.report.baselines["test"]
    assert found.recall_at_20 > 1.5 * baselines["popular"].recall_at_20
    assert ("own_past" in baselines) == (fitted.shop.times is not None)


def test_random_edges_give_chance(context):
    shop = tastes(sources=800, each=20, groups=1)
    found = fit_with_trees(shop, context).report
    assert found.metrics["test"].recall_at_20 == pytest.approx(20 / 283, abs=0.025)


@pytest.mark.parametrize("name", ["shop", "timed"])
def test_other_test_edges_change_no_measured_list(request, context, name):
    before = request.getfixturevalue(name)
    old, rng = before.shop, np.random.default_rng(5)
    tested, (sources, targets) = old.splits == TEST, old.shape
    new = replace(
        old,
        sources=np.where(tested, rng.integers(sources + 7, size=len(tested)), old.sources),
        targets=np.where(tested, rng.integers(targets + 9, size=len(tested)), old.targets),
        times=None if old.times is None else old.times + tested * 50 * DAY,
        shape=(sources + 7, targets + 9),
    )
    after = fit_with_trees(new, context, repeats=True) if name == "timed" else new.fit(context)
    assert np.array_equal(after.items[:sources], before.items)
    assert np.array_equal(after.scores[:sources], before.scores)


def test_test_edges_of_one_graph_reach_no_smoothed_feature(context, graph):
    old = graph.shop
    kept = old.splits != TEST
    new = replace(
        old, sources=old.sources[kept], targets=old.targets[kept], splits=old.splits[kept]
    )
    after = new.fit(context)
    assert np.array_equal(after.scores, graph.scores)
    assert "test" not in after.report.metrics


def test_lists_that_know_the_test_edges_are_not_the_measured_ones(context, shop):
    served = shop.shop.fit(context, serve_test=True)
    assert served.report == shop.report
    for items, had in zip(served.items.tolist(), shop.shop.sets(TRAIN, VAL, TEST), strict=True):
        assert not had & set(items)


def test_lists_depend_neither_on_the_workers_nor_on_the_pieces(store, shop, monkeypatch):
    monkeypatch.setattr(edges, "PIECE_ENTRIES", 500)
    monkeypatch.setattr(memory, "TRANSPOSED_ENTRIES", 200)
    monkeypatch.setattr(building, "_RUN", 70)
    with open_context(store, ComputeSpec(workers=3), Progress()) as other:
        again = shop.shop.fit(other)
    assert again.report == shop.report
    assert np.array_equal(again.scores, shop.scores)
    assert not list(store.files.walk("scratch"))


def test_the_filters_equal_scipy(shop):
    kept, filters = shop.shop.splits != TEST, shop.ranker.scorer.filters
    ends = shop.shop.sources[kept], shop.shop.targets[kept]
    r = sp.coo_array((np.ones(kept.sum()), ends), shop.shop.shape).toarray()
    s = r / np.sqrt(np.outer(r.sum(1) + 1, r.sum(0) + 1))
    gram, (indptr, indices, weights) = s.T @ s, filters.neighbours
    found = sp.csr_array((weights, indices, indptr), gram.shape).toarray()
    assert found + np.diag(filters.squares) == pytest.approx(gram, abs=1e-6)
    leading = np.linalg.eigh(gram)[1][:, -10:]
    basis = (filters.frequencies.steps * filters.frequencies.scales[:, None])[:, :10]
    assert basis @ basis.T == pytest.approx(leading @ leading.T, abs=1e-2)


def test_a_computed_list_and_a_pair_equal_the_stored_list(fitted):
    for source in (0, 77):
        items, scores = fitted.ranker.rank(source, count=100)
        assert items.tolist() == fitted.items[source].tolist()
        assert scores == pytest.approx(fitted.scores[source], rel=1e-5)
    rng = np.random.default_rng(0)
    rows, places = rng.integers(90, size=500, dtype=np.int32), rng.integers(100, size=500)
    scores = fitted.ranker.score_pairs(rows, fitted.items[rows, places])
    assert scores == pytest.approx(fitted.scores[rows, places], rel=1e-5)


def test_a_pair_of_an_undirected_graph_scores_alike_from_either_end(graph):
    left, right = np.random.default_rng(0).integers(300, size=(2, 400), dtype=np.int32)
    scores = graph.ranker.score_pairs(left, right)
    assert np.corrcoef(graph.ranker.score_pairs(right, left), scores)[0, 1] > 0.99


def test_what_a_source_has_is_offered_only_with_repeats(shop, graph, timed):
    for one in (shop, graph):
        for source, had in enumerate(one.shop.sets(TRAIN, VAL)):
            assert not had & set(one.items[source].tolist())
    assert not (graph.items == np.arange(300)[:, None]).any()
    assert timed.items[3, 0] in timed.ranker.edges_of(3)


def test_a_new_source_is_ranked_by_its_edges(shop, graph):
    for one, groups in ((shop, 10), (graph, 15)):
        had = ints(3, 3 + groups, 3 + 2 * groups)
        items = one.ranker.rank(None, History(had)).items
        assert (items % groups == 3).all()
        assert not set(had) & set(items)
        pairs = one.ranker.score_pairs(ints(-2, -2), ints(items[0], 4), {-2: History(had)})
        assert pairs[0] > pairs[1]


def test_a_list_can_be_narrowed(shop):
    stored, had = shop.items[5], shop.ranker.edges_of(5)
    rest = shop.ranker.rank(5, count=150, exclude=stored).items
    assert len(rest) == 150
    assert not set(rest) & {*stored, *had}
    only = ints(stored[40], had[0], stored[2], stored[7], stored[2])
    found = shop.ranker.rank(5, only=only, exclude=stored[7:8])
    assert found.items.tolist() == [stored[2], stored[40]]


def test_an_explanation_adds_up_and_names_the_sources_own_edges(fitted):
    found = fitted.ranker.explain(8, int(fitted.items[8, 0]))
    assert found.score == pytest.approx(fitted.scores[8, 0], rel=1e-5)
    assert sum(found.signals.values()) + found.bias == pytest.approx(found.score, abs=1e-4)
    assert len(found.edges.items)
    assert set(found.edges.items) <= set(fitted.ranker.edges_of(8))


def test_the_edge_that_led_to_an_item_comes_first(shop):
    assert shop.ranker.explain(None, 13, History(ints(1, 2, 3, 4))).edges.items[0] == 3


def test_a_hub_is_followed_only_in_part_and_changes_little(context):
    plain, everything = tastes(targets=1500, groups=50), np.arange(1500)
    hubs = replace(
        plain,
        sources=np.r_[plain.sources, np.full(1500, 400)],
        targets=np.r_[plain.targets, everything],
        splits=np.r_[plain.splits, 0 * everything],
        shape=(401, 1500),
    ).fit(context)
    assert hubs.report.metrics["test"].recall_at_20 > 0.5
    assert (hubs.items[400] == -1).all()
    assert hubs.ranker.explain(400, 1403).edges.items[0] % 50 == 3


def test_similar_items_are_of_one_group(shop, graph):
    for one, groups in ((shop, 10), (graph, 15)):
        items, scores = one.ranker.similar(4)
        assert len(items) == 10
        assert (items % groups == 4).all()
        assert 4 not in items
        assert (scores <= 1).all()


def test_weights_count(context):
    plain = tastes()
    weighted = replace(plain, weights=np.full(len(plain.sources), 50.0)).fit(context)
    for weights, group in (([500, 5], 1), ([5, 500], 2)):
        history = History(ints(1, 2), np.array(weights, np.float32))
        assert (weighted.ranker.rank(None, history).items % 10 == group).all()


def test_a_later_edge_counts_for_more(context):
    plain = tastes()
    days = np.random.default_rng(0).uniform(0, 100, len(plain.sources))
    ranker = replace(plain, times=days * DAY).fit(context).ranker
    for ages, group in (([0, 1000], 1), ([1000, 0], 2)):
        history = History(ints(1, 2), times=(100 - np.array(ages)) * DAY)
        assert (ranker.rank(None, history).items % 10 == group).mean() > 0.5
    assert np.isfinite(ranker.rank(None, History(ints(1), times=np.array([-1e18]))).scores).all()


@pytest.mark.parametrize("exact", [True, False])
def test_a_new_item_is_reached_through_its_features(context, monkeypatch, exact):
    monkeypatch.setattr(nearest, "MOST_EXACT", 1000 if exact else 10)
    monkeypatch.setattr(memory, "content_columns", lambda *_: 10 if exact else 9)
    old = with_features(tastes()).fit(context)
    stored = with_features(replace(old.shop, shape=(400, 301))).save(context.store.files)
    stage.refresh(context, stored, old.prefix, prefix := f"{stored.prefix}/model")
    offered = (read_lists(stored.files, prefix)[0][:, :40] == 300).any(1)
    assert offered[::10].mean() > 0.7
    assert offered.mean() < 0.5
    assert (Ranker.open(stored, prefix).similar(300).items % 10 == 0).all()


@pytest.mark.parametrize("most_exact", [1000, 2])
def test_every_item_of_a_large_category_is_among_the_nearest_of_others(monkeypatch, most_exact):
    monkeypatch.setattr(nearest, "MOST_EXACT", most_exact)
    kinds = np.r_[np.arange(300) % 3, 3, 3, 4]
    values = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0.8, 0.6, 0], [0, 0, 0]], np.float32)[
        kinds
    ]
    [(found, cosines)] = nearest.nearest_of_all(Vectors(*quantized(values)), 8, 1)
    assert (found[-1] == -1).all()
    others = found[:-1][found[:-1] >= 0].reshape(302, 8)
    assert (kinds[others[:300]] == kinds[:300, None]).all()
    assert (np.bincount(others[:300].ravel()) == 8).all()
    assert kinds[others[300]].tolist() == [3] + [0] * 7
    np.testing.assert_allclose(cosines[300][found[300] >= 0], [1] + [0.8] * 7, atol=0.01)


def test_a_sources_own_features_reach_the_trees(context):
    rng = np.random.default_rng(0)
    rows, liking = np.arange(600).repeat(12), rng.random(600) < 0.4
    days, anything = rng.uniform(0, 60, len(rows)), rng.integers(40, size=len(rows))
    # From day 30 on, a source takes the best or the worst sellers, as only its feature tells.
    skewed = (40 * rng.random(len(rows)) ** 2).astype(int)
    by_sales = np.argsort(-np.bincount(skewed[days < 30]), kind="stable")
    targets = np.where(days < 30, skewed, by_sales[anything % 4 + 36 * liking[rows]])
    later = np.where(days < 30, 0, rows % 3 + 1)
    shop = Shop(rows, targets, 0 * rows, (600, 40), times=later * DAY)
    extra = create_panels(context.store.files, "extra", 600, 1)
    extra.write_block(0, liking[:, None].astype(np.float32))
    known = Selection(until=0)
    periods = [Period(known, Selection(after=k * DAY, until=(k + 1) * DAY)) for k in range(3)]
    first, second, third = (replace(period, extra=extra) for period in periods)
    schedule = Schedule([first], [second], [third], Period(known, extra=extra), DAY)
    found = shop.fit(context, schedule, trees=True, repeats=True).report
    assert found.trees
    assert found.metrics["test"].map_at_10 > found.filters_alone.map_at_10 + 0.1


@pytest.mark.parametrize("times", [None, np.zeros(3), np.arange(3.0)])
@pytest.mark.parametrize("splits", [(TRAIN,) * 3, (TEST,) * 3, (TRAIN, VAL, TEST)])
def test_a_few_edges_still_give_lists(context, splits, times):
    shop = Shop(ints(0, 0, 1), ints(0, 1, 1), ints(*splits), (3, 2), np.zeros(3), times)
    found = shop.fit(context, trees=True, serve_test=True)
    assert found.items[:, :3].tolist()[:2] == [[-1, -1, -1], [0, -1, -1]]
    assert sorted(found.items[2, :2]) == [0, 1]
    assert np.isfinite(found.scores).all()
    assert found.ranker.explain(2, 0).edges.items.size == 0


def test_too_little_memory_is_refused_before_any_work(context):
    stored = tastes().save(context.store.files)
    with pytest.raises(TooLittleMemoryError, match="--memory"):
        stage.fit(replace(context, budget=Budget(160 * MIB)), stored, Options(), "refused")
    assert not list(context.store.files.walk("refused"))


def test_the_minimum_memory_is_enough(context):
    shop = with_features(habits(sources=100))
    least = memory.minimum_bytes(100, 200, len(shop.sources), 10, Options())
    tight = replace(context, budget=Budget(0).raised_to(least))
    assert fit_with_trees(shop, tight, repeats=True).report.trees


def test_nearest_rows_are_those_of_the_greatest_cosine(store):
    values = np.random.default_rng(0).normal(size=(1300, 40)).astype(np.float32)
    features = Array.create(store.files, "features", values.shape, (500, 32))
    for block in range(3):
        features.write_block(block, values[features.span(block)])
    cosines = values @ values[600] / np.linalg.norm(values, axis=1) / np.linalg.norm(values[600])
    items, scores = nearest.nearest_rows(features, 600, 5)
    assert items.tolist() == np.argsort(-cosines)[1:6].tolist()
    assert scores == pytest.approx(cosines[items], abs=1e-5)


def test_the_forest_gives_the_scores_of_lightgbm():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(700, 4)).round(1).astype(np.float32)
    rows[::3, 0] = np.nan
    labels = np.nan_to_num(rows, nan=2).prod(1) + np.isnan(rows[:, 0])
    settings = {"num_leaves": MOST_LEAVES, "min_data_in_leaf": 3, "num_threads": 1, "verbosity": -1}
    booster = lightgbm.train(settings, lightgbm.Dataset(rows, labels), 8)
    trees = [tree_of(tree["tree_structure"]) for tree in booster.dump_model()["tree_info"]]
    rows[::5, 1] = np.nan
    expected = booster.predict(rows, num_threads=1)
    assert Forest.of(trees).scores(rows.T) == pytest.approx(expected, abs=1e-5)


def test_a_ranker_loads_neither_torch_nor_dask():
    code = (
        "import sys, hopline.workers.models.ranking.ranker; "
        "assert not {'torch', 'dask', 'lightgbm'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
