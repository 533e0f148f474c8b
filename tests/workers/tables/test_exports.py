"""Columns and files as other programs really write them."""

import json
import os
import struct
import zlib
from datetime import datetime, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hopline.workers.tables.encoders.categories import TagsEncoder
from hopline.workers.tables.encoders.numbers import NumberEncoder
from hopline.workers.tables.formats import parquet
from hopline.workers.tables.formats.names import MAX_COLUMNS


def column(*values):
    """A CSV file with these in the column x."""
    return pd.DataFrame({"id": range(len(values)), "x": values}).to_csv(index=False)


VECTORS = {
    "numpy": "[{} {}\n {}]",
    "numpy's repr": "array([{}, {}, {}], dtype=float32)",
    "torch": "tensor([{}., {}., {}.], device='cuda:0')",
    "numpy's scalars": "[np.float64({}), np.float64({}), np.float64({})]",
    "a tuple": "({}, {}, {})",
    "PostgreSQL": "{{{},{},{}}}",
    "SQL": "ARRAY[{},{},{}]",
    "bare": "{} {} {}",
    "bare commas": "{},{},{}",
}


@pytest.mark.parametrize("form", VECTORS.values(), ids=VECTORS)
def test_a_vector_in_any_spelling(load, form):
    rows = [[0, 1, 1], [1, 0, 0], [1, 1, 0]]
    graph = load(column(*(form.format(*row) for row in rows)))
    assert (graph.types, graph.x.tolist()) == ({"x": "vector"}, rows)


TAGS = {
    "commas": ["jazz,folk", "folk,pop,soul"],
    "semicolons": ["jazz; folk", "folk; pop; soul"],
    "Python": ["['jazz', 'folk']", "['folk', 'pop', 'soul']"],
    "numpy": ["['jazz' 'folk']", "['folk' 'pop' 'soul']"],
    "sets": ["{'jazz', 'folk'}", "{'folk', 'pop', 'soul'}"],
    "DuckDB": ["[jazz, folk]", "[folk, pop, soul]"],
    "PostgreSQL": ["{jazz,folk}", '{folk,"pop",soul}'],
}


@pytest.mark.parametrize("values", TAGS.values(), ids=TAGS)
def test_tags_in_any_spelling(load, values):
    named = {"x=folk": [1, 1], "x=jazz": [1, 0], "x=pop": [0, 1], "x=soul": [0, 1]}
    assert load(column(*values)).named == named


def test_commas_separate_only_where_nothing_says_otherwise(load):
    assert [*load(column("a, b|c", "c")).named] == ["x=a, b", "x=c"]
    assert load(column("Salem, OR", "Bend, OR", "Salem, OR")).types == {"x": "category"}


@pytest.mark.parametrize("text", ["[0.1 0.2 0.3 ... 0.7 0.8 0.9]", "tensor([1, 2,  ..., 8, 9])"])
def test_a_list_that_was_printed_in_short_is_refused(refusal, text):
    assert "lost at the '...'" in refusal(column(text, text))


def test_lists_that_only_look_like_other_things(load, refusal):
    assert load(column("{t,f,t}", "{f,f,t}")).x.tolist() == [[1, 0, 1], [0, 0, 1]]
    assert [*load(column("{'a'}", "{'b'}")).named] == ["x=a", "x=b"]
    assert "sparse vectors" in refusal(column("(3,[0,2],[1.0,5.0])", "(3,[1],[2.0])"))


def test_a_category_in_another_spelling_is_the_same(load):
    trained = load(column("12", "7", "007", "3"), column={"x": "category"})
    for newer in (column("12.0", "7", "3e0", "7.0"), {"id": [0, 1, 2, 3], "x": [12.0, 7, 3, 8]}):
        graph = load(newer, like=trained.graph.manifest)
        # 7.0 equals both 7 and 007, and so is neither.
        assert graph.named == {
            "x=007": [0, 0, 0, 0],
            "x=12": [1, 0, 0, 0],
            "x=3": [0, 0, 1, 0],
            "x=7": [0, 1, 0, 0],
        }


def test_the_encoders_of_the_first_release_read_as_they_did():
    def encoded(kind, fields, values):
        encoder = kind.model_validate({"column": "x"} | fields)
        encoder.encode(pa.array(values), out := np.empty((1, encoder.width), np.float32))
        return out[0].tolist()

    assert encoded(TagsEncoder, {"values": ["a", "a,b", "b"]}, ["a,b"]) == [0, 1, 0]
    assert encoded(NumberEncoder, {}, [timedelta(seconds=2)]) == [2_000_000]


