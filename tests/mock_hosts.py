"""Servers on the loopback, standing in for registries and for the user's proxy."""

import contextlib
import http.server
import threading

import pytest


class Handler(http.server.BaseHTTPRequestHandler):
    """Answers with the request's body, or `hello`. As a proxy, it plays the host at the end of the tunnel too."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or b"hello"
        self.server.seen.append((self.command, self.path, dict(self.headers)))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    do_POST = do_GET

    def do_CONNECT(self):
        self.server.seen.append((self.command, self.path, dict(self.headers)))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.close_connection = False

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.seen = []
        self.address = f"127.0.0.1:{self.server_port}"

    def paths(self):
        return [path for _, path, _ in self.seen]

    def handle_error(self, *_):
        pass


@contextlib.contextmanager
def serving(handler=Handler):
    with Server(handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture(name="mock_host")
def mock_hosts():
    with contextlib.ExitStack() as stack:
        yield lambda *handler: stack.enter_context(serving(*handler))
