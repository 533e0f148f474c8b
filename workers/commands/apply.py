"""`hopline apply`: a newer graph, read and scored as a stored model's own graph was."""

from functools import partial
from typing import Any

from hopline.errors import InputError
from hopline.specs.applying import ApplyRequest
from hopline.specs.graph import KIND_OF_INPUT, GraphSpec
from hopline.storage.manifests import ModelManifest
from hopline.workers.commands.budget import check_apply
from hopline.workers.commands.publishing import judge, publish, result_of
from hopline.workers.inference.applying import apply_model
from hopline.workers.ingest.stage import ingest
from hopline.workers.kinds.edge_list.ingest.edges import UnknownNodeError
from hopline.workers.kinds.registry import GRAPH_KINDS
from hopline.workers.runtime.context import Context

_LEARNT = ("scale", "column", "max_width", "directed")
"""The weights were fitted to what these options made."""
_ONE_DAY = 0.25
"""Tables with less than this share of the earlier edges look like one day's rows."""


def apply(request: ApplyRequest, context: Context) -> dict[str, Any]:
    model = context.store.model(request.name, request.version)
    spec = reading_options(model.manifest, request.graph)
    manifest = model.manifest
    check_budget = partial(check_apply, context, manifest)
    use_update = f"To add one day's rows to those that it has, use hopline update {manifest.name}."
    if spec.edges and not spec.nodes and _has_feature_columns(manifest):
        raise InputError(f"The model needs the whole node table too. Give --nodes. {use_update}")
    try:
        graph = ingest(
            context,
            manifest.graph,
            spec,
            check_budget=check_budget,
            like=manifest.input,
            made_for=manifest.name,
        )
    except UnknownNodeError as error:
        if model.graph().ids().find_text([error.node])[0] < 0:
            raise
        raise InputError(
            f"{error.cause} The model has that node, and apply needs every node again. {use_update}"
        ) from None
    applied = apply_model(context, model, graph)
    published = publish(context, judge(context, request, applied.manifest, warn=True))
    partial_tables = graph.manifest.edges < _ONE_DAY * manifest.input.edges
    notes = [f"These tables replace all the model's rows. {use_update}"] if partial_tables else []
    return result_of(context.store, graph.manifest, applied.features, published, notes)


def _has_feature_columns(model: ModelManifest) -> bool:
    return any(column["type"] not in (None, "random") for column in model.input.report["columns"])


def reading_options(model: ModelManifest, given: GraphSpec) -> GraphSpec:
    """The options that were given, over those that read the model's own graph."""
    before, changed = model.input.options, given.model_dump(mode="json", exclude_unset=True)
    if given.kind != model.input.kind:
        wanted = GRAPH_KINDS[model.input.kind].input_flags
        raise InputError(f"The model {model.name!r} was trained on {wanted}. Give the same.")
    for option in _LEARNT:
        if changed.get(option, before[option]) != before[option]:
            raise InputError(
                f"--{option.replace('_', '-')} can't differ from that of the model "
                f"{model.name!r}, whose weights rest on it. Leave it out, or use hopline run."
            )
    if given.group_column and not model.grouped:
        raise InputError(f"The model {model.name!r} has no groups. Leave out --group-column.")
    # Which of a dataset's splits was used says nothing of tables.
    unused = {*KIND_OF_INPUT} if given.dataset else {*KIND_OF_INPUT, "split_index"}
    for name, table in changed.get("tables", {}).items():
        changed["tables"][name] = before["tables"].get(name, {}) | table
    if absent := sorted(before.get("tables", {}).keys() - changed.get("tables", {}).keys()):
        raise InputError(
            f"The model {model.name!r} also needs the table {absent[0]!r}. Give every table, or "
            "add one day's rows with hopline update."
        )
    inherited = {key: before[key] for key in before.keys() - unused - {"as_of"}}
    return GraphSpec.parse(inherited | changed)
