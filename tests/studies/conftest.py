from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest


@pytest.fixture
def server(monkeypatch):
    """Serve `files` on loopback, with downloads allowed and no mirror.

    Each body is `missing_bytes` shorter than its Content-Length. The first requests get the
    `(status, headers)` responses in `failures`.
    """
    state = SimpleNamespace(files={}, requests=[], missing_bytes=0, failures=[], headers={})

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append(self.path)
            if state.failures:
                status, headers = state.failures.pop(0)
                self.send_response(status)
                for header in headers.items():
                    self.send_header(*header)
                return self.end_headers()
            body = state.files.get(self.path.partition("?")[0])
            if body is None:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            for header in state.headers.items():
                self.send_header(*header)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body[: len(body) - state.missing_bytes])

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    monkeypatch.delenv("CAPAUDIT_OFFLINE")
    monkeypatch.delenv("CAPAUDIT_MIRROR", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        Thread(target=partial(listener.serve_forever, 0.01), daemon=True).start()
        state.url = f"http://127.0.0.1:{listener.server_port}"
        monkeypatch.setenv("CAPAUDIT_CAPARENA_URL", f"{state.url}/archive")
        yield state
        listener.shutdown()
