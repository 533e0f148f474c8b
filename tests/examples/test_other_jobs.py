"""Places, relations and unseen classes. `make test-examples` runs these in examples/.venv."""

import os
import re
import shlex
import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest

from tests.conftest import ROOT

pytestmark = pytest.mark.examples


@pytest.fixture
def example(monkeypatch):
    """Imports late, since the default suite collects this file without the examples' packages."""
    monkeypatch.syspath_prepend(ROOT / "examples")
    return import_module


def run(script, *arguments, folder):
    command = [sys.executable, ROOT / "examples" / f"{script}.py", *arguments]
    paths = {"PYTHONPATH": os.fspath(ROOT)}
    return subprocess.run(
        command, cwd=folder, env=os.environ | paths, capture_output=True, text=True
    )


def quick(script, folder):
    """The figures that the documented command prints with --quick: no graph's, and the graph's."""
    page = (ROOT / "examples" / "README.md").read_text()
    (arguments,) = re.findall(
        rf"^    examples/.venv/bin/python examples/{script}.py(.*)", page, re.M
    )
    done = run(script, *shlex.split(arguments), "--quick", folder=folder)
    assert done.returncode == 0, done.stderr
    rows = re.findall(r"^\| (?:No graph|Graph, hops=\d) \|(.*)\|$", done.stdout, re.M)
    return np.float64([row.split("|") for row in rows])


@pytest.fixture
def folder(tmp_path, data):
    (tmp_path / "data").symlink_to(data)
    return tmp_path


def test_routes_place_airports_better_than_names_alone(folder):
    alone, graph = quick("geolocation", folder)
    assert graph[0] < alone[0] / 2


def test_trees_name_relations_better_than_words_alone(folder):
    alone, graph = quick("relations", folder)
    assert graph[0] > alone[0] > 40


def test_the_hierarchy_predicts_rows_that_load_in_place_of_the_resnets(tmp_path, example):
    alone, graph = quick("zero_shot", tmp_path)
    assert graph[2] > alone[2] > 25

    zero_shot, torch = example("zero_shot"), example("torch")
    _, weight, bias = zero_shot.read_resnet(zero_shot.SMALL_RESNET)
    layer = torch.nn.Linear(*weight.shape[::-1]).requires_grad_(False)
    layer.load_state_dict(example("safetensors.torch").load_file(tmp_path / "fc.safetensors"))
    saved = layer.weight.numpy()
    held_out = (saved != weight).any(axis=1)
    assert held_out.sum() == 200
    np.testing.assert_array_equal(layer.bias.numpy()[~held_out], bias[~held_out])
    # The file gives the figure that was printed.
    centre = weight[~held_out].mean(axis=0)
    places = zero_shot.ranks(saved[held_out] - centre, weight[held_out] - centre)
    assert 100 * np.mean(places <= 10) == pytest.approx(graph[2], abs=0.5)


def test_the_saved_layer_owes_nothing_to_the_held_out_rows(example):
    layer_with, rng = example("zero_shot").layer_with, np.random.default_rng(0)
    (predicted, weight), bias = rng.normal(size=(2, 12, 5)), rng.normal(size=12)
    held_out = np.arange(12) % 3 == 0
    before = layer_with(predicted, held_out, weight, bias)
    weight[held_out] = bias[held_out] = np.nan
    for name, values in layer_with(predicted, held_out, weight, bias).items():
        assert np.isfinite(values).all()
        np.testing.assert_array_equal(values, before[name])


def test_ranks_are_those_of_a_cosine_search(example):
    predicted, true = np.random.default_rng(0).normal(size=(2, 40, 6))
    search = example("sklearn.neighbors").NearestNeighbors(n_neighbors=40, metric="cosine")
    nearest = search.fit(true).kneighbors(predicted, return_distance=False)
    expected = (nearest == np.arange(40)[:, None]).argmax(axis=1) + 1
    np.testing.assert_array_equal(example("zero_shot").ranks(predicted, true), expected)


def test_every_synset_leads_up_to_entity(example):
    zero_shot = example("zero_shot")
    names, edges = zero_shot.read_hierarchy(zero_shot.WORDNET, ["n01443537", "n04254680"])
    assert list(names[:2]) == ["goldfish, Carassius auratus", "soccer ball"]
    assert list(names.drop(edges.source)) == ["entity"]


def test_regions_are_small_and_hidden_positions_move_no_border(example):
    cut_map, rng = example("geolocation").cut_map, np.random.default_rng(0)
    points, known = rng.normal(size=(500, 2)), rng.random(500) < 0.6
    regions = cut_map(points, known, 8)
    sizes = np.bincount(regions[known], minlength=regions.max() + 1)
    assert 4 <= sizes.min() <= sizes.max() <= 8
    points[~known] += 100
    np.testing.assert_array_equal(cut_map(points, known, 8)[known], regions[known])


def test_distances_are_scikit_learns(example):
    a, b = np.random.default_rng(0).uniform([-90, -180], [90, 180], (2, 50, 2))
    angles = example("sklearn.metrics.pairwise").haversine_distances(np.radians(a), np.radians(b))
    np.testing.assert_allclose(example("geolocation").distance_km(a, b), 6371 * angles.diagonal())


def test_macro_f1_counts_direction_and_leaves_other_out(example):
    series = example("pandas").Series
    true = series(["A(e1,e2)", "A(e2,e1)", "A(e1,e2)", "B(e1,e2)", "Other", "Other"])
    predicted = series(["A(e1,e2)", "A(e1,e2)", "Other", "B(e1,e2)", "B(e2,e1)", "Other"])
    # A has precision 1/2 and recall 1/3. B has 1/2 and 1.
    assert example("relations").macro_f1(true, predicted) == pytest.approx((2 / 5 + 2 / 3) / 2)


def test_a_sentence_is_one_tree_with_its_nouns_marked(example):
    texts = ["The <e1>wine bottle</e1> fell into a <e2>box</e2>.", "<e1>Fire</e1> <e2>smoke</e2>"]
    sentences = example("pandas").DataFrame({"id": ["a", "b"], "text": texts})
    words, edges = example("relations").parse(sentences)
    marked = words.groupby(["sentence", "part"]).word.agg(" ".join)
    assert list(marked) == ["wine bottle", "box", "fire", "smoke"]
    assert len(edges) == len(words) - 2
    assert list(words.sentence[edges.source]) == list(words.sentence[edges.target])
    assert ("box", "into") in zip(words.word[edges.source], words.word[edges.target], strict=True)


@pytest.mark.parametrize(
    ("script", "arguments", "words"),
    [
        ("geolocation", ["nowhere"], "airports.dat"),
        ("relations", ["nowhere.parquet"], "nowhere.parquet"),
        ("relations", ["unmarked.parquet"], "sentence 7 must mark"),
        ("zero_shot", ["--wordnet", "nowhere"], "wordnet-base"),
        ("zero_shot", ["--out", "nowhere/fc.safetensors"], "a folder that exists"),
    ],
)
def test_bad_input_is_named(script, arguments, words, example, tmp_path, monkeypatch, capsys):
    table = {"id": [7], "text": ["<e1>One</e1> noun"], "label": ["Other"], "split": ["train"]}
    example("pandas").DataFrame(table).to_parquet(tmp_path / "unmarked.parquet")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [script, *arguments])
    with pytest.raises(SystemExit, match="2"):
        example(script).main()
    assert words in capsys.readouterr().err
