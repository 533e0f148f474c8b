"""The results as Markdown tables and a chart. A figure marked * is one run, and not a median."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks.graphs import SHAPES, VARIANTS

Results = dict[str, Any]

# The work, its part, Hopline's entry, the peer's entry, and the target for each shape.
RATIOS = [
    ("One hop, against `embedding_bag`", "hops", "hopline", "embedding_bag", (3, 4.5, 2)),
    (
        "One hop in half precision, against the faster `embedding_bag`",
        "hops", "hopline, half", "embedding_bag, faster", (3, 5, 2.2),
    ),
    ("One hop, against SciPy", "hops", "hopline", "scipy", (10, 10, None)),
    ("One hop, against PyG's `spmm`", "hops", "hopline", "pyg", (None,) * 3),
    (
        "Two hops and preparation, against `embedding_bag`",
        "hops", "hopline, two hops", "embedding_bag, two hops", (1.5, 2, 1),
    ),
    ("`hopline run`, against the expert script", "runs", "hopline", "expert", (2.75,) * 3),
    ("The same, with `--precision half`", "runs", "half", "expert", (3.5,) * 3),
    ("`hopline run`, against the usual script", "runs", "hopline", "usual", (None,) * 3),
    ("`hopline run`, against the release", "runs", "hopline", "release", (1,) * 3),
]  # fmt: skip
RUNS = {
    "hopline": "Hopline",
    "half": "Hopline, half",
    "expert": "Expert script",
    "release": "Last release",
    "usual": "Usual script",
}


def tables(results: Results) -> str:
    makers = (_ratios, _hops, _runs, _stages, _start, _budgets, _scaling)
    return "\n\n".join(filter(None, (_markdown(list(make(results))) for make in makers)))


def _markdown(rows: list[list[str]]) -> str:
    if len(rows) < 2:
        return ""
    return "\n".join(
        f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    )


def _seconds(entry: Results) -> str:
    digits = 2 if entry["seconds"] < 10 else 1
    return f"{entry['seconds']:.{digits}f}" + "*" * (entry.get("runs") == 1)


def _ratio(results: Results, part: str, name: str, ours: str, theirs: str) -> float | None:
    found = results.get(part, {}).get(name, {})
    measured = ours in found and theirs in found
    return found[theirs]["seconds"] / found[ours]["seconds"] if measured else None


def _across(found: Results, names: list[str], cell: Callable[[Results], str]) -> list[str]:
    return [cell(found[name]) if name in found else "" for name in names]


def _ratios(results: Results) -> Iterator[list[str]]:
    yield ["Times as fast (target)", *SHAPES]
    for work, part, ours, theirs, targets in RATIOS:
        row = [work]
        for name, target in zip(SHAPES, targets, strict=True):
            ratio = _ratio(results, part, name, ours, theirs)
            note = f" ({target}{', missed' * (ratio < target)})" if ratio and target else ""
            row.append(f"{ratio:.2f}{note}" if ratio else "")
        yield row


def _hops(results: Results) -> Iterator[list[str]]:
    found, names = results.get("hops", {}), SHAPES + VARIANTS
    yield ["Seconds", *names]
    for label in sorted({label for entries in found.values() for label in entries}):
        entries = {name: found[name][label] for name in found if label in found[name]}
        yield [label, *_across(entries, names, _seconds)]
    for label in ("hopline", "hopline, half", "embedding_bag") * bool(found):
        entries = {name: found[name][label] for name in found if label in found[name]}
        yield [f"largest error of {label}", *_across(entries, names, lambda e: f"{e['error']:.0e}")]


def _runs(results: Results) -> Iterator[list[str]]:
    def cell(entry: Results) -> str:
        return f"{_seconds(entry)} s, {entry['peak_mib']:,} MiB, {100 * entry['accuracy']:.2f}%"

    yield ["Time, peak memory, test accuracy", *SHAPES]
    for label, title in RUNS.items():
        found = {
            name: runs[label] for name, runs in results.get("runs", {}).items() if label in runs
        }
        if found:
            yield [title, *_across(found, SHAPES, cell)]


def _start(results: Results) -> Iterator[list[str]]:
    yield ["A small graph", "Seconds", "Test accuracy"]
    for label, entry in results.get("start", {}).get("small", {}).items():
        yield [RUNS[label], _seconds(entry), f"{100 * entry['accuracy']:.1f}%"]


def _stages(results: Results) -> Iterator[list[str]]:
    found = {
        name: entries["hopline"]["stages"] for name, entries in results.get("runs", {}).items()
    }
    yield ["Seconds of Hopline's last run", *SHAPES]
    for stage in dict.fromkeys(stage for stages in found.values() for stage in stages):
        seconds = {name: stages.get(stage, 0) for name, stages in found.items()}
        if max(seconds.values()) >= 0.5:
            yield [stage, *_across(seconds, SHAPES, str)]


def _budgets(results: Results) -> Iterator[list[str]]:
    yield ["Run", "Budget, MiB", "Peak, MiB", "Seconds", "Off an unbounded run's features by"]
    for name, entry in results.get("budgets", {}).items():
        for title, run in ((name, entry), (f"{name}, `sampled-gcn`", entry.get("sampled-gcn"))):
            if run:
                error = f"{run['error']:.0e}" if "error" in run else ""
                yield [
                    title,
                    f"{run['budget_mib']:,}",
                    f"{run['peak_mib']:,}",
                    _seconds(run),
                    error,
                ]


def _scaling(results: Results) -> Iterator[list[str]]:
    yield [
        "Propagation, store to store",
        "Seconds",
        "ns an edge",
        "MiB (estimate)",
        "Disk, MiB (estimate)",
    ]
    for name, entry in results.get("workers", {}).items():
        for count in ("one", "two"):
            each = f"{1e9 * entry[count]['seconds'] / entry['edges']:.0f}"
            yield [f"{name}, workers: {count}", _seconds(entry[count]), each, "", ""]
    for name, entry in results.get("budgets", {}).items():
        run, estimate = entry["unbounded"], entry["estimate"]
        seconds = run["stages"]["Propagating"]
        memory = f"{run['peak_mib']:,} ({estimate['memory_mib']:,})"
        disk = f"{run['disk_mib']:,.0f} ({estimate['disk_mib']:,})"
        yield [name, f"{seconds}*", f"{1e9 * seconds / entry['edges']:.0f}", memory, disk]


def chart(results: Results, path: Path) -> None:
    panels = [
        (
            "One hop",
            "hops",
            {
                "hopline": "Hopline",
                "embedding_bag": "embedding_bag",
                "pyg": "PyG",
                "scipy": "SciPy",
            },
        ),
        ("Tables to model", "runs", RUNS),
    ]
    panels = [panel for panel in panels if panel[1] in results]
    if not panels:
        return
    figure = Figure(figsize=(11, 2.2 * len(panels)), layout="constrained")
    for axes_row, (title, part, labels) in zip(
        figure.subplots(len(panels), len(SHAPES), squeeze=False), panels, strict=True
    ):
        for axes, name in zip(axes_row, SHAPES, strict=True):
            if found := results.get(part, {}).get(name):
                bars = {text: found[key]["seconds"] for key, text in labels.items() if key in found}
                colours = ["#0b6e99" if "Hopline" in text else "#a8adb3" for text in bars]
                drawn = axes.barh(list(bars), list(bars.values()), color=colours)
                axes.bar_label(drawn, fmt="%.1f s", padding=3)
            axes.set_title(f"{title}: {name}", loc="left", fontsize=11)
            axes.invert_yaxis()
            axes.margins(x=0.25)
            axes.set_xticks([])
            axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=110)
