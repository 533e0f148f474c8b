"""What the client sends and is sent: the types of the answers, and tables on either side."""

import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict, cast

from hopline.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa
    from pandas import DataFrame

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class JobProgress(TypedDict):
    stage: str | None
    done: int
    total: int
    finished: list[str]


class JobError(TypedDict):
    cause: str
    detail: str


class Job(TypedDict):
    id: str
    kind: str
    name: str
    state: State
    attempt: int
    progress: JobProgress
    result: dict[str, Any] | None
    error: JobError | None
    request: dict[str, Any]
    created: str
    started: str | None
    finished: str | None


class Prediction(TypedDict):
    """A classifier gives `label`, multilabel gives `labels`, and regression `value`."""

    node: str
    label: NotRequired[str]
    labels: NotRequired[list[str]]
    probability: NotRequired[float]
    probabilities: NotRequired[dict[str, float]]
    value: NotRequired[float | list[float]]


class Predictions(TypedDict):
    model: str
    version: int
    predictions: list[Prediction]
    missing: NotRequired[list[str]]
    unknown: NotRequired[list[str]]
    as_of: NotRequired[str]
    label: NotRequired[str]


class NodeShare(TypedDict):
    node: str
    contribution: float
    hop: int | None


class FeatureShare(TypedDict):
    feature: str
    contribution: float


class Explanation(TypedDict):
    model: str
    version: int
    as_of: NotRequired[str]
    node: str
    label: str
    logit: float
    bias: float
    nodes: list[NodeShare]
    features: list[FeatureShare]
    prediction: Prediction
    rest: dict[str, dict[str, float]]
    directed: bool
    edges: list[dict[str, Any]]


def as_json(body: Any, headers: Mapping[str, str] = {}) -> dict[str, Any]:
    """The parts of a request. Text is escaped, so that it is the server that judges it."""
    content = json.dumps(plain(body), separators=(",", ":")).encode()
    return {"content": content, "headers": {"Content-Type": "application/json", **headers}}


def plain(value: Any) -> Any:
    """As JSON can hold it. NaN, NaT and NA are how NumPy and pandas spell a missing value."""
    if type(value).__name__ == "NAType":
        return None
    if getattr(getattr(value, "dtype", None), "kind", "") == "M":  # tolist may give bare counts
        value = value.astype("datetime64[us]")
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(plain, value)]
    if isinstance(value, float | date) and value != value:
        return None
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    shown = value if isinstance(value, float) else f"a {type(value).__name__}"
    raise InputError(
        f"Can't send {shown}. Give text, finite numbers, dates or lists. For a job to read a "
        "table, give the address that upload() returns."
    )


def as_rows(table: Any, what: str) -> Sequence[Any]:
    """A list of dictionaries as it is, and a frame or an Arrow table as such a list."""
    if isinstance(table, list | tuple):
        return table
    from hopline._api.frames import as_arrow

    return list(as_arrow(table, what).to_pylist())


def score_body(
    nodes: Any, edges: Any, tables: Mapping[str, Any] | None, known: Any, pairs: Any
) -> dict[str, Any]:
    body: dict[str, Any] = {"nodes": as_rows(nodes, "nodes"), "edges": as_rows(edges, "edges")}
    if tables:
        body["tables"] = {name: as_rows(rows, name) for name, rows in tables.items()}
    if again := as_rows(known, "known nodes"):
        body["known"] = again
    if scored := as_rows(pairs, "pairs"):
        body["pairs"] = scored
    return body


def predictions_frame(answer: Predictions) -> "DataFrame":
    rows = [
        {key: value for key, value in record.items() if key != "probabilities"}
        | {f"probability_{name}": p for name, p in record.get("probabilities", {}).items()}
        for record in answer["predictions"]
    ]
    return _frame(rows, ["node"], answer, "predictions")


def scores_frame(answer: Mapping[str, Any]) -> "DataFrame":
    """Of any answer of `score` or `recommend`. Lists have a row for each node and item."""
    if "pairs" in answer:
        return _frame(answer["pairs"], ["source", "target", "score"], answer, "pairs")
    if "predictions" in answer:
        return predictions_frame(cast(Predictions, answer))
    rows = [
        {"id": own["node"], "rank": rank, "item": item["id"], "score": item["score"]}
        for own in answer["recommendations"]
        for rank, item in enumerate(own["items"], 1)
    ]
    return _frame(rows, ["id", "rank", "item", "score"], answer, "recommendations")


def tables_frame(tables: "Iterable[pa.Table]", facts: Mapping[str, Any]) -> "DataFrame":
    """Blocks of rows as one frame. `facts` become its `attrs`."""
    import pyarrow as pa

    frame = pa.concat_tables(tables).to_pandas()
    frame.attrs = dict(facts)
    return frame


def explanation_frames(answer: Explanation) -> tuple["DataFrame", "DataFrame"]:
    """A model that ranks has the node's own edges in the place of nodes."""
    lists = "nodes", "features", "edges"
    first = (
        (answer["nodes"], ["node"])
        if "nodes" in answer
        else (answer["edges"], ["source", "target"])
    )
    return (
        _frame(first[0], [*first[1], "contribution"], answer, *lists),
        _frame(answer["features"], ["feature", "contribution"], answer, *lists),
    )


def _frame(
    rows: Sequence[Any], when_empty: list[str], answer: Mapping[str, Any], *lists: str
) -> "DataFrame":
    import pandas

    frame = pandas.DataFrame(rows, columns=None if rows else when_empty)
    frame.attrs = {key: value for key, value in answer.items() if key not in lists}
    return frame
