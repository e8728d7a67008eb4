import pytest

from tests.daemon.conftest import compiled_kernels, deployment, own_redis  # noqa: F401
from tests.servers.schema_registry import SchemaRegistry
from tests.topics.serialisers import compile_protos


@pytest.fixture
def registry():
    with SchemaRegistry() as server:
        yield server


@pytest.fixture(scope="session")
def protos(tmp_path_factory):
    return compile_protos(tmp_path_factory.mktemp("protos"))
