"""Recommendations and links: quality, CPU time beside `implicit`, lookups, and a million users.

    python -m benchmarks.recommend [--parts gowalla links baskets lookups scale] [--users 1000000]

`gowalla` needs `pip install implicit`. All but `scale` read from HOPLINE_TEST_DATA.
`scale` runs a tenth of the generated purchases and then all of them, with five users and 250
purchases to an item. It exits with 1 if a target is missed.
"""

import argparse
import json
import os
import resource
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from statistics import median

import httpx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp
from pydantic import ByteSize, TypeAdapter
from threadpoolctl import threadpool_limits

import hopline
from benchmarks import graphs, serving
from benchmarks.make_payments import ids
from benchmarks.measure import MIB, Run, run_hopline, run_python
from benchmarks.processes import empty_store

PUBLIC = Path(os.environ.get("HOPLINE_TEST_DATA", "../shared/data"))
VISITS = PUBLIC / "gowalla" / "visits.parquet"
TARGETS = {"sgc": (0.183, 0.0, 1), "auto": (0.195, 0.16, 3)}
"""The least Recall@20 and NDCG@20, and the most CPU time as a multiple of the peer's."""
SHELF = 400
"""The generated items of one kind."""


def table(*cells: str) -> None:
    print(f"\n| {' | '.join(cells)} |\n" + "|---" * len(cells) + "|")


def with_cpu_seconds(start: Callable[[], Run]) -> tuple[Run, float]:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run = start()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return run, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def recall_and_ndcg(lists: pd.DataFrame) -> tuple[float, float]:
    """On Gowalla's test split, from a table of `id`, `rank` and `item`."""
    truth = pd.read_parquet(VISITS).query("split == 'test'")
    first = lists.query("rank <= 20").astype({"id": int, "item": int})
    hits = truth.merge(first, "left", left_on=["user", "item"], right_on=["id", "item"])
    gains = (1 / np.log2(hits["rank"] + 1)).groupby(hits["user"])
    ideal = (1 / np.log2(np.arange(2, 22))).cumsum()[np.minimum(gains.size(), 20) - 1]
    return (gains.count() / gains.size()).mean(), (gains.sum() / ideal).mean()


def peer(out: Path) -> None:
    """The tuned ALS, from the same file to 100 items for every user."""
    from implicit.als import AlternatingLeastSquares

    train = pd.read_parquet(VISITS).query("split == 'train'")
    visits = sp.csr_matrix((np.ones(len(train), np.float32), (train["user"], train["item"])))
    users = np.arange(visits.shape[0])
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(256, regularization=50, alpha=40, random_state=0)
        model.fit(visits, show_progress=False)
        items = model.recommend(users, visits, N=100)[0]
    np.save(out, items)
    print(json.dumps({}))


def compile_kernels() -> None:
    """numba compiles once for an install, and that is not timed."""
    with empty_store() as store:
        run_hopline("run", "g", "--edges", purchases(2000), "--task", "recommend", "--store", store)


def gowalla() -> bool:
    table("Model", "Recall@20", "NDCG@20", "Seconds", "CPU seconds", "Of the peer's", "Peak MiB")

    def show(name: str, figures: tuple[float, float], run: Run, cpu: float) -> None:
        times = f"{run.seconds:.0f} | {cpu:.0f} | {cpu / theirs:.2f} | {run.peak_mib:,}"
        print(f"| {name} | {figures[0]:.4f} | {figures[1]:.4f} | {times} |", flush=True)

    met = []
    with empty_store() as folder:
        command = "-m", "benchmarks.recommend", "--peer", folder / "peer.npy"
        run, theirs = with_cpu_seconds(partial(run_python, *command))
        items = np.load(folder / "peer.npy")
    users, places = np.indices(items.shape).reshape(2, -1)
    lists = pd.DataFrame({"id": users, "rank": places + 1, "item": items.ravel()})
    show("`implicit`'s ALS", recall_and_ndcg(lists), run, theirs)
    for model, (least_recall, least_ndcg, most) in TARGETS.items():
        with empty_store() as store:
            options = "--edges", VISITS, "--task", "recommend", "--model", model, "--store", store
            run, ours = with_cpu_seconds(partial(run_hopline, "run", "g", *options))
            hopline.open(store).recommend("g", count=20, out=store / "lists.parquet")
            recall, ndcg = recall_and_ndcg(pd.read_parquet(store / "lists.parquet"))
        show(f"`{model}`", (recall, ndcg), run, ours)
        told = run.output["model"]["metrics"]["test"]
        met += [np.allclose([told["recall_at_20"], told["ndcg_at_20"]], [recall, ndcg], atol=1e-6)]
        met += [recall >= least_recall, ndcg >= least_ndcg, ours <= most * theirs]
    return all(met)


