"""Redis servers under real Sentinel processes."""

from contextlib import ExitStack

import redis

from tests.servers.ports import free_port
from tests.servers.process import Process, find_program, wait_until
from tests.servers.redis_server import RedisServer

NAME = "tagger-state"
CONFIG = """
bind 127.0.0.1
port {port}
sentinel announce-ip 127.0.0.1
sentinel monitor {name} 127.0.0.1 {primary_port} {quorum}
sentinel down-after-milliseconds {name} 2000
sentinel failover-timeout {name} 4000
{more}
"""


class SentinelServer(Process):
    """`start` after `kill` brings it back with what it had learned."""

    def __init__(self, folder, primary_port, quorum=1, more=""):
        super().__init__(folder)
        self.port = free_port()
        self._config = self.folder / "sentinel.conf"
        values = {"primary_port": primary_port, "quorum": quorum, "more": more}
        self._config.write_text(CONFIG.format(port=self.port, name=NAME, **values))

    def start(self):
        program = find_program("redis-server", "run `make tools`, or install your system's package")
        starts = self.log.count("+monitor") if self.child else 0
        self.spawn([program, self._config, "--sentinel"], cwd=self.folder)
        self.wait_for(lambda: self.log.count("+monitor") > starts, "Sentinel to start")

    def client(self):
        return redis.Redis("127.0.0.1", self.port, decode_responses=True, protocol=2)


class SentinelGroup(ExitStack):
    """A primary, its replica, and the sentinels that watch them."""

    def __init__(self, folder, sentinels=3):
        super().__init__()
        self._folder, self._count = folder, sentinels

    def start(self):
        at_once = ("--repl-diskless-sync-delay", 0)
        first = self.enter_context(RedisServer(self._folder / "first", *at_once))
        second = self.enter_context(RedisServer(self._folder / "second", *at_once))
        second.client().replicaof("127.0.0.1", first.port)
        self.servers = [first, second]
        wait_until(lambda: first.client().info()["connected_slaves"], "the replica to connect")
        quorum = self._count // 2 + 1
        self.sentinels = [
            self.enter_context(SentinelServer(self._folder / f"sentinel{n}", first.port, quorum))
            for n in range(self._count)
        ]
        hosts = ",".join(f"127.0.0.1:{sentinel.port}" for sentinel in self.sentinels)
        self.url = f"redis+sentinel://{hosts}/{NAME}"
        return self

    @property
    def primary(self):
        port = self.sentinels[-1].client().sentinel_master(NAME)["port"]
        return next(server for server in self.servers if server.port == port)

    def other_than(self, server):
        return next(each for each in self.servers if each is not server)

    def wait_until_it_can_fail_over(self):
        """Return the primary."""
        wait_until(lambda: all(map(self._sees_all, self.sentinels)), "the sentinels to agree")
        return self.primary

    def wait_for_failover(self, old):
        wait_until(lambda: self.primary is not old, "the replica to be promoted")

    def _sees_all(self, sentinel):
        primary = self.primary
        state = sentinel.client().sentinel_master(NAME)
        replicas = sentinel.client().sentinel_slaves(NAME)
        return (
            (state["port"], state["flags"]) == (primary.port, "master")
            and state["num-other-sentinels"] == self._count - 1
            and [(r["flags"], r["master-link-status"]) for r in replicas] == [("slave", "ok")]
            and self.other_than(primary).client().info().get("master_link_status") == "up"
        )
