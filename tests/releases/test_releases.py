"""The two promises: what a release stored gives the same answers, and its docs' names exist."""

import json
import re
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

import hopline
from tests.releases.asking import FOLDER, STORE, ask, open_api, pinned_answers
from tests.releases.names import public_names
from tests.releases.shown import Docs

CHANGELOG = Path(__file__).parents[2] / "CHANGELOG.md"
# All that lies under these is held, whatever the docs show: keys there may be the user's own words.
DATA = {"predictions", "prediction", "probabilities", "logit", "bias", "metrics", "classes"}
DATA |= {"class_counts", "counts"}
COUNTS = {"id", "node", "nodes", "edges", "rows", "version", "versions", "graph_version", "flips"}
# Sentences for people, and the number of the store's format.
NEVER_HELD = {"warnings", "text", "detail", "finished", "stage", "message", "skipped", "format"}
# A command that runs now has its own times, and the gates of today's Hopline.
OF_THIS_RUN = {"created", "seconds", "checks"}


def held(answer, fields, skipped=NEVER_HELD):
    """The part of a pinned answer that is promised: its data, and the `fields` of its docs."""
    if isinstance(answer, list):
        return [held(part, fields, skipped) for part in answer]
    if not isinstance(answer, dict):
        return answer
    return {
        key: value if key in DATA else held(value, fields, skipped)
        for key, value in answer.items()
        if key not in skipped and (key in fields or key in DATA or key in COUNTS)
    }


def differences(then, now, where=""):
    """An answer may gain fields. All that it had must stay, and numbers within 1e-4."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key in sorted(then):
            yield from differences(then[key], now.get(key, "(absent)"), f"{where}.{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for place, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, f"{where}[{place}]")
    elif now != (pytest.approx(then, rel=1e-4, abs=1e-4) if isinstance(then, float) else then):
        yield f"{where} was {then!r}, and is {now!r}"


def move_fitted_rows(then, now):
    """0.1.0 and 0.2.0 measured newer tables on fitted rows too, and without the horizon's gaps. A
    split that loses or gains such rows is held only to its exact new size."""
    for split in [*then]:
        left_out = now[split].get("left_out", {}) if split in now else {}
        fitted = left_out.get("fitted", 0) if split in now else then[split]["nodes"]
        if lost := fitted + left_out.get("label_horizon", 0):
            then[split] = {"nodes": then[split]["nodes"] - lost}
        if fitted:
            then["train"] = {"nodes": then["train"]["nodes"] + fitted}
        if then[split] == {"nodes": 0}:
            del then[split]


def keep_only_sizes(metrics):
    """0.2.0 measured the model `as-of` at a later cutoff than that of its labels."""
    for split, figures in metrics.items():
        metrics[split] = {"nodes": figures["nodes"]}


def unannounced(gone, changelog, version):
    """Those that no upgrade step since `version` names, with `<!-- breaks: PATTERN -->`."""
    since = changelog[: changelog.index(f"\n## {version}")]
    steps = "".join(re.findall(r"^### Upgrading$(.*?)(?=^#|\Z)", since, re.MULTILINE | re.DOTALL))
    patterns = re.findall(r"<!-- breaks: (.+?) -->", steps)
    return [name for name in gone if not any(fnmatchcase(name, one) for one in patterns)]


def test_a_released_store_gives_the_answers_that_it_gave(release):
    session, found = hopline.open(STORE, workers=1), []
    fields = set((release / "fields.txt").read_text().splitlines())
    assert session.verify()["damage"] == []
    with open_api() as api:
        for question, then in pinned_answers(release):
            now = json.dumps(ask(question, session, api)).replace(str(Path.cwd()), FOLDER)
            runs_now = question[0] in ("apply", "update")
            promised = held(then, fields, NEVER_HELD | OF_THIS_RUN if runs_now else NEVER_HELD)
            assert promised, question
            if runs_now:
                metrics = promised["model"]["metrics"]
                move_fitted_rows(metrics, json.loads(now)["model"]["metrics"])
                if question[1] == ["as-of"]:
                    keep_only_sizes(metrics)
            found += differences(promised, json.loads(now), str(question[:2])[:60])
    assert not found, "\n".join(found[:30])
    session.gc()
    assert session.verify()["damage"] == []


def test_every_name_that_a_release_showed_still_exists(release):
    with open_api() as api:
        names = set(public_names(api.get("/openapi.json").json()))
    gone = [name for name in (release / "names.txt").read_text().splitlines() if name not in names]
    broken = unannounced(gone, CHANGELOG.read_text(), release.name)
    assert not broken, "\n".join(broken)


def test_a_changed_answer_is_noticed_and_an_added_field_is_not():
    then = {"label": "a", "scores": [0.5, 0.25]}
    assert not [*differences(then, {"label": "a", "scores": [0.50001, 0.25], "more": 1})]
    assert len([*differences(then, {"scores": [0.5, 0.26]})]) == 2


def test_data_and_documented_fields_are_held_and_nothing_else():
    kept = {"probabilities": {"yes": 0.5}, "nodes": 3, "task": "regression"}
    answer = {"model": kept | {"format": 2, "warnings": ["Few rows."], "inner": 1}}
    assert held(answer, {"model", "task", "format", "warnings"}) == {"model": kept}


def test_only_a_later_upgrade_step_excuses_a_break():
    changelog = (
        "\n## 2.0\n<!-- breaks: a -->\n### Upgrading\n- Do so. <!-- breaks: b* -->"
        "\n## 1.0\n### Upgrading\n- Do so. <!-- breaks: c -->"
    )
    assert unannounced(["a", "b1", "c"], changelog, "1.0") == ["a", "c"]


def test_only_names_in_the_docs_code_are_promised(tmp_path):
    (tmp_path / "README.md").write_text("Use `hopline run --hops 2`, and never --seed or train.")
    names = ["hopline run --hops", "hopline run --seed", "hopline train", "GET /v1/jobs"]
    assert [*filter(Docs(tmp_path).show_name, names)] == names[:1]
