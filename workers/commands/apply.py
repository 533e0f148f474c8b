"""`hopline apply`: a newer graph, read and scored as a stored model's own graph was."""

from functools import partial
from typing import Any

from hopline.errors import InputError
from hopline.specs.applying import ApplyRequest
from hopline.specs.graph import INPUT_OPTIONS, GraphSpec
from hopline.storage.manifests import ModelManifest
from hopline.workers.commands.budget import check_apply
from hopline.workers.commands.publishing import judge, publish, result_of
from hopline.workers.inference.applying import apply_model
from hopline.workers.ingest.stage import ingest
from hopline.workers.kinds.registry import kind_for, kind_of
from hopline.workers.runtime.context import Context

_LEARNT = ("scale", "column", "max_width", "directed")
"""The weights were fitted to what these options made."""
_ONE_DAY = 0.25
"""Tables with less than this share of the earlier edges look like one day's rows."""


def apply(request: ApplyRequest, context: Context) -> dict[str, Any]:
    model = context.store.model(request.name, request.version)
    manifest, kind = model.manifest, kind_of(model.manifest.input)
    if kind_for(request.graph) is not kind:
        raise InputError(
            f"The model {manifest.name!r} was trained on {kind.input_flags}. Give the same."
        )
    spec = reading_options(manifest, request.graph)
    with kind.applying(model, spec):
        graph = ingest(
            context,
            kind,
            manifest.graph,
            spec,
            check_budget=partial(check_apply, context, kind, manifest),
            like=manifest.input,
            made_for=manifest.name,
        )
    applied = apply_model(context, kind, model, graph)
    published = publish(context, judge(context, request, applied.manifest, warn=True))
    partial_tables = graph.manifest.edges < _ONE_DAY * manifest.input.edges
    use_update = f"To add one day's rows to those that it has, use hopline update {manifest.name}."
    notes = [f"These tables replace all the model's rows. {use_update}"] if partial_tables else []
    return result_of(context.store, graph.manifest, applied.features, published, notes)


def reading_options(model: ModelManifest, given: GraphSpec) -> GraphSpec:
    """The options that were given, over those that read the model's own graph."""
    before, changed = model.input.options, given.model_dump(mode="json", exclude_unset=True)
    for option in _LEARNT:
        if changed.get(option, before[option]) != before[option]:
            raise InputError(
                f"--{option.replace('_', '-')} can't differ from that of the model "
                f"{model.name!r}, whose weights rest on it. Leave it out, or use hopline run."
            )
    if given.group_column and not model.grouped:
        raise InputError(f"The model {model.name!r} has no groups. Leave out --group-column.")
    # Which of a dataset's splits was used says nothing of tables.
    unused = {*INPUT_OPTIONS} if given.dataset else {*INPUT_OPTIONS, "split_index"}
    for name, table in changed.get("tables", {}).items():
        changed["tables"][name] = before["tables"].get(name, {}) | table
    if absent := sorted(before.get("tables", {}).keys() - changed.get("tables", {}).keys()):
        raise InputError(
            f"The model {model.name!r} also needs the table {absent[0]!r}. Give every table, or "
            "add one day's rows with hopline update."
        )
    inherited = {key: before[key] for key in before.keys() - unused - {"as_of"}}
    return GraphSpec.parse(inherited | changed)
