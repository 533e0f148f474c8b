"""The results of `compare` and `analyze`, as lines for a person to read."""

from collections.abc import Iterator

from hopline.cli.command import Result


def describe_comparison(result: Result) -> Iterator[str]:
    graph, metric, repeats = result["graph"], result["metric"], result["repeats"]
    seeds = f", mean ± standard deviation of {repeats} seeds" * (repeats > 1)
    yield f"Graph {graph['name']}, version {graph['version']}{seeds}"
    header = ["model", f"val {metric}", f"test {metric}", "seconds", "peak MiB"]
    lines = _table([header, *map(_model_cells, result["models"])])
    yield next(lines)
    for row, line in zip(result["models"], lines, strict=True):
        yield f"{line}  Not trained. {row['skipped']}" if row["skipped"] else line
    yield result["verdict"]["text"]


def describe_analysis(result: Result) -> Iterator[str]:
    graph, largest, sweep = result["graph"], result["largest_eigenvalue"], result["sweep"]
    yield f"Graph {graph['name']}, version {graph['version']}"
    yield result["verdict"]["text"]
    if result["edge_homophily"] is None:
        yield "Edge homophily: not measured, as it takes edges between labelled nodes."
    else:
        yield (
            f"Edge homophily ({result['homophily_is']}): {result['edge_homophily']:.3f}, "
            f"against {result['chance_homophily']:.3f} by chance"
        )
    bound = "" if result["converged"] else "at least "
    yield (
        f"Largest eigenvalue of the normalised Laplacian: {bound}{largest['loops']:.3f} with "
        f"self-loops, {bound}{largest['no_loops']:.3f} without"
    )
    if sweep:
        yield f"Validation {result['metric']} of sgc:"
        rows: dict[int, list[str]] = {}
        for row in sweep:
            cells = rows.setdefault(row["hops"], [str(row["hops"])])
            cells.append(f"{row['metrics']['val']['score']:.4f}")
        yield from (f"  {line}" for line in _table([["hops", "loops", "no loops"], *rows.values()]))
    else:
        yield "Quality by hop count: not measured, as there are no labels to validate on."
    if "plot" in result:
        yield f"Drew {result['plot']}"


def _model_cells(row: Result) -> list[str]:
    if row["skipped"]:
        return [row["type"]]
    spread, cells = row["spread"], [row["type"]]
    for split in ("val", "test"):
        if "score" in row["metrics"].get(split, {}):
            deviation = f" ± {spread[split]['score']:.4f}" if spread else ""
            cells.append(f"{row['metrics'][split]['score']:.4f}{deviation}")
        else:
            cells.append("-")
    seconds = f"{row['seconds']:,.2f}" + (f" ± {spread['seconds']:.2f}" if spread else "")
    return [*cells, seconds, f"{row['peak_mib']:,}"]


def _table(rows: list[list[str]]) -> Iterator[str]:
    """The first column is set to the left, and the rest to the right. A row may end early."""
    widths = [max(len(row[at]) for row in rows if at < len(row)) for at in range(len(rows[0]))]
    for first, *rest in rows:
        cells = (cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=False))
        yield "  ".join([first.ljust(widths[0]), *cells])
