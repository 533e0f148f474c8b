"""Scores and contributions of an ensemble, whose members read different features."""

from collections import Counter

import numpy as np
import pyarrow as pa

from hopline.specs.answering import NewNodes
from hopline.workers.inference.kind import Answerer
from hopline.workers.inference.results import Contributions, Edge, EdgeAllowance, Scored
from hopline.workers.tables.arrow import integers


class EnsembleAnswers:
    """The members' logits add up to the model's, and so do their contributions."""

    why_not_explainable: str | None = None

    def __init__(self, members: list[Answerer]) -> None:
        self._members = members

    def score(self, request: NewNodes, allowance: EdgeAllowance) -> Scored:
        scored = [member.score(request, allowance) for member in self._members]
        return scored[0]._replace(logits=np.sum([one.logits for one in scored], 0))

    def contributions(self, row: int, output: int, allowance: EdgeAllowance) -> Contributions:
        found = [member.contributions(row, output, allowance) for member in self._members]
        features: Counter[str] = Counter()
        for one in found:
            for name, value in zip(one.features, one.by_feature.tolist(), strict=True):
                features[name] += value
        nodes = pa.concat_arrays([one.nodes.cast(pa.large_string()) for one in found])
        encoded = nodes.dictionary_encode()
        places = integers(encoded.indices, 0)
        by_node = np.zeros(len(encoded.dictionary))
        np.add.at(by_node, places, np.concatenate([one.by_node for one in found]))
        hops = None
        if all(one.hops is not None for one in found):
            hops = np.full(len(by_node), np.iinfo(np.int64).max)
            np.minimum.at(hops, places, np.concatenate([one.hops for one in found]))
        by_feature, bias = np.array(list(features.values())), sum(one.bias for one in found)
        return Contributions(encoded.dictionary, by_node, hops, list(features), by_feature, bias)

    def links(self, ids: list[str]) -> list[Edge]:
        return self._members[0].links(ids)
