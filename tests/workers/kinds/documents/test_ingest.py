import re

import numpy as np
import pandas as pd
import pytest

from hopline.errors import InputError
from hopline.workers.commands.verify import verify
from hopline.workers.kinds.documents import reading
from hopline.workers.kinds.documents.corpus import Corpus, load_words
from hopline.workers.kinds.documents.words import MAX_TEXT_BYTES
from tests.texts import topic_table

CSV = (
    'id,text,label,note\n007,"Soup, and ""bread""\nand soup",food,x\n7,,food,y\nNA,Goal!,sport,z\n'
)


def stored_texts(graph):
    corpus, words = Corpus.load(graph), np.array(load_words(graph).to_arrow().to_pylist())
    return [" ".join(part) for part in np.split(words[corpus.tokens], corpus.starts[1:-1])]


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "texts.csv"
    path.write_text(CSV)
    return path


def test_a_table_is_stored_as_words_and_reported(session, store, path):
    graph = session.ingest("g", documents=path)["graph"]
    report = graph["report"]
    assert stored_texts(store.graph("g")) == ["soup and bread and soup", "", "goal"]
    assert (graph["nodes"], graph["edges"], graph["features"]) == (3, 4, 4)
    assert report["documents"] == {"words": 6, "distinct_words": 4, "longest": 5, "empty": 1}
    assert [one["role"] for one in report["columns"]] == ["id", "feature", "label", "ignored"]
    assert any(
        "no word" in warning and "texts.csv, row" in warning for warning in report["warnings"]
    )
    assert verify(store)["ok"]


def test_a_dry_run_gives_the_same_report_and_stores_nothing(session, store, path):
    preview = session.ingest("g", documents=path, dry_run=True)["preview"]
    assert not store.graphs.names()
    assert preview["report"] == session.ingest("g", documents=path)["graph"]["report"]


def test_the_words_are_the_same_however_the_table_is_cut(session, store, tmp_path, monkeypatch):
    table = topic_table(60)
    table.loc[20:34, "text"] = ""
    table.to_csv(tmp_path / "texts.csv", index=False)
    session.ingest("whole", documents=table)
    for name, value in {"_RUN_ROWS": 7, "_SLICE_BYTES": 300, "_LEAST_MERGE": 10}.items():
        monkeypatch.setattr(reading, name, value)
    session.ingest("cut", documents=tmp_path / "texts.csv")
    assert stored_texts(store.graph("cut")) == table["text"].tolist()
    assert store.graph("cut").manifest.digest == store.graph("whole").manifest.digest


def test_equal_input_shares_its_data_unless_that_is_damaged(session, store, path, tmp_path):
    def data():
        session.ingest("g", documents=path)
        return store.graph("g").manifest.data

    first = data()
    assert data() == first
    (tmp_path / "store" / first / "corpus/tokens/c.0").unlink()
    assert not verify(store)["ok"]
    second = data()
    path.write_text(CSV.replace("Goal", "Match"))
    assert len({first, second, data()}) == 3


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"body": ["a", "b"]}, {}, "no column 'text'.*body.*--text-column"),
        ({"text": ["a", "b"]}, {"label_column": "topic"}, "no column 'topic'"),
        ({"text": ["a", "b"]}, {"ignore_column": ["note"]}, "no column 'note'"),
        ({"text": ["...", None]}, {}, "holds no word"),
        ({"text": ["a", "b"], "id": ["x", "x"]}, {}, "the id 'x' is also"),
        ({"text": ["a", "b" * (MAX_TEXT_BYTES + 1)]}, {}, "row 2, column 'text'.*past the limit"),
        ({"text": [b"a", b"\xff"]}, {}, "column 'text'"),
        ({"text": ["a", "b"]}, {"directed": True}, "Leave --directed out"),
        ({"text": ["a", "b"]}, {"scale": "rows"}, "Leave --scale out"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_stored(session, store, columns, options, message):
    with pytest.raises(InputError, match=message):
        session.ingest("g", documents=pd.DataFrame({"id": ["1", "2"]} | columns), **options)
    assert not store.graphs.names()
    assert not list(store.files.walk("data"))


def test_a_budget_that_is_too_small_names_one_that_does(session, store):
    table = topic_table()
    with pytest.raises(InputError, match="too small") as refusal:
        session.run("g", documents=table, memory="200MiB")
    assert not store.graphs.names()
    least = re.search(r"--memory (\w+)", str(refusal.value))[1]
    tight = session.run("g", documents=table, memory=least)["model"]
    assert tight["metrics"] == session.train("g")["model"]["metrics"]
