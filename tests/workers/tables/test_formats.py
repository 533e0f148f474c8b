import csv
import gzip
import io
import json
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hopline.workers.tables.formats import lines
from hopline.workers.tables.formats.lines import MAX_LINE

NODES = "id,label,x,city\n1,p,0.5,Oslo\n2,q,1.25,Åre\n3,p,-3,Oslo\n"
EDGES = "source,target,weight\n1,2,0.5\n2,3,1.25\n"
PAIRS = {("1", "2"): 1, ("2", "3"): 1}


def header(text, change):
    first, rest = text.split("\n", 1)
    return f"{change(first)}\n{rest}"


def records(text):
    def typed(value):
        return json.loads(value) if value[-1].isdigit() else value

    rows = csv.DictReader(io.StringIO(text))
    return [{name: typed(value) for name, value in row.items()} for row in rows]


def parquet(text):
    sink = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records(text)), sink)
    return sink.getvalue()


def json_lines(text):
    return "".join(json.dumps(record) + "\n" for record in records(text))


FORMS = {
    "tabs.tsv": lambda text: text.replace(",", "\t"),
    "semicolons.csv": lambda text: text.replace(",", ";"),
    "bars.txt": lambda text: text.replace(",", "|"),
    "spaces.txt": lambda text: text.replace(",", "  "),
    "decimal-commas.csv": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs-and-commas.tsv": lambda text: text.replace(",", "\t").replace(".", ","),
    "bom.csv": lambda text: "\ufeff" + text,
    "crlf.csv": lambda text: text.replace("\n", "\r\n"),
    "cr.csv": lambda text: text.replace("\n", "\r"),
    "unended.csv": str.strip,
    "empty-rows.csv": lambda text: "\n" + text.replace("\n", "\n\n,,\n"),
    "title.csv": lambda text: "Export of 1 May, by id\n\n" + text,
    "padded-title.csv": lambda text: "Export,,\n,,\n" + text,
    "comments.csv": lambda text: "# made by hand\n" + text + "# the end\n",
    "commented-header.csv": lambda text: "# " + text,
    "capitals.csv": lambda text: header(text, str.upper),
    "spaced-header.csv": lambda text: header(text, lambda row: f" {row.replace(',', ' , ')} "),
    "spaced-fields.csv": lambda text: text.replace(",", ", "),
    "trailing-separator.csv": lambda text: text.replace("\n", ",\n"),
    "quoted.csv": lambda text: '"' + text.replace(",", '","').replace("\n", '"\n"')[:-1],
    "row-numbers.csv": lambda text: "".join(
        f"{number or ''},{row}" for number, row in enumerate(text.splitlines(True))
    ),
    "packed.csv.gz": lambda text: gzip.compress(text.encode()),
    "table.parquet.gzip": parquet,
    "lines.jsonl": json_lines,
    "lines.json": json_lines,
    "lines.jsonl.gz": lambda text: gzip.compress(json_lines(text).encode()),
    "list.json": lambda text: json.dumps(records(text), indent=1),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_way_of_saving_gives_the_clean_result(load, write, name):
    clean = load(NODES, EDGES)
    saved = load(write(FORMS[name](NODES), f"n/{name}"), write(FORMS[name](EDGES), f"e/{name}"))
    assert (saved.digest, saved.labels) == (clean.digest, ["p", "q", "p"])
    assert clean.pairs == {("1", "2"): 0.5, ("2", "3"): 1.25}


def test_parts_in_a_folder_or_a_glob_make_one_table(load, write, tmp_path):
    for folder, text in (("n", NODES), ("e", EDGES)):
        first, one, *rest = text.splitlines(True)
        write(first + one, f"{folder}/part-0.csv")
        write(parquet(first.upper() + "".join(rest)), f"{folder}/part-1.parquet")
        for name in ("_SUCCESS", ".part-0.csv.crc", "_logs/a", "part-2.csv"):
            write("" if name == "part-2.csv" else "junk", f"{folder}/{name}")
    clean = load(NODES, EDGES).digest
    assert load(tmp_path / "n", tmp_path / "e").digest == clean
    assert load(tmp_path / "n/part-*", tmp_path / "e/**/part-*").digest == clean


def test_the_folders_of_partitioned_parquet_give_columns(load, write, tmp_path):
    write({"id": ["a"], "x": [1]}, "n/split=test/city=S%C3%A3o/0.parquet")
    write({"id": ["b"], "x": [0]}, "n/split=train/city=__HIVE_DEFAULT_PARTITION__/0.parquet")
    write({"target": ["b"]}, "e/source=a/0.parquet")
    graph = load(tmp_path / "n", tmp_path / "e")
    assert graph.named == {"x": [1, 0], "city=São": [1, 0], "city is missing": [0, 1]}
    assert (graph.split, graph.pairs) == ([3, 1], {("a", "b"): 1})


def test_a_part_that_lacks_a_column_is_refused(refusal, write, tmp_path):
    write("id,x\na,1\n", "n/0.csv")
    write("id\nb\n", "n/1.csv")
    assert "1.csv lacks the columns 'x'" in refusal(tmp_path / "n")


def test_a_json_object_maps_ids_to_lists(load, write):
    nodes = write('{"1": [5, 7], "2": [7], "3": []}', "likes.json")
    graph = load(nodes, write('{"1": [2], "2": [3], "3": []}', "friends.json"))
    assert graph.pairs == PAIRS
    assert graph.named == {
        "likes=5": [1, 0, 0],
        "likes=7": [1, 1, 0],
        "likes is missing": [0, 0, 1],
    }


def test_json_records_may_nest_and_leave_keys_out(load):
    graph = load('{"id": 1}\n{"id": "b", "home": {"size": 3}}\n', scale="none")
    assert graph.named == {"home.size": [0, 3], "home.size is missing": [1, 0]}


@pytest.mark.parametrize(
    "edges",
    [
        "1 2\n2 3\n",
        "1,2\n2,3",
        "# Directed graph\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n",
        "# a b\n 1  2 # first\n#c\n2\t3\n",
        "id_1,id_2\n1,2\n2,3\n",
        "Friends\nuser,friend\n1,2\n2,3\n",
        "dst,src\n2,1\n3,2\n",
        "when,target,source\n5,2,1\n6,3,2\n",
    ],
)
@pytest.mark.parametrize("nodes", [NODES, ()])
def test_an_edge_list_keeps_its_first_edge_and_its_direction(load, edges, nodes):
    assert load(nodes, edges, directed=True).pairs == PAIRS


def test_a_first_row_that_may_be_a_header_needs_an_option(load, refusal):
    edges = "ann,bob\ncy,di\n"
    assert "--no-header" in refusal((), edges)
    assert load((), edges, no_header=True).edges == 2
    assert load((), edges, source_column="ann", target_column="bob").edges == 1
    assert load("id\nann\nbob\ncy\ndi\n", edges).edges == 2


def test_a_third_column_without_a_header_needs_a_role(load, refusal):
    assert "--weight-column c2" in refusal(NODES, "1 2 0.5\n")
    assert load(NODES, "1 2 0.5\n", weight_column="c2").pairs == {("1", "2"): 0.5}


def test_nodes_without_a_header_need_the_option(load, refusal):
    nodes = NODES.split("\n", 1)[1]
    assert "--no-header" in refusal(nodes, EDGES)
    graph = load(nodes, EDGES, no_header=True, label_column="c1")
    assert (graph.digest, graph.labels) == (load(NODES, EDGES).digest, ["p", "q", "p"])


def test_an_edge_between_words_like_from_and_to_is_no_header(load):
    assert load((), "go,from\nfrom,to\n", no_header=True).edges == 2
    assert load("id\nstart\nend\nx\n", "start,end\nend,x\n").edges == 2


def test_ids_may_start_with_a_hash(load):
    assert load((), "source,target\n#a,#b\n").pairs == {("#a", "#b"): 1}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_named(load, refusal, encoding):
    nodes, edges = NODES.encode(encoding), EDGES.encode(encoding)
    message = refusal(nodes, edges)
    assert "UTF-8" in message
    assert "--encoding" in message
    assert load(nodes, edges, encoding=encoding).digest == load(NODES, EDGES).digest


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("n.csv", 'id,x\na,1\nb,"2\nc,3\n', "row 3: a quote is never closed"),
        ("n.csv", 'id,x\na,1\n"b,2\nc,3\n', "row 3: a quote is never closed"),
        ("n.csv", "id,x,x\na,1,2\n", "2 columns named 'x'"),
        ("n.csv", "", "no rows"),
        ("n.csv", lambda: "# so\n" * 50_000 + "id\na\n", "comments"),
        ("n.csv", "id,x\n", "no rows"),
        ("n.csv", lambda: "id,x\na," + "1" * 3 * MAX_LINE, "limit"),
        ("n.csv", lambda: "id,x\na,[" + "1," * 70_000 + "1]", "row 2"),
        ("n.csv", lambda: 'id,x\na,"[' + "1," * 70_000 + '1]"', "limit"),
        ("n.csv", lambda: "id," + ",".join(map(str, range(20_000))), "limit"),
        ("n.parquet", lambda: {"id": ["a"], "v": [np.zeros(1_000_000)]}, "limit"),
        ("n.parquet", {"id": ["a"], "v": [{"k": 1}]}, "--ignore-column"),
        ("n.parquet", parquet(NODES)[:-9], "can't be read as Parquet"),
        ("n.csv.gz", gzip.compress(NODES.encode())[:-20], "can't be read as gzip"),
        ("n.xlsx", b"PK\x03\x04", "Save it as CSV"),
        ("n.jsonl", lambda: '{"id": 1, "v": ' + "[" * 100_000, "nested past the limit"),
        ("n.json", lambda: '{"a":' * 100_000, "nested past the limit"),
        ("n.jsonl", lambda: '{"id": 1, "v": "' + "a" * 3 * MAX_LINE + '"}', "limit"),
        ("n.jsonl", '{"id": 1}\n{"id": 2,}\n', "row 2: the JSON is broken"),
        ("n.jsonl", '{"id": 1}\n[2]\n', "row 2: it is not an object"),
        ("n.jsonl", '{"id": "\\ud800"}\n', "UTF-8"),
        ("n.json", '{"a": [1], "a": [2]}', "the id 'a'"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_broken_or_oversized_file_is_refused_with_the_cause(refusal, write, name, content, cause):
    message = refusal(write(content() if callable(content) else content, name))
    assert name in message
    assert cause in message


def test_quoted_line_breaks_may_cross_chunks(load, monkeypatch):
    monkeypatch.setattr(lines.Lines.chunk, "__defaults__", (50,))
    ids = [f'{number}\nsaid "hi",\n\n{number}' for number in range(40)]
    text = io.StringIO()
    csv.writer(text).writerows([["id", "x"], *([id, 1] for id in ids)])
    assert load(text.getvalue()).ids == ids


_IDS = st.text("ab7 0,;|\t\"'é中\n", min_size=1, max_size=6).filter(lambda id: id == id.strip())


@settings(max_examples=60)
@given(
    rows=st.dictionaries(_IDS, st.none() | st.floats(-1e6, 1e6, width=32), min_size=1, max_size=8),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n"]),
    above=st.sampled_from(["", "\ufeff", "A title\n\n", "# note\n"]),
    flags=st.tuples(*[st.booleans()] * 4),
)
def test_random_tables_in_random_dialects_read_back(
    load, rows, separator, quoting, ending, above, flags
):
    commas, packed, turned, upper = flags

    def save(table):
        table = [[str.upper(name) if upper else name for name in table[0]], *table[1:]]
        text = io.StringIO()
        writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=ending)
        writer.writerows(row[::-1] if turned else row for row in table)
        content = (above + text.getvalue()).encode()
        return gzip.compress(content) if packed else content

    def spell(number):
        return "" if number is None else f"{number:.17e}".replace(".", "," if commas else ".")

    ids = [*rows]
    nodes = save([["id", "x"], *([id, spell(number)] for id, number in rows.items())])
    pairs = [*pairwise(ids)]
    edges = save([["source", "target"], *pairs])
    graph = load(nodes, edges, scale="none", directed=True, quote="double", column="x=number")
    assert graph.ids == ids
    assert graph.x[:, 0].tolist() == [number or 0 for number in rows.values()]
    assert graph.pairs == dict.fromkeys(pairs, 1)
