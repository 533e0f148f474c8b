"""The commands that look after a store: `list`, `live`, `delete`, `verify` and `gc`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from hopline.cli.command import Command, Result
from hopline.cli.flags import add_flags, given_options
from hopline.specs.compute import store_address
from hopline.specs.service import GcSpec

if TYPE_CHECKING:
    from hopline.storage.store import Store


def _store(arguments: Namespace) -> "Store":
    from hopline.storage.store import Store

    return Store(store_address(arguments.store))


def _list(arguments: Namespace) -> Result:
    from hopline.storage.maintenance.upkeep import list_all

    return list_all(_store(arguments))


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


def _live(arguments: Namespace) -> Result:
    from hopline.storage.maintenance.upkeep import choose_live

    return choose_live(_store(arguments), arguments.name, arguments.version)


def _delete_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("kind", choices=("graph", "model"))
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("--version", type=int, help="Delete only this version. Default: all.")


def _delete(arguments: Namespace) -> Result:
    from hopline.storage.maintenance.upkeep import delete

    return delete(_store(arguments), arguments.kind, arguments.name, arguments.version)


def _describe_delete(result: Result) -> Iterator[str]:
    yield (
        f"Deleted {_versions(result['versions'])} of the {result['kind']} {result['name']}, and "
        f"freed {_size(result)}."
    )


def _verify(arguments: Namespace) -> Result:
    from hopline.workers.commands.verify import verify

    return verify(_store(arguments))


def _describe_verify(result: Result) -> Iterator[str]:
    yield from (f"{found['owner']}: {found['detail']}" for found in result["damage"])
    yield f"Checked {result['files']:,} files. Damaged: {len(result['damage']) or 'none'}."


def _gc(arguments: Namespace) -> Result:
    from hopline.storage.maintenance.garbage import collect

    return collect(_store(arguments), GcSpec.with_environment(given_options(arguments)))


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
        _list,
        _describe_list,
    ),
    Command(
        "live",
        "Choose the version of a model that is served.",
        _live_arguments,
        _live,
        lambda result: [f"Version {result['version']} of {result['model']} is live."],
    ),
    Command(
        "delete",
        "Delete a graph or a model, or one version of it.",
        _delete_arguments,
        _delete,
        _describe_delete,
    ),
    Command(
        "verify",
        "Read all that is stored, and name what is missing or altered.",
        lambda parser: None,
        _verify,
        _describe_verify,
        lambda result: 0 if result["ok"] else 1,
    ),
    Command(
        "gc",
        "Remove what no version and no running job needs.",
        partial(add_flags, spec=GcSpec),
        _gc,
        _describe_gc,
    ),
]
