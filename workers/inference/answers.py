"""One version of a model, open for scoring new nodes and for explaining known ones."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import to_json

from hopline._arrays import Floats, Int64s
from hopline.errors import InputError
from hopline.specs.answering import NO_NODE, ExplainSpec, ListSpec, NewNodes
from hopline.specs.times import format_moment
from hopline.storage.models.model import Model
from hopline.workers.inference.kind import (
    Answerer,
    Contributions,
    Edge,
    EdgeAllowance,
    InferenceKind,
    Scored,
    checked_values,
    member_answerers,
)
from hopline.workers.inference.lookups import Lookup
from hopline.workers.models.predictions.decoders import output_named
from hopline.workers.models.predictions.outputs import MAX_REPLY_BYTES
from hopline.workers.models.tasks import decoder_of
from hopline.workers.runtime.cancellation import checkpoint
from hopline.workers.tables.arrow import from_numpy, integers
from hopline.workers.tables.bad_values import quote

Record = dict[str, Any]

MAX_LISTED = 1_000_000
LINKED_NODES = 200
"""An explanation gives the edges among this many of the nodes that it lists."""
_LISTED_AT_ONCE = 2000
_APPLY = "Add the nodes to the tables, and score those with hopline apply."


class Answers:
    """Threads may share one. It reads the model's graph, and writes nothing to the store."""

    def __init__(self, kind: InferenceKind, lookup: Lookup, model: Model | None = None) -> None:
        """`model` is the same version, if its graph is to be read through other files."""
        self.model = model or lookup.model
        self.lookup, self._decoder = lookup, decoder_of(lookup.manifest)
        self._kind, self._answerer = kind, _open(kind, self.model)

    def score(self, request: NewNodes, max_edges: int) -> bytes:
        """As JSON, what the same weights give the new nodes on the grown graph."""
        if request.pairs or request.model_dump(
            include={*ListSpec.model_fields}, exclude_defaults=True
        ):
            raise self._refusal("doesn't rank, so it takes no pairs, count, exclude or only.")
        if not (request.nodes or request.known):
            raise InputError(NO_NODE)
        if isinstance(self._answerer, str):
            raise self._refusal(f"{self._answerer}, so it can't score nodes on their own. {_APPLY}")
        if request.tables and not self._kind.scores_tables:
            raise self._refusal("has no linked tables. Give nodes and edges, and leave tables out.")
        self.lookup.predictions.check_size(len(request.nodes) + len(request.known))
        with np.errstate(over="ignore", invalid="ignore"):
            try:
                scored = self._answerer.score(request, EdgeAllowance(max_edges, _APPLY))
            except UnicodeEncodeError as error:
                raise InputError(f"{quote(error.object)} is not Unicode. Correct it.") from None
            values = checked_values(self._decoder, scored.logits, "the values and weights")
        more = self._as_of(scored.cutoff)
        return self.lookup.predictions.as_json(scored.ids, values, unknown=scored.unknown, **more)

    def explain(self, node: str, spec: ExplainSpec) -> dict[str, Any]:
        """One of a node's logits, split by node and by feature."""
        explanation, listed = self._explain(node, spec)
        return explanation | {"nodes": [one for piece in listed for one in piece]}

    def explain_as_json(self, node: str, spec: ExplainSpec) -> bytes:
        """As Python's objects, a long list of nodes would take ten times its text."""
        explanation, listed = self._explain(node, spec)
        before, after = to_json(explanation).split(b',"nodes":[]', 1)
        pieces, size = [before, b',"nodes":['], 0
        for piece in listed:
            pieces += [b"," if size else b"", to_json(piece)[1:-1]]
            if (size := size + len(pieces[-1])) > MAX_REPLY_BYTES:
                raise InputError(
                    f"That would be over {MAX_REPLY_BYTES >> 20} MiB. Give a smaller top."
                )
        return b"".join([*pieces, b"]", after])

    def similar(self, node: str, count: int) -> dict[str, Any]:
        from hopline.workers.inference.similar import similar_nodes

        return similar_nodes(self._kind, self.lookup, self.model, node, count)

    def _explain(self, node: str, spec: ExplainSpec) -> tuple[Record, Iterator[list[Record]]]:
        """The explanation with an empty `nodes`, and that list in pieces."""
        if spec.item is not None:
            raise self._refusal("doesn't rank, so it has no items. Leave --item out.")
        answerer = self._answerer
        if isinstance(answerer, str) or answerer.why_not_explainable:
            reason = answerer if isinstance(answerer, str) else answerer.why_not_explainable
            raise self._refusal(
                f"{reason}, so its logits aren't sums over nodes. For explanations, train a "
                "linear model, such as sgc with its defaults."
            )
        manifest, [row] = self.lookup.manifest, self.lookup.rows([node])
        output = self._output(row, spec.label)
        allowance = EdgeAllowance(spec.max_edges, "Raise it, or train with fewer --hops.")
        found = answerer.contributions(row, output, allowance)
        nodes, features = (_strongest(one, spec.top) for one in (found.by_node, found.by_feature))
        ids = found.nodes.take(from_numpy(nodes[:LINKED_NODES])).to_pylist()
        itself = [] if manifest.grouped else [node]
        linked = [*dict.fromkeys([*itself, *ids])]
        explanation = {
            "model": manifest.name,
            "version": manifest.version,
            **self._as_of(),
            "node": node,
            "label": manifest.classes[output],
            "logit": found.bias + float(found.by_feature.sum()),
            "bias": found.bias,
            "prediction": self.lookup.answer([node])["predictions"][0],
            "nodes": [],
            "features": [
                {"feature": found.features[place], "contribution": float(found.by_feature[place])}
                for place in features.tolist()
            ],
            "rest": {
                "nodes": _rest(found.by_node, nodes),
                "features": _rest(found.by_feature, features),
            },
            "directed": manifest.input.directed,
            "edges": [link._asdict() for link in answerer.links(linked)],
        }
        return explanation, _listed(found, nodes)

    def _as_of(self, moved: int | None = None) -> dict[str, str]:
        """The cutoff of a question's answers. New rows may have `moved` it on."""
        question = self.lookup.manifest.input.question
        return {"as_of": format_moment(moved or question.cutoff)} if question else {}

    def _output(self, row: int, label: str | None) -> int:
        if label is None:
            return int(self._decoder.chosen(self.lookup.values([row]))[0])
        return output_named(self.lookup.manifest, label)

    def _refusal(self, reason: str) -> InputError:
        manifest = self.lookup.manifest
        return InputError(f"Version {manifest.version} of the model {manifest.name!r} {reason}")


