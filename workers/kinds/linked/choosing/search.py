"""Offering the screen a hop at a time, and keeping the features that it has a use for."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from hopline._arrays import Float32s, slices
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.panels import block_rows
from hopline.storage.graphs.graph import Graph
from hopline.workers.kinds.linked.choosing.offers import Offers, fitting, source_of
from hopline.workers.kinds.linked.choosing.screen import LEAST_ROUNDS, Sample, Screen
from hopline.workers.kinds.linked.features import chosen
from hopline.workers.kinds.linked.features.evaluate import Evaluator
from hopline.workers.kinds.linked.features.features import row_feature
from hopline.workers.kinds.linked.features.paths import Group, Tier
from hopline.workers.kinds.linked.features.rows import FeaturePlan
from hopline.workers.kinds.linked.features.selection import Selection, feature_limit, in_order
from hopline.workers.kinds.linked.schema import RowFeature
from hopline.workers.kinds.linked.stored import StoredTables
from hopline.workers.models.examples import Examples
from hopline.workers.runtime.context import Context

LEAST_EXAMPLES = 30
"""With fewer for training or for validation, the plainest features are taken untested."""
NEAR_COLUMNS, DEEP_COLUMNS, OWN_COLUMNS = 384, 128, 128
"""The most that are offered at once: of up to one hop, of more, and of the predicted table."""
DEEPER_ERRORS, VARIANT_ERRORS = 2.0, 1.0
"""The standard errors by which validation must gain: from a further hop, and from more statistics
and windows of what has been kept."""
LEAST_SHARE = 0.005
"""Of the validation loss. A smaller gain isn't worth its time."""
_KEPT_SHARE, _LEAST_KEPT = 0.9, 24
"""The best groups of an offer are kept until they have this share of its gain."""
_WIDE_GROUPS, _WIDE_COLUMNS, _RANDOM_COLUMNS = 8, 256, 64
"""So many wide groups are tested at each hop, each by its first columns."""


def choose_features(
    context: Context, graph: Graph, spec: PropagationSpec, examples: Examples, seed: int
) -> PropagationSpec:
    """`spec` with the choice, which reads no test example."""
    tables = StoredTables.of(graph)
    offers, schema = Offers(tables, spec, examples.train.rows), tables.schema
    limit = feature_limit(schema, spec)
    if min(len(examples.train), len(examples.val)) < LEAST_EXAMPLES:
        kept = offers.plainest(NEAR_COLUMNS + DEEP_COLUMNS)
    else:
        context.progress.start("Choosing features", 0)
        sample = Sample.of(examples.task, examples.train, examples.val, seed)
        kept = _Search(tables, spec, offers, sample, Screen(sample, seed, context.cores)).run()
    own = [group for group in offers.own if group.tier < Tier.WIDE]
    wide = [group for group in [*offers.own, *kept] if group.tier >= Tier.WIDE]
    kept = fitting([*own, *(group for group in kept if group.tier < Tier.WIDE)], limit)
    room = limit - sum(group.width for group in kept)
    for group in wide:
        if room > 0:
            kept.append(group.cut(room))
            room -= group.width
    hops = spec.hops if "hops" in spec.model_fields_set else max((g.hops for g in kept), default=0)
    text = chosen.spell(in_order(schema, spec, kept))
    return spec.model_copy(
        update={"window": offers.windows, "filter": spec.filter, "hops": hops, "chosen": text}
    )


