"""Installs on which LightGBM can't be loaded, or can't be loaded beside torch."""

import sys
from types import SimpleNamespace

import pytest

from hopline.errors import InputError
from hopline.workers.models.auto import search
from hopline.workers.runtime import libraries
from tests import oracle


@pytest.fixture
def on_macos(monkeypatch):
    """Gives the modules that count as loaded."""
    monkeypatch.setattr(libraries, "sys", system := SimpleNamespace(platform="darwin", modules={}))
    return system.modules


@pytest.mark.parametrize("model", ["trees", "auto"])
def test_without_openmp_the_error_says_what_to_install(session, tmp_path, monkeypatch, model):
    (tmp_path / "lightgbm.py").write_text("import ctypes; ctypes.CDLL('libgomp.so.absent')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    with pytest.raises(InputError, match=r"libgomp\.so.*install libgomp1.*brew install libomp"):
        session.run("g", **oracle.planted()[0], model=model)


@pytest.mark.slow
def test_on_macos_auto_never_loads_torch_beside_lightgbm(session, on_macos, monkeypatch):
    monkeypatch.setattr(search, "LEAST_TO_DROP", 10**9)
    tried = session.run("g", **oracle.planted(90)[0], model="auto")["model"]["training"]["tried"]
    reasons = {one.get("skipped") for one in tried if one["type"] in ("mlp", "sign")}
    assert reasons == {"torch beside LightGBM on macOS"}
    assert any("loss" in one for one in tried if one["type"] == "trees")


def test_on_macos_each_keeps_to_one_thread_once_both_are_loaded(on_macos):
    on_macos["lightgbm"] = None
    assert libraries.openmp_threads(8) == 8
    on_macos["torch"] = None
    assert libraries.openmp_threads(8) == 1
