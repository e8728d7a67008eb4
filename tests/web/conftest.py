import pytest

from tests.daemon.conftest import compiled_kernels, deployment  # noqa: F401
from tests.daemon.deployment import LESSONS
from tests.servers.web import served


@pytest.fixture
def server(tmp_path):
    """On a new state file that has been taught three examples."""
    with served(tmp_path / "state.db") as server:
        server.api.post("/v1/messages", json=LESSONS).raise_for_status()
        yield server


@pytest.fixture
def api(server):
    return server.api


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """Shared by a module's tests, so leave its model as it is."""
    with served(tmp_path_factory.mktemp("sample") / "state.db", sample=True) as server:
        yield server
