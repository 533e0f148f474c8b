import json

import pytest

from hopline.cli.main import main
from hopline.errors import InputError

CONFIG = """\ufeffname = "shop"
live = true

[graph]
edges = "data/edges-*.csv"
nodes = ["data/nodes.csv"]
ignore_column = ["x"]

[propagation]
hops = 1

[model]
type = "sgc"
"""


@pytest.fixture
def config(tmp_path):
    (data := tmp_path / "job [1]" / "data").mkdir(parents=True)
    rows = "".join(f"n{n},{n % 2},{n % 2},{n}\n" for n in range(20))
    (data / "nodes.csv").write_text("id,label,x,y\n" + rows)
    (data / "edges-1.csv").write_text("source,target\nn0,n2\n")
    (data / "edges-2.csv").write_text("source,target\nn1,n3\n")
    (path := data.parent / "hopline.toml").write_text(CONFIG)
    return path


@pytest.fixture
def cli(tmp_path, capsys):
    def run(*arguments):
        try:
            status = main([*map(str, arguments), "--json", "--store", str(tmp_path / "store")])
        except SystemExit as stop:
            status = stop.code
        return status, json.loads(capsys.readouterr().out)

    return run


def features(result):
    return [one["name"] for one in result["graph"]["report"]["columns"] if one["role"] == "feature"]


def test_each_command_takes_its_sections_and_a_flag_replaces_a_list(config, cli, session):
    status, result = cli("ingest", "--config", config)
    assert (status, result["graph"]["name"], result["graph"]["edges"]) == (0, "shop", 2)
    assert features(result) == ["y"]
    assert features(cli("ingest", "other", "--config", config, "--ignore-column", "y")[1]) == ["x"]
    keys = [
        session.propagate("shop", **options)["features"]["key"]
        for options in ({"config": config}, {"hops": 1}, {"config": config, "hops": 2})
    ]
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("[model]\nepohcs = 3", r"'epohcs' in \[model\].*epochs"),
        ("hops = 3", r"below \[propagation\]"),
        ("[model]\nmodel = 'sgc'", r"as type, below \[model\]"),
        ("[grpah]", "Did you mean graph"),
        ("memory = '1GiB'", "--memory"),
        ("model = 'sgc'", "is a section"),
        ("[graph", "not TOML"),
        ("a = " + "[" * 5000, "not TOML"),
        ("#" * (1 << 21), "past the limit"),
        ("[graph]\nedges = 3", "edges"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_config_is_refused_even_in_a_section_that_is_not_used(config, session, text, fault):
    config.write_text(text)
    with pytest.raises(InputError, match=fault):
        session.ingest("shop", config=config)


def test_edges_repeat_and_other_inputs_do_not(config, cli):
    first, second = sorted(config.parent.glob("data/edges-*"))
    assert cli("ingest", "g", "--edges", first, "--edges", second)[1]["graph"]["edges"] == 2
    for flag in ("--dataset", "--documents", "--config"):
        status, result = cli("ingest", "g", flag, first, flag, second)
        assert (status, f"{flag} can be given only once" in result["error"]) == (2, True)


@pytest.mark.parametrize("words", [["list", "--nope"], ["nope"], ["live"], ["train"]])
def test_a_mistake_in_the_flags_is_one_json_object(cli, words):
    status, result = cli(*words)
    assert (status, [*result]) == (2, ["error"])