def links() -> bool:
    """Each test edge among its 500 hard negatives. Equal scores share their ranks."""
    folder = PUBLIC / "citeseer-links"
    tables = "--edges", folder / "edges.csv", "--nodes", folder / "nodes.parquet"
    with empty_store() as store:
        run = run_hopline("run", "g", *tables, "--task", "links", "--store", store)
        pairs = "--pairs", folder / "candidates.parquet", "--out", store / "scores.parquet"
        run_hopline("predict", "g", *pairs, "--store", store)
        scores = pd.read_parquet(store / "scores.parquet")["score"]
    candidates = pd.read_parquet(folder / "candidates.parquet")
    ranks = scores.groupby(candidates["question"]).rank(ascending=False)[candidates["linked"]]
    table("Links", "Mean reciprocal rank", "Seconds")
    print(f"| Citeseer | {(1 / ranks).mean():.3f} | {run.seconds:.0f} |")
    return bool((1 / ranks).mean() >= 0.26)


def baskets() -> bool:
    """What each customer of a real shop buys in the next 30 days, asked as a question."""
    asked = "--target", "distinct(lines.StockCode)", "--among", "count(lines) > 0", "--every", "30d"
    dates = "--val-from", "2011-10-10", "--test-from", "2011-11-09"
    with empty_store() as store:
        options = "--config", PUBLIC / "retail" / "hopline.toml", *asked, *dates, "--store", store
        run, cpu = with_cpu_seconds(partial(run_hopline, "run", "g", *options))
    metrics = run.output["model"]["metrics"]
    table("Next baskets", "MAP@10", "Recall@20", "Seconds", "CPU seconds", "Peak MiB")
    for name, one in [*metrics["baselines"].items(), ("auto", metrics["test"])]:
        cost = f"{run.seconds:.0f} | {cpu:.0f} | {run.peak_mib:,}" if name == "auto" else "| |"
        print(f"| `{name}` | {one['map_at_10']:.4f} | {one['recall_at_20']:.4f} | {cost} |")
    return bool(metrics["test"]["map_at_10"] >= 0.265)


