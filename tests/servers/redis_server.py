import os
import socket

import redis

from tests.servers.ports import free_port
from tests.servers.process import Process, find_program


class RedisServer(Process):
    """An append-only redis-server. `start` after `kill` brings it back with its data."""

    def __init__(self, folder, *options, port=None):
        super().__init__(folder)
        self.port = port or free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.options = options
        self._measured = None

    def start(self):
        program = find_program("redis-server", "run `make tools`, or install your system's package")
        self.spawn(
            [
                *(program, "--bind", "127.0.0.1", "--port", self.port, "--dir", self.folder),
                *("--appendonly", "yes", "--save", "", "--auto-aof-rewrite-percentage", 0),
                *self.options,
            ]
        )
        self.wait_for(self._has_loaded, "Redis to start")

    def client(self):
        return redis.Redis.from_url(self.url)

    def bytes_written(self):
        self._measured = self._append_only_file()
        return self._measured.stat().st_size

    def crash(self, keep_bytes):
        """Kill and restart it, as if only so much of its append-only file had reached the disk."""
        self.kill()
        file = self._append_only_file()  # A rewrite since `bytes_written` has begun a new one.
        os.truncate(file, keep_bytes if file == self._measured else 0)
        self.start()

    def _append_only_file(self):
        return max(
            self.folder.glob("appendonlydir/*.incr.aof"), key=lambda file: int(file.suffixes[1][1:])
        )

    def _has_loaded(self):
        # A plain socket, because a password or TLS may be in the way of a PING.
        try:
            with socket.create_connection(("127.0.0.1", self.port)):
                return "Ready to accept" in self.log.rpartition("Redis is starting")[2]
        except OSError:
            return False
