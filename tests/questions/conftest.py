from tests.daemon.conftest import compiled_kernels, deployment  # noqa: F401
