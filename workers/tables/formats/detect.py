"""Which format a file has. Its first bytes say more than its name: `users.parquet.gzip`."""

import re
from dataclasses import replace
from functools import partial

from hopline.errors import InputError
from hopline.workers.tables.databases.addresses import FILE_STARTS
from hopline.workers.tables.databases.snapshot import CopiedTable, DatabaseTable
from hopline.workers.tables.formats.delimited import plan_delimited
from hopline.workers.tables.formats.delta import ScannedTable, parse_scanned
from hopline.workers.tables.formats.expected import Expected
from hopline.workers.tables.formats.graph_files import (
    parse_adjacency_list,
    parse_matrix_market,
    parse_networkx_edges,
)
from hopline.workers.tables.formats.parquet import parse_parquet
from hopline.workers.tables.formats.pieces import Parser
from hopline.workers.tables.formats.records import parse_json
from hopline.workers.tables.sources import Source

_START_BYTES = 1 << 12
_FORMATS = [
    # A pattern for the first bytes, one for the name, and what parses the format.
    (rb"PAR1", r"\.parquet$", parse_parquet),
    (rb'\s*(\[\s*)?\{\s*"', r"\.(json|jsonl|ndjson)(\.gz)?$", parse_json),
    (rb"(?i)%+MatrixMarket", None, parse_matrix_market),
    (None, r"\.adjlist(\.txt)?(\.gz)?$", parse_adjacency_list),
    (rb"(#.*\n)*[^\s,]+[ \t,][^\s,]+[ \t,]\{('.*)?\}\r?\n", None, parse_networkx_edges),
]
_REFUSED = {
    rb"PK\x03\x04": "a workbook or a zip archive. Save it as CSV, or give a .npz to --dataset",
    rb"\xd0\xcf\x11\xe0": "a workbook. Save it as CSV",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "compressed, and not by gzip. Unpack it",
    rb"ARROW1|\x93NUMPY": "an Arrow or numpy file. Save it as Parquet",
    rb"Obj\x01": "Avro. Save it as Parquet",
    rb"ORC[\x00-\x08\x0a\x11]": "ORC. Save it as Parquet",
    rb"\x89HDF|MATLAB \d": "an HDF5 or MATLAB file. Save its tables as Parquet",
    rb"\x80[\x02-\x05]": "a pickle, which is never run here. Load it, and save it as Parquet",
    b"|".join(FILE_STARTS.values()): "a database. Name one of its tables, as in FILE#TABLE",
    rb"version https://git-lfs": "a pointer of Git LFS. Fetch the file with git lfs pull",
    rb"(?i)\s*<(!doctype html|html)": "a web page. Download the file itself, or save it as CSV",
}
_XML = rb"(?s)\s*(?=<).*"
_GRAPH_DOCUMENTS = {
    _XML + rb"<graphml": ("GraphML", "nx.read_graphml(path)"),
    _XML + rb"<gexf": ("GEXF", "nx.read_gexf(path)"),
    rb"\s*((Creator|Version|#).*\s*)*+graph\s*\[": ("GML", "nx.read_gml(path, label='id')"),
    rb"(?i)\s*(\*network.*\n)?\*vertices\s+\d": ("a Pajek file", "nx.read_pajek(path)"),
    rb"\s*(strict +)?(di)?graph\b[^\n,;\t]*\s*\{": ("a DOT file", "nx.nx_pydot.read_dot(path)"),
    rb'(?s)\s*\{.*"elements"\s*:\s*\{\s*"(nodes|edges)"': (
        "Cytoscape's JSON",
        "nx.cytoscape_graph(json.load(open(path)))",
    ),
    rb'(?s)\s*\{.*"adjacency"\s*:\s*\[\s*\[': (
        "networkx's adjacency JSON",
        "nx.adjacency_graph(json.load(open(path)))",
    ),
    rb'(?s)\s*\{.*("(nodes|links|edges)"\s*:\s*\[\s*\{|"multigraph"\s*:\s*\w+,\s*"graph")': (
        "node-link JSON",
        "nx.node_link_graph(d := json.load(open(path)), edges='links' if 'links' in d else 'edges')",  # noqa: E501
    ),
}
"""Whole graphs in one document: each format's name, and how networkx loads it."""


def plan_file(source: Source, expected: Expected) -> Parser:
    """Look at the start of a file, and give the task that reads it."""
    if isinstance(source, DatabaseTable | CopiedTable):
        return source.parse
    if isinstance(source, ScannedTable):
        return partial(parse_scanned, source)
    with source.stream() as stream:
        start = bytes(stream.read(_START_BYTES)).removeprefix(b"\xef\xbb\xbf")
    _refuse_graph_document(source, start)
    for pattern, advice in _REFUSED.items():
        if re.match(pattern, start):
            raise InputError(f"{source.address} is {advice}.")
    for content, name, parse in _FORMATS:
        named = name and re.search(name, source.name.lower())
        if named or (content and re.match(content, start)):
            return partial(parse, source, replace(expected, ids=None))  # a task needs no ids
    return plan_delimited(source, expected)


def _refuse_graph_document(source: Source, start: bytes) -> None:
    for pattern, (name, loading) in _GRAPH_DOCUMENTS.items():
        if re.match(pattern, start):
            raise InputError(
                f"{source.address} is {name}, and not a table. Make two tables of it with networkx "
                f"and pandas: G = {loading}; "
                "nx.to_pandas_edgelist(G).to_csv('edges.csv', index=False); "
                "pd.DataFrame({**data, 'id': node} for node, data in G.nodes(data=True))"
                ".to_csv('nodes.csv', index=False)"
            )
    if re.match(rb"\s*<\?xml", start):
        raise InputError(f"{source.address} is XML. Save its tables as CSV or Parquet.")
