import numpy as np
import pandas as pd
import pytest

import hopline
from tests import feeds

TABLES = feeds.first_day(200)
KNOWN = [{"id": "u7", "age": 40}, {"id": "u8"}, {"id": "u9", "country": "DK", "spend": None}]
NEW = [{"id": "new", "spend": 80.0, "age": 30, "country": "NO"}]
EDGES = [{"source": "u8", "target": end} for end in ("u7", "u100", "new", "stranger")]


def fraud(answer):
    return {one["node"]: one["probabilities"]["fraud"] for one in answer["predictions"]}


@pytest.mark.parametrize(
    "options",
    [
        {"l2": 0.001},
        {"l2": 0.001, "filter": "stack", "directed": True, "direction": "both"},
        {"l2": 0.001, "filter": "statistics", "label_features": True, "duplicates": "sum"},
        {"l2": 0.001, "group_column": "family"},
    ],
    ids=lambda options: " ".join(map(str, options.values())),
)
def test_known_nodes_get_what_apply_gives_them_on_the_changed_tables(session, options):
    nodes, new = TABLES["nodes"].copy(), NEW
    if "group_column" in options:
        nodes["family"] = [f"f{row // 2}" for row in range(len(nodes))]
        nodes["label"] = nodes.groupby("family")["label"].transform("first")
        new = [NEW[0] | {"family": "newcomers"}]
    edges = [*EDGES, TABLES["edges"].iloc[0].to_dict()]
    session.run("m", nodes=nodes, edges=TABLES["edges"], unknown_nodes="add", **options)
    scored = fraud(session.score("m", new, edges, known=KNOWN))
    asked = ["newcomers", "f3", "f4"] if "group_column" in options else ["new", "u7", "u8", "u9"]
    assert [*scored] == asked
    before = fraud(session.predict("m", asked[1:]))

    nodes.loc[7, "age"], nodes.loc[9, ["country", "spend"]] = 40, ["DK", np.nan]
    session.apply(
        "m",
        nodes=pd.concat([nodes, pd.DataFrame(new)]),
        edges=pd.concat([TABLES["edges"], pd.DataFrame(edges)]),
    )
    assert scored == pytest.approx(fraud(session.predict("m", asked)), abs=2e-6)
    assert all(abs(scored[node] - before[node]) > 1e-5 for node in before)


def test_a_known_node_alone_gets_its_stored_prediction_and_a_wrong_one_is_refused(session):
    session.run("m", **TABLES, l2=0.001, scale="rows")
    stored = fraud(session.predict("m", "u8"))
    assert fraud(session.score("m", known=[{"id": "u8"}])) == pytest.approx(stored, abs=2e-6)
    for known, words in [
        ([{"id": "nobody"}], "no node 'nobody'.*under nodes"),
        ([{"id": "u8"}, {"id": "u8"}], "Two nodes"),
        ([{"id": "u8", "agee": 3}], "no column 'agee'"),
        ([{"id": "u8", "age": 3}], "--scale rows.*all of its columns"),
        ([], "at least 1 node"),
    ]:
        with pytest.raises(hopline.InputError, match=words):
            session.score("m", known=known)
