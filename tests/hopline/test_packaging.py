"""The package as users get it, run away from the checkout. Dependencies come from this venv."""

import json
import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest

from tests.conftest import ROOT
from tests.servers import after_mounting

PIP = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation"]

pytestmark = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")


def wheel(folder):
    """Built from the sdist, so that both are checked, in a checkout whose links are text files."""
    clone = ["git", "clone", "--quiet", "--config", "core.symlinks=false", ROOT, folder / "clone"]
    subprocess.run(clone, check=True)
    assert not (folder / "clone/hopline/service").is_dir()
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, folder / "clone"]
    subprocess.run(build, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, pytest.param(git_url, marks=pytest.mark.slow)])
def test_an_install_runs_the_demo(tmp_path, source):
    site = tmp_path / "site"
    subprocess.run([*PIP, "--target", site, source(tmp_path)], check=True)
    for name in ("pandas", "sklearn"):  # only the developers' install has these
        (site / f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})")
    away = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}, "text": True}
    where = "import hopline.service, hopline.storage, hopline.workers as w; print(w.__file__)"
    assert subprocess.check_output([sys.executable, "-c", where], **away).startswith(str(site))
    shipped, written = site / "hopline/service/console/static", ROOT / "service/console/static"
    listed = subprocess.check_output(["git", "ls-tree", "--name-only", "HEAD"], cwd=written)
    assert (
        {file.name for file in shipped.iterdir()} == set(listed.decode().split()) > {"index.html"}
    )
    assert (site / "hopline/py.typed").exists()
    result = json.loads(subprocess.check_output([site / "bin/hopline", "demo", "--json"], **away))
    assert result["model"]["metrics"]["test"]["accuracy"] > 0.8


def test_all_that_the_package_imports_is_declared_and_pinned():
    def names(lines):
        return {re.match(r"[\w.-]+", line)[0].lower().replace("_", "-") for line in lines}

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = names(project["dependencies"])
    pinned = names((ROOT / "constraints.txt").read_text().split())
    assert declared | names(project["optional-dependencies"]["dev"]) <= pinned | {"setuptools"}
    # These come with numba, pydantic and FastAPI. pandas is loaded only when frames are asked for.
    allowed = declared | {"llvmlite", "pydantic-core", "starlette", "pandas"}
    allowed |= names(project["optional-dependencies"]["delta"])
    providers = packages_distributions()
    for folder in ("hopline", "service", "storage", "workers"):
        for file in (ROOT / folder).rglob("*.py"):
            found = re.findall(r"^ *(?:import (\w+)|from (\w+)\S* import)", file.read_text(), re.M)
            for module in {*map("".join, found)} - sys.stdlib_module_names - {"hopline"}:
                assert names(providers[module]) & allowed, f"{file}: {module}"


def test_make_demo_warns_of_the_size_of_torch_and_offers_the_cpu_build():
    def planned(*variables):
        command = ["make", "--dry-run", "--always-make", "demo", *variables]
        return subprocess.check_output(command, cwd=ROOT, text=True)

    assert re.search(r"3 GB of CUDA.*make demo TORCH_INDEX=.*pip install", planned(), re.S)
    assert "--index-url elsewhere torch" in planned("TORCH_INDEX=elsewhere")


@pytest.mark.slow
def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    """As in a read-only container with no home."""
    read_only = after_mounting(f"mount --bind -o ro {ROOT} {ROOT}; cd {ROOT}")
    script = (
        "import pyarrow, hopline.storage.arrays.ids as i;"
        "print(i.IdIndex.build(pyarrow.array(['a']))[1])"
    )
    homeless = {"HOME": "/proc/none", "XDG_CACHE_HOME": "/proc/none", "NUMBA_CACHE_DIR": ""}
    run = subprocess.run(
        [*read_only, sys.executable, "-c", script], env=os.environ | homeless, capture_output=True
    )
    assert run.stdout == b"[-1]\n", run.stderr
