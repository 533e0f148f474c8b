"""The commands that look after a store: `list`, `live`, `delete`, `verify` and `gc`."""

from argparse import ArgumentParser
from collections.abc import Iterator
from functools import partial
from typing import Any

from hopline.cli.command import Command, Result
from hopline.cli.flags import add_flags
from hopline.specs.compute import store_address
from hopline.specs.service import GcSpec


def _run(function: str, store: str | None, **options: Any) -> Result:
    """These skip `hopline.open`, which takes a while to load what answers for a model."""
    from hopline.storage.maintenance import upkeep
    from hopline.storage.store import Store

    return dict(getattr(upkeep, function)(Store(store_address(store)), **options))


def _describe_list(result: Result) -> Iterator[str]:
    for graph in result["graphs"]:
        yield (
            f"graph {graph['name']}: {graph['nodes']:,} nodes, {graph['edges']:,} edges, "
            f"{graph['features']:,} features; {_versions(graph['versions'])}"
        )
    for found in result["feature_sets"]:
        options = ", ".join(f"{name} {value}" for name, value in found["propagation"].items())
        yield f"feature set {found['key']}: {found['columns']:,} columns; {options}"
    for model in result["models"]:
        yield (
            f"model {model['name']}: {model['type']} on the graph {model['graph']}; "
            f"{_versions(model['versions'])}; {model['live'] or 'none'} is live"
        )
    yield from (f"damaged: {found['owner']}: {found['detail']}" for found in result["damage"])
    if not any(result.values()):
        yield "The store is empty."


def _live_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="MODEL")
    parser.add_argument("version", metavar="VERSION", type=int)


def _delete_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("kind", choices=("graph", "model"))
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("--version", type=int, help="Delete only this version. Default: all.")


def _describe_delete(result: Result) -> Iterator[str]:
    yield (
        f"Deleted {_versions(result['versions'])} of the {result['kind']} {result['name']}, and "
        f"freed {_size(result)}."
    )


def _describe_verify(result: Result) -> Iterator[str]:
    yield from (f"{found['owner']}: {found['detail']}" for found in result["damage"])
    yield f"Checked {result['files']:,} files. Damaged: {len(result['damage']) or 'none'}."


def _gc(store: str | None, **options: Any) -> Result:
    from hopline.storage.maintenance.garbage import collect
    from hopline.storage.store import Store

    return collect(Store(store_address(store)), GcSpec.with_environment(options))


def _describe_gc(result: Result) -> Iterator[str]:
    verb = "Would remove" if result["dry_run"] else "Removed"
    for old in result["versions"]:
        yield f"{verb} version {old['version']} of the {old['kind']} {old['name']}."
    if result["jobs"]:
        yield f"{verb} the records of old jobs: {result['jobs']:,}."
    yield f"{verb} {_size(result)} that nothing needs."
    yield from (f"Warning: {warning}" for warning in result["warnings"])


def _versions(numbers: list[int]) -> str:
    return f"version{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"


def _size(result: Result) -> str:
    return f"{result['freed_bytes'] / (1 << 20):,.1f} MiB"


COMMANDS = [
    Command(
        "list",
        "Show the graphs, feature sets and models in the store.",
        lambda parser: None,
        _describe_list,
        partial(_run, "list_all"),
    ),
    Command(
        "live",
        "Choose the version of a model that is served.",
        _live_arguments,
        lambda result: [f"Version {result['version']} of {result['model']} is live."],
        partial(_run, "choose_live"),
    ),
    Command(
        "delete",
        "Delete a graph or a model, or one version of it.",
        _delete_arguments,
        _describe_delete,
        partial(_run, "delete"),
    ),
    Command(
        "verify",
        "Read all that is stored, and name what is missing or altered.",
        lambda parser: None,
        _describe_verify,
        status=lambda result: 0 if result["ok"] else 1,
    ),
    Command(
        "gc",
        "Remove what no version and no running job needs.",
        partial(add_flags, spec=GcSpec),
        _describe_gc,
        _gc,
    ),
]
