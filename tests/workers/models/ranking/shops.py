"""Small generated edges with a structure that a ranking should find."""

from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from hopline.storage.arrays import chunked
from hopline.storage.arrays.panels import create_panels
from hopline.workers.models.ranking.edges import TEST, TRAIN, VAL, StoredEdges
from hopline.workers.models.ranking.lists import open_lists
from hopline.workers.models.ranking.ranker import Ranker
from hopline.workers.models.ranking.records import Options
from hopline.workers.models.ranking.stage import fit

DAY = 86400.0
_numbers = count()


@dataclass(frozen=True)
class Shop:
    sources: np.ndarray
    targets: np.ndarray
    splits: np.ndarray
    shape: tuple[int, int]
    weights: np.ndarray | None = None
    times: np.ndarray | None = None
    one_graph: bool = False
    features: np.ndarray | None = None

    def save(self, files):
        prefix, features = f"edges/{next(_numbers)}", None
        if self.features is not None:
            features = create_panels(files, f"{prefix}/features", *self.features.shape)
            for block in range(features.grid[0]):
                features.write_block(block, self.features[features.span(block)])
        order = np.argsort(self.sources, kind="stable")
        indptr = np.searchsorted(self.sources[order], np.arange(self.shape[0] + 1))
        chunked.save(files, f"{prefix}/indptr", indptr)
        for name, dtype in {
            "targets": "i4",
            "splits": "u1",
            "weights": "f4",
            "times": "f8",
        }.items():
            if (values := getattr(self, name)) is not None:
                chunked.save(files, f"{prefix}/{name}", values[order].astype(dtype))
        has = self.weights is not None, self.times is not None, self.one_graph
        return StoredEdges(files, prefix, *self.shape, len(order), *has, features=features)

    def fit(self, context, schedule=None, **options):
        edges = self.save(context.store.files)
        options = Options(**{"trees": False, "serve_test": False} | options)
        return Fitted(self, edges, fit(context, edges, options, f"{edges.prefix}/model", schedule))

    def sets(self, *splits):
        found = [set() for _ in range(self.shape[0])]
        kept = np.isin(self.splits, splits)
        for source, target in zip(self.sources[kept], self.targets[kept], strict=True):
            found[source].add(int(target))
        return found


class Fitted:
    def __init__(self, shop, edges, report):
        self.shop, self.edges, self.report = shop, edges, report
        self.prefix = f"{edges.prefix}/model"
        self.items, self.scores = read_lists(edges.files, self.prefix)
        self.ranker = Ranker.open(edges, self.prefix)


def read_lists(files, prefix):
    return [array.read_rows(np.arange(array.shape[0])) for array in open_lists(files, prefix)]


def tastes(sources=400, targets=300, each=14, groups=10, seed=0):
    """A source takes distinct targets from its own group, which is its number modulo `groups`."""
    rng = np.random.default_rng(seed)
    places = rng.random((sources, targets // groups)).argsort(1)[:, :each]
    rows = np.arange(sources).repeat(each)
    splits = rng.choice([TRAIN, VAL, TEST], len(rows), p=[0.7, 0.15, 0.15])
    return Shop(rows, places.ravel() * groups + rows % groups, splits, (sources, targets))


def habits(sources=500, targets=200, each=40, seed=0):
    """Over 100 days a source keeps buying a few favourites, if their number is even."""
    rng = np.random.default_rng(seed)
    rows = np.arange(sources).repeat(each)
    favourites = rng.integers(targets // 2, size=(sources, 5)) * 2
    again = favourites[rows, rng.integers(5, size=len(rows))]
    once = rng.integers(targets // 2, size=len(rows)) * 2 + 1
    days = rng.uniform(0, 100, len(rows))
    chosen = np.where(rng.random(len(rows)) < 0.4, again, once)
    return Shop(rows, chosen, np.digitize(days, [80, 90]), (sources, targets), times=days * DAY)


def friends(nodes=300, groups=15, seed=0):
    """One undirected graph of groups, whose features say the group."""
    rng = np.random.default_rng(seed)
    numbers = np.arange(nodes)
    same = numbers[:, None] % groups == numbers % groups
    left, right = np.triu(same & (rng.random(same.shape) < 0.3), 1).nonzero()
    splits = rng.choice([TRAIN, VAL, TEST], len(left), p=[0.7, 0.15, 0.15])
    ends = np.r_[left, right], np.r_[right, left]
    shop = Shop(*ends, np.tile(splits, 2), (nodes, nodes), one_graph=True)
    return with_features(shop, groups)


def with_features(shop, groups=10):
    noise = np.random.default_rng(1).normal(0, 0.1, (shop.shape[1], groups))
    features = np.eye(groups)[np.arange(shop.shape[1]) % groups] + noise
    return replace(shop, features=features.astype(np.float32))
