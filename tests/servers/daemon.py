import json
import os
import sys
import urllib.error
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from tests.servers.ports import free_port
from tests.servers.process import PATIENCE, Process

KNNSTREAM = (sys.executable, "-m", "knnstream_daemon")
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Daemon(Process):
    """`knnstream run`. Settings are config keys with `__` for dots: `kafka__group_id="a"`."""

    def __init__(self, folder, *arguments, command=KNNSTREAM, environment=None, **settings):
        super().__init__(folder)
        self.command = [*command, "run", *arguments]
        self.settings = {"metrics__port": free_port(), **settings}
        self.environment = environment or {}
        self.url = f"http://127.0.0.1:{self.settings['metrics__port']}"

    def launch(self):
        variables = {f"KNNSTREAM_{key.upper()}": str(v) for key, v in self.settings.items()}
        self.spawn(self.command, env=os.environ | variables | self.environment, cwd=self.folder)
        return self

    def start(self):
        self.launch()
        self.wait_until_ready()

    def wait_until_ready(self):
        # Long enough to compile the kernels on a slow machine.
        self.wait_for(lambda: self.ready, "the daemon to be ready", seconds=3 * PATIENCE)

    def get(self, path):
        """Return the status and body, or (None, "") if nothing answers."""
        try:
            with _DIRECT.open(self.url + path, timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None, ""

    @property
    def ready(self):
        return self.get("/readyz")[0] == 200

    @property
    def partitions(self):
        """Those that it last said it was reading."""
        return list(self.logged("reading")[-1]["offsets"])

    def metric(self, name, **labels):
        """The sum of the series of knnstream_<name> that have these labels."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == f"knnstream_{name}" and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def logged(self, message=""):
        """The log's entries whose message starts so. Fails on a line that is not JSON."""
        entries = [json.loads(line) for line in self.log.split("\n")[:-1]]
        return [entry for entry in entries if entry["message"].startswith(message)]
