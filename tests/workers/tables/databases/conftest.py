import pytest

from tests.databases import ENGINES, new_database


@pytest.fixture(params=ENGINES)
def db(request, tmp_path):
    return new_database(request.param, request, tmp_path)


@pytest.fixture
def server(request, tmp_path):
    return new_database("postgresql", request, tmp_path)
