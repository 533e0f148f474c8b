import pytest
from playwright.sync_api import expect, sync_playwright

import hopline
from hopline.cli.demo import demo_tables
from hopline.cli.demo_purchases import purchase_tables
from hopline.cli.demo_warehouse import warehouse_tables
from tests.service.console.steps import installed, serve, write

WIDE, NARROW = {"width": 1200, "height": 800}, {"width": 360, "height": 740}


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """The demo's tables, and a store with its model."""
    folder = tmp_path_factory.mktemp("console")
    files = {name: write(folder / f"{name}.csv", rows) for name, rows in demo_tables().items()}
    session = hopline.open(folder / "hopline-store")
    session.run("demo", **files, hops=0)
    session.train("demo", model="sgc")
    return folder


@pytest.fixture(scope="session")
def shop(folder):
    """A folder of the server, with customers and their orders."""
    (own := folder / "small-shop").mkdir()
    for name, rows in warehouse_tables(200).items():
        if name in ("customers", "orders"):
            write(own / f"{name}.csv", rows)
    return own


@pytest.fixture(scope="session")
def purchases(folder):
    return write(folder / "purchases.csv", purchase_tables()["purchases"])


@pytest.fixture(scope="session")
def api(folder):
    with serve(folder) as server:
        yield server


@pytest.fixture(scope="module")
def own_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("own")


@pytest.fixture(scope="module")
def session(own_folder):
    """The Python API, on a store of the module's own."""
    return hopline.open(own_folder / "hopline-store")


@pytest.fixture(scope="module")
def idle(own_folder, session):
    """A server on that store, whose jobs stay queued."""
    with serve(own_folder, "--no-worker") as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    chromium = installed("CHROMIUM", "chromium", "google-chrome")
    expect.set_options(timeout=30_000)
    # No name resolves, so the pages are shown to work offline.
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[offline, "--disable-quic"])


@pytest.fixture
def page(browser):
    """A new tab. A script's error, an alert or a breach of the content policy fails the test."""
    faults = []

    def note_message(message):
        # The browser logs each 4xx answer, and tests provoke those.
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    with browser.new_context(viewport=WIDE, locale="en-GB", timezone_id="UTC") as context:
        tab = context.new_page()
        tab.on("console", note_message)
        tab.on("pageerror", faults.append)
        tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        yield tab
    assert faults == []


@pytest.fixture
def fits(page, request):
    """Checks that the view fits a wide and a narrow screen, and saves each in both themes."""

    def check(view):
        for name, size in {"narrow": NARROW, "wide": WIDE}.items():
            page.set_viewport_size(size)
            if folder := request.config.getoption("--screenshots"):
                for theme in ("dark", "light"):
                    page.emulate_media(color_scheme=theme)
                    page.screenshot(path=folder / f"{view}-{name}-{theme}.png", full_page=True)
            assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], view

    return check
