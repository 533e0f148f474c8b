"""The peer of `benchmarks.choosing`: an expert's DuckDB and LightGBM for the retail questions.

    python -m benchmarks.retail_script LINES.parquet churn|spend

It has twenty features of each customer's orders, and the rows and splits of the data's config.
"""

import json
import sys

import duckdb
import lightgbm
import numpy as np
from scipy.stats import rankdata

WINDOWS = ", ".join(
    f"count(*) FILTER (age < {days}) AS orders{days}, "
    f"coalesce(sum(total) FILTER (age < {days}), 0) AS spent{days}"
    for days in (7, 30, 60, 90, 180, 999)
)
EXAMPLES = f"""
    WITH orders AS (
        SELECT CustomerID AS customer, InvoiceDate AS placed, count(*) AS lines,
            sum(Quantity * UnitPrice) AS total
        FROM read_parquet(?) WHERE CustomerID IS NOT NULL AND Quantity > 0 GROUP BY ALL
    ), aged AS (
        SELECT *, epoch(cutoff - placed) / 86400 AS age FROM orders,
            generate_series(TIMESTAMP '2011-01-03', TIMESTAMP '2011-11-09', INTERVAL 10 DAY)
            AS days(cutoff)
    ), past AS (
        SELECT customer, cutoff, {WINDOWS}, min(age) AS recency, max(age) AS tenure,
            median(total) AS usual, arg_min(total, age) AS latest, avg(lines) AS size,
            count(DISTINCT placed::DATE) AS visits
        FROM aged WHERE age >= 0 GROUP BY ALL HAVING min(age) < 90
    ), future AS (
        SELECT customer, cutoff, sum(total) AS spend FROM aged
        WHERE age < 0 AND age >= -30 GROUP BY ALL
    )
    SELECT past.* EXCLUDE (customer), visits / greatest(tenure, 30) AS pace,
        spent999 / greatest(tenure, 30) AS burn, coalesce(spend, 0) AS spend, spend IS NULL AS churn
    FROM past LEFT JOIN future USING (customer, cutoff) ORDER BY cutoff, customer
"""
TREES = {"learning_rate": 0.05, "num_leaves": 8, "min_data_in_leaf": 200, "feature_fraction": 0.6}
LOSSES = {
    "churn": {"objective": "binary"},
    "spend": {"objective": "tweedie", "tweedie_variance_power": 1.3},
}


def main(path: str, question: str) -> None:
    columns = duckdb.execute(EXAMPLES, [path]).fetchnumpy()
    cutoffs, labels = columns.pop("cutoff"), {name: columns.pop(name) for name in LOSSES}
    x, y = np.column_stack([*columns.values()]), labels[question].astype(float)

    def between(first: str, last: str) -> np.ndarray:
        return (cutoffs >= np.datetime64(first)) & (cutoffs <= np.datetime64(last))

    train, val = between("2011-01-03", "2011-06-12"), between("2011-07-12", "2011-08-11")
    trees = lightgbm.train(
        TREES | LOSSES[question] | {"verbose": -1},
        lightgbm.Dataset(x[train], y[train]),
        1000,
        [lightgbm.Dataset(x[val], y[val])],
        callbacks=[lightgbm.early_stopping(40, verbose=False)],
    )
    test = between("2011-09-10", "2011-11-09")
    truth, guess = y[test], trees.predict(x[test])
    if question == "churn":
        above = rankdata(guess)[truth == 1].mean() - (truth.sum() + 1) / 2
        figures = {"roc_auc": above / (len(truth) - truth.sum())}
    else:
        errors = truth - guess
        figures = {"r2": 1 - np.square(errors).mean() / truth.var(), "mae": np.abs(errors).mean()}
    print(json.dumps({"nodes": len(truth)} | figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
