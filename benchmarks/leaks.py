"""A backtest on `stack`, whose users have four running totals as of the export.

    python -m benchmarks.leaks [MODEL]

The labels are a table made here: will a user who has posted before post again within 90 days? Every
column is given. Without the totals the test ROC AUC is about 0.857, and with them about 0.906. The
data is read from HOPLINE_TEST_DATA. It exits with 1 if the figure is outside its range.
"""

import os
import sys
import tempfile
from pathlib import Path

import pandas as pd

import hopline

DATA = Path(os.environ.get("HOPLINE_TEST_DATA", "../shared/data")) / "stack"
LEAST, MOST = 0.853, 0.87
HORIZON = pd.Timedelta(days=90)
VAL_FROM, TEST_FROM = "2013-07-01", "2013-12-28"
TABLES = {
    "users": {"time_column": "CreationDate"},
    "posts": {"time_column": "CreationDate", "links": {"OwnerUserId": "users"}},
    "badges": {"time_column": "Date", "links": {"UserId": "users"}},
    "postLinks": {
        "time_column": "CreationDate",
        "links": {"PostId": "posts", "RelatedPostId": "posts"},
    },
}


def labelled_checks() -> pd.DataFrame:
    posts = pd.read_csv(DATA / "posts.csv.gz", parse_dates=["CreationDate"])
    posts = posts.dropna(subset="OwnerUserId")
    users, times = posts["OwnerUserId"].astype(int), posts["CreationDate"]
    parts = []
    for cutoff in (pd.Timestamp(TEST_FROM) + step * HORIZON for step in range(-20, 20)):
        if times.min() + HORIZON <= cutoff <= times.max() - HORIZON:
            asked = users[times <= cutoff].drop_duplicates()
            again = asked.isin(users[times.between(cutoff, cutoff + HORIZON, "right")])
            parts.append(pd.DataFrame({"user": asked, "date": cutoff, "label": again}))
    return pd.concat(parts, ignore_index=True).reset_index(names="id")


def main() -> int:
    tables = {name: own | {"path": str(DATA / f"{name}.csv.gz")} for name, own in TABLES.items()}
    checks = {"path": labelled_checks(), "time_column": "date", "links": {"user": "users"}}
    with tempfile.TemporaryDirectory() as folder:
        result = hopline.open(folder).run(
            "stack",
            predict="checks",
            tables=tables | {"checks": checks},
            val_from=VAL_FROM,
            test_from=TEST_FROM,
            label_horizon="90d",
            **({"model": sys.argv[1]} if sys.argv[1:] else {}),
        )
    for one in result["graph"]["report"]["left_out"]:
        print(f"Left out {one['table']}.{one['column']}. {one['reason']}")
    test = result["model"]["metrics"]["test"]
    print(f"ROC AUC {test['roc_auc']:.4f} on {test['nodes']:,} rows (target: {LEAST} to {MOST})")
    return int(not LEAST <= test["roc_auc"] <= MOST)


if __name__ == "__main__":
    sys.exit(main())
