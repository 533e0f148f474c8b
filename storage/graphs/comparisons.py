"""The newest result of `compare` on a graph. It lies with the graph's data, and goes with it."""

import json
from typing import Any

from hopline.errors import NotFoundError
from hopline.storage.arrays.chunked import damaged
from hopline.storage.graphs.graph import Graph
from hopline.storage.store import Store

_FILE = "comparison.json"


def save_comparison(store: Store, graph: Graph, result: dict[str, Any]) -> None:
    key = f"{graph.manifest.data}/{_FILE}"
    store.before_publishing()
    store.files.replace(key, json.dumps(result).encode())
    store.files.sync(key)


def load_comparison(store: Store, name: str) -> dict[str, Any]:
    """That of the newest version that has one. Its `graph` says which version was compared."""
    for version in reversed(store.graphs.numbers(name) or [store.graphs.get(name).version]):
        key = f"{store.graphs.get(name, version).data}/{_FILE}"
        try:
            return dict(json.loads(store.files.read(key).tobytes()))
        except FileNotFoundError:
            continue
        except (ValueError, TypeError):
            raise damaged(store.files, key, "is unreadable") from None
    raise NotFoundError(f"No models have been compared on {name!r}. Run 'hopline compare {name}'.")
