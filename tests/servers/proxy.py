import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress


class Proxy(socketserver.ThreadingTCPServer):
    """Stands before a Redis on loopback, to lose or delay the replies to chosen requests."""

    daemon_threads = True

    def __init__(self, redis_server):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.url = f"redis://127.0.0.1:{self.server_address[1]}/0"
        self.target = ("127.0.0.1", redis_server.port)
        self.marker = None
        self.drops_left = 0
        self.delay = 0.0
        self.marker_was_seen = False
        self.gate = threading.Lock()

    def drop_replies(self, marker, count):
        """Redis carries out the next `count` requests that hold `marker`, but no reply arrives."""
        self.marker, self.drops_left = marker, count

    def delay_replies(self, marker, seconds):
        self.marker, self.delay = marker, seconds

    @contextmanager
    def holding_replies(self, marker):
        """The replies to requests that hold `marker` wait until the end of the block."""
        with self.gate:
            self.marker = marker
            yield

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Connection(socketserver.BaseRequestHandler):
    marked = False

    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.target) as redis:
            for end in (redis, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pass_replies, args=[redis], daemon=True).start()
            while data := self.request.recv(1 << 16):
                if self.server.marker and self.server.marker in data:
                    self.marked = self.server.marker_was_seen = True
                redis.sendall(data)
            redis.shutdown(socket.SHUT_RDWR)

    def _pass_replies(self, redis):
        proxy = self.server
        with suppress(OSError):
            while data := redis.recv(1 << 16):
                if self.marked and proxy.drops_left > 0:
                    proxy.drops_left -= 1
                    break
                if self.marked:
                    self.marked = False
                    time.sleep(proxy.delay)
                    with proxy.gate:
                        pass
                self.request.sendall(data)
        with suppress(OSError):
            self.request.shutdown(socket.SHUT_RDWR)
