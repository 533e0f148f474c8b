"""Results, as lines for a person to read."""

from collections.abc import Callable, Iterator
from typing import Any

from hopline.cli.command import Result
from hopline.cli.describe_report import describe_report
from hopline.cli.describe_training import (
    describe_candidates,
    describe_entities,
    describe_importance,
    describe_left_out,
    describe_lists,
    describe_periods,
)


def describe_result(result: Result) -> Iterator[str]:
    """A few lines for each part that the result has."""
    if result.get("graph") and result.get("model"):
        # The model's lines count each split, and say what they left out of it.
        graph = result["graph"]
        result = result | {"graph": graph | {"report": graph["report"] | {"split": None}}}
    for part, describe in _PARTS.items():
        if result.get(part):
            yield from describe(result[part])


def describe_update(result: Result) -> Iterator[str]:
    graph, model, changes = result["graph"], result["model"], result["changes"]
    for address in result.get("skipped", []):
        yield f"Skipped {address}, which was given before. --again applies it once more."
    if result["reused"]:
        yield f"Version {model['version']} of {model['name']} already has these changes."
        return
    yield next(_graph(graph))
    for what, counts in changes.items() if changes else ():
        for title, own in counts.items() if what == "tables" else [(what, counts)]:
            if isinstance(own, dict):
                yield f"  {title}: " + ", ".join(f"{count:,} {how}" for how, count in own.items())
    yield from _model(model)
    if changes:
        yield f"  {changes['recomputed']:,} of {model['nodes']:,} predictions were computed."


def describe_outcome(result: Result) -> Iterator[str]:
    """The warnings, what the gates found, and which version is served now."""
    yield from (f"Warning: {warning}" for warning in result.get("warnings", []))
    for check in result.get("checks", []):
        if check["name"] == "history":
            yield check["detail"]
            continue
        gate = f"the check {check['name']}"
        if check["name"].startswith(("max_", "min_")):
            gate = f"--{check['name'].replace('_', '-')} {check['limit']:g}"
        elif check["passed"] and check["value"] is not None:
            continue
        yield f"{'Passed' if check['passed'] else 'Failed'} {gate}. {check['detail']}"
    if "live" not in result:
        return
    name, version = result["model"]["name"], result["model"]["version"]
    if version is None:
        yield f"Held back: the model {name} has no version, and none was published."
    elif result["live"]:
        yield f"Version {version} is live."
    else:
        served = f"version {result['live_version']}" if result["live_version"] else "no version"
        yield (
            f"Version {version} is held back, and {served} is live. "
            f"To serve it: hopline live {name} {version}"
        )


def describe_estimate(result: Result) -> Iterator[str]:
    yield f"Memory  {result['memory_mib']:,} MiB, of a budget of {result['budget_mib']:,} MiB"
    yield f"Disk    {result['disk_mib']:,} MiB"
    yield f"Tasks   {result['tasks']:,}"
    if "paths" in result:
        yield from _paths(result)


def _report(graph: Result) -> Iterator[str]:
    yield from (f"  {line}" for line in describe_report(graph["report"]))
    if question := graph["report"].get("question"):
        yield f"  {question['sentence']}"


def _paths(estimate: Result) -> Iterator[str]:
    """Each path's features, and its share of the work."""
    paths = estimate["paths"]
    yield f"Time    about {estimate['cpu_seconds']:,} s of one core"
    yield f"Columns {estimate['columns']:,}, under --max-features {estimate['max_features']}"
    width, total = max(len(one["path"]) for one in paths), sum(one["work"] for one in paths)
    yield f"  {'Path':<{width}}  Features  Left out  Work"
    for one in paths:
        counts = f"{one['features']:>8,}  {one['left_out']:>8,}"
        yield f"  {one['path']:<{width}}  {counts}  {one['work'] / max(total, 1):>4.0%}"


def _preview(graph: Result) -> Iterator[str]:
    sizes = f"{graph['nodes']:,} nodes, {graph['features']:,} features"
    yield f"Graph {graph['name']} would have {sizes}. Nothing was stored."
    yield from _report(graph)


def _graph(graph: Result) -> Iterator[str]:
    edges = f"{graph['edges']:,} {'directed ' * graph['directed']}edges"
    sizes = f"{graph['nodes']:,} nodes, {edges}, {graph['features']:,} features"
    if ranked := graph["report"].get("interactions"):
        ends = f"{graph['nodes']:,} sources, {ranked['items']:,} items, {graph['edges']:,} edges"
        sizes = sizes if ranked["task"] == "links" else f"{ends}, {graph['features']:,} features"
    yield f"Graph {graph['name']}, version {graph['version']}: {sizes}"
    yield from _report(graph)


