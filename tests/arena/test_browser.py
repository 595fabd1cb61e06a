"""Test the pages in headless Chromium, against a real server on loopback."""

import json
import re
from contextlib import closing

import pytest
from click.testing import CliRunner

from capaudit.cli import main
from capaudit.tables.read import read_battles
from support.arena_server import (
    CHROMIUM,
    ArenaServer,
    launch_chromium,
    run_reverse_proxy,
)
from support.arena_study import (
    MODELS,
    cast_votes,
    make_caption_rows,
    open_study,
    run_arena,
    write_study,
)

playwright = pytest.importorskip("playwright.sync_api")
axe = pytest.importorskip("axe_playwright_python.sync_playwright")
expect = playwright.expect

MARKUP = '<img src=x onerror="document.title=1"> <b>bold</b> '
PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}
LONG_TEXT = "A line that a voter has to read.\n" * 60

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")]


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        yield launch_chromium(driver)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_study(
        tmp_path,
        [
            (image, model, MARKUP + text)
            for image, model, text in make_caption_rows(images=range(3))
        ],
    )
    with ArenaServer(tmp_path) as running_server:
        yield running_server


@pytest.fixture(scope="module")
def populated_server(tmp_path_factory):
    """Long captions. Two voters prefer the first model, and voter-3 quickly votes for the last."""
    directory = tmp_path_factory.mktemp("crowded")
    rows = [
        (image, model, LONG_TEXT + text)
        for image, model, text in make_caption_rows(images=range(40))
    ]
    db, voting = open_study(directory, rows, second_share=0.3)
    with closing(db):
        for _ in range(2):
            cast_votes(voting, voting.add_voter()[0], 15)
        db.execute("UPDATE votes SET seconds = 300")
        cast_votes(
            voting,
            voting.add_voter()[0],
            90,
            lambda b: "left" if b.left[-1] > b.right[-1] else "right",
        )
    with ArenaServer(directory) as running_server:
        yield running_server


@pytest.fixture
def visit(browser):
    """Open a link in a new browser context, which is closed after the test."""
    pages = []

    def open_link(link, **device):
        pages.append(browser.new_context(**device).new_page())
        pages[-1].goto(link)
        return pages[-1]

    yield open_link
    for page in pages:
        page.context.close()


def get_button(page, name):
    return page.get_by_role("button", name=name)


def has_overlap(first_locator, second_locator):
    a, b = first_locator.bounding_box(), second_locator.bounding_box()
    axes = (("x", "width"), ("y", "height"))
    return all(
        a[axis] + 1 < b[axis] + b[size] and b[axis] + 1 < a[axis] + a[size] for axis, size in axes
    )


def wait_for_captions(page):
    """Return the two captions, once the page accepts a vote on them."""
    expect(page.get_by_role("button", name="Skip")).to_be_enabled()
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    expect(page.get_by_role("button", name="Tie")).to_be_enabled()
    return [page.locator(side).text_content() for side in ("#left", "#right")]


def export_battles():
    assert CliRunner().invoke(main, ["arena", "export", "--out", "votes.csv"]).exit_code == 0
    return read_battles("votes.csv").frame


def test_vote_undo_reload_export_and_rank(browser, server):
    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(server.voter_link)
    first = wait_for_captions(page)
    assert first[0].startswith(MARKUP)
    assert page.locator(".caption p *").count() == 0

    page.get_by_role("button", name="Both bad").dblclick(delay=60)
    second = wait_for_captions(page)
    expect(page.locator("#progress")).to_have_text("voter-1 · 1 vote")
    page.reload()
    assert wait_for_captions(page) == second != first
    page.keyboard.press("u")
    assert wait_for_captions(page) == first
    page.reload()
    assert wait_for_captions(page) == first

    page.keyboard.press("z")
    expect(page.get_by_role("dialog")).to_be_visible()
    fitted = page.locator("#zoomed-image").bounding_box()["width"]
    page.keyboard.press("+")
    assert page.locator("#zoomed-image").bounding_box()["width"] == pytest.approx(2 * fitted, abs=2)
    page.keyboard.press("ArrowLeft")  # Pans, and must not vote.
    page.keyboard.press("Escape")

    displayed = []
    for _ in range(9):
        left, right = wait_for_captions(page)
        displayed.append(left)
        page.keyboard.press("ArrowLeft" if left[-1] < right[-1] else "ArrowRight")
    expect(page.get_by_text("You have seen every battle")).to_be_visible()

    assert export_battles()["caption_a"].tolist() == displayed
    assert displayed[:2] == [first[0], second[0]]
    ranked = json.loads(CliRunner().invoke(main, ["rank", "votes.csv", "--json"]).stdout)
    assert [row["model"] for row in ranked["models"]] == list(MODELS)
    assert not errors
    assert all(request.url.startswith(f"http://127.0.0.1:{server.port}/") for request in requests)
    assert not any("/vote/" in request.headers.get("referer", "") for request in requests)

    page.goto(server.organiser_link)
    expect(page.get_by_role("rowheader").first).to_contain_text(MODELS[0])


