r"""Time `hopline ingest` from PostgreSQL, beside `\copy` to CSV and then ingesting the files.

    python -m benchmarks.database [--rows 10000000] [--memory 1GiB] [--repeats 3] [--url URL]

The rows are orders, with a UUID, a decimal and a time with a zone, and a tenth as many customers.
Without `--url` it starts a server of its own, which needs `make servers`. With one, it makes the
schema hopline_benchmark there, and drops it again.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import tomlkit

from benchmarks.measure import Run, medians, run_hopline
from tests.servers import Postgres, program, server_folder

MOST_RATIO = 1.5
SCHEMA = "hopline_benchmark"
TABLES = {
    "customers": {"time_column": "joined"},
    "orders": {"time_column": "placed_at", "links": {"customer": "customers"}},
}
ROWS = """
SELECT setseed(0);
CREATE TABLE {schema}.customers AS SELECT i AS id, (random() < 0.1)::int AS label,
    date '2020-01-01' + (1000 * random())::int AS joined,
    'country' || (20 * random() ^ 2)::int AS country
FROM generate_series(1, {customers}) i;
CREATE TABLE {schema}.orders AS SELECT md5(i::text)::uuid AS id,
    1 + floor({customers} * random())::bigint AS customer,
    timestamptz '2020-01-01 00:00Z' + (1e8 * random())::int * interval '1 second' AS placed_at,
    exp(8 * random())::numeric(10, 2) AS amount,
    nullif((20 * random())::int, 0) AS quantity,
    random() < 0.9 AS paid,
    'channel' || (5 * random())::int AS channel
FROM generate_series(1, {rows}) i;
VACUUM ANALYZE {schema}.customers, {schema}.orders;
"""


def psql(url: str, script: str) -> None:
    command = [program("psql"), "-Xq", "-vON_ERROR_STOP=1", url]
    subprocess.run(command, input=script, text=True, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def database(url: str | None) -> Iterator[str]:
    if url is None:
        with server_folder() as folder, Postgres(folder) as server:
            psql(url := server.new_database(), f"CREATE SCHEMA {SCHEMA}")
            yield url
        return
    psql(url, f"CREATE SCHEMA {SCHEMA}")
    try:
        yield url
    finally:
        psql(url, f"DROP SCHEMA {SCHEMA} CASCADE")


def ingest(folder: Path, path: str, memory: str) -> Run:
    """`path` has a place for each table's name."""
    tables = {name: own | {"path": path.format(name)} for name, own in TABLES.items()}
    config = folder / "config.toml"
    config.write_text(tomlkit.dumps({"graph": {"predict": "customers", "tables": tables}}))
    options = "--config", config, "--store", folder / "store", "--memory", memory
    return run_hopline("ingest", "shop", *options)


def directly(url: str, memory: str, folder: Path) -> Run:
    return ingest(folder, f"{url}#{SCHEMA}.{{}}", memory)


def by_files(url: str, memory: str, folder: Path) -> Run:
    psql(
        url,
        "".join(f"\\copy {SCHEMA}.{one} TO '{folder}/{one}.csv' CSV HEADER\n" for one in TABLES),
    )
    return ingest(folder, "{}.csv", memory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--memory", default="1GiB")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--url")
    arguments = parser.parse_args()
    ways, runs = {"From PostgreSQL": directly, "`\\copy`, then the files": by_files}, {}

    def seconds(name: str) -> float:
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            runs[name] = ways[name](url, arguments.memory, Path(folder))
            return time.perf_counter() - start

    with database(arguments.url) as url:
        psql(url, ROWS.format(schema=SCHEMA, rows=arguments.rows, customers=arguments.rows // 10))
        contestants = {name: partial(seconds, name) for name in ways}
        medians(contestants, 1, 0)  # compiles, and fills the server's cache
        times = medians(contestants, arguments.repeats, float("inf"))
    print("| Orders | Way | Links | Seconds | Peak MiB |\n|---|---|---|---|---|")
    for name, run in runs.items():
        cells = (
            f"{run.output['graph']['edges']:,} | {times[name]['seconds']:.1f} | {run.peak_mib:,}"
        )
        print(f"| {arguments.rows:,} | {name} | {cells} |")
    direct, copied = (times[name]["seconds"] for name in ways)
    print(f"\nFrom PostgreSQL took {direct / copied:.2f} times as long. The limit is {MOST_RATIO}.")
    sys.exit(direct > MOST_RATIO * copied)


if __name__ == "__main__":
    main()
