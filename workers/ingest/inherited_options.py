"""How newer files are read: with the options given, over those that read a model's own graph."""

from typing import Any

from hopline.errors import InputError
from hopline.specs.graph import INPUT_OPTIONS, GraphSpec
from hopline.storage.manifests import ModelManifest

_LEARNT = ("scale", "column", "max_width", "directed", "question")
"""The weights were fitted to what these options made."""


def options_for_apply(model: ModelManifest, given: GraphSpec) -> GraphSpec:
    before, changed = model.input.options, given.model_dump(mode="json", exclude_unset=True)
    for option in _LEARNT:
        if changed.get(option, before.get(option)) != before.get(option):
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
    return GraphSpec.parse(_inherited(model, unused) | changed)


def options_for_update(model: ModelManifest, given: dict[str, Any]) -> GraphSpec:
    return GraphSpec.parse(_inherited(model, set()) | given)


def _inherited(model: ModelManifest, unused: set[str]) -> dict[str, Any]:
    """A time that was given for one run is not inherited."""
    options = model.input.options
    return {name: options[name] for name in options.keys() - unused - {"as_of"}}
