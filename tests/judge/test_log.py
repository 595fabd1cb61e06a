import json
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from capaudit.judge.log import read_log
from capaudit.judge.replies import Reply
from capaudit.judge.requests import Judge
from capaudit.judge.verdicts import verdicts_from_log
from support.judge_server import (
    choose_good_caption,
)
from support.judge_workspace import LOG

FORMAT_1_LOG = Path(__file__).with_name("version_1.jsonl")


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def block_requests_from(number, release):
    def build_response(request):
        if request.index >= number:
            release.wait(120)
        return choose_good_caption(request)

    return build_response


@pytest.mark.slow
def test_killed_run_resumes_without_repeating_calls(workspace, server):
    workspace.write_battles(20)
    release = threading.Event()
    server.respond = block_requests_from(8, release)
    with subprocess.Popen(workspace.build_command("--workers", 4)) as process:
        wait_until(lambda: len(server.requests) == 12)
        process.kill()
    release.set()
    with LOG.open("ab") as file:
        file.write(b'{"reply": {"key": "cut sho')
    before = LOG.read_bytes()

    assert "truncated or damaged" in workspace.run_judge().stderr
    finished, resumed = server.requests[:8], server.requests[12:]
    assert len({request.text for request in finished + resumed}) == 20 == len(finished + resumed)
    assert set(workspace.read_verdicts()["winner"]) == {"a"}
    assert LOG.read_bytes().startswith(before)
    assert workspace.run_judge_json()["usage"]["calls"] == 0


@pytest.mark.slow
def test_concurrent_runs_share_replies(workspace, server):
    workspace.write_battles(10)
    release = threading.Event()
    server.respond = block_requests_from(0, release)
    with subprocess.Popen(workspace.build_command()) as first:
        wait_until(lambda: server.requests)
        command = workspace.build_command("--out", "second.csv")
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as second:
            notice = second.stderr.readline()
            release.set()
            second.communicate()
    assert "Waiting for the other run" in notice
    assert (first.returncode, second.returncode, len(server.requests)) == (0, 0, 10)
    assert Path("out.csv").read_bytes() == Path("second.csv").read_bytes()
    assert read_log(LOG).damaged_line_count == 0


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_interrupted_run_logs_calls_in_flight(workspace, server):
    workspace.write_battles(20)
    release = threading.Event()
    server.respond = block_requests_from(1, release)
    with subprocess.Popen(
        workspace.build_command("--workers", 3),
        stderr=subprocess.PIPE,
        text=True,
        # A test run in the background would inherit an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until(lambda: len(server.requests) == 4)
        process.send_signal(signal.SIGINT)
        wait_until(lambda: "Interrupted" in process.stderr.readline())
        release.set()
        assert "Traceback" not in process.communicate()[1]
    assert len(read_log(LOG).replies) == len(server.requests) == 4


def test_offline_replay_needs_no_server_or_images(workspace, server):
    workspace.write_battles(6)
    workspace.run_judge()
    log = LOG.read_bytes()
    replay = ["judge", "battles.csv", "--model", "stub", "--log", LOG, "--offline"]
    workspace.run_cli(*replay, "--out", "replayed.csv")
    assert Path("replayed.csv").read_bytes() == Path("out.csv").read_bytes()
    assert (len(server.requests), LOG.read_bytes()) == (6, log)
    assert "It has: 'stub@" in workspace.run_cli(*replay, "--max-tokens", 5, exit_code=2).stderr
    workspace.write_battles(7)
    assert "has not been asked: 1" in workspace.run_cli(*replay, exit_code=2).stderr


def test_replies_are_keyed_by_image_content(workspace, server):
    battles = workspace.write_battles(3)
    workspace.run_judge()
    original = Path("my images/000.png").read_bytes()
    workspace.write_image("000.png", seed=99)
    assert workspace.run_judge_json("--offline", exit_code=2)["status"] == {"ok": 2, "not_asked": 1}
    server.respond = lambda request: "Tie"
    workspace.run_judge()
    assert list(verdicts_from_log(LOG, battles)["winner"]) == ["tie", "a", "a"]

    Path("my images/renamed.png").write_bytes(original)
    battles.loc[0, "image"] = "renamed"
    battles.to_csv("battles.csv", index=False)
    assert workspace.run_judge_json()["usage"]["calls"] == 0
    assert list(verdicts_from_log(LOG, battles)["winner"]) == ["a", "a", "a"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps({"format": "capaudit judge log", "version": 2}).encode(), "version 2"),
        (b'{"image": "1", "caption": "a kite"}\n', "not a judge log"),
        (b"\x89PNG\xff\n", "not a judge log"),
    ],
)
def test_newer_or_foreign_file_is_rejected_unmodified(workspace, server, content, message):
    workspace.write_battles(1)
    LOG.write_bytes(content)
    assert message in workspace.run_judge(exit_code=2).stderr
    assert LOG.read_bytes() == content
    assert not server.requests