def test_a_stray_quote_never_swallows_a_row(load, refusal, write):
    titles = write('id\ttitle\n1\t"Best of\n2\t5 inch"\n3\tplain\n', "titles.tsv")
    assert "--quote none" in refusal(titles)
    assert load(titles, quote="none").ids == ["1", "2", "3"]
    assert load(titles, quote="double").ids == ["1", "3"]
    assert "--quote none" in refusal('id\n"a\nb"\nc\n')
    assert "--quote none" in refusal('id,x\n1,"Best" of\n2,b\n')


@pytest.mark.parametrize(("real", "lost"), [(1, 1), (1, 50), (40, 2)])
def test_real_fields_of_several_lines_excuse_no_stray_quotes(load, refusal, real, lost):
    text = "id,title,x\n" + "".join(f'r{row},"two\nlines",1\n' for row in range(real))
    assert len(load(text).ids) == real
    between = "".join(f"b{row},plain,1\n" for row in range(lost - 1))
    assert "--quote none" in refusal(f'{text}a,"Best of,1\n{between}c,5 inch",1\n')


def test_quotes_after_backslashes(load, refusal):
    text = 'id,x\n1,"a \\"b\\", c"\n2,C:\\dir\n'
    assert "--quote backslash" in refusal(text)
    graph = load(text, quote="backslash", column={"x": "category"})
    assert [*graph.named] == ["x=C:\\dir", 'x=a "b", c']


def test_short_rows_are_padded_only_when_asked(load, refusal):
    text = "id,x,y\n1,2,3\n2,4\n3\n4,5,6\n"
    assert "--short-rows pad" in refusal(text)
    graph = load(text, short_rows="pad", scale="none")
    assert (graph.named["y"], graph.report["padded_rows"]) == ([3, 0, 0, 6], 2)
    assert "row 3" in refusal("id,x\n1,2\n2,4,5\n", short_rows="pad")


def test_the_races_whose_last_rows_are_short(load, refusal, data):
    options = {"id_column": "raceId", "null": "\\N"}
    assert "--short-rows pad" in refusal(data / "f1/races.csv", **options)
    assert load(data / "f1/races.csv", short_rows="pad", **options).report["padded_rows"] == 24


def test_a_named_range_index_is_the_id(load, tmp_path):
    frame = pd.DataFrame({"x": [1, 0, 1]}, pd.RangeIndex(10, 16, 2, name="id"))
    frame.to_parquet(path := tmp_path / "nodes.parquet")
    assert load(path).ids == ["10", "12", "14"]


def test_sparks_last_day(load, tmp_path):
    table = pa.table({"id": [1], "x": pa.array([datetime(9999, 12, 31)], pa.timestamp("us"))})
    path = tmp_path / "nodes.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert load(path, scale="none").named == {"x": [2_932_896]}


def test_decimals_are_spelled_as_whole_numbers(load):
    numbers = pa.array(map(Decimal, "012"), pa.decimal128(20, 10))
    graph = load({"id": numbers, "label": numbers})
    assert graph.labels == graph.ids == ["0", "1", "2"]


def test_spans_of_time_are_days(load, tmp_path):
    path = tmp_path / "nodes.parquet"
    duckdb.sql("select 1 id, interval '1 month 2 days 12 hours' x").write_parquet(str(path))
    assert load(path, scale="none").named == {"x": [32.5]}
    assert load({"id": [1], "x": [timedelta(hours=36)]}, scale="none").named == {"x": [1.5]}


@pytest.mark.slow
def test_a_delta_table_is_its_current_rows(load, refusal, tmp_path):
    from deltalake import DeltaTable, write_deltalake

    folder, rows = tmp_path / "delta", {"id": [1, 2, 3], "x": [0, 1, 0], "land": ["NO", "NO", "DE"]}
    write_deltalake(folder, pa.table(rows), partition_by="land")
    DeltaTable(folder).delete("id = 2")
    graph = load(folder)
    assert dict(zip(graph.ids, graph.named["land=NO"], strict=True)) == {"1": 1, "3": 0}
    assert load(folder / "land=NO").ids == ["1"]
    assert sorted(load(folder / "*/*.parquet").ids) == ["1", "3"]
    max((folder / "_delta_log").glob("*.json")).write_text("{broken")
    assert "Delta Lake table" in refusal(folder)


