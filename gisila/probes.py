"""/livez, /readyz and /metrics, served from a thread so that they answer while the event loop is busy."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

Check = Callable[[], str | None]  # the problem in words, or None


@contextmanager
def serve_probes(port: int | None, *, live: Check, ready: Check) -> Iterator[None]:
    if port is None:
        yield
        return
    checks = {"/livez": live, "/readyz": ready}

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                import prometheus_client

                self.answer(200, prometheus_client.generate_latest(), prometheus_client.CONTENT_TYPE_PLAIN_0_0_4)
            elif path not in checks:
                self.answer(404, b"not found\n")
            elif problem := checks[path]():
                self.answer(503, f"{problem}\n".encode())
            else:
                self.answer(200, b"ok\n")

        def answer(self, status: int, body: bytes, content_type: str = "text/plain; charset=utf-8") -> None:
            with suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Type", content_type)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.2,), name="gisila-probes", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
