"""`make check-install`: what users install works, outside the checkout and with nothing else.

It downloads every dependency and compiles the kernels several times,
so `make test` leaves it out.
The git URL installs the last commit, and the wheel the files as they are.
"""

import json
import os
import re
import shutil
import stat
import sys
import zipfile

import pytest

from knnstream.sample import SAMPLE_STREAM
from tests.daemon.deployment import Deployment
from tests.deploy.extras import JOBS
from tests.deploy.programs import PROJECT, ROOT, output_of
from tests.deploy.restricted import log_of_a_short_run, restricted

# An older pip takes a URL with extras only if it names a host.
GIT_URL = "git+" + ROOT.as_uri().replace("file://", "file://localhost", 1)
EXTRAS = {
    name: requirements
    for name, requirements in PROJECT["optional-dependencies"].items()
    if name not in ("dev", "bench")
}


@pytest.fixture(scope="module", autouse=True)
def _without_the_checkout():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        yield


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    output_of(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    [path] = folder.glob("*.whl")
    return path


@pytest.fixture(scope="module")
def plain_installs(wheel, tmp_path_factory):
    """For each source, its URL and the folder of programs that it installs with no extra."""
    urls = {"wheel": wheel.as_uri(), "git": GIT_URL}
    return {name: (url, install(url, tmp_path_factory.mktemp(name))) for name, url in urls.items()}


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


def installed(programs):
    listed = output_of(programs / "pip", "list", "--format", "json")
    return {each["name"].lower().replace("_", "-") for each in json.loads(listed)}


def check_commands(programs, variables):
    """Return the digest of the model that it learns from the sample."""

    def knnstream(*arguments):
        environment = os.environ | variables
        return output_of(programs / "knnstream", *arguments, cwd=programs, env=environment)

    assert knnstream("--version") == f"knnstream {PROJECT['version']}\n"
    assert "new-" in knnstream("demo")
    [sample] = programs.parent.glob("lib/*/site-packages/knnstream/sample/*.jsonl")
    knnstream("replay", sample, "--method", "default", "--method", "knn", "--html", "report.html")
    assert "常见混淆" in knnstream("replay", sample, "--language", "zh", "--html", "-")
    knnstream("learn", sample, "--state", "state.db")
    return json.loads(knnstream("state", "info", "--json", "--state", "state.db"))["digest"]


def warnings(log):
    return [entry["message"] for entry in log if entry["level"] != "info"]


def test_the_wheel_holds_every_file_of_the_packages(wheel):
    """Templates, static files, translations and the sample among them."""
    tracked = output_of("git", "ls-files", "knnstream", "daemon", cwd=ROOT).splitlines()
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == {path.removeprefix("daemon/") for path in tracked}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_plain_install_holds_no_extra(plain_installs, source):
    names = {re.match(r"[\w-]+", each)[0] for wanted in EXTRAS.values() for each in wanted}
    assert installed(plain_installs[source][1]) & names == set()


def test_a_wheel_set_up_as_in_the_image(plain_installs, deployment, tmp_path, cli):
    _, programs = plain_installs["wheel"]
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


def test_a_git_url_with_nowhere_to_keep_the_kernels(plain_installs, deployment, tmp_path):
    _, programs = plain_installs["git"]
    options = restricted(programs / "python", tmp_path / "read-only", NUMBA_CACHE_DIR="")
    [warning] = warnings(log_of_a_short_run(deployment, **options))
    assert warning.startswith("Compiling the kernels")
    check_commands(programs, {})


@pytest.mark.parametrize("extra", EXTRAS)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_extra_does_its_job_alone(
    plain_installs, source, extra, kafka_server, tmp_path, monkeypatch
):
    if extra == "kerberos" and not shutil.which("krb5-config"):
        pytest.skip("building gssapi needs Kerberos's headers: install libkrb5-dev")
    monkeypatch.chdir(tmp_path)
    url, programs = plain_installs[source]
    plain = installed(programs)
    try:
        output_of(programs / "pip", "install", f"knnstream[{extra}] @ {url}")
        JOBS[extra](programs, kafka_server)
    finally:
        if added := installed(programs) - plain:
            output_of(programs / "pip", "uninstall", "--yes", *added)
