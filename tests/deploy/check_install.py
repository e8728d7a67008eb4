"""`make check-install`: what users install works, outside the checkout and with nothing else.

It downloads every dependency and compiles the kernels twice, so `make test` leaves it out.
The git URL installs the last commit, and the wheel the files as they are.
"""

import json
import os
import stat
import sys
from importlib.metadata import version

import pytest

from knnstream.sample import SAMPLE_STREAM
from tests.daemon.deployment import Deployment
from tests.deploy.programs import ROOT, output_of
from tests.deploy.restricted import log_of_a_short_run, restricted


@pytest.fixture
def deployment(kafka_server, redis_server, unique_name, tmp_path):
    with Deployment(kafka_server, redis_server.url, unique_name, tmp_path) as deployment:
        yield deployment


def install(source, folder):
    output_of(sys.executable, "-m", "venv", folder)
    output_of(folder / "bin/pip", "install", source, cwd=folder)
    for package in ("knnstream", "knnstream_daemon"):
        assert list(folder.glob(f"lib/*/site-packages/{package}/py.typed"))
    assert list(folder.glob("lib/*/site-packages/knnstream-*/licenses/LICENSE"))
    return folder / "bin"


def check_commands(programs, variables):
    """Return the digest of the model that it learns from the sample."""

    def knnstream(*arguments):
        environment = os.environ | variables
        return output_of(programs / "knnstream", *arguments, cwd=programs, env=environment)

    assert knnstream("--version") == f"knnstream {version('knnstream')}\n"
    assert "new-" in knnstream("demo")
    [sample] = programs.parent.glob("lib/*/site-packages/knnstream/sample/*.jsonl")
    knnstream("replay", sample, "--method", "default", "--method", "knn", "--html", "report.html")
    knnstream("learn", sample, "--state", "state.db")
    return json.loads(knnstream("state", "info", "--json", "--state", "state.db"))["digest"]


def warnings(log):
    return [entry["message"] for entry in log if entry["level"] != "info"]


def test_a_wheel_set_up_as_in_the_image(deployment, tmp_path, cli):
    output_of(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
    [wheel] = tmp_path.glob("*.whl")
    programs = install(wheel, tmp_path / "environment")
    image = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    warm_up = "from knnstream.model.model import warm_up; warm_up()"
    output_of(programs / "python", "-c", warm_up, cwd=tmp_path, env=os.environ | image)
    options = restricted(programs / "python", tmp_path / "read-only", **image)
    assert warnings(log_of_a_short_run(deployment, **options)) == []
    assert all(path.stat().st_mode & stat.S_IROTH for path in tmp_path.glob("kernels/**/*"))
    # Kernels for a generic processor must agree with a replica that has its own.
    cli("learn", SAMPLE_STREAM, "--state", tmp_path / "native.db")
    native = json.loads(cli("state", "info", "--json", "--state", tmp_path / "native.db").out)
    assert check_commands(programs, image) == native["digest"]


def test_a_git_url_with_nowhere_to_keep_the_kernels(deployment, tmp_path):
    programs = install(f"git+{ROOT.as_uri()}", tmp_path / "environment")
    options = restricted(programs / "python", tmp_path / "read-only", NUMBA_CACHE_DIR="")
    [warning] = warnings(log_of_a_short_run(deployment, **options))
    assert warning.startswith("Compiling the kernels")
    check_commands(programs, {})
