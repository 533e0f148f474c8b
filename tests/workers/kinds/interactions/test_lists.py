"""What a model that ranks answers, and what the other commands make of it."""

import json

import numpy as np
import pandas as pd
import pytest

import hopline
from hopline.cli.main import main
from hopline.errors import InputError, NotFoundError
from tests.purchases import catalogue, ids_of, metrics_of, purchases, shelves_of, with_split

TABLE = with_split(purchases())
KNOWN = TABLE[TABLE["split"] != "test"].groupby("user")["item"].agg(set)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lists")


@pytest.fixture(scope="module")
def shop(folder):
    """Its model `shop` is never changed."""
    session = hopline.open(folder / "store", workers=1)
    session.run("shop", edges=TABLE, nodes=catalogue(), task="recommend", model="sgc")
    return session


def scores_of(answer):
    return [item["score"] for item in answer["recommendations"][0]["items"]]


@pytest.mark.parametrize("model", ["sgc", "auto"])
def test_the_exported_lists_give_the_reported_metrics(session, tmp_path, model):
    record = session.run("m", edges=TABLE, task="recommend", model=model)["model"]
    session.recommend("m", count=20, out=tmp_path / "lists.csv")
    lists = pd.read_csv(tmp_path / "lists.csv", dtype={"id": str, "item": str})
    expected = metrics_of(lists, TABLE[TABLE["split"] == "test"], record["items"])
    assert {name: record["metrics"]["test"][name] for name in expected} == pytest.approx(expected)
    assert expected["recall_at_20"] > 3 * record["metrics"]["baselines"]["popular"]["recall_at_20"]
    assert record["warnings"] == []


def test_other_test_edges_change_no_list(session):
    other = TABLE.copy()
    tested = other["split"] == "test"
    other.loc[tested, "item"] = np.roll(other["item"][tested], 5)
    for name, table in (("a", TABLE), ("b", other)):
        session.run(name, edges=table, task="recommend")
    first, second = (session.recommend(name, count=20, frame=True) for name in "ab")
    pd.testing.assert_frame_equal(first, second)


def test_without_a_split_column_the_lists_leave_out_every_edge(session):
    table = purchases()
    session.run("m", edges=table, task="recommend")
    lists = session.predict("m", frame=True)
    assert lists.merge(table, left_on=["node", "item"], right_on=["user", "item"]).empty
    session.train("m", name="again", repeats_allowed=True)
    lists = session.recommend("again", frame=True)
    assert len(lists.merge(table, left_on=["id", "item"], right_on=["user", "item"]))


def test_edges_that_only_repeat_are_pointed_to_the_option_for_them(session):
    table = pd.concat([purchases(8).assign(day=f"2024-01-0{day}") for day in range(1, 10)])
    record = session.run("m", edges=table, task="recommend", time_column="day")["model"]
    assert "--repeats-allowed" in record["warnings"][0]


def test_a_list_has_the_users_taste_and_an_unknown_one_the_popular_items(shop):
    answer = shop.recommend("shop", [3, "nobody"], count=5)
    assert shelves_of(ids_of(answer)) == [3] * 5
    assert not {*ids_of(answer)} & KNOWN["3"]
    assert scores_of(answer) == sorted(scores_of(answer), reverse=True)
    assert [one.get("fallback") for one in answer["recommendations"]] == [None, True]
    counts = KNOWN.explode().value_counts()
    assert counts[ids_of(answer, 1)].tolist() == counts[:5].tolist()


def test_filters_go_past_the_stored_list(shop, tmp_path):
    whole = ids_of(shop.recommend("shop", "3", count=140))
    assert len(whole) == 140
    assert ids_of(shop.recommend("shop", "3", count=100)) == whole[:100]
    assert ids_of(shop.recommend("shop", "3", exclude=[whole[0], "none"])) == whole[1:11]
    assert ids_of(shop.recommend("shop", "3", exclude=whole[:95])) == whole[95:105]
    wanted = [whole[120], whole[2], "none", min(KNOWN["3"])]
    assert ids_of(shop.recommend("shop", "3", only=wanted)) == [whole[2], whole[120]]
    assert ids_of(shop.recommend("shop", "3", only=[])) == []
    shop.recommend("shop", only=whole[120], out=tmp_path / "one.parquet")
    owners = KNOWN.map(lambda items: whole[120] in items).sum()
    assert pd.read_parquet(tmp_path / "one.parquet")["item"].tolist() == [whole[120]] * (
        160 - owners
    )


