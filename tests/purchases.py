"""Purchases with tastes in them, and the metrics of exported lists as pandas computes them."""

import numpy as np
import pandas as pd

SHELVES, A_SHELF = 8, 20


def purchases(users=160, each=10, seed=0, first=0):
    """User `n` buys mostly from shelf `n % SHELVES`. Users and items have the same ids."""
    rng = np.random.default_rng(seed)
    user = np.repeat(np.arange(first, first + users), each)
    shelf = np.where(rng.random(len(user)) < 0.9, user, rng.integers(SHELVES, size=len(user)))
    item = shelf % SHELVES * A_SHELF + rng.integers(A_SHELF, size=len(user))
    return pd.DataFrame({"user": user, "item": item}).drop_duplicates().astype(str)


def with_split(table, seed=0):
    splits = np.random.default_rng(seed).choice(
        ["train", "val", "test"], len(table), p=[0.7, 0.1, 0.2]
    )
    return table.assign(split=splits)


def with_days(table, first="2024-01-01", days=100, seed=0):
    offsets = np.random.default_rng(seed).integers(days, size=len(table))
    return table.assign(day=pd.Timestamp(first) + pd.to_timedelta(offsets, "D"))


def catalogue():
    items = np.arange(SHELVES * A_SHELF)
    shelves = [f"shelf {number}" for number in items // A_SHELF]
    return pd.DataFrame({"item": items.astype(str), "shelf": shelves, "price": 5.5 + items % 7})


def ids_of(answer, place=0):
    return [item["id"] for item in answer["recommendations"][place]["items"]]


def shelves_of(ids):
    return [int(item) // A_SHELF for item in ids]


def metrics_of(lists, truth, items):
    """`lists` has `id`, `rank` and `item`, and `truth` has `user` and `item`."""
    ranked = lists.sort_values("rank").groupby("id")["item"].agg(list)
    gains, rows, shown = 1 / np.log2(np.arange(2, 22)), [], set()
    for user, wanted in truth.groupby("user")["item"].agg(set).items():
        hits = np.isin((ranked[user] + [""] * 20)[:20], [*wanted])
        precisions = hits[:10].cumsum() / np.arange(1, 11)
        shown |= {*ranked[user][:10]}
        rows.append(
            {
                "recall_at_20": hits.sum() / len(wanted),
                "ndcg_at_20": gains[hits].sum() / gains[: len(wanted)].sum(),
                "map_at_10": precisions[hits[:10]].sum() / min(len(wanted), 10),
                "precision_at_10": hits[:10].mean(),
            }
        )
    return pd.DataFrame(rows).mean().to_dict() | {
        "nodes": len(rows),
        "coverage": len(shown) / items,
    }
