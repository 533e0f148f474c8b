"""The arrays and tables that a stored graph of any kind has, under its `data`."""

import json
import re
from collections.abc import Callable
from functools import partial

from hopline.storage.arrays.chunked import Array, damaged
from hopline.storage.arrays.ids import IDS_FILE
from hopline.storage.arrays.parquet import check_table
from hopline.storage.arrays.patches import PATCH
from hopline.storage.backends.files import Files
from hopline.storage.manifests import GraphManifest

ID_FILES = (IDS_FILE, "ids/text", "ids/offsets", "ids/slots")
_OF_ARRAY = re.compile(r"/(zarr\.json|c(\.\d+)+)$")


def node_files(graph: GraphManifest) -> list[str]:
    dates = ["split_days"] if graph.split_by_date else []
    entities = ["entities"] if graph.entity else []
    return [*example_files(graph), *dates, *entities, "classes.parquet"]


def patch_files(*names: str) -> list[str]:
    return [f"{PATCH}/{name}/{part}" for name in names for part in ("rows", "values")]


def example_files(graph: GraphManifest) -> list[str]:
    return [*ID_FILES, "labels", *(["split"] if graph.has_split else [])]


def files_under(files: Files, prefix: str) -> list[str]:
    """The arrays, tables and JSON files that are there."""
    keys = (file.key for file in files.walk(prefix))
    stored = (key for key in keys if _OF_ARRAY.search(key) or key.endswith((".json", ".parquet")))
    return sorted({_OF_ARRAY.sub("", key).removeprefix(f"{prefix}/") for key in stored})


def file_checks(files: Files, key: str) -> list[Callable[[], None]]:
    """Tasks that read a table, a JSON file or each chunk of an array, and raise at any damage."""
    if key.endswith(".parquet"):
        return [partial(check_table, files, key)]
    if key.endswith(".json"):
        return [partial(_check_json, files, key)]
    array = Array.open(files, key)
    return [partial(_check_chunk, array, index) for index in array.indices()]


def _check_json(files: Files, key: str) -> None:
    try:
        json.loads(files.read(key).tobytes())
    except (FileNotFoundError, ValueError):
        raise damaged(files, key, "is missing or unreadable") from None


def _check_chunk(array: Array, index: tuple[int, ...]) -> None:
    array.read_chunk(index, mapped=array.chunks == array.shape)  # a lone chunk may be any size