def purchases(users: int) -> Path:
    """Four in five purchases are from a user's three shelves, and the rest lean to best sellers."""
    path = graphs.DATA / f"purchases{users}"
    if not path.exists():
        (draft := path.with_suffix(".draft")).mkdir(exist_ok=True)
        rng, items = np.random.default_rng(0), users // 5
        shelves = max(items // SHELF, 1)
        for first in range(0, users, 50_000):
            pace = rng.lognormal(size=min(50_000, users - first))
            rows = np.arange(len(pace)).repeat(rng.multinomial(50 * len(pace), pace / pace.sum()))
            liked = rng.integers(shelves, size=(len(pace), 3))[
                rows, rng.integers(3, size=len(rows))
            ]
            own = liked + shelves * (items // shelves * rng.random(len(rows)) ** 2).astype(int)
            anywhere = (items * rng.random(len(rows)) ** 4).astype(int)
            chosen = np.where(rng.random(len(rows)) < 0.8, own, anywhere)
            columns = {"user": ids("u", first + rows), "item": ids("i", chosen)}
            pq.write_table(pa.table(columns), draft / f"{first:09}.parquet")
        draft.rename(path)
    return path


def scale(users: int, memory: str) -> bool:
    table("Users", "Items", "Purchases", "Seconds", "CPU seconds", "Peak MiB", "Recall@20", "Trees")
    runs = []
    for size in (users // 10, users):
        with empty_store() as store:
            options = "--edges", purchases(size), "--task", "recommend", "--memory", memory
            run, cpu = with_cpu_seconds(
                partial(run_hopline, "run", "g", *options, "--store", store)
            )
        print(run.log, file=sys.stderr, end="")
        model, sizes = run.output["model"], f"{size:,} | {size // 5:,} | {50 * size:,}"
        learnt = f"{model['metrics']['test']['recall_at_20']:.3f} | {model['training']['trees']}"
        print(f"| {sizes} | {run.seconds:.0f} | {cpu:.0f} | {run.peak_mib:,} | {learnt} |")
        runs.append(run)
    within = runs[1].peak_mib * MIB <= TypeAdapter(ByteSize).validate_python(memory)
    return within and runs[1].seconds <= 15 * runs[0].seconds


def lookups() -> bool:
    """The median time of a request to one server, over one connection."""
    visits, cora = pd.read_parquet(VISITS).query("split == 'train'"), PUBLIC / "cora"
    histories = visits.groupby("user")["item"].agg(list).sample(300, random_state=0)
    with empty_store() as store:
        run_hopline("run", "g", "--edges", VISITS, "--task", "recommend", "--store", store)
        tables = "--edges", cora / "edges.csv", "--nodes", cora / "nodes.parquet"
        run_hopline("run", "plain", *tables, "--store", store)
        nodes = pd.read_parquet(cora / "nodes.parquet")["id"][:300]
        headers = {"Authorization": f"Bearer {serving.TOKEN}"}
        with (
            serving.server("hopline", "serve", "--store", store, "--port") as url,
            httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False) as client,
        ):
            ask = client.build_request
            requests = {
                "An ordinary lookup": [
                    ask("GET", f"/v1/models/plain/predictions?node={node}") for node in nodes
                ],
                "Ten stored items": [
                    ask("GET", f"/v1/models/g/recommendations?node={user}")
                    for user in histories.index
                ],
                "A new user's list": [
                    ask("POST", "/v1/models/g/score", json=_as_edges(had)) for had in histories
                ],
            }
            seconds = {name: _median_seconds(client, some) for name, some in requests.items()}
    plain, stored, new = seconds.values()
    table("Request", "Milliseconds", "Ordinary lookups")
    for name, each in seconds.items():
        print(f"| {name} | {1000 * each:.2f} | {each / plain:.1f} |")
    return stored <= 2 * plain and new <= 50 * plain


def _as_edges(items: list[int]) -> dict[str, object]:
    return {"edges": [{"source": "new", "target": str(item)} for item in items]}


def _median_seconds(client: httpx.Client, requests: Iterable[httpx.Request]) -> float:
    seconds = []
    for request in requests:
        start = time.perf_counter()
        client.send(request).raise_for_status()
        seconds.append(time.perf_counter() - start)
    return median(seconds)


def main() -> None:
    parts = ["gowalla", "links", "baskets", "lookups", "scale"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.recommend", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--users", type=int, default=1_000_000, help="those of the part scale")
    parser.add_argument("--memory", default="4GiB", help="the budget of the part scale")
    parser.add_argument("--peer", type=Path, metavar="FILE", help="only save the peer's lists")
    arguments = parser.parse_args()
    if arguments.peer:
        return peer(arguments.peer)
    graphs.DATA.mkdir(parents=True, exist_ok=True)
    compile_kernels()
    sized = partial(scale, arguments.users, arguments.memory)
    runs = dict(zip(parts, (gowalla, links, baskets, lookups, sized), strict=True))
    met = [runs[part]() for part in arguments.parts]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