def test_format_1_log_opens():
    battles = pd.DataFrame(
        [
            ("kite", "fox", "owl", "A red kite over a good beach.", "A bird."),
            ("pier", "fox", "owl", "A boat.", "A good view of a pier at dusk."),
            ("café", "owl", "fox", "Two cups.", "Two cups on a table."),
            ("barn", "owl", "fox", "A barn.", "A shed."),
        ],
        columns=["image", "model_a", "model_b", "caption_a", "caption_b"],
    )
    verdicts = verdicts_from_log(FORMAT_1_LOG, battles)
    assert list(verdicts["winner"].fillna("")) == ["a", "b", "tie", ""]
    assert list(verdicts["status"]) == ["ok", "ok", "ok", "length"]
    assert set(verdicts["rater"]) == {"stub@988188e7"}


def test_logged_partial_reply_is_resent(workspace, server):
    workspace.write_battles(2)
    workspace.run_judge()
    LOG.write_text(LOG.read_text().replace('"stop"', '"error"', 1))
    assert workspace.run_judge_json("--offline", exit_code=2)["status"] == {"ok": 1, "error": 1}
    assert workspace.run_judge_json()["usage"]["calls"] == 1


def copy_format_1_run(workspace):
    """Set up the run that release 0.1 logged. Never regenerate its files."""
    workspace.write_battles(8, image=list("01234567"), model_a="fox", model_b="owl")
    for index in range(8):
        Image.new("RGB", (8, 6), (index, 0, 0)).save(f"my images/{index}.bmp")
    FORMAT_1_LOG.with_name("version_1_misread.jsonl").copy(LOG)


def test_default_command_reuses_and_reparses_format_1_replies(workspace, server):
    copy_format_1_run(workspace)
    log_bytes = LOG.read_bytes()
    old_path = FORMAT_1_LOG.with_name("version_1_misread.csv")
    old_verdicts = pd.read_csv(old_path, dtype=str, keep_default_na=False)
    assert list(old_verdicts["winner"]) == ["a", "b", "b", "", "", "", "a", "a"]

    workspace.run_judge("--swap-share", 0.1)
    assert (server.requests, LOG.read_bytes()) == ([], log_bytes)
    assert read_log(LOG).damaged_line_count == 0
    verdicts = workspace.read_verdicts()
    assert list(verdicts["winner"]) == ["a", "a", "a", "a", "a", "", "a", "a"]
    columns = ["rater", "shown_first", "reason"]
    assert verdicts[columns].equals(old_verdicts[columns])


def test_default_command_extends_format_1_judge_with_automatic_limit(workspace, server):
    copy_format_1_run(workspace)
    (rater,) = read_log(LOG).judges
    report = workspace.run_judge_json("--retry-failed")
    assert (report["judge"], report["status"]) == (rater, {"ok": 8})
    assert [request.body["max_tokens"] for request in server.requests] == [8192]


def test_format_1_records_round_trip():
    _, run, *replies = map(json.loads, FORMAT_1_LOG.read_text().splitlines())
    record = run["run"]["judge"] | {"system": "Be fair.", "detail": "high"}
    assert Judge.from_record(record).to_record() == record
    for line in replies:
        record = line["reply"] | {"refusal": "No.", "error": "Failed."}
        assert Reply.from_record(record).to_record() == record
