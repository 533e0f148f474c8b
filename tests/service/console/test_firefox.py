"""A short pass in Firefox. Playwright drives only its own build of it, so this uses Marionette."""

import pytest
from marionette_driver import By, Wait
from marionette_driver.errors import NoSuchElementException, StaleElementException
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

from tests.servers import free_ports
from tests.service.console.steps import QUICK, RANKING, TOKEN, form, installed

pytestmark = pytest.mark.browser


class Tab:
    """Each step waits for what it names."""

    def __init__(self, driver):
        self.driver = driver

    def find(self, path):
        def shown(driver):
            return next((n for n in driver.find_elements(By.XPATH, path) if n.is_displayed()), None)

        passing = (NoSuchElementException, StaleElementException)
        return Wait(self.driver, 300, ignored_exceptions=passing).until(shown, message=path)

    def press(self, name):
        self.find(f'//*[self::a or self::button or self::label][.="{name}"]').click()

    def field(self, label):
        return self.find(f'//*[@id=//label[.="{label}"]/@for]')


@pytest.fixture(scope="module")
def tab(tmp_path_factory, api):
    """It has been given the token."""
    tmp_path = tmp_path_factory.mktemp("firefox")
    driver = Marionette(
        bin=installed("FIREFOX", "firefox-esr", "firefox"),
        port=free_ports(1)[0],
        headless=True,
        workspace=str(tmp_path),
        gecko_log=str(tmp_path / "firefox.log"),
        startup_timeout=300,
        prefs={"network.dns.disabled": True, "network.proxy.type": 0},  # no name resolves
    )
    try:
        driver.start_session()
        driver.navigate(api.url)
        (tab := Tab(driver)).field("Token").send_keys(TOKEN + Keys.ENTER)
        tab.find('//h1[.="Models"]')
        yield tab
    finally:
        driver.cleanup()


def test_a_working_day(tab, api, folder, request):
    """Upload and train, explain, train again without going live, promote that, and roll back."""
    tab.driver.navigate(f"{api.url}/#/new")
    tab.field("Name").send_keys("fox")
    tab.field("Edge table").send_keys(str(folder / "edges.csv"))
    tab.field("Node table").send_keys(str(folder / "nodes.csv"))
    tab.field("Hops").send_keys("1")
    tab.press("Start the job")
    tab.press("Open the model")
    tab.press("Train")
    assert tab.field("Hops").get_property("value") == "1"
    tab.press("Store it, and decide later")
    tab.press("Start the job")
    tab.press("Open the model")

    tab.field("Id").send_keys("u1" + Keys.ENTER)
    [record] = api.http.get("/v1/models/fox/predictions?node=u1&version=2").json()["predictions"]
    tab.find(f'//h3[.="Why {record["label"]}, by node"]')
    tab.find('//p[.="Version 2 not live"]')
    tab.find('//button[@aria-label="Make live: version 2"]').click()
    tab.find('//p[.="Version 2 live"]')
    api.http.put("/v1/models/fox/live", json={"version": 1})
    tab.find('//p[.="Version 1 live"]')
    tab.press("F1")
    tab.find('//th[@aria-sort="ascending"]')
    tab.find("//figure")
    if saved := request.config.getoption("--screenshots"):
        (saved / "firefox.png").write_bytes(tab.driver.screenshot(format="binary"))


def test_a_question(tab, api, shop):
    tab.driver.navigate(f"{api.url}/#/{form('ask', QUICK)}")
    tab.find('//h1[.="Ask a question"]')
    tab.field("Name").send_keys("fox-question")
    tab.field("Table files").send_keys("\n".join(map(str, shop.iterdir())))
    tab.press("Suggest ids, links and times")
    tab.find('//p[contains(., "predict whether there will be no orders in the next 30 days")]')
    tab.press("Show the examples")
    tab.find('//th[.="Share true"]')
    tab.press("Train the model")
    tab.press("Open the model")
    tab.press("Backtest")
    tab.find('//th[.="Last period"]')
    tab.press("Today's list")
    [first] = api.http.get("/v1/models/fox-question/top?count=1").json()["predictions"]
    tab.press(first["node"])
    tab.find('//h3[.="Why true, by feature"]')


def test_recommendations(tab, api, purchases):
    body = {"kind": "run", "name": "fox-lists", "graph": {"edges": purchases.name}} | RANKING
    api.result(api.submit(body))
    tab.driver.navigate(f"{api.url}/#/models/fox-lists?node=u7")
    [found] = api.http.get("/v1/models/fox-lists/recommendations?node=u7").json()["recommendations"]
    item = found["items"][0]["id"]
    tab.find(f'//button[@aria-label="Why {item}"]').click()
    tab.find(f'//h3[.="Why {item}, at rank 1"]')
    tab.press(item)
    tab.find(f'//h3[.="Like {item}"]')
