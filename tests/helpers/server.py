"""A loopback HTTP server that injects download failures."""

import hashlib
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CONTENT = b"".join(b"%d %d\n" % (i, i * i % 401) for i in range(400))
CHECKSUM = f"md5:{hashlib.md5(CONTENT).hexdigest()}"
ERROR_PAGE = b"<html>Quota exceeded</html>"


class RecordingURL(str):
    """A URL with the byte offset of each request that its server has received."""

    def __init__(self, _):
        self.offsets = []


def create_graph_config(*urls):
    """Return the config entry of a small graph data set, whose one file is served at `urls`."""
    urls = list(map(str, urls))
    edges = {"name": "edges.txt", "url": urls if urls[1:] else urls[0], "checksum": CHECKSUM}
    settings = {"steps": 20, "seeds": [0]}
    return {
        "kind": "graph",
        "files": {"edges": edges},
        "claims": ["best_swd"],
        "settings": settings,
    }


@contextmanager
def run_server(*responses, content=CONTENT):
    """Yield the URL of `content`. Requests get `responses` in order, and the last one repeats.

    A response is an error status, a pair of a status and its Retry-After header, or one of:
        "ok": the requested range.
        "disconnect", "stall": after a fifth of the content.
        "timeout": no response.
        "error page", "wrong content": another body, with a successful status.
        "ignore range": the full content.
        "gzip header": the unchanged content, with Content-Encoding: gzip.
        "block python": 403 for Python's default user agents.
    """
    remaining, shutdown = list(responses), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            offset = int(self.headers.get("Range", "0").removeprefix("bytes=").rstrip("-"))
            url.offsets.append(offset)
            response = remaining.pop(0) if len(remaining) > 1 else remaining[0]
            if response == "block python":
                response = 403 if "python" in self.headers["User-Agent"].lower() else "ok"
            if isinstance(response, tuple):
                self.send_response(response[0])
                self.send_header("Retry-After", response[1])
                return self.end_headers()
            if isinstance(response, int):
                return self.send_error(response)
            if response == "timeout":
                return shutdown.wait(120)
            if response in ("error page", "ignore range"):
                offset = 0
            body = {"error page": ERROR_PAGE, "wrong content": content[::-1]}.get(response, content)
            if offset >= len(body):
                return self.send_error(416)
            self.send_headers(response, offset, len(body))
            end = offset + len(body) // 5 if response in ("disconnect", "stall") else None
            self.wfile.write(body[offset:end])
            if response == "stall":
                shutdown.wait(120)

        def send_headers(self, response, offset, size):
            self.send_response(206 if offset else 200)
            self.send_header("Content-Length", str(size - offset))
            if offset:
                self.send_header("Content-Range", f"bytes {offset}-{size - 1}/{size}")
            if response == "error page":
                self.send_header("Content-Type", "text/html")
            if response == "gzip header":
                self.send_header("Content-Encoding", "gzip")
            self.end_headers()

        def handle(self):
            with suppress(ConnectionError):  # a client may disconnect after reading the headers
                super().handle()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = RecordingURL(f"http://127.0.0.1:{server.server_port}/edges.txt")
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield url
        finally:
            shutdown.set()
            server.shutdown()
