"""What holds of the console's files without a browser."""

import re
from graphlib import TopologicalSorter

import pytest

from hopline.service.http.access import Tokens
from tests.conftest import ROOT

STATIC = ROOT / "service/console/static"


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
        names = set(re.findall(r'"(?:static|\.)/([\w.-]+)"', response.text))
        waiting += [f"/static/{name}" for name in names - seen]
        seen |= names
    assert seen == {file.name for file in STATIC.iterdir()} - {"index.html", "docs.html"}
    assert client.get("/static/dom.js").headers["Content-Type"].startswith("text/javascript")


def test_no_module_imports_itself_through_others():
    imports = {
        file.name: re.findall(r'"\./([\w.-]+\.js)"', file.read_text())
        for file in STATIC.glob("*.js")
    }
    order = [*TopologicalSorter(imports).static_order()]  # a cycle raises, and is named
    assert order.index("dom.js") < order.index("console.js")


@pytest.mark.parametrize("path", ["nothing.js", "%2e%2e/__init__.py", "%00", "x" * 5000, ""])
def test_nothing_else_is_served(client, path, refusal):
    refusal(client.get(f"/static/{path}"), 404)
