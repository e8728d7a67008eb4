import json
import urllib.parse
import urllib.request

import yaml

from tests.deploy.programs import DEPLOY, program
from tests.servers.ports import free_port
from tests.servers.process import Process

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Prometheus(Process):
    """A real Prometheus with the shipped config, made quicker and pointed at one daemon."""

    def __init__(self, folder, daemon):
        super().__init__(folder)
        self.address = f"127.0.0.1:{free_port()}"
        self.target = daemon.url.removeprefix("http://")

    def start(self):
        config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_bytes())
        config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
        config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
        [job] = [job for job in config["scrape_configs"] if job["job_name"] == "knnstream"]
        config["scrape_configs"] = [job]
        del job["dns_sd_configs"]
        job["static_configs"] = [{"targets": [self.target]}]
        (self.folder / "config.yml").write_text(yaml.safe_dump(config))
        options = ["--config.file=config.yml", "--storage.tsdb.path=data"]
        self.spawn(
            [program("prometheus"), *options, f"--web.listen-address={self.address}"],
            cwd=self.folder,
        )
        self.wait_for(lambda: "Server is ready" in self.log, "Prometheus to start")
        self.wait_for(lambda: self.values("knnstream_ready"), "the first scrape")

    def get(self, path, **parameters):
        url = f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with _DIRECT.open(url, timeout=10) as response:
            return json.load(response)["data"]

    def values(self, query):
        """The numbers that a query gives now. NaN is no data."""
        results = self.get("query", query=query)["result"]
        return [float(each["value"][1]) for each in results if each["value"][1] != "NaN"]
