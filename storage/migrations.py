"""Manifests that earlier releases wrote, brought up to date as they are loaded.

No file is rewritten, so a store that is read-only opens too. A step changes a manifest's JSON in
place, and rests on nothing that a later release may change: it has its own copy of any default.
"""

from collections.abc import Callable
from typing import Any

FORMAT = 3
"""The format that this Hopline writes, and the newest that it reads."""

Record = dict[str, Any]
Step = Callable[[Record], None]


def migrate(record: Record, steps: dict[int, list[Step]]) -> None:
    """`steps` lists, for each format, those that lead to it from the one before."""
    stated = record.get("format", 2)  # formats 1 and 2 state none, and share their steps
    for target in sorted(steps):
        if stated < target:
            for step in steps[target]:
                step(record)
    record["format"] = FORMAT


def live_without_steps(
    versions: list[int], was_live: Callable[[int], bool], choice: tuple[int, int] | None
) -> int | None:
    """In formats 1 and 2, the last version to be published as live or chosen, or else the first.

    `choice` is the version that was chosen by hand, and the newest that there was at the time.
    """
    for version in reversed(versions):
        if choice and version <= choice[1]:
            return choice[0]
        if was_live(version):
            return version
    return min(versions, default=None)


def _keep_last_update(graph: Record) -> None:
    """Format 2 has one hash of all the files of the update that made a graph."""
    graph["sources"] = [changes] if (changes := graph.pop("changes", None)) else []


def _name_parent(model: Record) -> None:
    model["parent"] = model.get("update_of") or model.get("previous")


def _note_unchecked_columns(model: Record) -> None:
    model["predates_leak_checks"] = True


def _name_edge_lists(graph: Record) -> None:
    if graph["kind"] == "tables":
        graph["kind"] = "edge_list"


def _drop_formats_of_columns(graph: Record) -> None:
    for column in graph["report"].get("columns", []):
        column.pop("format", None)


def _describe_apart_from_report(graph: Record) -> None:
    """Formats 1 and 2 have the columns, labels, tables and links only in the report."""
    report = graph["report"]
    graph |= {name: report.get(name, []) for name in ("columns", "tables", "links")}
    graph["timed"] = report.get("timed", False)
    graph["labels"] = {
        "type": report.get("label_type"),
        "decimal": report.get("label_decimal"),
        "classes": report.get("classes", 0),
        "commonest": [*report.get("class_counts", {})],
    }


def _know_rows_at_once(graph: Record) -> None:
    """In format 2, a row of linked tables is seen from its time on, even if that is a date."""
    if graph["kind"] == "linked":
        graph["options"]["delay"] = "0"


def _keep_cutoff_of_labels(graph: Record) -> None:
    """In format 2, rows without times are labelled under `--as-of`, or else at the latest time."""
    if graph["kind"] == "linked" and not graph["timed"]:
        options = graph["options"]
        if any(table.get("time_column") for table in options["tables"].values()):
            graph["labelled_as_of"] = options.get("as_of") or "latest"


def _choose_positive_class(model: Record) -> None:
    """Format 1 has none. It is the first of two classes if under 40% of training had that."""
    names = model["classes"]
    if model.get("positive") is None and model["task"] == "classification" and len(names) == 2:
        trained = model["metrics"].get("train", {}).get("per_class", {})
        first, second = (trained.get(name, {}).get("nodes", 0) for name in names)
        model["positive"] = names[0 if first < 0.4 * (first + second) else 1]


def _drop_empty_smoothing(model: Record) -> None:
    """Format 2 has an empty one where there were no validation examples."""
    if model["training"].get("smoothing") == {}:
        del model["training"]["smoothing"]


_ADAM = {"optimizer": "adam", "learning_rate": 0.01, "dropout": 0.5, "epochs": 200}
_MLP = _ADAM | {"l2": 5e-4, "hidden": 64, "batch_size": 512}
_DEFAULTS_BY_TYPE: dict[str, Record] = {
    "sgc": {},
    "ssgc": {"filter": "average", "hops": 16, "alpha": 0.05},
    "sign": _MLP | {"filter": "stack", "hops": 3},
    "linear": {"hops": 0},
    "mlp": _MLP | {"hops": 0},
    "gcn": _ADAM | {"hidden": 16, "epochs": 1000, "patience": 30},
    "gat": _ADAM
    | {"hidden": 8, "heads": 8, "learning_rate": 0.005, "dropout": 0.6}
    | {"epochs": 1000, "patience": 100},
    "appnp": _ADAM | {"hidden": 64, "epochs": 1000, "patience": 100, "filter": "ppr", "hops": 10},
    "mixhop": _ADAM | {"hidden": 20, "dropout": 0.7, "epochs": 2000, "patience": 40},
    "sampled-gcn": _ADAM | {"hidden": 64, "fanout": 10, "batch_size": 512},
    "sage": _ADAM
    | {"hidden": 128, "batch_size": 512, "aggregator": "mean", "normalization": "mean"},
    "fastgcn": _ADAM | {"hidden": 128, "samples": 400, "batch_size": 256},
}
_DEFAULTS = {
    "hops": 2,
    "normalization": "symmetric",
    "self_loops": "fill",
    "filter": "power",
    "alpha": 0.1,
    "direction": "in",
    "task": "classification",
    "optimizer": "lbfgs",
    "seed": 0,
    "inductive": False,
    "class_weights": "none",
    "calibrate": True,
    "correct_and_smooth": False,
    "log_target": False,
    "time_budget": 600,
}


def _recover_requested_options(model: Record) -> None:
    """Format 1 has a model's options only with the defaults filled in."""
    if model.get("requested"):
        return
    defaults = _DEFAULTS | _DEFAULTS_BY_TYPE[model["options"]["type"]]
    propagation, options = (
        {name: value for name, value in model[group].items() if value != defaults.get(name)}
        for group in ("propagation", "options")
    )
    if model["type"] == "auto":  # its options are those of the candidate that it chose
        chosen = ("filter", "hops", "alpha")
        propagation = {name: value for name, value in propagation.items() if name not in chosen}
    model["requested"] = {"propagation": propagation, "model": options | {"type": model["type"]}}


GRAPH_STEPS: dict[int, list[Step]] = {
    3: [
        _name_edge_lists,
        _drop_formats_of_columns,
        _describe_apart_from_report,
        _know_rows_at_once,
        _keep_cutoff_of_labels,
        _keep_last_update,
    ],
}
MODEL_STEPS: dict[int, list[Step]] = {
    3: [
        _choose_positive_class,
        _drop_empty_smoothing,
        _recover_requested_options,
        _name_parent,
        _note_unchecked_columns,
    ],
}
FEATURE_SET_STEPS: dict[int, list[Step]] = {}
