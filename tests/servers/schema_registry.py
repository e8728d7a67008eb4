"""A stand-in for a schema registry, which serves the REST calls that Confluent documents."""

import json
import re
import ssl
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


class SchemaRegistry(ThreadingHTTPServer):
    """`failure` is a status and a body to give for every request, and `authorization` a header
    that each must have. `requests` lists the paths that were asked for. `contexts` holds other
    registries by name, whose subjects this one serves as `:.name:subject`.
    """

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_address[1]}"
        self.schemas, self.subjects, self.requests = [], {}, []
        self.failure = self.authorization = None
        self.contexts = {}
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def register(self, subject, schema):
        """`schema` is the body of the request. Returns the registered version."""
        if schema not in self.schemas:
            self.schemas.append(schema)
        id, versions = self.schemas.index(schema) + 1, self.subjects.setdefault(subject, [])
        if id not in versions:
            versions.append(id)
        return self._version(subject, versions.index(id) + 1)

    def answer(self, path, body, query):
        for name, context in self.contexts.items():
            is_its_id = path.startswith("/schemas/ids") and query.get("subject") in context.subjects
            if is_its_id or f"/:.{name}:" in unquote(path):
                found = context.answer(unquote(path).replace(f":.{name}:", ""), body, query)
                prefix = f":.{name}:" if query.get("referenceFormat") == "qualified" else ""
                references = found.get("references", [])
                return found | {
                    "references": [r | {"subject": prefix + r["subject"]} for r in references]
                }
        if found := re.fullmatch(r"/subjects/([^/]+)(/versions)?", path):
            return self.register(unquote(found[1]), body)
        if found := re.fullmatch(r"/subjects/([^/]+)/versions/(\w+)", path):
            subject = unquote(found[1])
            latest = len(self.subjects[subject])
            return self._version(subject, latest if found[2] == "latest" else int(found[2]))
        if found := re.fullmatch(r"/schemas/ids/(\d+)", path):
            return dict(enumerate(self.schemas, 1))[int(found[1])]
        if found := re.fullmatch(r"/schemas/guids/(.+)", path):
            return self.schemas[uuid.UUID(found[1]).int - 1]
        return None

    def _version(self, subject, version):
        id = self.subjects[subject][version - 1]
        names = {"subject": subject, "version": version, "id": id, "guid": str(uuid.UUID(int=id))}
        return self.schemas[id - 1] | names

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, path = self.server, urlsplit(self.path).path
        query = dict(parse_qsl(urlsplit(self.path).query))
        registry.requests.append(path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        if registry.failure:
            return self._send(*registry.failure)
        if registry.authorization not in (None, self.headers["Authorization"]):
            return self._send(401, {"error_code": 401, "message": "Unauthorized"})
        try:
            if (answer := registry.answer(path, body, query)) is None:
                return self._send(404, {"error_code": 404, "message": "HTTP 404 Not Found"})
        except LookupError:
            code = 40403 if path.startswith("/schemas") else 40401
            return self._send(404, {"error_code": code, "message": "Not found"})
        return self._send(200, answer)

    do_POST = do_GET

    def _send(self, status, content):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
