"""What import-linter's contracts in pyproject.toml can't say of the layout."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

from hopline.workers.kinds.registry import KINDS, kind_named

ROOT = Path(__file__).parents[2]
MAY_KNOW_KINDS = ("workers/kinds/", "storage/migrations.py")


def sources():
    for folder in ("hopline", "service", "storage", "workers"):
        for path in (ROOT / folder).rglob("*.py"):
            yield path.resolve().relative_to(ROOT.resolve()).as_posix(), path.read_text()


def asks_for_the_kind(node):
    """A manifest's `kind` is read, or something is compared with the name of a kind."""
    if isinstance(node, ast.Attribute) and node.attr == "kind":
        return ast.unparse(node.value).endswith(("manifest", "input", "graph"))
    if isinstance(node, ast.Compare):
        return any(
            ast.unparse(part).endswith("kind.name")
            or (isinstance(part, ast.Constant) and part.value in KINDS)
            for part in ast.walk(node)
        )
    return False


@pytest.mark.parametrize(
    "line", ["TABLE[model.input.kind]", "name in ('linked', 'x')", "self._kind.name != other"]
)
def test_the_ways_of_asking_are_recognised(line):
    assert any(map(asks_for_the_kind, ast.walk(ast.parse(line))))


def test_no_module_outside_the_kinds_asks_which_kind_a_graph_is():
    asking = [
        f"{name}:{node.lineno}"
        for name, text in sources()
        if not name.startswith(MAY_KNOW_KINDS)
        for node in ast.walk(ast.parse(text))
        if asks_for_the_kind(node)
    ]
    assert asking == []


def test_no_modules_import_each_other_in_a_cycle():
    graph = grimp.build_graph("hopline", cache_dir=None)
    assert "hopline.workers.kinds.registry" in graph.modules
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    TopologicalSorter(imports).prepare()


@pytest.mark.parametrize("name", KINDS)
def test_a_kind_has_the_name_of_its_package(name):
    assert kind_named(name).name == name


def loaded_by(code):
    script = f"{code}; import sys; print(*sys.modules)"
    return subprocess.check_output([sys.executable, "-c", script], text=True).split()


def test_the_commands_load_only_the_kind_that_they_work_on():
    loaded = loaded_by(
        "import hopline.workers.commands.pipeline, hopline.workers.inference.answers;"
        "from hopline.workers.kinds.edge_list.kind import KIND;"
        "KIND.ingester, KIND.propagator, KIND.updater"
    )
    assert [name for name in KINDS if f"hopline.workers.kinds.{name}" in loaded] == ["edge_list"]


def test_the_api_loads_neither_torch_nor_dask_with_any_kind():
    loaded = loaded_by(
        "import hopline.service.app, hopline.workers.commands.diff;"
        "from hopline.workers.kinds.registry import KINDS, kind_named; [*map(kind_named, KINDS)]"
    )
    assert not {"torch", "dask"} & set(loaded)
