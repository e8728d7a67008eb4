"""Running the validators."""

import subprocess
import sys
import tomllib
from pathlib import Path

from tests.conftest import needing_programs
from tests.servers.process import find_program

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def program(name):
    """Find it in this environment, where pip puts some validators, or as `make tools` left it."""
    if (beside_python := Path(sys.executable).with_name(name)).exists():
        return beside_python
    with needing_programs():
        return find_program(name, "run `make tools`, or install your system's package")


def output_of(*command, **options):
    """Run a command that must succeed, and return its standard output."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
