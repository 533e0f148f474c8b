"""The examples in the API's description. Each works on the store that `hopline demo` leaves.

Recommendations need the model `picks`, of `hopline demo --recommend`.
"""

from typing import Any

from fastapi.openapi.models import Example

_TABLES = {"edges": "hopline-demo/edges.csv", "nodes": ["hopline-demo/nodes.csv"]}

JOBS = {
    "run": Example(value={"kind": "run", "name": "demo", "graph": _TABLES}),
    "train": Example(value={"kind": "train", "name": "demo", "propagation": {"hops": 3}}),
    "compare": Example(value={"kind": "compare", "name": "demo", "models": ["sgc", "ssgc"]}),
    "apply": Example(value={"kind": "apply", "name": "demo", "graph": _TABLES, "live": False}),
    "update": Example(
        value={"kind": "update", "name": "demo", "nodes": _TABLES["nodes"], "live": False}
    ),
}
SCORES = {
    "one node": Example(
        value={
            "nodes": [{"id": "new-1", "clicks_books": 31, "clicks_games": 12}],
            "edges": [{"source": "new-1", "target": "u7"}],
        }
    )
}
CONFIGS = {"a folder": Example(value={"folder": "hopline-demo", "predict": "nodes"})}
BATCHES = {"two nodes": Example(value={"nodes": ["u1", "u2"]})}
LIVE_VERSIONS = {"the first": Example(value={"version": 1})}

_PARAMETERS = {"name": "demo", "node": "u1", "label": "books", "filename": "edges.csv"}


def add_parameter_examples(document: dict[str, Any]) -> None:
    """Give one to each parameter that is needed. A name means the same on every route."""
    for operations in document["paths"].values():
        for operation in operations.values():
            for parameter in operation.get("parameters", []):
                if value := _PARAMETERS.get(parameter["name"]):
                    many = parameter["schema"].get("type") == "array"
                    parameter["example"] = [value] if many else value
