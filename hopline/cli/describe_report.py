"""A graph's report as lines of text."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

_SHOWN_COLUMNS = 30
_SHOWN_CLASSES = 10
_SPLIT_BY = {"column": "by their own column", "time": "by time", "chance": "at random"}
_CHANGES = {
    "merged_edges": "{:,} edge rows repeated a pair, and were merged",
    "dropped_edges": "{:,} edges to unknown nodes were dropped",
    "added_nodes": "{:,} nodes were taken from the edges",
    "filled_values": "{:,} missing values were filled and flagged",
    "title_lines": "{:,} lines above the table were passed over",
    "comment_lines": "{:,} comment lines were passed over",
    "empty_lines": "{:,} empty rows were passed over",
    "respelled_labels": "{:,} labels were read as a commoner spelling",
    "padded_rows": "{:,} short rows were padded with missing values",
    "empty_loops": "{:,} self-loops of weight 0 were left out",
    "loops": "{:,} self-loops were left out",
    "later_edges": "{:,} edges after --as-of were left out",
    "undated_edges": "{:,} edges without a time were left out",
}


def describe_report(report: dict[str, Any]) -> Iterable[str]:
    """Serves for the report of a dry run too, which has fewer fields."""
    yield from _columns(report["columns"])
    for key, describe in _SECTIONS.items():
        if report.get(key):
            yield from describe(report[key])
    if ranked := report.get("interactions"):
        counts = ", ".join(f"{name} {count:,}" for name, count in ranked.get("edges", {}).items())
        yield f"The edges are split {_SPLIT_BY[ranked['split_by']]}{': ' * bool(counts)}{counts}"
    elif report["labelled"] and not report.get("label_type"):
        yield f"Lists of items as labels on {report['labelled']:,} examples"
    else:
        yield _labels(report, "groups" if report.get("groups") else "nodes")
    if report["split"] and not ranked:
        yield "Split: " + ", ".join(f"{name} {count:,}" for name, count in report["split"].items())
    if degrees := report.get("degrees"):
        yield (
            f"Degrees: least {degrees['min']:,}, median {degrees['median']:g}, "
            f"mean {degrees['mean']:.1f}, most {degrees['max']:,}; "
            f"{degrees['isolated']:,} nodes without edges, {report['self_loops']:,} self-loops"
        )
    yield from (text.format(report[key]) for key, text in _CHANGES.items() if report.get(key))
    yield from (f"Warning: {warning}" for warning in report["warnings"])


def _groups(groups: dict[str, Any]) -> Iterable[str]:
    parts = f", with the parts {', '.join(groups['parts'])}" if groups["parts"] else ""
    yield f"{groups['count']:,} groups{parts}; {groups['ungrouped_nodes']:,} nodes in none"


def _documents(texts: dict[str, Any]) -> Iterable[str]:
    yield (
        f"{texts['words']:,} words, {texts['distinct_words']:,} distinct; the longest "
        f"document has {texts['longest']:,}, and {texts['empty']:,} have none"
    )


def _tables(tables: list[dict[str, Any]]) -> Iterable[str]:
    for table in tables:
        notes = [f"{table['rows']:,} rows{', named only by links' if table['from_links'] else ''}"]
        notes += [f"from {table['first']} to {table['last']}"] if table["first"] else []
        notes += [f"{table['dropped']:,} without a time were dropped"] if table["dropped"] else []
        yield f"Table {table['name']}: {', '.join(notes)}"


def _links(links: list[dict[str, Any]]) -> Iterable[str]:
    for link in links:
        counts = (f"{link[key]:,} {key}" for key in ("matched", "empty", "unknown") if link[key])
        name = f"{link['table']}.{link['column']} -> {link['to']}"
        yield f"Link {name}: {', '.join(counts) or 'no rows'}"


_SECTIONS: dict[str, Callable[[Any], Iterable[str]]] = {
    "left_out": lambda columns: (
        f"Left out {one['table']}.{one['column'][:40]}. {one['reason']}" for one in columns
    ),
    "groups": _groups,
    "documents": _documents,
    "tables": _tables,
    "links": _links,
    "split_by": lambda entity: [f"The rows of one {entity} stay in one split"],
    "now": lambda now: [f"Every predicted row sees the tables as they stood at {now}"],
}
"""The entries of a report that only some graphs have."""


def _labels(report: dict[str, Any], examples: str) -> str:
    if not report["labelled"]:
        return "No labels. To train, name a column with --label-column."
    where = f"on {report['labelled']:,} {examples}"
    if span := report.get("label_range"):
        what = "Numbers" if span["length"] == 1 else f"Vectors of {span['length']:,} numbers"
        return f"{what} as labels {where}: from {span['min']:g} to {span['max']:g}"
    counts = list(report["class_counts"].items())
    shown = ", ".join(f"{name[:40]} {count:,}" for name, count in counts[:_SHOWN_CLASSES])
    more = ", ..." if report["classes"] > _SHOWN_CLASSES else ""
    lists = ", in lists," if report.get("label_type") == "tags" else ""
    return f"{report['classes']:,} classes{lists} {where}: {shown}{more}"


def _columns(columns: list[dict[str, Any]]) -> Iterable[str]:
    features = [column for column in columns if column["role"] == "feature"]
    hidden = {id(column) for column in features[_SHOWN_COLUMNS:]}
    rows = [("Table", "Column", "Role", "Type", "Width", "")]
    for column in columns:
        if id(column) not in hidden:
            notes = (
                f"{column[key]:,} {key}"
                for key in ("missing", "pooled", "respelled")
                if column.get(key)
            )
            cells = column["table"], column["name"][:40], column["role"], column["type"] or ""
            width = f"{column['width']:,}" if column["type"] else ""
            rows.append((*cells, width, ", ".join(notes)))
    yield from aligned(rows)
    if hidden:
        yield f"... and {len(hidden):,} more feature columns, which --json lists"


def aligned(rows: Sequence[Sequence[str]]) -> Iterable[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