class _EnsembleAnswers:
    """For members that read different features. Their logits, and contributions, add up."""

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


def _open(kind: InferenceKind, model: Model) -> Answerer | str:
    """What answers for this model, or else why nothing can."""
    if model.manifest.smoothed:
        return "was corrected and smoothed over the whole graph"
    found = member_answerers(kind, model)
    if len(found) == 1:
        return found[0]
    refusal = next((one for one in found if isinstance(one, str)), None)
    return refusal or _EnsembleAnswers([one for one in found if not isinstance(one, str)])


def _strongest(values: Floats, top: int) -> Int64s:
    """The places of the `top` greatest magnitudes, or of all for 0. Ties keep their order."""
    count = min(top or len(values), len(values))
    if count > MAX_LISTED:
        raise InputError(f"That would list {count:,} nodes. Give a top of 1 to {MAX_LISTED:,}.")
    weakness = -np.abs(values)
    least = np.partition(weakness, count - 1)[count - 1] if count else 0
    places = np.flatnonzero(weakness <= least)
    return places[np.argsort(weakness[places], kind="stable")[:count]]


def _listed(found: Contributions, nodes: Int64s) -> Iterator[list[Record]]:
    for start in range(0, len(nodes), _LISTED_AT_ONCE):
        checkpoint()
        places = nodes[start : start + _LISTED_AT_ONCE]
        ids = found.nodes.take(from_numpy(places)).to_pylist()
        hops = [None] * len(ids) if found.hops is None else found.hops[places].tolist()
        yield [
            {"node": id, "contribution": value, "hop": hop}
            for id, value, hop in zip(ids, found.by_node[places].tolist(), hops, strict=True)
        ]


def _rest(values: Floats, listed: Int64s) -> dict[str, Any]:
    others = np.delete(values, listed)
    return {"count": len(others), "contribution": float(others.sum())}
