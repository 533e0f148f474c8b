"""A text file that is read in ranges of bytes gives what it gives when it is read whole."""

import gzip

import pytest

from hopline.workers.tables.formats import byte_ranges, delimited
from hopline.workers.tables.formats.pieces import PieceWriter

ROWS = [f"n{number},c{number % 3},{number / 4},Åre {number % 5}" for number in range(300)]


def text_of(rows, end="\n"):
    return end.join(["id,label,x,city", *rows, ""])


def with_row(place, row):
    return text_of([*ROWS[:place], row, *ROWS[place:]])


@pytest.fixture
def cut(monkeypatch):
    """Makes ranges short from now on. Gives the prefixes of the pieces that are then written."""
    prefixes, finish = set(), PieceWriter.finish

    def noted(writer):
        prefixes.add(writer.prefix)
        return finish(writer)

    def shorten():
        monkeypatch.setattr(byte_ranges, "RANGE_BYTES", 1000)
        monkeypatch.setattr(delimited, "_HEAD", 500)
        monkeypatch.setattr(PieceWriter, "finish", noted)
        return prefixes

    return shorten


LINES = "\n".join(f"line {number}" for number in range(300))
FORMS = {
    "plain": (text_of(ROWS).encode(), "utf-8", True),
    "windows": (text_of(ROWS, "\r\n").encode("utf-8-sig"), "utf-8", True),
    "no last break": (text_of(ROWS).rstrip().encode("cp1252"), "cp1252", True),
    "empty lines": (text_of(ROWS, "\n\n").encode(), "utf-8", True),
    "a range starts in quotes": (with_row(150, f'm,c0,1,"{LINES}"').encode(), "utf-8", True),
    "early line breaks": (with_row(1, 'm,c0,1,"a\nb"').encode(), "utf-8", False),
    "old mac": (text_of(ROWS, "\r").encode(), "utf-8", False),
    "two bytes": (text_of(ROWS).encode("utf-16"), "utf-16", False),
    "gzip": (gzip.compress(text_of(ROWS).encode(), 0), "utf-8", False),
}


@pytest.mark.parametrize("form", FORMS)
def test_ranges_give_the_same_graph(load, store, cut, form):
    content, encoding, is_cut = FORMS[form]
    edges = "source,target\n".encode(encoding)
    whole = load(content, edges, encoding=encoding)
    expected = whole.ids, whole.labels, whole.digest, whole.report
    store.graphs.delete("g", whole.version)
    prefixes = cut()
    found = load(content, edges, encoding=encoding)
    assert (found.ids, found.labels, found.digest, found.report) == expected
    assert (sum("-ranges/" in prefix for prefix in prefixes) > 3) == is_cut


@pytest.mark.parametrize(
    ("row", "fault"),
    [("m,c0,1,a,b", "has 5 fields"), ("m,c0,1..2,a", "1..2"), ("n3,c0,1,a", "is also that of")],
)
def test_a_fault_in_a_later_range_is_given_its_row_in_the_file(refusal, cut, row, fault):
    cut()
    message = refusal(with_row(250, row).replace("n100,", "\nn100,"))
    assert "row 253" in message
    assert fault in message


def test_a_listed_neighbour_in_a_later_range_is_given_its_row_in_the_file(refusal, cut):
    cut()
    rows = [f"n{number},[{'absent' if number == 250 else 'n0'}]" for number in range(300)]
    assert "row 252" in refusal(text_of(ROWS), "\n".join(["source,target", *rows, ""]))
