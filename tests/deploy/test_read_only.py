import os
import sys
from pathlib import Path

import pytest

from knnstream.model.model import warm_up
from tests.daemon.deployment import Deployment
from tests.deploy.restricted import log_of_a_short_run, restricted


@pytest.mark.parametrize("segmenter", ["rjieba", "jieba"])
def test_it_runs_as_another_user_with_nowhere_to_write(
    kafka_server, redis_server, unique_name, tmp_path, segmenter
):
    """The kernels are compiled already, as in the image. `make check-install` also goes without."""
    warm_up()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "knnstream")
    kernels = os.environ.get("NUMBA_CACHE_DIR") or cache
    options = restricted(sys.executable, tmp_path / "read-only", NUMBA_CACHE_DIR=kernels)
    with Deployment(kafka_server, redis_server.url, unique_name, tmp_path) as deployment:
        log = log_of_a_short_run(deployment, model__segmenter=segmenter, **options)
    assert {entry["level"] for entry in log} == {"info"}
