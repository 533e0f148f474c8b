"""Seeded mutations of good input. Each gives a result or an InputError, at a bounded cost."""

import io
import pickle
import random
import time
import tracemalloc
from collections import Counter, defaultdict
from itertools import count

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.storage.backends.folder import Folder
from hopline.workers.ingest.labels.stored import label_items
from hopline.workers.kinds.edge_list.datasets import convert
from hopline.workers.tables.arrow import from_texts
from hopline.workers.tables.encoders.base import Column
from hopline.workers.tables.encoders.fitted import fit_encoder
from hopline.workers.tables.formats.detect import plan_file
from hopline.workers.tables.formats.expected import Expected
from hopline.workers.tables.formats.pieces import PieceWriter
from hopline.workers.tables.listing import find_sources
from hopline.workers.tables.sources import Source
from hopline.workers.tables.times import as_times

CPU_SECONDS, BYTES = 5, 128 << 20
PIECES = [
    *(bytes([byte]) for byte in b"\"'\\,;|\t\n\r #%[](){}.-+:/e09\0\xff"),
    *(b"...", b"nan", b"1e999", b"9" * 20, b"\xff\xff\xff\x7f", "é−٣".encode()),  # noqa: RUF001
]
POOLS = []
"""Arrow's buffers may outlive a test, and their pool must outlive them."""


def mutated(rng, data):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(data) + 1)
        stop, piece = start + rng.randint(0, 4), rng.choice(PIECES)
        data = rng.choice(
            [
                data[:start] + piece + data[stop:],
                data[:start] + piece + data[start + len(piece) :],
                data[:start] + bytes([rng.randrange(256)]) + data[start + 1 :],
                data[:start] + data[start:stop] * 500 + data[stop:],
                data[:start] + data[stop:],
            ]
        )
    return data


@pytest.fixture(params=[16, pytest.param(150, marks=pytest.mark.slow)])
def fuzz(request):
    def run(parse, seeds):
        rng, outcomes = random.Random(0), Counter()
        for seed in seeds:  # this also loads and compiles what the parser needs
            parse(seed, random.Random(0))
        POOLS.append(pool := pa.proxy_memory_pool(usual := pa.default_memory_pool()))
        pa.set_memory_pool(pool), tracemalloc.start()
        try:
            for _ in range(request.param):
                data, began = mutated(rng, rng.choice(seeds)), time.process_time()
                try:
                    parse(data, rng)
                    outcomes["read"] += 1
                except InputError:
                    outcomes["refused"] += 1
                assert time.process_time() - began < CPU_SECONDS, data
                assert tracemalloc.get_traced_memory()[1] + pool.max_memory() < BYTES, data
        finally:
            pa.set_memory_pool(usual), tracemalloc.stop()
        assert outcomes["refused"], "no mutation was refused, so none reached a check"

    return run


@pytest.fixture
def writer(tmp_path):
    files, numbers = Folder(tmp_path / "scratch"), count()
    return lambda: PieceWriter(files, str(next(numbers)))


def test_dialects(fuzz, writer, write):
    def parse(data, rng):
        options = {
            "quote": rng.choice([None, None, "double", "backslash", "none"]),
            "short_rows": rng.choice(["error", "pad"]),
            "no_header": rng.random() < 0.2,
        }
        source = Source(str(write(data, "table")), "table")
        expected = Expected(GraphSpec(edges="-", **options), not data.startswith((b"Ex", b"id")))
        parsed = plan_file(source, expected)(writer())
        for piece in parsed.pieces:
            list(piece.read(parsed.names, 100))

    seeds = [
        b'Export\n\nid,x,note\n1,0.5,"a b"\n2,,c\n',
        b"id;x\r\n1;0,5\r\n2;1,5\r\n",
        b"% sym\n# made\n1 2\n2\t3\n",
        b"%%MatrixMarket matrix coordinate real general\n3 3 2\n2 1 0.5\n3 2 1\n",
        b"a b {'weight': 2}\nb c {}\n",
        b'{"source": 1, "target": [2, 3], "at": {"x": 1.5}}\n{"source": "a", "target": []}\n',
    ]
    fuzz(parse, seeds)