def _features(features: Result) -> Iterator[str]:
    spec, made = features["propagation"], "reused" if features["reused"] else "computed"
    how = f"hops {spec['hops']}, filter {spec['filter']}"
    if not spec["filter"].startswith("statistics"):
        how += f", normalization {spec['normalization']}"
    yield f"Features {made}: {features['columns']:,} columns ({how})"
    yield f"  {features['url']}"


def _model(model: Result) -> Iterator[str]:
    training, how = model["training"], [model["type"], model["task"]]
    if len(model["classes"]) > 1:
        how.append(f"{len(model['classes']):,} outputs")
    if "weights_of" in training:
        how.append(f"the weights of version {training['weights_of']}")
    elif "members" in training:
        how.append(f"an ensemble of {len(training['members'])} models")
    elif training.get("l2") is not None:
        how.append(f"L2 {training['l2']:g}" + " (chosen on val)" * bool(training.get("l2_search")))
    version = f"version {model['version']}" if model["version"] else "not published"
    yield f"Model {model['name']}, {version}: {', '.join(how)}"
    if training.get("tried") and "weights_of" not in training:
        yield from describe_candidates(training["tried"], model["metric"])
    if "least_documents" in training:
        yield (
            f"  {training['words']:,} words: those in {training['least_documents']} or more "
            f"documents, {'with' if training['stop_words'] else 'without'} stop words"
        )
    examples = "groups" if model["grouped"] else "examples" if "question" in model else "nodes"
    examples = "sources" if "items" in model else examples
    splits = dict(model["metrics"])
    baselines = splits.pop("baselines", {})
    for split, metrics in splits.items():
        figures = "  ".join(_figures(metrics, intervals=split == "test"))
        yield f"  {split:<6}{metrics['nodes']:>10,} {examples}  {figures}"
        yield from describe_left_out(metrics.get("left_out", {}))
        yield from describe_periods(metrics, examples)
        yield from describe_entities(metrics, examples)
    for name, figures in baselines.items():
        shown = "  ".join(_figures(figures, intervals=False))
        yield f"  Baseline on test, {name.replace('_', ' ')}: {shown}"
    if "items" in model:
        yield from describe_lists(model)
    if model["positive"] is not None:
        cut = model["threshold"]
        given = "" if cut is None else f", given from a probability of {cut:.4g}"
        yield f"  The positive class is {model['positive']}{given}."
    if any("first_fit" in metrics for metrics in model["metrics"].values()):
        count = f"{training['refit_nodes']:,} labelled {examples}"
        yield f"  These are the metrics of the first fit. It was then fitted again to all {count}."
    if "question" in model:
        yield f"  It answers for {model['nodes']:,} entities, as of {model['question']['as_of']}."
    if "weights_of" not in training:
        yield from describe_importance(training.get("importance", []))
    if (training.get("optimizer"), training.get("stopped")) == ("lbfgs", "epochs"):
        yield "  The fit stopped at its limit of iterations. More --epochs may improve it."


def _figures(metrics: Result, intervals: bool) -> Iterator[str]:
    for name, value in metrics.items():
        if type(value) is float and name.endswith("_total") and abs(value) >= 1000:
            yield f"{name} {value:,.0f}"
        elif type(value) is float and name != "score":
            ends = metrics["intervals"].get(name) if intervals else None
            yield f"{name} {value:.4f}" + (
                f" (95%: {ends[0]:.3f} to {ends[1]:.3f})" if ends else ""
            )


def _out(out: Result) -> Iterator[str]:
    yield f"Wrote {out['rows']:,} rows to {out['path']}"
    if "scaled" in out:
        units = (
            f"Values are scaled (--scale {out['scale']}). For your units, ingest with --scale none."
            if out["scaled"]
            else "Values are not scaled: they are in your units, and dates in days since 1970."
        )
        yield f"  {out['columns']:,} features. {units}"
    if out["escaped"]:
        yield (
            f"  {out['escaped']:,} values would run as formulas in a spreadsheet, and got a "
            "leading apostrophe. Parquet keeps them as they are."
        )


_PARTS: dict[str, Callable[[Any], Iterator[str]]] = {
    "preview": _preview,
    "graph": _graph,
    "features": _features,
    "model": _model,
    "out": _out,
}
