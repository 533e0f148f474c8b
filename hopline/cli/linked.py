"""What only the results of linked tables have, as lines for a person to read."""

from collections.abc import Iterator

from hopline.cli.command import Result


def describe_paths(estimate: Result) -> Iterator[str]:
    """Each path's features, and its share of the work."""
    paths = estimate["paths"]
    yield f"Time    about {estimate['cpu_seconds']:,} s of one core"
    yield f"Columns {estimate['columns']:,}, under --max-features {estimate['max_features']}"
    width, total = max(len(one["path"]) for one in paths), sum(one["work"] for one in paths)
    yield f"  {'Path':<{width}}  Features  Left out  Work"
    for one in paths:
        counts = f"{one['features']:>8,}  {one['left_out']:>8,}"
        yield f"  {one['path']:<{width}}  {counts}  {one['work'] / max(total, 1):>4.0%}"


def describe_periods(test: Result) -> Iterator[str]:
    """The figures of each period of the test, if it has several."""
    periods = test.get("periods", [])
    spans = [" to ".join(dict.fromkeys([one["from"][:10], one["to"][:10]])) for one in periods]
    for span, period in zip(spans, periods, strict=True) if len(periods) > 1 else ():
        names = [name for name, x in period.items() if type(x) is float and name != "score"]
        figures = "  ".join(f"{name} {period[name]:.4f}" for name in names)
        yield f"    {span:<{max(map(len, spans))}}{period['nodes']:>10,} nodes  {figures}"
