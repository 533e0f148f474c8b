"""What holds of the console's files without a browser."""

import re
from graphlib import TopologicalSorter
from urllib.parse import urljoin

import pytest

from hopline.service.http.access import Tokens
from tests.conftest import ROOT

STATIC = ROOT / "service/console/static"
ADDRESS = r'"((?:static|\.\.?)/[\w./-]+)"'


@pytest.mark.parametrize("path", ["/", "/docs", "/static/index.html"])
def test_a_page_needs_no_token_and_comes_with_a_strict_policy(connect, path):
    response = connect(Tokens(b"full-token")).get(path)
    assert response.status_code == 200
    policy = response.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert set(re.findall(r"'[^']*'|\S*[:*]\S*", policy)) == {"'none'", "'self'", "'script'"}


def test_all_that_the_pages_load_is_served_from_here(client):
    waiting, seen = ["/", "/docs"], set()
    while waiting:
        response = client.get(path := waiting.pop())
        assert response.status_code == 200, path
        assert not re.search(r"https?://(?!www\.w3\.org/2000/svg)", response.text), path
        named = {urljoin(path, name) for name in re.findall(ADDRESS, response.text)}
        waiting += named - seen
        seen |= named
    files = {f"/static/{file.relative_to(STATIC)}" for file in STATIC.rglob("*.*")}
    assert seen == files - {"/static/index.html", "/static/docs.html"}
    assert client.get("/static/console.js").headers["Content-Type"].startswith("text/javascript")


def test_no_module_imports_itself_through_others():
    imports = {
        file: [(file.parent / name).resolve() for name in re.findall(ADDRESS, file.read_text())]
        for file in STATIC.resolve().rglob("*.js")
    }
    order = [*TopologicalSorter(imports).static_order()]  # a cycle raises, and is named
    assert order[-1].name in ("console.js", "reference.js")
    for file, imported in imports.items():
        assert file.parent.name != "base" or {one.parent for one in imported} <= {file.parent}


@pytest.mark.parametrize("path", ["nothing.js", "%2e%2e/__init__.py", "%00", "x" * 5000, ""])
def test_nothing_else_is_served(client, path, refusal):
    refusal(client.get(f"/static/{path}"), 404)