def deletion_vector(path, rows):
    """Write one by Delta's protocol, as a Roaring bitmap. The deltalake package only reads them."""
    bitmap = struct.pack(f"<IIHHI{len(rows)}H", 12346, 1, 0, len(rows) - 1, 16, *rows)
    data = struct.pack("<IQI", 1681511377, 1, 0) + bitmap
    path.write_bytes(struct.pack(f">BI{len(data)}sI", 1, len(data), data, zlib.crc32(data)))
    place = {"storageType": "p", "pathOrInlineDv": path.as_uri(), "offset": 1}
    return place | {"sizeInBytes": len(data), "cardinality": len(rows)}


@pytest.mark.slow
def test_rows_that_a_deletion_vector_hides_are_left_out(load, tmp_path):
    from deltalake import write_deltalake

    folder, rows = tmp_path / "delta", {"id": [1, 2, 3, 4], "x": [0, 1, 0, 1]}
    write_deltalake(folder, pa.table(rows), configuration={"delta.enableDeletionVectors": "true"})
    assert load(folder).ids == ["1", "2", "3", "4"]

    [log] = (folder / "_delta_log").glob("*.json")
    actions = [json.loads(line) for line in log.read_text().splitlines()]
    [added] = [action["add"] for action in actions if "add" in action]
    hidden = added | {"deletionVector": deletion_vector(folder / "hidden.bin", [1, 2])}
    commit = [{"remove": {"path": added["path"], "dataChange": True}}, {"add": hidden}]
    log.with_name(f"{1:020}.json").write_text("\n".join(map(json.dumps, commit)))
    graph = load(folder)
    assert dict(zip(graph.ids, graph.named["x"], strict=True)) == {"1": 0, "4": 1}


@pytest.mark.parametrize(
    ("mark", "kind"),
    [("metadata/v1.metadata.json", "an Iceberg"), (".hoodie/hoodie.properties", "a Hudi")],
)
def test_other_table_formats_are_refused_by_name(refusal, write, tmp_path, mark, kind):
    write({"id": [1]}, "t/data/0.parquet"), write("{}", f"t/{mark}")
    for address in ("t", "t/data", "t/data/*.parquet"):
        assert f"is {kind} table" in refusal(tmp_path / address)


def test_a_file_that_is_replaced_while_it_is_read_is_refused(refusal, write, monkeypatch):
    old, new = (write({"id": [1, 2], "x": [value, 0]}) for value in (1, 2))
    read = parquet.RowGroups.read

    def replace_after_the_ids(piece, names, rows):
        yield from read(piece, names, rows)
        if new.exists():
            os.replace(new, old)  # noqa: PTH105

    monkeypatch.setattr(parquet.RowGroups, "read", replace_after_the_ids)
    assert f"{old} changed while it was being read" in refusal(old)


@pytest.mark.parametrize(
    "options",
    [{"compression": "snappy"}, {"compression": "zstd"}, {"data_page_version": "2.0"}],
    ids=str,
)
def test_one_huge_list_is_refused_unread(load, refusal, tmp_path, monkeypatch, options):
    offsets = np.append(np.arange(1001), 3_001_001).astype(np.int32)
    lists = pa.ListArray.from_arrays(offsets, np.zeros(offsets[-1], np.int8))
    path = tmp_path / "nodes.parquet"
    pq.write_table(pa.table({"id": range(1001), "x": lists}), path, **options)
    read = parquet.RowGroups._batches

    def without_the_lists(piece, names, rows):
        assert "x" not in names
        return read(piece, names, rows)

    monkeypatch.setattr(parquet.RowGroups, "_batches", without_the_lists)
    assert "past the limit" in refusal(path)
    assert load(path, ignore_column="x").nodes == 1001


def test_vectors_that_pack_into_few_bytes_are_read_with_their_gaps(load, write):
    vectors = pa.array([np.zeros(10_000, np.int8)] * 220 + [None])
    assert load(write({"id": range(221), "x": vectors})).nodes == 221


@pytest.mark.slow
def test_json_with_too_many_keys_is_refused_in_linear_time(refusal, write, monkeypatch):
    from hopline.workers.tables.formats import records

    cells, convert = [], records.json_column
    monkeypatch.setattr(records, "json_column", lambda own: cells.extend(own) or convert(own))
    lines = (json.dumps({"id": at, f"k{at}": 1}) for at in range(17_000))
    assert f"limit of {MAX_COLUMNS:,}" in refusal(write("\n".join(lines), "nodes.jsonl"))
    assert len(cells) <= 2 * 17_000
