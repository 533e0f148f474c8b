from prometheus_client.parser import text_string_to_metric_families

from tests import feeds


def test_a_held_back_version_shows_in_its_diff_its_summary_and_the_metrics(
    client, session, refusal
):
    tables = feeds.first_day(150)
    session.run("m", **tables, l2=0.01)
    assert "no version before 1" in refusal(client.get("/v1/models/m/diff"), 422)
    session.apply("m", **feeds.broken(tables)["cents"][0], max_drift=0.25, max_shrink=0.1)

    assert client.get("/v1/models/m/diff").json() == session.diff("m")
    assert client.get("/v1/models/m/diff?old=2&new=1").json()["old"] == 2
    refusal(client.get("/v1/models/m/diff?old=9"), 404)
    versions = client.get("/v1/models/m").json()["versions"]
    assert [version["held_back"] for version in versions] == [False, True]

    def gauges():
        families = text_string_to_metric_families(client.get("/metrics").text)
        return {
            (sample.name.removeprefix("hopline_model_"), sample.labels.get("check")): sample.value
            for family in families
            for sample in family.samples
            if sample.labels.get("model") == "m"
        }

    found = gauges()
    assert 0 < found.pop(("live_age_seconds", None)) < 3600
    assert found == {
        ("live_version", None): 1,
        ("held_back", None): 1,
        ("check_failed", "max_drift"): 1,
        ("check_failed", "max_shrink"): 0,
        **{("check_failed", name): 1 for name in ("broken", "flips", "worse")},
        ("check_failed", "task"): 0,
    }
    session.live("m", 2)
    assert gauges()["check_failed", "max_drift"] == 0
