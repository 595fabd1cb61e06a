import logging
import re
from collections import Counter
from types import SimpleNamespace

import pytest

from capaudit.arena.database import get_setting, open_database
from capaudit.arena.export import read_votes
from capaudit.arena.overview import build_overview
from capaudit.arena.server import SecretFilter, bind_socket, create_app
from capaudit.cli.arena import serve
from capaudit.errors import InputError
from capaudit.stats.sampling import SAMPLERS
from support.arena_server import (
    ArenaServer,
    cast_votes_across_crash,
    list_stored_votes,
    make_ballot,
)
from support.arena_study import MODELS, cast_votes, make_caption_rows, open_study, write_study


def create_test_app(directory, rows, **options):
    db, voting = open_study(directory, rows, **options)
    app = create_app(voting, open_database(directory / "arena.db"))
    return SimpleNamespace(
        db=db,
        voting=voting,
        app=app,
        client=app.test_client(),
        voter=f"/vote/{get_setting(db, 'voter')}/",
        organiser=f"/organiser/{get_setting(db, 'organiser')}/",
    )


@pytest.fixture
def arena(tmp_path):
    return create_test_app(tmp_path, make_caption_rows())


def test_secret_opens_only_its_role_routes(arena):
    state = arena.client.post(arena.voter + "next", json={}).json
    assert arena.client.get(arena.voter).status_code == 200
    assert arena.client.get(arena.organiser).status_code == 200
    invalid_paths = [
        "/",
        "/vote/é/",
        arena.voter.replace("vote", "organiser"),
        arena.organiser.replace("organiser", "vote"),
        f"/vote/0/image/{state['battle']['id']}",
    ]
    assert {arena.client.get(path).status_code for path in invalid_paths} == {404}
    assert arena.client.post("/vote/0/next", json={}).status_code == 404


def test_voter_responses_omit_model_and_file_names(tmp_path):
    arena = create_test_app(
        tmp_path,
        [(f"{MODELS[0]}-{image}", model, text) for image, model, text in make_caption_rows()],
    )
    client, link = arena.client, arena.voter
    responses = [client.get(link), client.post(link + "next", json={})]
    payload = make_ballot(responses[-1].json, "left")
    responses.append(client.get(f"{link}image/{payload['battle']}", buffered=True))
    responses += [client.post(link + action, json=payload) for action in ("vote", "undo", "vote")]
    responses.append(client.post(link + "vote", json={}))
    assert [response.status_code for response in responses] == [200] * 5 + [409, 400]
    for response in responses:
        response_text = str(response.headers) + response.data.decode("latin-1")
        assert not re.search("|".join(MODELS), response_text)
        assert response.headers["Referrer-Policy"] == "no-referrer"
    assert set(responses[1].json["battle"]) == {"id", "turn", "left", "right"}


@pytest.mark.parametrize(
    "request_options",
    [
        {"headers": {"Origin": "http://elsewhere.invalid"}},
        {"headers": {"Origin": "null"}},
        {"headers": {"Origin": "http://localhost:9999"}},
        {"headers": {"Sec-Fetch-Site": "cross-site"}},
        {"headers": {"Sec-Fetch-Site": "same-site"}},
        {"content_type": "text/plain"},
    ],
)
def test_vote_cross_site_post_rejected(arena, request_options):
    payload = make_ballot(arena.client.post(arena.voter + "next", json={}).json, "left")
    assert arena.client.post(arena.voter + "vote", json=payload, **request_options).status_code in (
        403,
        415,
    )
    assert read_votes(arena.db).empty
    same_origin_headers = {"Origin": "http://localhost"}
    assert (
        arena.client.post(
            arena.voter + "vote", json=payload, headers=same_origin_headers
        ).status_code
        == 200
    )


