"""An OpenAI-compatible server on loopback, whose responses a test defines."""

import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DISCONNECT = object()
USAGE = {"prompt_tokens": 500, "completion_tokens": 20}


@dataclass
class Request:
    index: int
    path: str
    headers: dict
    body: dict
    arrival_time: float

    @property
    def text(self):
        return self.body["messages"][-1]["content"][1]["text"]

    @property
    def image_url(self):
        return self.body["messages"][-1]["content"][0]["image_url"]["url"]

    @property
    def captions(self):
        return tuple(re.findall(r"<caption_\d>\n(.*?)\n</caption_\d>", self.text, re.DOTALL))


@dataclass
class Response:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


def build_completion(content, finish_reason="stop", usage=USAGE, model="stub", **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    return Response({"choices": [choice], "model": model} | ({"usage": usage} if usage else {}))


def build_error(status, message="no", code=None, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Response({"error": {"message": message, "code": code}}, status, headers)


def choose_good_caption(request):
    """Choose the caption that alone contains the word "good", or else a tie."""
    first, second = ("good" in caption for caption in request.captions)
    verdict = "Tie" if first == second else f"Caption {1 if first else 2} is better"
    return f"I compared them.\nVerdict: {verdict}"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        with self.server.lock:
            request = Request(len(self.server.requests), self.path, headers, body, time.time())
            self.server.requests.append(request)
        response = self.server.respond(request)
        if response is DISCONNECT:
            self.close_connection = True
            return
        if isinstance(response, str):
            response = build_completion(response)
        content = response.body
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(response.status)
        for name, value in {"Content-Type": "application/json", **response.headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def handle(self):
        # Some tests kill the client.
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *arguments):
        pass


class JudgeServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, respond=choose_good_caption):
        super().__init__(("127.0.0.1", 0), Handler)
        self.respond, self.requests, self.lock = respond, [], threading.Lock()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()
