"""A mock of an OpenAI-compatible endpoint, whose replies a test decides."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

KEY = "made-up-key-4f1c9a"


class Raw(NamedTuple):
    """A reply as it is to be sent. With `drip`, a byte follows every so many seconds."""

    status: int = 200
    body: bytes = b""
    headers: tuple = ()
    drip: float = 0


HANG, HANG_UP = object(), object()


def completion(content, finish_reason="stop", **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    usage = {"prompt_tokens": 100, "completion_tokens": 5}
    return Raw(body=json.dumps({"choices": [choice], "usage": usage}).encode())


class MockTeacher(ThreadingHTTPServer):
    """`answer` takes a text, and returns a label, a `Raw`, HANG or HANG_UP."""

    request_queue_size = 128

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.answer, self.closed = answer, threading.Event()
        self.requests, self.texts = [], []  # A request is its path, its headers and its body.

    @property
    def settings(self):
        return {"teacher__url": self.url, "teacher__api_key": KEY, "teacher__random_share": 0}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text = json.loads(request["messages"][-1]["content"])["text"]
        self.server.requests.append((self.path, self.headers, request))
        self.server.texts.append(text)
        reply = self.server.answer(text)
        if reply is HANG:
            self.server.closed.wait()
        elif reply is not HANG_UP:
            with suppress(ConnectionError):
                self._send(
                    reply if isinstance(reply, Raw) else completion(json.dumps({"label": reply}))
                )

    def _send(self, reply):
        self.send_response(reply.status)
        for header in [*reply.headers, ("Content-Length", str(len(reply.body)))]:
            self.send_header(*header)
        self.end_headers()
        for part in [bytes([byte]) for byte in reply.body] if reply.drip else [reply.body]:
            self.wfile.write(part)
            self.server.closed.wait(reply.drip)

    def log_message(self, *_):
        pass