@pytest.mark.parametrize(
    "change",
    [
        {"choice": "a"},
        {"turn": 10**30},
        {"turn": "0"},
        {"battle": "\ud800"},
        {"battle": "x" * 9999},
    ],
)
def test_vote_malformed_payload_rejected(arena, change):
    payload = make_ballot(arena.client.post(arena.voter + "next", json={}).json, "left")
    assert arena.client.post(arena.voter + "vote", json=payload | change).status_code in (400, 413)
    assert arena.app.test_client().post(arena.voter + "vote", json=payload).status_code == 403
    assert read_votes(arena.db).empty


def test_send_image_outside_directory_returns_404(arena, tmp_path):
    battle = arena.client.post(arena.voter + "next", json={}).json["battle"]["id"]
    for image in list((tmp_path / "images").iterdir()):
        image.unlink()
        image.symlink_to(tmp_path / "captions.csv")
    paths = [f"{arena.voter}image/{name}" for name in (battle, "../captions.csv", "..%2Farena.db")]
    assert {arena.client.get(path).status_code for path in [*paths, "/static/../site.py"]} == {404}


def test_failed_request_log_omits_secret(arena, caplog, monkeypatch):
    secret = get_setting(arena.db, "voter")
    monkeypatch.setattr(arena.app.logger, "filters", [SecretFilter({"voter": secret})])
    arena.db.close()
    with caplog.at_level(logging.ERROR):
        assert arena.client.post(arena.voter + "next", json={}).status_code == 500
    assert "/vote/SECRET/next" in caplog.text
    assert secret not in caplog.text


def test_bind_socket_port_in_use_names_option():
    with bind_socket("127.0.0.1", 0) as listener, pytest.raises(InputError, match="--port"):
        bind_socket("127.0.0.1", listener.getsockname()[1])


@pytest.mark.slow
def test_organiser_page_updates_and_escapes_markup(tmp_path):
    arena = create_test_app(tmp_path, make_caption_rows(["<script>x</script>", *MODELS]))
    assert "no votes yet" in arena.client.get(arena.organiser).text
    voter, _ = arena.voting.add_voter()
    for choose in (lambda battle: "skip", *[lambda battle: "left"] * 15):
        cast_votes(arena.voting, voter, 1, choose)
        arena.db.execute("UPDATE votes SET seconds = 0.1")
        page = arena.client.get(arena.organiser)
        assert page.status_code == 200
        assert not re.search(r"\bnan\b|<script>x", page.text, re.IGNORECASE)
    assert "&lt;script&gt;x" in page.text
    assert "too fast" in page.text
    assert "favours the left" in page.text


def test_exclude_voter_requires_organiser_secret(arena):
    cast_votes(arena.voting, arena.voting.add_voter()[0], 3)
    payload = {"voter": "voter-1", "excluded": True}
    assert arena.client.post(arena.voter + "voter", json=payload).status_code == 404
    assert arena.client.post(arena.organiser + "voter", json={"voter": 1}).status_code == 400
    assert build_overview(arena.db).ranking
    assert arena.client.post(arena.organiser + "voter", json=payload).status_code == 204
    assert "no votes yet" in arena.client.get(arena.organiser).text


@pytest.mark.slow
def test_acknowledged_votes_survive_kill_exactly_once(tmp_path):
    write_study(tmp_path, make_caption_rows(images=range(20)))
    with ArenaServer(tmp_path) as server:
        links = (server.voter_link, server.organiser_link)
        acknowledged, interrupted = cast_votes_across_crash(
            server, voter_count=50, votes_per_voter=10
        )
        assert (server.voter_link, server.organiser_link) == links
    assert interrupted > 0
    assert len(set(acknowledged)) == 500
    stored = list_stored_votes(read_votes(open_database(tmp_path / "arena.db")))
    assert Counter(stored) == Counter(acknowledged)
    assert not any(link.split("/")[-2] in server.log.read_text() for link in links)


def test_serve_offers_all_samplers_and_defaults_to_loopback():
    options = {option.name: option for option in serve.params}
    assert set(options["sampler"].type.choices) == set(SAMPLERS)
    assert options["host"].default == "127.0.0.1"