class _Search:
    def __init__(
        self,
        tables: StoredTables,
        spec: PropagationSpec,
        offers: Offers,
        sample: Sample,
        screen: Screen,
    ) -> None:
        self._tables, self._spec, self._offers, self._screen = tables, spec, offers, screen
        rows, cutoffs = tables.examples()
        self._rows, self._cutoffs = rows[sample.nodes], cutoffs[sample.nodes]
        self._gains = dict[Group, float]()
        """Of the groups that are kept."""
        self._tried = set[Group]()
        self._useless = list[RowFeature | None]()
        own = fitting((group for group in offers.own if group.tier < Tier.WIDE), OWN_COLUMNS)
        self._values = self._compute(own)
        """The columns that later offers are set beside."""

    def run(self) -> list[Group]:
        """The most useful first. The predicted table's own are not among them."""
        wide = []
        for hops in range(min(self._spec.hops, 1), self._spec.hops + 1):
            near, offered = hops <= 1, self._offers.at(hops, self._gains)
            narrow = [group for group in offered if group.tier < Tier.WIDE]
            columns = NEAR_COLUMNS if near else DEEP_COLUMNS
            if self._offer(fitting(narrow, columns), None if near else DEEPER_ERRORS):
                useful = {source_of(group) for group, gain in self._gains.items() if gain}
                untried = (group for group in narrow if group not in self._tried)
                variants = (group for group in untried if source_of(group) in useful)
                self._offer(fitting(variants, DEEP_COLUMNS), VARIANT_ERRORS)
            wide.append([group for group in offered if group.tier >= Tier.WIDE])
        for groups in wide:  # last, as they are dear, and narrow ones may say the same
            self._offer_wide(groups)
        return sorted(self._gains, key=self._gains.__getitem__, reverse=True)

    def _offer(self, groups: list[Group], least_errors: float | None) -> bool:
        """Whether any is kept. Without `least_errors`, the best are kept in any case."""
        if not (groups := self._offers.affordable(groups)):
            return False
        self._tried.update(groups)
        before, values = self._values.shape[1], np.hstack([self._values, self._compute(groups)])
        step = self._screen.boost(values, LEAST_ROUNDS if least_errors is None else 1)
        if least_errors is not None and (step.errors < least_errors or step.share < LEAST_SHARE):
            return False
        widths = np.array([group.width for group in groups])
        gains = np.add.reduceat(step.gains[before:], widths.cumsum() - widths) / np.sqrt(widths)
        order = np.argsort(-gains, kind="stable")
        count = max(int(gains[order].cumsum().searchsorted(_KEPT_SHARE * gains.sum())), _LEAST_KEPT)
        best = order[:count] if least_errors is None else order[:count][gains[order[:count]] > 0]
        self._gains |= {groups[place]: gains[place] for place in best.tolist()}
        columns = np.isin(np.arange(len(groups)), best).repeat(widths)
        self._values = values[:, np.append(np.ones(before, np.bool_), columns)][:, :NEAR_COLUMNS]
        self._screen.left = step.left
        return bool(len(best))

    def _offer_wide(self, groups: list[Group]) -> None:
        """Each is tested over all time, and then in windows if that gains.

        A column that was of no use nearer by is not followed further.
        """
        schema, useless = self._tables.schema, [*self._useless]
        fresh = (one for one in groups if row_feature(schema, one.first) not in useless)
        for group in [one for one in fresh if one.tier == Tier.WIDE][:_WIDE_GROUPS]:
            if not self._keeps_wide(group):
                self._useless.append(row_feature(schema, group.first))
            else:
                for other in groups:
                    if other.tier == Tier.WIDE_IN_WINDOW and source_of(other) == source_of(group):
                        self._keeps_wide(other, self._gains[group])

    def _keeps_wide(self, group: Group, to_beat: float = 0) -> bool:
        if not self._offers.affordable([group]):
            return False
        part = group.cut(_RANDOM_COLUMNS if group.random else _WIDE_COLUMNS)
        if (gain := self._screen.gain_of_wide(self._compute([part]))) > to_beat:
            self._gains[group] = gain
        return gain > to_beat

    def _compute(self, groups: Iterable[Group]) -> Float32s:
        selection = Selection(self._tables.schema, [*groups], 0, Counter(), True)
        plan, evaluator = FeaturePlan(selection, self._spec.time_step), Evaluator(self._tables)
        values = np.empty((len(self._rows), selection.width), np.float32)
        for span in slices(len(values), block_rows(*values.shape)):
            values[span] = plan.compute(evaluator, self._rows[span], self._cutoffs[span])
        return values
