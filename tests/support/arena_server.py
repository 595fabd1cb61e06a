"""An arena server on loopback, with its clients: simulated voters, a proxy and Chromium."""

import http.client
import json
import random
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlsplit

from werkzeug.exceptions import NotFound
from werkzeug.middleware.http_proxy import ProxyMiddleware
from werkzeug.serving import make_server

TIMEOUT_SECONDS = 120
# The arguments keep Chromium off the network.
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
CHROMIUM_ARGUMENTS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


class ArenaServer:
    """Runs `capaudit arena serve` in a directory that holds captions.csv and images/."""

    def __init__(self, directory, *options):
        self.directory, self.options, self.port = directory, options, 0

    def start(self):
        command = ["arena", "serve", "captions.csv", "--images", "images", "--port", str(self.port)]
        self.log = self.directory / "server.log"
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "capaudit", *command, *self.options],
                cwd=self.directory,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        with self.process.stdout as stdout:
            links = [stdout.readline().partition(":")[2].strip() for _ in range(2)]
        assert all(links), self.log.read_text()
        self.voter_link, self.organiser_link = links
        self.port = urlsplit(self.voter_link).port
        return self

    def kill(self):
        """Send SIGKILL, or the platform's equivalent."""
        self.process.kill()
        self.process.wait()

    __enter__ = start

    def __exit__(self, *error):
        self.kill()


class VoterClient:
    """Retries a request until it gets a response, as the voting page does."""

    def __init__(self, link):
        self.link = urlsplit(link)
        assert self.link.hostname == "127.0.0.1"
        self.connection = http.client.HTTPConnection("127.0.0.1", self.link.port, timeout=30)
        self.headers = {"Content-Type": "application/json"}
        self.retries = 0

    def post(self, action, body):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            try:
                path = self.link.path + action
                self.connection.request("POST", path, json.dumps(body), self.headers)
                response = self.connection.getresponse()
                text = response.read()
            except OSError, http.client.HTTPException:
                self.connection.close()
                self.retries += 1
                time.sleep(0.3)
                continue
            assert response.status == 200, text
            if cookie := response.getheader("Set-Cookie"):
                self.headers["Cookie"] = cookie.partition(";")[0]
            return json.loads(text)
        raise TimeoutError(action)


def make_ballot(state, choice):
    return {"battle": state["battle"]["id"], "turn": state["battle"]["turn"], "choice": choice}


def cast_votes_across_crash(server, voter_count, votes_per_voter):
    """Vote concurrently, and kill and restart `server` after half of the votes.

    Returns the acknowledged votes as (voter, left caption, right caption, choice), and how many
    voters had to retry a request. None retries an acknowledged vote, which would hide its loss.
    """
    acknowledged, halfway = [], threading.Event()

    def run_voter(seed):
        voter, choices = VoterClient(server.voter_link), random.Random(seed)
        state = voter.post("next", {})
        for _ in range(votes_per_voter):
            choice = choices.choice(["left", "right", "tie", "both_bad", "skip"])
            record = (state["voter"], state["battle"]["left"], state["battle"]["right"], choice)
            state = voter.post("vote", make_ballot(state, choice))
            acknowledged.append(record)
            if len(acknowledged) >= voter_count * votes_per_voter / 2:
                halfway.set()
        voter.connection.close()
        return voter.retries > 0

    with ThreadPoolExecutor(voter_count) as pool:
        interrupted = pool.map(run_voter, range(voter_count))
        assert halfway.wait(TIMEOUT_SECONDS)
        server.kill()
        server.start()
        return acknowledged, sum(interrupted)


def list_stored_votes(battles):
    """Convert exported `battles` to the format of the acknowledged votes."""
    choice = battles["winner"].replace({"a": "left", "b": "right"})
    columns = (battles["annotator"], battles["caption_a"], battles["caption_b"], choice)
    return list(zip(*columns, strict=True))


@contextmanager
def run_reverse_proxy(port, prefix):
    """Proxy `port` under `prefix`, and yield the URL. As in nginx, Host names the upstream."""
    upstream = {"target": f"http://127.0.0.1:{port}/", "remove_prefix": True}
    proxy = make_server("127.0.0.1", 0, ProxyMiddleware(NotFound(), {prefix: upstream}), True)
    threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{proxy.port}{prefix}"
    finally:
        proxy.shutdown()


def launch_chromium(driver):
    return driver.chromium.launch(executable_path=CHROMIUM, args=CHROMIUM_ARGUMENTS)
