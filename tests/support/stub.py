"""A loopback HTTP server that a test scripts."""

import gzip
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

LOST = object()  # As an answer: hang up without one.


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    headers: Any
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw) if self.raw else None


def event_stream(*events):
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return 200, text.encode(), {"content-type": "text/event-stream"}


class Stub(ThreadingHTTPServer):
    """`answer` maps a `Request` to a JSON body, or to (status, body or bytes, headers)."""

    request_queue_size = 256

    def __init__(self, answer=lambda request: {}):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.answer = f"http://127.0.0.1:{self.server_port}", answer
        self.seen, self.open, self.most_open, self.delay = [], 0, 0, 0
        self.lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def _read(self):
        if "chunked" not in self.headers.get("transfer-encoding", ""):
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        parts = []
        while size := int(self.rfile.readline(), 16):
            parts.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(parts)

    def do_POST(self):
        server, url, raw = self.server, urlsplit(self.path), self._read()
        raw = gzip.decompress(raw) if self.headers.get("content-encoding") == "gzip" else raw
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, raw)
        with server.lock:
            server.seen.append(request)
            server.open += 1
            server.most_open = max(server.most_open, server.open)
        time.sleep(server.delay)
        reply = server.answer(request)
        with server.lock:
            server.open -= 1
        if reply is LOST:
            return
        status, body, headers = reply if isinstance(reply, tuple) else (200, reply, {})
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", "content-length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_PUT = do_PATCH = do_DELETE = do_POST

    def log_message(self, *_):
        pass