@pytest.mark.parametrize("ids", [["none"], ["1", "2"]])
def test_every_list_is_exported_with_any_number_of_items_chosen(shop, ids):
    assert {*shop.recommend("shop", only=ids, frame=True)["item"]} == {*ids} - {"none"}
    others = shop.recommend("shop", exclude=ids, frame=True)
    assert (len(others), others["item"].isin(ids).any()) == (1600, False)


def test_a_new_user_is_ranked_from_her_edges(shop):
    edges = [{"source": "new", "target": item} for item in [*KNOWN["3"], "none"]]
    answer, stored = shop.score("shop", edges=edges), shop.recommend("shop", "3")
    assert answer["unknown"] == ["none"]
    assert shelves_of(ids_of(answer)[:5]) == [3] * 5
    assert "fallback" not in answer["recommendations"][0]
    again = shop.score("shop", edges=[{"user": 3, "item": ids_of(stored)[0]}], count=100)
    assert not {*ids_of(again)} & {ids_of(stored)[0], *KNOWN["3"]}
    for edge, message in [({"weight": 2}, "without any"), ({"colour": 1}, "no column 'colour'")]:
        with pytest.raises(InputError, match=message):
            shop.score("shop", edges=[edges[0] | edge])
    with pytest.raises(InputError, match="10,001 sources, past the limit"):
        shop.score("shop", edges=[{"source": user, "target": "1"} for user in range(10_001)])


def test_pairs_get_the_scores_of_the_lists_in_their_order(shop, tmp_path):
    lists = shop.recommend("shop", ["3", "4", "nobody"], frame=True).sample(frac=1, random_state=0)
    pairs = lists[["item", "id"]].rename(columns={"id": "user"}).assign(note="x")
    pairs.loc[len(pairs)] = ["none", "3", "x"]
    pairs.to_csv(tmp_path / "pairs.csv", index=False)
    result = shop.predict("shop", pairs=tmp_path / "pairs.csv", out=tmp_path / "scores.csv")
    found = pd.read_csv(tmp_path / "scores.csv", dtype={"source": str, "target": str})
    assert result["unknown_targets"] == 1
    assert found[["target", "source"]].to_numpy().tolist() == pairs.iloc[:, :2].to_numpy().tolist()
    np.testing.assert_allclose(found["score"], [*lists["score"], np.nan], rtol=1e-3, atol=1e-4)
    asked = pd.DataFrame(shop.score("shop", pairs=pairs)["pairs"])
    np.testing.assert_allclose(asked["score"], found["score"], rtol=1e-3, atol=1e-4)
    with pytest.raises(InputError, match="Name another file"):
        shop.predict("shop", pairs=tmp_path / "pairs.csv", out=tmp_path / "pairs.csv")


@pytest.mark.parametrize("head", ["", "who,what\n", "source;target\n"])
def test_no_pair_is_taken_for_a_header(shop, tmp_path, head):
    rows = "3,61\nnobody,62\n".replace(",", ";" if ";" in head else ",")
    (tmp_path / "pairs.csv").write_text(head + rows)
    found = shop.predict("shop", pairs=tmp_path / "pairs.csv")["pairs"]
    assert [(one["source"], one["target"]) for one in found] == [("3", "61"), ("nobody", "62")]


