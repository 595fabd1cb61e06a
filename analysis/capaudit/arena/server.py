"""The web server. Every route is below a secret: /vote/SECRET/ or /organiser/SECRET/."""

import ipaddress
import logging
import re
import socket
import sqlite3
import threading
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from secrets import compare_digest
from typing import Any
from urllib.parse import urlsplit

from flask import Blueprint, Flask, Response, abort, jsonify, render_template, request, send_file
from waitress import create_server
from werkzeug.exceptions import HTTPException

from capaudit.arena.database import ROLES, get_setting, open_database
from capaudit.arena.matchmaking import Matchmaker
from capaudit.arena.overview import build_overview
from capaudit.arena.voting import CHOICES, Vote, VoterState, VotingService
from capaudit.errors import InputError

PREFIXES = {"voter": "/vote", "organiser": "/organiser"}
VOTER_NAME_PATTERN = re.compile(r"voter-[0-9]+")
COOKIE_NAME = "voter"
COOKIE_MAX_AGE_SECONDS = 400 * 24 * 3600  # The maximum that browsers allow.
MAX_REQUEST_BYTES = 4096
MAX_CONNECTIONS = 500
THREAD_COUNT = 8
NOT_FOUND_MESSAGE = "Page not found. Ask the organiser for the complete link."
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def create_app(voting: VotingService, read_db: sqlite3.Connection) -> Flask:
    """Create the app. `read_db` is a second connection, so the overview never blocks a voter."""
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    image_directory = Path(get_setting(read_db, "images"))
    for routes in (
        _create_voter_routes(voting, image_directory),
        _create_organiser_routes(voting, read_db),
    ):
        _require_secret(routes, get_setting(read_db, routes.name))
        app.register_blueprint(routes, url_prefix=f"{PREFIXES[routes.name]}/<secret>")
    app.before_request(_reject_cross_site_posts)

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.errorhandler(HTTPException)
    def render_error(error: HTTPException) -> Response:
        text = NOT_FOUND_MESSAGE if error.code == 404 else error.description
        return Response(text, error.code, mimetype="text/plain")

    return app


def _require_secret(routes: Blueprint, secret: str) -> None:
    @routes.url_value_preprocessor
    def validate_secret(endpoint: str | None, values: dict[str, Any] | None) -> None:
        if not values or not compare_digest(values.pop("secret").encode(), secret.encode()):
            abort(404)


def _reject_cross_site_posts() -> None:
    if request.method != "POST":
        return
    if fetch_site := request.headers.get("Sec-Fetch-Site"):
        is_same_origin = fetch_site == "same-origin"
    else:
        # Over plain HTTP, browsers send only Origin. Programs send neither.
        is_same_origin = request.origin is None or urlsplit(request.origin).netloc == request.host
    if not is_same_origin:
        abort(403, "Votes are accepted only from the arena's own page.")
    if not request.is_json:
        abort(415, "Send JSON.")


def _parse_vote() -> Vote:
    match request.get_json():
        case {"battle": str(battle), "turn": int(turn), "choice": str(choice)}:
            if choice in CHOICES and battle.isascii() and 0 <= turn < 2**31:
                return Vote(battle, turn, choice)
    abort(400, f"Send battle, turn and choice ({', '.join(CHOICES)}).")


def _create_voter_routes(voting: VotingService, image_directory: Path) -> Blueprint:
    routes = Blueprint("voter", __name__)

    def find_voter() -> int | None:
        return voting.find_voter(request.cookies.get(COOKIE_NAME, ""))

    def require_voter() -> int:
        return find_voter() or abort(403, "Allow cookies for this site, then reload the page.")

    def make_response(is_applied: bool, state: VoterState) -> tuple[Response, int]:
        return jsonify(asdict(state)), 200 if is_applied else 409

    @routes.get("/")
    def render_vote_page() -> str:
        return render_template("vote.html")

    @routes.post("/next")
    def get_next_battle() -> Response:
        if voter_id := find_voter():
            return jsonify(asdict(voting.get_state(voter_id)))
        voter_id, token = voting.add_voter()
        response = jsonify(asdict(voting.get_state(voter_id)))
        # Without a path, the cookie goes only to this link, under whatever prefix a proxy adds.
        response.set_cookie(
            COOKIE_NAME, token, COOKIE_MAX_AGE_SECONDS, path=None, httponly=True, samesite="Lax"
        )
        return response

    @routes.post("/vote")
    def cast_vote() -> tuple[Response, int]:
        return make_response(*voting.cast_vote(require_voter(), _parse_vote()))

    @routes.post("/undo")
    def undo_vote() -> tuple[Response, int]:
        return make_response(*voting.undo_vote(require_voter(), _parse_vote()))

    @routes.get("/image/<battle>")
    def send_image(battle: str) -> Response:
        file = voting.get_image_file(battle) or abort(404)
        path = (image_directory / file).resolve()
        if not path.is_relative_to(image_directory) or not path.is_file():
            abort(404)
        # The file name could reveal a model.
        response = send_file(path, download_name=f"image{Path(file).suffix}")
        response.headers["Cache-Control"] = "private, max-age=3600"
        return response

    return routes


def _create_organiser_routes(voting: VotingService, read_db: sqlite3.Connection) -> Blueprint:
    routes = Blueprint("organiser", __name__)
    lock = threading.Lock()
    page_cache: dict[int, str] = {}

    @routes.get("/")
    def render_organiser_page() -> str:
        with lock:
            version = read_db.execute("PRAGMA data_version").fetchone()[0]
            if version not in page_cache:
                page_cache.clear()
                page_cache[version] = render_template(
                    "organiser.html", overview=build_overview(read_db)
                )
            return page_cache[version]

    @routes.post("/voter")
    def set_voter_excluded() -> Response:
        match request.get_json():
            case {"voter": str(name), "excluded": bool(is_excluded)} if (
                VOTER_NAME_PATTERN.fullmatch(name)
            ):
                voting.set_excluded(name, is_excluded)
                return Response(status=204)
        abort(400, "Send voter and excluded.")

    return routes


class SecretFilter(logging.Filter):
    """Redacts the secrets in request paths, which Flask and waitress log on an error."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        super().__init__()
        self._secrets = secrets

    def filter(self, record: logging.LogRecord) -> bool:
        for secret in self._secrets.values():
            record.msg, record.args = record.getMessage().replace(secret, "SECRET"), None
        return True


def bind_socket(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Change --host or --port."
        ) from error


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def run_server(
    database: Path,
    matchmaker: Matchmaker,
    listener: socket.socket,
    on_ready: Callable[[Mapping[str, str]], None],
) -> None:
    """Serve until interrupted. Call `on_ready` with each role's link before the first request."""
    with closing(open_database(database)) as db, closing(open_database(database)) as read_db:
        app = create_app(VotingService(db, matchmaker), read_db)
        secrets = {role: get_setting(db, role) for role in ROLES}
        for logger in (app.logger, logging.getLogger("waitress")):
            logger.addFilter(SecretFilter(secrets))
        # waitress warns whenever a request waits for a thread, which is normal under load.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        server = create_server(
            app,
            sockets=[listener],
            threads=THREAD_COUNT,
            connection_limit=MAX_CONNECTIONS,
            asyncore_use_poll=True,
            max_request_body_size=MAX_REQUEST_BYTES,
        )
        origin = _format_origin(listener)
        on_ready({role: f"{origin}{PREFIXES[role]}/{secrets[role]}/" for role in ROLES})
        server.run()


def _format_origin(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if ipaddress.ip_address(host).is_unspecified:
        host = socket.gethostname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
