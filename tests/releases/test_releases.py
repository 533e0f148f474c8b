"""The two promises: what a release stored gives the same answers, and its names still exist."""

import json
from pathlib import Path

import pytest

import hopline
from tests.releases.asking import FOLDER, STORE, ask, open_api
from tests.releases.names import public_names

# In the result of a command that runs now: times, and sentences for people.
MAY_DIFFER = {"created", "seconds", "warnings"}


def differences(then, now, skipped=(), where=""):
    """An answer may gain fields. All that it had must stay, and numbers within 1e-4."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key in sorted(then.keys() - skipped):
            yield from differences(then[key], now.get(key, "(absent)"), skipped, f"{where}.{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for place, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, skipped, f"{where}[{place}]")
    elif now != (pytest.approx(then, rel=1e-4, abs=1e-4) if isinstance(then, float) else then):
        yield f"{where} was {then!r}, and is {now!r}"


def test_a_released_store_gives_the_answers_that_it_gave(release):
    session, found = hopline.open(STORE), []
    assert session.verify()["damage"] == []
    with open_api() as api:
        for line in (release / "answers.jsonl").read_text().splitlines():
            question, then = json.loads(line)
            now = json.dumps(ask(question, session, api)).replace(str(Path.cwd()), FOLDER)
            skipped = MAY_DIFFER if question[0] == "apply" else ()
            found += differences(then, json.loads(now), skipped, str(question[:2])[:60])
    assert not found, "\n".join(found[:30])
    session.gc()
    assert session.verify()["damage"] == []


def test_every_released_name_still_exists(release):
    with open_api() as api:
        names = set(public_names(api.get("/openapi.json").json()))
    gone = [name for name in (release / "names.txt").read_text().splitlines() if name not in names]
    assert not gone, "\n".join(gone)


def test_a_changed_answer_is_noticed_and_an_added_field_is_not():
    then = {"label": "a", "scores": [0.5, 0.25]}
    assert not [*differences(then, {"label": "a", "scores": [0.50001, 0.25], "more": 1})]
    assert len([*differences(then, {"scores": [0.5, 0.26]})]) == 2
