"""Passwords and outages."""

import json

import pytest

from hopline import InputError
from hopline.cli.main import main
from hopline.errors import UnavailableError
from hopline.workers.tables.databases.addresses import on_server, without_password
from tests.databases import with_ring
from tests.servers import free_ports


@pytest.mark.parametrize(
    ("address", "shown", "secret"),
    [
        ("postgres://u:pw@h:5/d#s.t", "postgresql://u@h:5/d#s.t", "pw"),
        ("postgresql+psycopg2://u:p%40w@h/d", "postgresql://u@h/d", "p%40w"),
        ("postgresql://u:p@s/s#w?@h/d#t", "postgresql://u@h/d#t", "p%40s%2Fs%23w%3F"),
        ("postgresql://u:pw@h/d#a@b", "postgresql://u@h/d#a@b", "pw"),
        ("postgresql://u:12/a@h/d#t", "postgresql://u@h/d#t", "12%2Fa"),
        ("postgresql://u:pw@h/d?user=a@b&host=/c", "postgresql://u@h/d?user=a@b&host=/c", "pw"),
        ("postgresql://h:5/d?user=a@b&host=/c", "postgresql://h:5/d?user=a@b&host=/c", None),
        ("postgresql://u:pw@h#t", "postgresql://u@h#t", "pw"),
        ("postgresql://h/d?password=pw&user=u#t", "postgresql://h/d?user=u#t", "pw"),
        ("postgresql://u@h:5/d#a@b", "postgresql://u@h:5/d#a@b", None),
        ("postgresql://u@[::1]:5/d#t", "postgresql://u@[::1]:5/d#t", None),
    ],
)
def test_a_password_is_taken_out_of_an_address(address, shown, secret):
    assert without_password(address) == shown
    assert on_server(address).database.secrets == ((f"password={secret}",) if secret else ())
    assert "password" not in repr(on_server(address))


@pytest.mark.parametrize(
    "arguments",
    [
        ["update", "m", "--rows", "{}"],
        ["ingest", "g", "{}"],
        ["ingest", "g", "--dataset", "{}"],
        ["ingest", "g", "--edges", "{}\t"],
        ["ingest", "{}", "--edges", "e.csv"],
        ["ingest", "g", "--config", "{}"],
    ],
)
def test_a_slip_on_the_command_line_shows_no_password(arguments, capsys, tmp_path):
    address = "postgresql://u:hunter2@127.0.0.1/d#t"
    with pytest.raises(SystemExit) as ended:
        raise SystemExit(main([*(a.format(address) for a in arguments), "--store", str(tmp_path)]))
    shown = "".join(capsys.readouterr())
    assert ended.value.code == 2 and "127.0.0.1" in shown and "hunter2" not in shown


def test_an_exception_holds_no_password_for_a_logger_to_find(session):
    with pytest.raises(InputError) as raised:
        session.update("m", rows="postgresql://u:hunter2@127.0.0.1/d#t")
    assert "u:***@127.0.0.1" in repr(raised.value)


@pytest.mark.cluster
def test_a_password_in_an_address_works_and_is_kept_nowhere(server, postgres, session, tmp_path):
    tables = with_ring(server)
    server.run("CREATE VIEW bad AS SELECT 'n1' AS source, 'nobody' AS target")
    results = [
        session.init(server.address, "nodes"),
        session.run("m", **tables, workers=1),
        session.apply("m", **tables),
        session.update("m", edges=tables["edges"]),
        session.predict("m", out=server.table("scores")),
    ]
    with pytest.raises(InputError, match="#bad, row 1") as refused:
        session.update("m", edges=server.table("bad"))
    assert postgres.password not in json.dumps([results, refused.value.args], default=str)
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert without_password(tables["edges"]).encode() in stored
    assert postgres.password.encode() not in stored


@pytest.mark.cluster
def test_a_password_comes_from_the_environment(server, postgres, session, tmp_path, monkeypatch):
    edges = without_password(with_ring(server)["edges"])
    monkeypatch.delenv("PGPASSWORD", raising=False)
    monkeypatch.setenv("PGPASSFILE", str(file := tmp_path / "pgpass"))
    for refused in (edges, edges.replace("hopline@", "hopline:wrong-one@")):
        with pytest.raises(InputError, match="PGPASSWORD") as error:
            session.ingest("g", edges=refused)
        assert "wrong-one" not in error.value.args[0]
    file.write_text(f"*:*:*:hopline:{postgres.password}\n")
    file.chmod(0o600)
    assert session.ingest("g", edges=edges)["graph"]["edges"] == 40
    file.unlink()
    monkeypatch.setenv("PGPASSWORD", postgres.password)
    assert session.ingest("g", edges=edges)["graph"]["edges"] == 40


@pytest.mark.cluster
def test_a_lost_connection_is_an_outage_and_a_bad_view_is_not(server, session):
    rows = "AS source, i AS target FROM generate_series(1, 400000) i"
    cut = "CASE WHEN i = 300000 THEN pg_terminate_backend(pg_backend_pid())::int ELSE 0 END"
    server.run(f"CREATE VIEW cut AS SELECT {cut} {rows}")
    server.run(f"CREATE VIEW bad AS SELECT 1 / (i - 300000) {rows}")
    with pytest.raises(UnavailableError):
        session.ingest("g", edges=server.table("cut"))
    with pytest.raises(InputError, match="division by zero"):
        session.ingest("g", edges=server.table("bad"))
    assert not session.list()["graphs"]


def test_a_server_that_is_down_is_an_outage(session):
    with pytest.raises(UnavailableError, match="is unavailable"):
        session.ingest("g", edges=f"postgresql://u@127.0.0.1:{free_ports(1)[0]}/d#t")
