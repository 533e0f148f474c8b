import json

import numpy as np
import pytest

from hopline.errors import InputError
from hopline.workers.models.tasks import predictions_of
from tests.samples import publish_model

ODD = ['"}', "\\", '\\"},{"node":', "é\n😀", "}", "],["]


def test_every_float32_from_0_to_1_reads_back_as_itself(store):
    powers = np.float32([*(10.0 ** -np.arange(46)), *(2.0 ** -np.arange(150)), 0, 0.75])
    drawn = np.random.default_rng(0).integers(0x3F800000, size=40_000, dtype=np.int32)
    near = [np.nextafter(powers, np.float32(end)) for end in (0, 1)]
    values = np.concatenate([powers, *near, drawn.view(np.float32)]).reshape(-1, 2)
    text = predictions_of(publish_model(store)).as_json(["n"] * len(values), values, missing=[])
    found = json.loads(text)["predictions"]
    assert (np.float32([[*one["probabilities"].values()] for one in found]) == values).all()
    assert all(one["probability"] == one["probabilities"][one["label"]] for one in found)


def test_ids_and_labels_stay_text_whatever_they_hold(store):
    predictions = predictions_of(publish_model(store, classes=ODD))
    answer = json.loads(predictions.as_json(ODD, np.eye(len(ODD), dtype=np.float32), missing=ODD))
    assert answer["missing"] == ODD
    assert answer["predictions"] == [
        {"node": n, "label": n, "probability": 1, "probabilities": {m: m == n for m in ODD}}
        for n in ODD
    ]


def test_lists_of_labels_and_empty_answers_are_whole(store):
    model = publish_model(store, classes=ODD, task="multilabel", threshold=0.5)
    values = np.tri(len(ODD), k=-1, dtype=np.float32)
    for count in (0, len(ODD)):
        answer = json.loads(predictions_of(model).as_json(ODD[:count], values[:count], missing=[]))
        assert [one["labels"] for one in answer["predictions"]] == [ODD[:n] for n in range(count)]


def test_an_answer_of_too_many_values_points_to_an_export(store):
    with pytest.raises(InputError, match="predict --out"):
        predictions_of(publish_model(store)).check_size(2_500_001)
