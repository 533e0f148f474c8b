"""`top` and the export, through the command line's API, the routes and the client."""

import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import hopline
from hopline.cli.main import main
from hopline.errors import InputError, NotFoundError
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.models.model import ModelDraft
from tests.samples import publish_model

NODES = 1000


@pytest.fixture
def chances(store):
    """The model "m" has four blocks of predictions, with many ties."""
    values = np.random.default_rng(0).integers(50, size=NODES).astype(np.float32) / 50
    rows = np.pad(np.stack([1 - values, values], 1), ((0, 24), (0, 0)))
    with store.draft() as data:
        ids = ["=1+1", *(f"n{row}" for row in range(1, NODES))]
        IdIndex.build(pa.array(ids))[0].save(store.files, data)
        predictions = ModelDraft(store.files, data).create_predictions(NODES, 2, 256)
        for block in range(4):
            predictions.write_chunk((block, 0), rows[256 * block : 256 * (block + 1)])
    first = publish_model(store).manifest
    store.publish_model(first.model_copy(update={"data": data, "nodes": NODES}))
    return pd.Series(values, ids)


@pytest.fixture
def remote(client):
    with hopline.Client("http://localhost:8000") as opened:
        opened._connection._http.close()
        opened._connection._http = client
        yield opened


def listed(answer):
    return [record["node"] for record in answer["predictions"]]


@pytest.mark.parametrize("count", [1, 7, 300, 5000])
def test_top_is_a_stable_sort_of_all_predictions(session, chances, count):
    for label, values in {None: chances, "no": 1 - chances}.items():
        answer = session.top("m", count=count, label=label)
        assert listed(answer) == [*(-values).sort_values(kind="stable").index[:count]]
        assert answer["label"] == (label or "yes")


def test_every_way_of_asking_gives_the_same_list(session, client, remote, chances, capsys, store):
    wanted = session.top("m", count=20)
    assert client.get("/v1/models/m/top?count=20").json() == wanted == remote.top("m", count=20)
    assert [*remote.top("m", count=20, frame=True)["node"]] == listed(wanted)
    command = ["top", "m", "--count", "20", "--store", store.files.url("")]
    assert main([*command, "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == wanted
    assert main(command) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].split("  ")[-1] == "probability of yes"
    assert [line.split()[0] for line in lines[1:]] == listed(wanted)
    assert remote.top("m", version=1)["version"] == 1


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_downloads_are_the_files_that_the_commands_write(
    session, client, remote, chances, tmp_path, format
):
    local, fetched = tmp_path / f"local.{format}", tmp_path / f"fetched.{format}"
    session.predict("m", out=local)
    assert remote.export("m", fetched)["version"] == 2
    assert fetched.read_bytes() == local.read_bytes()
    read = getattr(pd, f"read_{format}")
    assert read(fetched)["id"][0] == {"csv": "'=1+1", "parquet": "=1+1"}[format]
    assert np.allclose(read(fetched)["probability_yes"], chances)

    assert session.top("m", count=600, out=local)["out"]["rows"] == 600
    response = client.get(f"/v1/models/m/top?count=600&format={format}")
    assert response.content == local.read_bytes()
    assert f'filename="m-v2-top.{format}"' in response.headers["content-disposition"]
    assert read(io.BytesIO(response.content))["probability_yes"].is_monotonic_decreasing


def test_a_refused_download_leaves_the_earlier_file(remote, chances, tmp_path):
    (target := tmp_path / "all.csv").write_text("earlier")
    with pytest.raises(NotFoundError):
        remote.export("m", target, version=9)
    with pytest.raises(InputError, match=r"\.parquet or \.csv"):
        remote.export("m", tmp_path / "all.xlsx")
    assert target.read_text() == "earlier"


def test_damage_is_a_refusal_and_not_a_short_file(client, store, chances, refusal):
    store.files.remove(store.model("m").predictions().chunk_key((3, 0)))
    assert "predictions" in refusal(client.get("/v1/models/m/export"), 500)


def test_what_cannot_be_ranked_is_refused(connect, store, chances, refusal):
    client = connect(max_batch=200)
    assert "no label 'maybe'" in refusal(client.get("/v1/models/m/top?label=maybe"), 422)
    assert "--max-batch" in refusal(client.get("/v1/models/m/top?count=201"), 422)
    assert "count" in refusal(client.get("/v1/models/m/top?count=0"), 422)
    assert "format" in refusal(client.get("/v1/models/m/export?format=xlsx"), 422)
    publish_model(store, "tags", task="multilabel", threshold=0.5)
    assert "Give `label`" in refusal(client.get("/v1/models/tags/top"), 422)
