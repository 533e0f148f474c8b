"""Rounding decides no choice, so other workers and other chunks give the same answers."""

from types import SimpleNamespace

import numpy as np
import pytest

import hopline
from hopline.storage.arrays import panels
from hopline.workers.models.evaluation.hop_sweep import sweep_verdict
from hopline.workers.models.linear import large_fit
from hopline.workers.models.linear.l2_search import LEAST_GAIN, PATIENCE, L2Search
from hopline.workers.models.tasks.thresholds import Cuts
from hopline.workers.models.ties import WORST, beats, best_of
from tests import oracle
from tests.training import probabilities

NODES = 1500


def rounded_otherwise(values):
    """Twenty times the values, each time with other errors in their sixth digit."""
    return values * np.random.default_rng(0).normal(1, 1e-6, (20, len(values)))


def test_of_near_equals_the_first_is_kept():
    for costs in rounded_otherwise([0.9, 0.5, 0.5, 0.6, 0.5]):
        assert best_of(range(5), lambda place, costs=costs: (costs[place],)) == 1
    assert beats((0.499,), (0.5,)) and beats((-0.501,), (-0.5,)) and beats((1e9, 1), WORST)


def test_the_loss_decides_between_tied_metrics_and_no_others():
    assert beats((0.2 + 1e-7, 0.4), (0.2, 0.5))
    assert not beats((0.201, 0.1), (0.2, 0.5))


def test_on_a_plateau_the_strongest_l2_is_kept():
    task = SimpleNamespace(calibrated_quality=lambda loss, _: (0, loss), cost=lambda _, x: (x,))
    for losses in rounded_otherwise([0.9, 0.6, 0.5, 0.5, 0.5, 0.5]):
        search = L2Search(task, None, lambda at, x=losses: (None, x[at]), PATIENCE, LEAST_GAIN)
        assert search.walk(search.attempt(0), range(1, 6)).l2 == 2


def test_of_tied_hop_counts_the_lowest_is_named():
    for scores in rounded_otherwise([0.5, 0.7, 0.8, 0.8, 0.8]):
        sweep = [
            {"hops": hops, "self_loops": "fill", "metrics": {"val": {"score": x, "intervals": {}}}}
            for hops, x in enumerate(scores)
        ]
        assert sweep_verdict(sweep, "r2").endswith("with 2 hops.")


def test_of_tied_thresholds_the_strictest_is_kept():
    hits = np.array([100_000, 150_000, 200_000])
    for flagged in (399_999, 400_000, 400_001):  # where F1 is 2/3, as it is at the first cut
        cuts = Cuts(np.float32([0.9, 0.5, 0.1]), np.array([100_000, 300_000, flagged]), hits)
        assert cuts.best("f1") == 0


@pytest.mark.parametrize(
    ("options", "large"),
    [
        ({"model": "sgc"}, False),
        ({"model": "sgc"}, True),
        pytest.param({"model": "trees", "threshold": "f1"}, False, marks=pytest.mark.slow),
        pytest.param({"model": "auto"}, False, marks=pytest.mark.slow),
    ],
    ids=["sgc", "a large fit", "trees", "auto"],
)
def test_other_workers_and_chunks_give_the_same_labels(tmp_path, monkeypatch, options, large):
    if large:
        monkeypatch.setattr(large_fit, "LARGE_FIT", 0)
    tables, runs = oracle.planted(NODES, classes=2)[0], []
    for workers, rows in ((1, NODES), (3, 256)):
        monkeypatch.setattr(panels, "MAX_BLOCK_ROWS", rows)
        session = hopline.open(tmp_path / str(workers), workers=workers)
        training = session.run("g", **tables, **options)["model"]["training"]
        choices = [training.get(name) for name in ("l2", "rounds", "chosen")]
        choices += [one.get("share") for one in training.get("tried", [])]
        labels = [one["label"] for one in session.predict("g", range(NODES))["predictions"]]
        runs.append((choices, labels, probabilities(session, NODES)))
    assert runs[0][:2] == runs[1][:2]
    np.testing.assert_allclose(runs[0][2], runs[1][2], atol=1e-3)
