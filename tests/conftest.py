import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from hopline._api.session import Session
from hopline.specs.compute import ComputeSpec
from hopline.storage.store import Store
from hopline.workers.runtime.context import open_context
from hopline.workers.runtime.progress import Progress

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("HOPLINE_TEST_DATA", ROOT.parent / "shared" / "data")).resolve()

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _no_settings_from_outside():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("HOPLINE_", "AWS_"))]:
            patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def data():
    """The folder of public graphs, which is not part of the project."""
    if not DATA.is_dir():
        pytest.skip(f"no public data at {DATA}: set HOPLINE_TEST_DATA")
    return DATA


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def context(store):
    with open_context(store, ComputeSpec(workers=2), Progress()) as opened:
        yield opened


class SgcSession(Session):
    """Trains sgc unless a test names another model, as auto would take many times as long."""

    def run(self, name, **options):
        return super().run(name, **_with_sgc(options))

    def train(self, graph, **options):
        return super().train(graph, **_with_sgc(options))


def _with_sgc(options):
    return options if options.keys() & {"config", "like", "type"} else {"model": "sgc"} | options


@pytest.fixture
def session(tmp_path):
    """The Python API, on the same folder as `store`."""
    return SgcSession(Store(tmp_path / "store"), {}, Progress())