def test_an_explanation_names_the_users_own_items(shop):
    listed = shop.recommend("shop", "3")
    found = shop.explain("shop", "3", item=ids_of(listed)[1])
    assert (found["rank"], found["score"]) == (2, pytest.approx(scores_of(listed)[1], rel=1e-3))
    assert {edge["target"] for edge in found["edges"]} <= KNOWN["3"]
    assert shelves_of([found["edges"][0]["target"]]) == [3]
    total = found["bias"] + sum(one["contribution"] for one in found["features"])
    assert total == pytest.approx(found["score"], rel=1e-3)
    *strongest, rest = shop.explain("shop", "3", item=ids_of(listed)[1], top=2)["features"]
    others = [one["contribution"] for one in found["features"][2:]]
    assert strongest == found["features"][:2]
    assert rest == {"feature": f"({len(others)} more)", "contribution": pytest.approx(sum(others))}
    with pytest.raises(NotFoundError, match="no item 'none'"):
        shop.explain("shop", "3", item="none")


def test_similar_items_are_of_one_shelf(shop):
    found = [one["id"] for one in shop.similar("shop", 45, count=5)["similar"]]
    assert shelves_of(found) == [2] * 5
    assert "45" not in found


def test_links_are_predicted_within_communities(session):
    edges = purchases().assign(user=lambda x: x["user"].astype(int) % 8 * 20 + x.index // 80)
    result = session.run("m", edges=edges.set_axis(["source", "target"], axis=1), task="links")
    listed = ids_of(session.recommend("m", "45", count=3))
    assert shelves_of(listed) == [2] * 3
    assert "45" not in listed
    assert result["model"]["items"] == result["model"]["nodes"]
    new = session.score("m", [{"id": "n"}], [{"source": x, "target": "n"} for x in (41, 42, 43)])
    assert (shelves_of(ids_of(new)[:3]), new["unknown"]) == ([2] * 3, [])


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict shop 3", "hopline recommend"),
        ("top shop", "hopline recommend"),
        ("top shop --out top.csv", "hopline recommend"),
        ("predict shop --backtest --out b.csv", "answers no question"),
        ("labels shop --out l.csv", "no question"),
        ("compare shop", "no models to compare"),
        ("analyze shop", "no edge list to analyze. hopline train"),
        ("propagate shop", "no feature sets"),
        ("estimate shop", "no feature sets to store. Use train on it"),
        ("explain shop 3 --label x", "--item"),
        ("train shop --task links", "read for --task recommend"),
        ("train shop --memory 100MiB", "give --memory"),
        ("recommend shop", "--out FILE"),
    ],
)
def test_a_command_that_has_no_meaning_for_lists_says_so(
    shop, folder, capsys, monkeypatch, command, message
):
    monkeypatch.chdir(folder)
    assert main([*command.split(), "--store", "store"]) == 2
    assert message in capsys.readouterr().err


def test_the_command_line_prints_the_baselines_and_the_lists(tmp_path, monkeypatch, capsys):
    def printed(command):
        assert main(command.split()) == 0
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("p.csv", index=False)
    config = 'name = "m"\n[graph]\nedges = "p.csv"\n[model]\ntask = "recommend"\ntype = "sgc"\n'
    (tmp_path / "m.toml").write_text(f"{config}repeats_allowed = true\n")
    assert "160 sources, 160 items" in printed("ingest --config m.toml")
    result = printed("train --config m.toml")
    for words in ("Baseline on test, popular", "Baseline on test, own past", "The top tens cover"):
        assert words in result
    first = json.loads(printed("recommend m 3 --json"))["recommendations"][0]["items"][0]["id"]
    assert printed("recommend m 3 --count 1").splitlines()[1].split()[:3] == ["3", "1", first]
    assert "the popular list" in printed("recommend m nobody")
    assert f"Item {first} for 3" in printed("explain m 3")
    assert len(printed("similar m 3 --count 4").splitlines()) == 5
    assert len(printed("predict m --pairs p.csv").splitlines()) == len(TABLE) + 1
    assert "m" in printed("list")


def test_verify_finds_a_lost_array_and_gc_keeps_the_rest(session, store):
    session.run("m", edges=TABLE, nodes=catalogue(), task="recommend")
    before = session.recommend("m", "3", count=120)
    session.delete("graph", "m")
    session.gc()
    assert session.verify()["ok"]
    assert hopline.open(store.files.url("")).recommend("m", "3", count=120) == before
    store.files.remove(f"{store.model('m').manifest.data}/ranking/lists/scores")
    assert "lists/scores" in str(session.verify()["damage"])
