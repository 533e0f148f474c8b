"""Write linked tables of a payments business, with a config, for `benchmarks.linked`.

    python -m benchmarks.make_payments FOLDER [--accounts 40000]

An account has about 25 payments in 18 months, most of them from its household's device. Each month
30% of the accounts are reviewed. One that has paid from a stolen device may be charged back later,
which is its label. The tables are for time and memory, and their accuracy means nothing.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

MONTHS, MONTH = 18, 30 * 86_400
START = np.datetime64("2024-01-01", "s")
LINKS = 'links = { account = "accounts", device = "devices" }'
TABLES = {
    "reviews": 'time_column = "date"\nlinks = { account = "accounts" }',
    "accounts": 'time_column = "opened"',
    "payments": f'time_column = "paid_at"\n{LINKS}',
    "chargebacks": f'time_column = "filed_at"\n{LINKS}',
}


def ids(letter: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(letter, pa.array(numbers).cast(pa.string()), "")


def write_tables(folder: Path, accounts: int) -> None:
    rng = np.random.default_rng(0)

    def save(table: str, month: int, **columns: object) -> None:
        (folder / table).mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), folder / table / f"{month:02}.parquet")

    def pick(names: list[str], size: int) -> pa.Array:
        return pa.array(names).take(rng.integers(len(names), size=size))

    everyone, opened = np.arange(accounts), START - rng.integers(12 * MONTH, size=accounts)
    country, age = pick(["BR", "DE", "IN", "NO", "US"], accounts), rng.integers(18, 80, accounts)
    save("accounts", 0, id=ids("a", everyone), opened=opened, country=country, age=age)
    pace, home = rng.lognormal(0, 0.8, accounts), rng.integers(accounts // 2, size=accounts)
    stolen, exposed, written = rng.random(accounts) < 0.02, np.zeros(accounts, bool), 0
    for month in range(MONTHS):
        start, robbed = START + month * MONTH, exposed & (rng.random(accounts) < 0.3)
        if 4 <= month < MONTHS - 1:
            asked = np.flatnonzero(rng.random(accounts) < 0.3)
            label = pa.array(["ok", "fraud"]).take(robbed[asked].astype(np.int8))
            own = {"id": ids(f"r{month}-", asked), "account": ids("a", asked)}
            save("reviews", month, **own, date=np.full(len(asked), start), label=label)
        payer = rng.permutation(everyone.repeat(rng.poisson(25 / MONTHS * pace / pace.mean())))
        size = len(payer)
        device = np.where(rng.random(size) < 0.85, home[payer], rng.integers(accounts, size=size))
        paid_at, amount = start + np.sort(rng.integers(MONTH, size=size)), rng.lognormal(3, 1, size)
        columns = {
            "account": ids("a", payer),
            "device": ids("d", device),
            "amount": amount.round(2),
        }
        own = {
            "id": ids("p", written + np.arange(size)),
            "channel": pick(["app", "till", "web"], size),
        }
        save("payments", month, **own, **columns, paid_at=paid_at)
        disputed = np.flatnonzero(robbed[payer] & (rng.random(size) < 0.5))
        taken = {name: pa.array(column).take(disputed) for name, column in columns.items()}
        save("chargebacks", month, **taken, filed_at=paid_at[disputed] + MONTH // 3)
        exposed, written = np.isin(everyone, payer[stolen[device]]), written + size
    sections = (
        f'[graph.tables.{name}]\npath = "{name}"\n{rest}\n' for name, rest in TABLES.items()
    )
    graph, model = '[graph]\npredict = "reviews"\n', '[model]\nlabel_horizon = "30d"\n'
    (folder / "hopline.toml").write_text("\n".join([graph, *sections, model]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.make_payments", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--accounts", type=int, default=40_000)
    arguments = parser.parse_args()
    write_tables(arguments.folder, arguments.accounts)
