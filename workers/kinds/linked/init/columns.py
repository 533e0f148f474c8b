"""Which column is the label, and which would make no feature."""

import re

from hopline.errors import InputError
from hopline.specs.tables import did_you_mean
from hopline.workers.ingest.column_warnings import are_amounts
from hopline.workers.kinds.linked.init.samples import SampledColumn, SampledTable
from hopline.workers.kinds.linked.init.words import is_key_name
from hopline.workers.tables.as_text import as_text
from hopline.workers.tables.bad_values import BadValueError
from hopline.workers.tables.encoders.fitted import fit_encoder
from hopline.workers.tables.encoders.inference import infer_type
from hopline.workers.tables.formats.names import find_name, fold

_LABELS = [
    r"label",
    r"labels|target|y|class|outcome",
    r"(is|has|will)?[ _]?(fraud|churn|default|spam|click|convert)(ed|ulent)?|.*[ _](label|target)",
]
_LEAST_ROWS = 50


def find_label(table: SampledTable) -> str | None:
    names = [
        name
        for name in table.columns
        if fold(name) != "target" or not find_name([*table.columns], "source")
    ]
    found = (name for pattern in _LABELS for name in names if re.fullmatch(pattern, fold(name)))
    return next(found, None)


def guess_label(table: SampledTable, given: str | None) -> str | None:
    """Gives the task, if it isn't classification."""
    label = find_name([*table.columns], given) if given else find_label(table)
    if given and not label:
        hint = did_you_mean(given, table.columns)
        raise InputError(f"The table {table.name!r} has no column {given[:80]!r}. {hint}")
    if not label:
        table.doubts.append(("label_column", "Name the column to predict as label_column."))
        return None
    table.options["label_column"] = label
    if not given and fold(label) != "label":
        table.doubts.append(("label_column", "Only its name says that this is the label."))
    column = table.columns[label]
    try:
        if are_amounts(as_text(column.values).drop_null().unique(), column.present):
            return "regression"
        kind = infer_type(column.as_column(table.table))
    except BadValueError:
        return None
    return "multilabel" if kind == "tags" else None


def leave_out_useless(table: SampledTable) -> None:
    """The columns that would be refused, and those that only name their row."""
    reasons: dict[str, list[str]] = {}
    for column in table.unused():
        if fold(column.name) != "split" and (reason := _why_useless(column, table)):
            table.ignored.append(column.name)
            reasons.setdefault(reason, []).append(repr(column.name))
    for reason, names in reasons.items():
        table.doubts.append(("ignore_column", f"{reason}: {', '.join(names)}."))


def _why_useless(column: SampledColumn, table: SampledTable) -> str | None:
    if fold(column.name) == "id":
        return "No id, as it repeats or has gaps"
    if is_key_name(column.name) and len(column.distinct) > max(column.present / 2, 2):
        return "Keys that nothing links to"
    try:
        encoder = fit_encoder(column.as_column(table.table), None)
    except BadValueError:
        return "Values of no one type. To keep one, give its type as column or its gaps as null"
    varied = len(column.distinct) > max(column.present / 2, _LEAST_ROWS)
    return "Names that hardly repeat" if encoder.type == "category" and varied else None
