import pytest

from tests.daemon.conftest import compiled_kernels, deployment  # noqa: F401
from tests.servers.teacher import MockTeacher
from tests.teacher.topics import true_label


@pytest.fixture
def endpoint():
    with MockTeacher(true_label) as server:
        yield server
