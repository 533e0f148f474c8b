"""`POST /v1/configs` reads what a job may read, and gives a job's body."""

import pytest

USERS, VISITS = "id,label\na,p\nb,q\n", "user,at\na,2024-01-01\nb,2024-01-02\n"


@pytest.fixture
def shop(root):
    (folder := root / "shop").mkdir()
    (folder / "users.csv").write_text(USERS)
    (folder / "visits.csv").write_text(VISITS)
    return folder


def test_a_folders_config_is_the_body_of_a_job(client, shop):
    config = client.post("/v1/configs", json={"folder": "shop", "predict": "users"}).json()[
        "config"
    ]
    visits = {"path": "shop/visits.csv", "time_column": "at", "links": {"user": "users"}}
    assert config["graph"]["tables"]["visits"] == visits
    assert client.post("/v1/jobs", json=config | {"kind": "run", "name": "m"}).status_code == 202


def test_uploads_are_tables_by_the_names_of_their_files(client):
    uploads = [
        client.post("/v1/uploads", params={"filename": name}, content=text).json()["address"]
        for name, text in [("users.csv", USERS), ("web visits.csv", VISITS)]
    ]
    graph = client.post("/v1/configs", json={"uploads": uploads}).json()["config"]["graph"]
    assert (graph["predict"], graph["tables"]["web visits"]["path"]) == ("users", uploads[1])


def test_tables_may_be_named_and_asked_about_despite_a_label(client, shop):
    (shop / "week 2.csv").write_text("user,at,price\na,2024-01-01,1.5\nb,2024-01-02,2.5\n")
    body = {"uploads": {"users": "shop/users.csv", "my orders": "shop/week 2.csv"}, "ask": True}
    found = client.post("/v1/configs", json=body).json()
    assert found["events"] == [
        {"entity": "users", "path": '"my orders"', "table": "my orders", "amounts": ["price"]}
    ]
    assert found["questions"][0]["target"] == 'count("my orders") = 0'


def test_the_sources_are_listed_without_a_password(connect):
    client = connect(source_database=["postgresql://me:secret@127.0.0.1/shop?sslmode=require"])
    listed = {"folders": True, "databases": ["postgresql://me@127.0.0.1/shop"]}
    assert client.get("/v1/configs/sources").json() == listed


def test_nothing_outside_the_data_root_is_read(client, shop, tmp_path, refusal):
    (private := tmp_path / "private.csv").write_text("id,hidden_column\na,1\n")
    for body in ({"folder": ".."}, {"folder": str(tmp_path)}, {"uploads": [str(private)]}):
        assert "may not read" in refusal(client.post("/v1/configs", json=body), 403)
    (shop / "linked.csv").symlink_to(private)
    (shop / "parts").mkdir()
    (shop / "parts/0.csv").symlink_to(private)
    response = client.post("/v1/configs", json={"folder": "shop"})
    assert [table["name"] for table in response.json()["tables"]] == ["users", "visits"]
    assert "hidden_column" not in response.text


def test_it_takes_a_folder_or_uploads(client, refusal):
    assert "either a folder" in refusal(client.post("/v1/configs", json={}), 422)
    assert "no file" in refusal(client.post("/v1/configs", json={"folder": "nope"}), 422)


def test_a_bad_table_is_called_by_its_own_name_and_no_path_of_the_server(client, shop, tmp_path):
    bad = b"id,x\n1,\xff\xfe\n"
    address = client.post("/v1/uploads?filename=订单.csv", content=bad).json()["address"]
    refused = client.post("/v1/configs", json={"uploads": [address]}).json()
    assert refused["detail"].startswith("订单.csv is not UTF-8")
    assert refused["fields"] == ["uploads", "encoding"]
    (shop / "orders.csv").write_bytes(bad)
    found = client.post("/v1/configs", json={"folder": "shop"}).text
    assert "shop/orders.csv is not UTF-8" in found
    assert str(tmp_path) not in found
