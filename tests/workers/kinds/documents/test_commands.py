"""Documents through the command line and through a server, and a public data set."""

import pandas as pd

from hopline.cli.main import main
from tests.servers import Api
from tests.texts import topic_table


def test_the_commands_speak_of_words(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    topic_table().to_csv("news.csv", index=False)
    assert main(["run", "news", "--documents", "news.csv"]) == 0
    printed = capsys.readouterr().out
    assert "distinct; the longest document has 39" in printed
    assert "(chosen on val)" in printed and "stop words" in printed
    assert main(["explain", "news", "d1"]) == 0
    assert "money1" in capsys.readouterr().out
    assert main(["analyze", "news"]) == 2


def test_new_documents_without_known_words_are_held_back(session):
    table = topic_table()
    session.run("news", documents=table, model="linear", l2=0.01, workers=1)
    day = table[:12].assign(id=[f"new{row}" for row in range(12)], label=None)

    def faults(text):
        result = session.apply("news", documents=pd.concat([table, day.assign(text=text)]))
        return {one["name"]: one["detail"] for one in result["checks"] if not one["passed"]}

    assert faults("") == {"broken": "text is empty in all 12 new rows; it was in none before."}
    assert "has not seen in all 12 new rows" in faults("[object Object]")["broken"]
    assert faults(["", *day["text"][1:] + " novel"]) == {}


def test_an_upload_becomes_a_model_that_scores_explains_and_is_compared(tmp_path):
    with Api(tmp_path) as api:
        text = topic_table().to_json(orient="records", lines=True)
        upload = api.http.post("/v1/uploads", params={"filename": "news.jsonl"}, content=text)
        graph = {"documents": upload.json()["address"]}
        api.finish(api.submit({"kind": "run", "name": "news", "graph": graph}))
        job = api.finish(api.submit({"kind": "compare", "name": "news"}))
        compared = {one["type"]: one["metrics"] for one in job["result"]["models"]}
        assert min(compared[name]["test"]["accuracy"] for name in ("linear", "sgc")) > 0.9

        def ask(route, body=None):
            return api.http.request(
                "POST" if body else "GET", f"/v1/models/news/{route}", json=body
            )

        assert ask("predictions?node=d2").json()["predictions"][0]["label"] == "sport"
        assert ask("explanation?node=d2").json()["features"][0]["feature"].startswith("sport")
        scored = ask("score", {"nodes": [{"id": "new", "text": "Food1, food2."}]})
        assert scored.json()["predictions"][0]["label"] == "food"
        assert 400 <= api.http.get("/v1/graphs/news/features?node=d2").status_code < 500


def test_movie_reviews_come_within_half_a_point_of_the_paper(session, data):
    model = session.run("mr", documents=data / "text" / "mr.parquet")["model"]
    assert model["metrics"]["test"]["accuracy"] >= 0.754