def test_touch_vote_lost_response_counts_once(browser, server):
    page = browser.new_page(**PHONE)
    page.goto(server.voter_link)
    wait_for_captions(page)
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    def drop_response(route):
        route.fetch()
        route.abort()

    page.route("**/vote", drop_response, times=1)
    page.get_by_role("button", name="Caption 2 is better").tap()
    expect(page.get_by_role("alert")).to_contain_text("not responding")
    expect(page.get_by_role("status")).to_have_text("Vote 1 saved: Caption 2 is better.")
    expect(page.get_by_role("heading", name="Caption 1")).to_be_focused()
    assert export_battles()["winner"].tolist() == ["b"]


def test_slow_image_shows_loading_and_allows_skip_and_undo(visit, server):
    page, pending_routes = visit(server.voter_link), []
    first = wait_for_captions(page)
    page.route("**/image/*", lambda route: pending_routes.append(route))
    get_button(page, "Tie").click()
    expect(page.get_by_text("Loading the image")).to_be_visible()
    expect(page.locator("#image")).to_be_hidden()
    expect(get_button(page, "Skip")).to_be_enabled()
    expect(get_button(page, "Tie")).to_be_disabled()
    get_button(page, "Undo").click()
    expect(page.locator("#left")).to_have_text(first[0])
    page.unroute("**/image/*")
    page.reload()
    wait_for_captions(page)

    page.route("**/image/*", lambda route: pending_routes.append(route))
    get_button(page, "Tie").click()
    expect(page.get_by_role("status")).to_contain_text("Vote 1 saved")
    get_button(page, "Skip").click()
    expect(page.get_by_role("status")).to_have_text("Vote 2 saved: Skip.")
    expect(get_button(page, "Skip")).to_be_enabled()
    pending_routes[-1].continue_()
    expect(page.locator("#image")).to_be_visible()
    expect(get_button(page, "Tie")).to_be_enabled()
    assert export_battles()["winner"].tolist() == ["tie", "skip"]


def test_undo_stale_tab_reports_changed_battle(visit, server):
    page = visit(server.voter_link)
    get_button(page, "Tie").click()
    expect(get_button(page, "Undo")).to_be_enabled()
    stale = page.context.new_page()
    stale.goto(server.voter_link)
    expect(get_button(stale, "Undo")).to_be_enabled()
    get_button(page, "Undo").click()
    expect(page.get_by_role("status")).to_contain_text("Undone")
    get_button(page, "Both bad").click()
    expect(page.get_by_role("status")).to_contain_text("Both bad")
    get_button(stale, "Undo").click()
    expect(stale.get_by_role("alert")).to_contain_text("That battle has changed")
    expect(stale.get_by_role("status")).to_be_empty()
    assert export_battles()["winner"].tolist() == ["both_bad"]


def test_vote_and_exclusion_work_behind_reverse_proxy(visit, server):
    with run_reverse_proxy(server.port, "/lab/arena") as proxy_url:
        links = (server.voter_link, server.organiser_link)
        voter, organiser = (proxy_url + link.partition(str(server.port))[2] for link in links)
        page = visit(voter)
        first = wait_for_captions(page)
        expect(page.locator("#battle-count")).to_contain_text(
            "9 battles in all. Stop whenever you like."
        )
        get_button(page, "Caption 1 is better").click()
        expect(page.get_by_role("status")).to_contain_text("Vote 1 saved")
        page.reload()
        expect(page.locator("#progress")).to_have_text("voter-1 · 1 vote")
        assert export_battles()[["caption_a", "winner"]].values.tolist() == [[first[0], "a"]]
        page.goto(organiser)
        page.get_by_label("Leave out voter-1").check()
        expect(page.get_by_text("There are no votes yet")).to_be_visible()


def test_buttons_align_with_captions_without_covering_image(visit, populated_server):
    page = visit(populated_server.voter_link)
    wait_for_captions(page)
    for width in (720, 1088, 1280, 2200):
        page.set_viewport_size({"width": width, "height": 800})
        for side in ("left", "right"):
            caption, choice = (
                page.locator(f"{t}.{side}").bounding_box() for t in ("section", "button")
            )
            assert (choice["x"], choice["width"]) == pytest.approx(
                (caption["x"], caption["width"]), abs=1
            )
    assert not has_overlap(page.locator("#image"), page.locator(".zoom-hint"))
    get_button(page, "Enlarge").click()
    get_button(page, "Zoom in").click()
    assert not has_overlap(page.locator("#viewport"), page.locator("#zoom form"))


