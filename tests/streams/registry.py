"""A small schema registry on loopback, and messages framed for it."""

import io
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import fastavro


def record(name, /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def framed(schema_id, body):
    return b"\0" + schema_id.to_bytes(4) + body


def avro(schema, value):
    fastavro.schemaless_writer(body := io.BytesIO(), schema, value)
    return body.getvalue()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, self.path.partition("?")[0]
        server.requests.append(self.headers["Authorization"])
        found = (200, server.pages[path]) if path in server.pages else (404, {"error_code": 40403})
        status, body = (server.failure, {"error_code": server.failure}) if server.failure else found
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class _Server(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pages, self.requests, self.failure = {}, [], None

    def add(self, schema, **more):
        schema_id = len(self.pages) + 1
        self.pages[f"/schemas/ids/{schema_id}"] = {"schema": json.dumps(schema), **more}
        return schema_id


@contextmanager
def running_registry():
    with _Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
