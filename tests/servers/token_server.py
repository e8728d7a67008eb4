"""An OAuth token endpoint, whose unsigned tokens the test broker accepts until they expire."""

import base64
import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote_plus

from tests.servers.kafka_server import USERNAME

CLIENT_ID, CLIENT_SECRET = "tagger-client", "oauth s3cret+/:="


def unsigned_token(seconds):
    parts = [{"alg": "none"}, {"sub": USERNAME, "exp": time.time() + seconds}]
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()) for part in parts)
    return "".join(part.decode().rstrip("=") + "." for part in encoded)


class TokenServer(ThreadingHTTPServer):
    """`granted` lists the form and the token of each grant. While `is_down`, it answers 503."""

    def __init__(self, certificate, lifetime=600):
        super().__init__(("127.0.0.1", 0), _Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*certificate)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server_port}/token"
        self.lifetime, self.granted, self.is_down = lifetime, [], False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        pair = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        if self.server.is_down:
            self._answer(503, {})
        elif [*map(unquote_plus, pair.split(":"))] != [CLIENT_ID, CLIENT_SECRET]:
            self._answer(401, {"error": "invalid_client", "error_description": f"not {pair}"})
        else:
            token = unsigned_token(self.server.lifetime)
            self.server.granted.append((form, token))
            self._answer(200, {"access_token": token, "expires_in": self.server.lifetime})

    def _answer(self, status, reply):
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
