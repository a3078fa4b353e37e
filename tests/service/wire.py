"""Requests that an HTTP client would not send: half-finished, stalled or oversized."""

import http.client
import json
import socket
from contextlib import suppress

PATIENCE_SECONDS = 60


def connect(service, data=b""):
    connection = socket.create_connection(("127.0.0.1", service.port), PATIENCE_SECONDS)
    with suppress(ConnectionError):  # A refusal may come before all is sent.
        connection.sendall(data)
    return connection


def begin_post(service, path, length, first_part=b""):
    head = f"POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n\r\n"
    return connect(service, head.encode() + first_part)


def answer(connection):
    """The status and the JSON body. It closes the connection."""
    with connection, http.client.HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.loads(response.read())
