"""One test's topics, group, state and daemons."""

import json
from contextlib import ExitStack

from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.opening import open_replica
from knnstream_daemon.stores import open_store
from tests.servers import PATIENCE, Daemon, wait_until
from tests.servers.forking import ForkedDaemon

LESSONS = [
    {"id": "refund", "text": "退款什么时候到账", "label": "售后/退款"},
    {"id": "late", "text": "快递三天没有更新", "label": "物流/延误"},
    {"id": "login", "text": "登录收不到验证码", "label": "账号/登录"},
]
# For tests that wait for a lost daemon's partitions. On a busy machine a live daemon may lose its
# own too, so results may be repeated.
SHORT_SESSION = {"kafka__consumer_options__session_timeout_ms": 4000}


def questions(count, start=0):
    return [{"id": f"q{n}", "text": "退款多久能到账"} for n in range(start, start + count)]


def examples(count, start=0):
    numbers = range(start, start + count)
    return [{**LESSONS[n % 3], "id": f"e{n}"} for n in numbers]


class Deployment(ExitStack):
    def __init__(self, kafka, state_url, name, folder):
        super().__init__()
        self.kafka, self.state_url, self.name, self.folder = kafka, state_url, name, folder
        self.input, self.output = f"{name}.in", f"{name}.out"
        self.dead_letter, self.events = f"{name}.dead", f"{name}.events"
        self.daemons = []

    @property
    def settings(self):
        return {
            "kafka__bootstrap_servers": self.kafka.address,
            "kafka__group_id": self.name,
            "kafka__topics__input": self.input,
            "kafka__topics__output": self.output,
            "kafka__topics__dead_letter": self.dead_letter,
            "kafka__topics__events": self.events,
            "kafka__new_topics__partitions": 1,
            "kafka__consumer_options__heartbeat_interval_ms": 250,
            "state__url": self.state_url,
            "state__prefix": self.name,
        }

    def launch(self, *arguments, **settings):
        kind = Daemon if settings.keys() & {"command", "environment"} else ForkedDaemon
        daemon = kind(self.folder / str(len(self.daemons)), *arguments, **self.settings | settings)
        self.daemons.append(daemon)
        self.callback(daemon.kill)
        return daemon.launch()

    def start(self, *arguments, **settings):
        daemon = self.launch(*arguments, **settings)
        daemon.wait_until_ready()
        return daemon

    def start_replicas(self, count, partitions, **settings):
        """Return daemons that share the partitions evenly, the owner of the first ones first."""
        settings["kafka__new_topics__partitions"] = partitions
        daemons = [self.launch(**settings) for _ in range(count)]
        for daemon in daemons:
            daemon.wait_until_ready()
        share = partitions * (2 if settings.get("kafka__topics__feedback") else 1) // count
        wait_until(lambda: all(len(d.partitions) == share for d in daemons), "even shares")
        return sorted(daemons, key=lambda daemon: daemon.partitions)

    def stop_and_compare_digests(self):
        """Each daemon's model must be the one that a fresh load of the state gives."""
        replica = self.replica_at_rest()
        expected = replica.position.sequence, replica.model.digest()
        for daemon in self.daemons:
            daemon.child.terminate()
        for daemon in self.daemons:
            assert daemon.child.wait(PATIENCE) == 0
            last = daemon.logged("stopped")[-1]
            stopped = last["journal_sequence"], last["digest"]
            assert stopped == expected, f"it stopped at {stopped}, the state at {expected}"

    def config_file(self):
        """A config that points other commands at this state."""
        path = self.folder / "config.yaml"
        path.write_text(json.dumps({"state": {"url": self.state_url, "prefix": self.name}}))
        return path

    def refusal(self, *arguments, **settings):
        """The one line with which the daemon declines to start."""
        daemon = self.launch(*arguments, **settings)
        assert daemon.child.wait(PATIENCE) == 1
        (line,) = daemon.log.splitlines()
        assert line.startswith("error: ")
        return line

    def send(self, messages, topic=None, **options):
        values = [json.dumps(m).encode() if isinstance(m, dict) else m for m in messages]
        self.kafka.send(topic or self.input, values, **options)

    def committed(self, topic=None):
        offsets = self.kafka.committed(self.name)
        return sum(at for (name, _), at in offsets.items() if name == (topic or self.input))

    def wait_for_commit(self, total, topic=None):
        try:
            wait_until(lambda: self.committed(topic) == total, f"offset {total}")
        except TimeoutError as error:
            logs = "\n".join(daemon.log[-3000:] for daemon in self.daemons)
            raise TimeoutError(f"{error}, at {self.committed(topic)}:\n{logs}") from None

    def process(self, messages, topic=None, **options):
        """Send messages, and wait until the daemon has committed them."""
        before = self.committed(topic)
        self.send(messages, topic, **options)
        self.wait_for_commit(before + len(messages), topic)

    def results(self, topic=None):
        return [json.loads(record.value) for record in self.kafka.read(topic or self.output)]

    def result_ids(self):
        return [result["id"] for result in self.results()]

    def replica(self):
        """The state, freshly loaded from the store."""
        store = open_store(StateConfig(url=self.state_url, prefix=self.name))
        return open_replica(self.enter_context(store))

    def replica_at_rest(self):
        """The state, once the daemons have journalled the work that follows the last message."""
        replica = self.replica()

        def is_at_rest():
            replica.catch_up()
            return replica.model.is_fitted and not replica.model.needs_renewal(is_quiet=True)

        wait_until(is_at_rest, "the fitting and the term vectors")
        return replica
