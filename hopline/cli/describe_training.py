"""What `auto` tried, what a split left out, and which features count, as lines to read."""

from collections.abc import Iterator

from hopline.cli.command import Result

_SHOWN_FEATURES = 5
_OPTIONS = {
    "label_features": "label features",
    "unit_rows": "unit rows",
    "leaves": "{} leaves",
    "splits": "{} splits",
    "fitted_by": "{} loss",
}
_REASONS = {
    "unlabelled": "have no label",
    "validation": "are used for validation",
    "label_horizon": "are within --label-horizon of a later split",
    "fitted": "the weights have learnt from",
}


def describe_left_out(left_out: dict[str, int]) -> Iterator[str]:
    if left_out:
        reasons = (f"{count:,} that {_REASONS[reason]}" for reason, count in left_out.items())
        yield f"    Left out: {'; '.join(reasons)}."


def describe_candidates(tried: list[Result], metric: str) -> Iterator[str]:
    names = [_name(one) for one in tried]
    width = max(map(len, names))
    for name, one in zip(names, tried, strict=True):
        outcome = f"val {metric} {one['score']:.4f}" if "score" in one else "no val figure"
        outcome = f"skipped: {one['skipped']}" if "skipped" in one else outcome
        if share := one.get("share"):
            outcome += "  chosen" if share == 1 else f"  {share:.0%} of the ensemble"
        yield f"  {name:<{width}}  {outcome}"


def _name(tried: Result) -> str:
    options = [text.format(tried[name]) for name, text in _OPTIONS.items() if name in tried]
    return ", ".join([f"{tried['type']:<7}{tried['filter']:<11}hops {tried['hops']}", *options])


def describe_importance(listed: list[Result]) -> Iterator[str]:
    if shown := listed[:_SHOWN_FEATURES]:
        features = (f"{one['feature']} {one['importance']:.1%}" for one in shown)
        yield f"  Most important: {'; '.join(features)}"


def describe_periods(test: Result, examples: str) -> Iterator[str]:
    """The figures of each period of the test, if it has several."""
    periods = test.get("periods", [])
    spans = [" to ".join(dict.fromkeys([one["from"][:10], one["to"][:10]])) for one in periods]
    for span, period in zip(spans, periods, strict=True) if len(periods) > 1 else ():
        yield _part(span.ljust(max(map(len, spans))), period, examples)


def describe_entities(test: Result, examples: str) -> Iterator[str]:
    """The figures of the test's rows whose entity training saw, and of the others."""
    for name, part in test.get("entities", {}).items():
        yield _part(f"{name} entities".ljust(len("unseen entities")), part, examples)


def _part(title: str, part: Result, examples: str) -> str:
    names = [name for name, x in part.items() if type(x) is float and name != "score"]
    figures = "  ".join(f"{name} {part[name]:.4f}" for name in names)
    return f"    {title}{part['nodes']:>10,} {examples}  {figures}"


def describe_lists(model: Result) -> Iterator[str]:
    """For a model that ranks: what orders the lists, and how much of the catalogue they cover."""
    training, metrics = model["training"], model["metrics"]
    if "weights_of" in training:
        yield "  These are the metrics of that version. The lists are made from the new edges."
        return
    alone = (training.get("filters_alone") or {}).get(model["metric"])
    if training["trees"]:
        beside = (
            ""
            if alone is None
            else f" Filters alone have a {model['metric']} of {alone:.4f} on val."
        )
        yield f"  {training['trees']:,} trees put the graph filters' candidates in order.{beside}"
    else:
        yield "  The lists are ranked by graph filters alone."
    if measured := metrics.get("test") or metrics.get("val"):
        yield f"  The top tens cover {measured['coverage']:.0%} of the {model['items']:,} items."
