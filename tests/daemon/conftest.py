import pytest

from knnstream.model.model import warm_up
from tests.daemon.deployment import Deployment


@pytest.fixture(scope="session")
def compiled_kernels():
    """Compiled once here, rather than by several daemons at a time."""
    warm_up()


@pytest.fixture
def deployment(kafka_server, redis_server, compiled_kernels, unique_name, tmp_path):
    with Deployment(kafka_server, redis_server.url, unique_name, tmp_path) as deployment:
        yield deployment


@pytest.fixture
def own_redis(deployment, start_redis):
    """The deployment's state lives in this Redis, which the test may break."""
    server = start_redis()
    deployment.state_url = server.url
    return server
