import pytest
from workbench_client import bare_copy, served


@pytest.fixture
def truth(calls, tmp_path):
    return bare_copy(calls, tmp_path / "audio")


@pytest.fixture
def client(truth, tmp_path):
    with served(tmp_path / "audio", tmp_path / "project") as client:
        yield client
