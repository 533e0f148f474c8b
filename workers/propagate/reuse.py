"""Starting from hops of X that the store already has, in feature sets of the same graph and S."""

from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.chunked import Array
from hopline.storage.graphs.graph import Graph
from hopline.workers.propagate.joining import Columns, join
from hopline.workers.propagate.plan import Plan
from hopline.workers.propagate.smoothing import plan_for, smooth
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.disk import require_disk
from hopline.workers.sparse.formulas import kept_hops

_SAME_S = {"normalization", "self_loops", "direction"}


def smooth_from_stored(
    context: Context,
    graph: Graph,
    x: Array,
    target: Array,
    spec: PropagationSpec,
    plan: Plan,
    work: str,
) -> None:
    """As `smooth`, where `x` is the graph's own features."""
    known = _stored_hops(context, graph, spec)
    if not known:
        smooth(context, graph, x, target, spec, plan, work)
        return
    known[0] = x
    wanted = kept_hops(spec)
    for hop in (hop for hop in wanted if hop not in known):
        start = max(earlier for earlier in known if earlier < hop)
        source = known[start]
        if isinstance(source, Columns):
            require_disk(graph.files, 2 * x.stored_bytes, "propagate this graph")
            source = x.like(f"{work}/hop-{start}")
            join(context, [known[start]], source)
        rest = spec.model_copy(update={"filter": "power", "hops": hop - start})
        known[hop] = out = x.like(f"{work}/hop-{hop}") if len(wanted) > 1 else target
        plan = plan_for(context, graph, x.shape[1], rest)
        # Hops are numbered from the start, which may differ from an earlier attempt's.
        smooth(context, graph, source, out, rest, plan, f"{work}/from-{start}")
    if known[spec.hops] is not target:
        join(context, [known[hop] for hop in wanted], target)


def _stored_hops(
    context: Context, graph: Graph, spec: PropagationSpec
) -> dict[int, Array | Columns]:
    """Those from 1 to K. The other filters add X at each step, and can't start from a hop."""
    powers, stacked = dict[int, Array](), dict[int, Columns]()
    width, same = graph.manifest.features, spec.model_dump(include=_SAME_S).items()
    if spec.filter not in ("power", "stack") or spec.direction == "both":
        return {}
    for found in context.store.feature_sets.of_graph(graph):
        other = found.manifest.propagation
        if other.items() >= same and other["filter"] == "power":
            powers[other["hops"]] = found.values()
        elif other.items() >= same and other["filter"] == "stack":
            values = found.values()
            for hop in range(other["hops"] + 1):
                stacked[hop] = Columns(values, slice(hop * width, (hop + 1) * width))
    return {hop: array for hop, array in (stacked | powers).items() if 0 < hop <= spec.hops}
