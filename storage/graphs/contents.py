"""The arrays and tables that a stored graph of any kind has, under its `data`."""

from hopline.storage.arrays.ids import IDS_FILE
from hopline.storage.arrays.patches import PATCH
from hopline.storage.manifests import GraphManifest

ID_FILES = (IDS_FILE, "ids/text", "ids/offsets", "ids/slots")


def node_files(graph: GraphManifest) -> list[str]:
    dates = ["split_days"] if graph.split_by_date else []
    return [*example_files(graph), *dates, "classes.parquet"]


def patch_files(*names: str) -> list[str]:
    return [f"{PATCH}/{name}/{part}" for name in names for part in ("rows", "values")]


def example_files(graph: GraphManifest) -> list[str]:
    return [*ID_FILES, "labels", *(["split"] if graph.has_split else [])]
