"""What a practitioner tries first on a table with edges: neighbour statistics and LightGBM.

    python -m benchmarks.trees_script FOLDER [--regression] [--no-labels]

FOLDER holds nodes.csv and edges.*. It is the peer of `trees` and `auto`, and prints its time and
its test figures as JSON.
"""

import argparse
import json
import time
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn import metrics


def statistics(a: sp.csr_array, x: np.ndarray) -> list[np.ndarray]:
    degree = a.sum(axis=1)[:, None]
    mean = sp.diags_array(1 / degree.ravel().clip(1)) @ a
    x = np.hstack([x, np.log1p(degree)])
    near = mean @ x
    closed = a + sp.eye_array(len(x), format="csr")
    extremes = [f.reduceat(x[closed.indices], closed.indptr[:-1]) for f in (np.minimum, np.maximum)]
    return [x, near, mean @ near, x - near, np.sqrt((mean @ x**2 - near**2).clip(0)), *extremes]


def neighbours_labels(a: sp.csr_array, y: np.ndarray, train: np.ndarray) -> list[np.ndarray]:
    """Mean training label at one and two hops. The walks that return to a node are taken off."""
    known = np.column_stack([np.where(train, y, 0), train])
    one = a @ known
    two = a @ one - a.sum(axis=1)[:, None] * known
    with np.errstate(invalid="ignore"):
        return [sums[:, :1] / sums[:, 1:] for sums in (one, two)]


def run(folder: Path, regression: bool, labels: bool) -> dict[str, float]:
    start = time.perf_counter()
    nodes, path = pd.read_csv(folder / "nodes.csv", index_col="id"), next(folder.glob("edges.*"))
    edges = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
    u, v = (nodes.index.get_indexer(edges[end]) for end in ("source", "target"))
    a = sp.csr_array((np.ones(len(u))[u != v], (u[u != v], v[u != v])), (len(nodes),) * 2)
    a = ((a + a.T) > 0).astype(float)
    y, split = nodes.pop("label"), nodes.pop("split")
    y = (y if regression else y == y.value_counts().idxmin()).to_numpy(float)
    train, val, test = ((split == name).to_numpy() for name in ("train", "val", "test"))
    blocks = statistics(a, pd.get_dummies(nodes).to_numpy(float))
    x = np.hstack(blocks + (neighbours_labels(a, y, train) if labels else []))
    kind = lightgbm.LGBMRegressor if regression else lightgbm.LGBMClassifier
    head = kind(
        n_estimators=2000, learning_rate=0.03, colsample_bytree=0.5, reg_lambda=10, verbose=-1
    )
    head.fit(
        x[train],
        y[train],
        eval_X=x[val],
        eval_y=y[val],
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
    )
    if regression:
        got = head.predict(x[test])
        figures = {
            "r2": metrics.r2_score(y[test], got),
            "rmse": metrics.root_mean_squared_error(y[test], got),
        }
    else:
        got = head.predict_proba(x[test])[:, 1]
        figures = {
            "roc_auc": metrics.roc_auc_score(y[test], got),
            "pr_auc": metrics.average_precision_score(y[test], got),
        }
    return figures | {"seconds": time.perf_counter() - start}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--regression", action="store_true")
    parser.add_argument("--labels", action=argparse.BooleanOptionalAction, default=True)
    args = parser.parse_args()
    print(json.dumps(run(args.folder, args.regression, args.labels)))