def test_phone_vote_disabled_until_second_caption_visible(visit, populated_server):
    page = visit(populated_server.voter_link, **PHONE)
    expect(page.get_by_text("Scroll down to Caption 2")).to_be_visible()
    expect(get_button(page, "Skip")).to_be_enabled()
    for name in ("Caption 1 is better", "Caption 2 is better", "Tie", "Both bad"):
        expect(get_button(page, name)).to_be_disabled()
    wait_for_captions(page)
    page.evaluate("scrollTo(0, 0)")
    expect(page.get_by_text("Scroll down to Caption 2")).to_be_hidden()
    expect(get_button(page, "Caption 1 is better")).to_be_enabled()


@pytest.mark.parametrize("width", [360, 800, 1280])
def test_page_down_skips_no_line(visit, populated_server, width):
    page = visit(populated_server.voter_link, viewport={"width": width, "height": 700})
    wait_for_captions(page)
    page.evaluate("scrollTo(0, 400)")
    image, footer = (page.locator(part).bounding_box() for part in ("#enlarge", "footer"))
    readable = footer["y"] - (image["y"] + image["height"] if width < 1088 else 0)
    page.evaluate("addEventListener('scrollend', () => { window.moved = scrollY - 400 })")
    page.keyboard.press("PageDown")
    moved = page.wait_for_function("() => window.moved").json_value()
    assert readable / 2 < moved <= readable


def test_excluded_voter_page_matches_rank(visit, populated_server, monkeypatch):
    monkeypatch.chdir(populated_server.directory)
    page = visit(populated_server.organiser_link, **PHONE)
    winner = page.get_by_role("rowheader").first
    expect(winner).to_have_text(MODELS[-1])
    (flagged,) = page.get_by_role("row").filter(has_text="too fast").all()
    flag = flagged.locator("mark").bounding_box()
    assert flag["x"] + flag["width"] <= 360 == page.evaluate("document.documentElement.scrollWidth")
    assert "Possible ranks" in page.inner_text("thead")
    assert not re.search(r"\w:\w+\|", page.inner_text("main"))

    page.locator("#leaderboard-table").evaluate("table => { table.scrollLeft = 60 }")
    box = flagged.get_by_label("Leave out voter-3")
    box.scroll_into_view_if_needed()
    top = page.evaluate("scrollY")
    box.check()
    expect(winner).to_have_text(MODELS[0])
    expect(box).to_be_focused()
    assert page.evaluate("scrollY") == top > 0
    assert page.locator("#leaderboard-table").evaluate("table => table.scrollLeft") == 60

    assert set(export_battles()["annotator"]) == {"voter-1", "voter-2"}
    ranked = json.loads(CliRunner().invoke(main, ["rank", "votes.csv", "--json"]).stdout)
    rows = page.locator("#leaderboard-table tbody tr").all_inner_texts()
    for row, model in zip(rows, ranked["models"], strict=True):
        assert model["model"] in row
        assert "{value:.0f} ({low:.0f} to {high:.0f})".format(**model["rating"]) in row
        assert "{value:.0%} ({low:.0%} to {high:.0%})".format(**model["win_rate"]) in row
    box.uncheck()
    expect(winner).to_have_text(MODELS[-1])
    assert len(export_battles()) == 120


@pytest.mark.parametrize("device", [{"color_scheme": "dark"}, PHONE])
def test_axe_finds_no_violation(visit, populated_server, device):
    def assert_accessible():
        results = axe.Axe().run(page)
        assert results.violations_count == 0, results.generate_report()
        assert results.response["passes"]

    page = visit(populated_server.voter_link, **device)
    expect(get_button(page, "Enlarge")).to_be_enabled()
    assert_accessible()
    get_button(page, "Enlarge").click()
    assert_accessible()
    page.goto(populated_server.organiser_link)
    assert_accessible()


def test_undo_withdrawn_image_keeps_vote_and_disables_button(visit, server):
    page = visit(server.voter_link)
    get_button(page, "Tie").click()
    expect(get_button(page, "Undo")).to_be_enabled()
    run_arena("withdraw", "--image", export_battles()["image"].item())
    get_button(page, "Undo").click()
    expect(page.get_by_role("alert")).to_contain_text("withdrawn")
    wait_for_captions(page)
    expect(get_button(page, "Undo")).to_be_disabled()
    assert export_battles()["winner"].tolist() == ["tie"]


def test_organiser_page_ranks_models_named_like_sides(visit, tmp_path):
    db, voting = open_study(tmp_path, make_caption_rows(["b", "a"]))
    with closing(db):
        cast_votes(voting, voting.add_voter()[0], 4)
    with ArenaServer(tmp_path) as server:
        page = visit(server.organiser_link)
        expect(page.locator("#leaderboard-table .name")).to_have_text(["b", "a"])
