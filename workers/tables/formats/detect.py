"""Which format a file has. Its first bytes say more than its name: `users.parquet.gzip`."""

import re
from collections.abc import Callable
from functools import partial

from hopline.errors import InputError
from hopline.workers.tables.formats.delimited import plan_delimited
from hopline.workers.tables.formats.expected import Expected
from hopline.workers.tables.formats.parquet import parse_parquet
from hopline.workers.tables.formats.pieces import Parser
from hopline.workers.tables.formats.records import plan_json
from hopline.workers.tables.sources import Source

_FORMATS: list[tuple[bytes, str, Callable[[Source, Expected], Parser]]] = [
    # A pattern for the first bytes, one for the name, and the format's planner.
    (rb"PAR1", r"\.parquet$", lambda source, expected: partial(parse_parquet, source)),
    (rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"', r"\.(json|jsonl|ndjson)(\.gz)?$", plan_json),
]
_REFUSED = {
    rb"PK\x03\x04": "a workbook or a zip archive. Save it as CSV, or give a .npz to --dataset",
    rb"\xd0\xcf\x11\xe0": "a workbook. Save it as CSV",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "compressed, and not by gzip. Unpack it",
    rb"ARROW1|\x93NUMPY": "an Arrow or numpy file. Save it as Parquet",
}


def plan_file(source: Source, expected: Expected) -> Parser:
    """Look at the start of a file, and give the task that reads it."""
    with source.stream() as stream:
        start = stream.read(64)
    for pattern, advice in _REFUSED.items():
        if re.match(pattern, start):
            raise InputError(f"{source.address} is {advice}.")
    for pattern, name, plan in _FORMATS:
        if re.match(pattern, start) or re.search(name, source.name.lower()):
            return plan(source, expected)
    return plan_delimited(source, expected)
