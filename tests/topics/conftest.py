import pytest

from tests.daemon.conftest import compiled_kernels, deployment, own_redis  # noqa: F401
from tests.servers.schema_registry import SchemaRegistry
from tests.topics.serialisers import compile_protos


@pytest.fixture
def registry():
    with SchemaRegistry() as server:
        yield server


@pytest.fixture
def command(deployment, cli, monkeypatch):  # noqa: F811
    """Runs a command with the deployment's config and some other keys, and returns its output."""

    def run(settings, *arguments):
        with monkeypatch.context() as patch:
            for key, value in (deployment.settings | settings).items():
                patch.setenv(f"KNNSTREAM_{key.upper()}", str(value))
            outcome = cli(*arguments)
        assert outcome.code == 0, outcome.err
        return outcome.out

    return run


@pytest.fixture(scope="session")
def protos(tmp_path_factory):
    return compile_protos(tmp_path_factory.mktemp("protos"))