def encoding(kind):
    """Lines are the values of a column, whose type is given or else inferred."""
    # A mutation may be taken for text, whose kernels must not be compiled while it is timed.
    words = from_texts(["a b", "b c"])
    text = fit_encoder(Column("x", lambda: iter([words]), 2, 2), "text")
    text.encode(words, np.empty((2, text.width), np.float32))

    def parse(data, rng):
        values = from_texts(data.decode(errors="replace").split("\n"))
        column = Column("x", lambda: iter([values]), len(values), len(values))
        encoder = fit_encoder(column, rng.choice([None, kind]))
        out = np.empty((len(values), encoder.width), np.float32)
        encoder.encode(values, out)
        assert np.isfinite(out).all(), data
        if kind == "date":
            as_times(values, "day-first")
        if kind == "tags":
            label_items(values)

    return parse


def test_dates(fuzz):
    seeds = [b"2024-02-01T10:00:00.5+01:00\n2023-12-31", b"25.03.24 3:00 PM\n1 Feb 2024\nNaT"]
    fuzz(encoding("date"), seeds)


def test_numbers(fuzz):
    fuzz(encoding("number"), [b"1,234.5\n-0.25\n3e-7\nNA", b"1.234,5\n0,25\n7", b"yes\nno\ntrue"])


def test_vectors(fuzz):
    seeds = [b"[0.1 0.2]\n[1, 2]\n", b"tensor([1., 2.], dtype=float32)\n(3, 4)", b"{1,2}\n0.5|1"]
    fuzz(encoding("vector"), seeds)


def test_tags_and_labels(fuzz):
    seeds = [b"['a', 'b\\'c']\n[\"\\u00e9\"]", b'a,b\nb;c\n{a,"c d"}', b"[0, 1, 1]\n[1, 0, 0]"]
    fuzz(encoding("tags"), seeds)


def reading(folder, name, writer):
    """The data is the file `name` of the dataset in `folder`."""

    def parse(data, rng):
        (folder / name).write_bytes(data)
        spec = GraphSpec(dataset=str(folder))
        layout = convert._layout(str(folder), find_sources(str(folder)))
        for write in (convert._write_nodes, convert._write_edges):
            convert._guarded(write, layout, spec, writer())

    return parse


def saved(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def test_npy_files(fuzz, writer, write):
    folder = write('{"0": 0, "1": 1}', "saint/class_map.json").parent
    write('{"tr": [0], "va": [], "te": [1]}', "saint/role.json")
    sparse.save_npz(folder / "adj_full.npz", sparse.eye_array(2, format="csr"))
    seeds = [saved(np.eye(2)), saved(np.ones((2, 3), ">i2", order="F"))]
    fuzz(reading(folder, "feats.npy", writer), seeds)


@pytest.mark.parametrize("name", ["allx", "ally", "graph"])
def test_pickles(fuzz, writer, write, name):
    x, y = sparse.csr_matrix(np.eye(2)), np.eye(2, dtype=np.int32)
    graph = defaultdict(list, {0: [1], 2: [3]})
    files = {"allx": x, "tx": x, "y": y[:1], "ally": y, "ty": y, "graph": graph}
    for key, value in files.items():
        write(pickle.dumps(value), f"planetoid/ind.toy.{key}")
    folder = write("2\n3\n", "planetoid/ind.toy.test.index").parent
    seeds = [pickle.dumps(files[name], protocol) for protocol in (2, 4)]
    fuzz(parse := reading(folder, f"ind.toy.{name}", writer), seeds)
    with pytest.raises(InputError, match="can't be read as a pickle"):
        parse(b"\x80\x02Nr\xff\xff\xff\x7f.", None)  # asks for a memo of two billion places
