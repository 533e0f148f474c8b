"""The two-hop features of `make_payments`' tables, by hand: pandas, and SciPy for each date.

    python -m benchmarks.linked_script FOLDER

It is the peer of `benchmarks.linked`. It holds everything in memory, stores nothing, and prints the
shape of its features as JSON.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp

WINDOWS = np.inf, 365, 30
EVENTS = {"payments": "paid_at", "chargebacks": "filed_at"}


def days(times: pd.Series) -> np.ndarray:
    return times.to_numpy("datetime64[s]").astype(float) / 86_400


def summaries(owners: np.ndarray, size: int, ages: np.ndarray, x: np.ndarray) -> np.ndarray:
    """For each owner and window: its events' count, and the means of their `x` without NaN."""
    present, x, blocks = (~np.isnan(x)).astype(np.float32), np.nan_to_num(x), []
    for window in WINDOWS:
        rows = np.flatnonzero(ages < window)
        a = sp.csr_array((np.ones(len(rows), np.float32), (owners[rows], rows)), (size, len(x)))
        with np.errstate(invalid="ignore"):
            blocks += [a.sum(axis=1)[:, None], (a @ x) / (a @ present)]
    return np.hstack(blocks)


def features(folder: Path) -> np.ndarray:
    def read(name: str) -> pd.DataFrame:
        return pd.read_parquet(next(folder.glob(f"{name}*")))

    reviews, accounts, events = (
        read("reviews"),
        read("accounts"),
        {name: read(name) for name in EVENTS},
    )
    index = pd.Index(accounts["id"])
    devices = pd.Index(pd.concat([table["device"] for table in events.values()]).unique())
    own = pd.get_dummies(accounts[["country", "age"]]).to_numpy(np.float32)
    tables = [
        (
            index.get_indexer(table["account"]),
            devices.get_indexer(table["device"]),
            days(table[EVENTS[name]]),
            pd.get_dummies(table.filter(["amount", "channel"])).to_numpy(np.float32),
        )
        for name, table in events.items()
    ]
    asked, dates, parts = index.get_indexer(reviews["account"]), days(reviews["date"]), []
    for now in np.unique(dates):
        of_account = np.column_stack([own, now - days(accounts["opened"])]).astype(np.float32)
        seen = []
        for account, device, times, x in tables:
            rows = np.flatnonzero(times <= now)
            ages = (now - times[rows]).astype(np.float32)
            seen.append((account[rows], device[rows], ages, np.column_stack([x[rows], ages])))
        of_device = np.hstack(
            [summaries(d, len(devices), t, np.hstack([x, of_account[a]])) for a, d, t, x in seen]
        )
        wanted, blocks = asked[dates == now], []
        for account, device, ages, x in seen:
            rows = np.isin(account, wanted)
            members = np.hstack([x[rows], of_device[device[rows]]])
            blocks.append(summaries(account[rows], len(index), ages[rows], members)[wanted])
        parts.append(np.hstack([of_account[wanted], *blocks]))
    return np.vstack(parts)


if __name__ == "__main__":
    print(json.dumps({"shape": features(Path(sys.argv[1])).shape}))
