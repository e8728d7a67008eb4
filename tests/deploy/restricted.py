"""Running the daemon as a container would: as nobody in particular, with nowhere to write."""

import os

from tests.daemon.deployment import LESSONS, questions
from tests.deploy.programs import program

NOBODY = 65534
# Python would pass over a read-only TMPDIR and use /tmp.
_MAIN = """
import os, tempfile
tempfile.tempdir = os.environ["TMPDIR"]
from knnstream_daemon.cli import main
main()
"""


def restricted(python, folder, **variables):
    """Return the daemon's command and environment. Only root can also change the user."""
    folder.mkdir(mode=0o555)
    command = [python, "-I", "-c", _MAIN]
    if os.geteuid() == 0:
        # The one right kept is to read, since Python itself may be installed in root's home.
        rights = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
        user = [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        command = [program("setpriv"), *user, *rights, *command]
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "TMPDIR"], folder)
    return {"command": command, "environment": homes | variables}


def log_of_a_short_run(deployment, **options):
    """Have a daemon learn, tag and stop. Return its log, in which every line must be JSON."""
    daemon = deployment.start(**options)
    deployment.process([*LESSONS, *questions(1)])
    assert deployment.results()[-1]["label"] == "售后/退款"
    assert daemon.terminate() == 0
    return daemon.logged()
