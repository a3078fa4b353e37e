"""The clients: `wrk` for the greatest rate, one for batches, and one with a fixed rate for latency."""

import re
import select
import socket
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack

import httptools
import httpx

_CYCLE = """
local requests, at = {}, 0
function init(args)
  for path in io.lines(args[1]) do requests[#requests + 1] = wrk.format("GET", path) end
end
function request()
  at = at % #requests + 1
  return requests[at]
end
"""
_PATIENCE_SECONDS = 10


def greatest_rate(port: int, paths: Sequence[str], connections: int, seconds: int) -> float:
    """Answers a second."""
    with tempfile.NamedTemporaryFile("w") as script, tempfile.NamedTemporaryFile("w") as lines:
        print(_CYCLE, file=script, flush=True)
        print(*paths, sep="\n", file=lines, flush=True)
        flags = ["-t1", f"-c{connections}", f"-d{seconds}", f"--timeout={_PATIENCE_SECONDS}"]
        command = ["wrk", *flags, "-s", script.name, f"http://127.0.0.1:{port}", "--", lines.name]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    if "Non-2xx" in report or "Socket errors" in report:
        raise SystemExit(f"some requests failed:\n{report}")
    return float(re.findall(r"Requests/sec:\s+([\d.]+)", report)[0])


def batch_rate(client: httpx.Client, body: bytes, seconds: int) -> float:
    """Batches a second. `wrk` would drop the unfinished one, which is much of a slow server's count."""
    count, start = 0, time.perf_counter()
    while (spent := time.perf_counter() - start) < seconds:
        client.post("/predict", content=body).raise_for_status()
        count += 1
    return count / spent


class _Reply:
    def __init__(self, due: float) -> None:
        self.due, self.complete = due, False
        self.parser = httptools.HttpResponseParser(self)

    def on_message_complete(self) -> None:
        self.complete = True


def latencies(port: int, paths: Sequence[str], rate: int, seconds: float) -> list[float]:
    """An open loop: a request is sent when it is due, on a new connection if need be, and timed from then."""
    requests = [f"GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n".encode() for path in paths]
    count, sent, waits = int(rate * seconds), 0, []
    free: deque[socket.socket] = deque()
    busy: dict[socket.socket, _Reply] = {}
    with ExitStack() as stack:
        start = time.perf_counter()
        while len(waits) < count:
            due = start + sent / rate
            # Unlike an event loop's timer, `select` is not rounded to the millisecond.
            pause = max(0.0, due - time.perf_counter()) if sent < count else _PATIENCE_SECONDS
            ready = select.select(busy, [], [], pause)[0]
            if sent == count and not ready:
                raise SystemExit(f"{len(busy)} requests got no answer")
            for connection in ready:
                reply, data = busy[connection], connection.recv(1 << 16)
                reply.parser.feed_data(data)
                if not data or (reply.complete and reply.parser.get_status_code() != 200):
                    raise SystemExit(f"a request failed: {data!r}")
                if reply.complete:
                    waits.append(time.perf_counter() - busy.pop(connection).due)
                    free.append(connection)
            if sent < count and time.perf_counter() >= due:
                if not free:
                    free.append(stack.enter_context(socket.create_connection(("127.0.0.1", port))))
                connection = free.popleft()
                connection.sendall(requests[sent % len(requests)])
                busy[connection], sent = _Reply(due), sent + 1
    return waits
