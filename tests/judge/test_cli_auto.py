import json
from pathlib import Path

import pandas as pd
import pytest

from support.judge_workspace import read_json, write_json


@pytest.mark.parametrize("captioned_first", [True, False])
def test_select_run_and_leaderboard_end_to_end(workspace, captioned_first):
    images = workspace.write_battles(12)["image"]
    texts = {"=1+1": "good too", "<b>": "poor", "mine": "a good kite"}
    rows = [(image, model, text) for image in images for model, text in texts.items()]
    pd.DataFrame(rows, columns=["image", "model", "caption"]).to_csv("all.csv", index=False)
    write_json("mine.json", dict.fromkeys(images, texts["mine"]))
    captions = ["--captions", "all.csv"]
    baselines = ["--baseline", "=1+1", "--baseline", "<b>"]
    workspace.run_select("--size", 8, *baselines, *(captions if captioned_first else []))
    if not captioned_first:
        assert "needs --captions" in workspace.run_contest(exit_code=2)
    workspace.run_contest(*([] if captioned_first else captions))
    printed = workspace.run_cli("auto", "leaderboard", ".", "--out", "board.csv").stdout
    assert "vs =1+1" in printed and "vs <b>" in printed
    board = pd.read_csv("board.csv").set_index("statistic")["value"]
    assert list(board[["score_avg", "vs <b>", "vs =1+1", "sum"]]) == [50, 100, 0, 4]


def test_commands_replace_user_file_only_with_force(workspace, server):
    workspace.write_contest(3)
    write_json("run.json", [{"mine": 1}])
    assert "--force" in workspace.run_contest(exit_code=2)
    assert "--force" in workspace.run_select("--size", 2, "--baseline", "x", exit_code=2)
    assert (read_json("run.json"), len(read_json("set.json")), server.requests) == (
        [{"mine": 1}],
        3,
        [],
    )
    workspace.run_contest("--force")
    Path("run.json").write_text(json.dumps(read_json("run.json")))  # Same content, different bytes.
    workspace.run_contest()
    Path("board.csv").write_text("mine")
    board = ["auto", "leaderboard", "run.json", "--out", "board.csv"]
    assert "--force" in workspace.run_cli(*board, exit_code=2).stderr
    workspace.run_cli(*board, "--force")
    workspace.run_cli(*board)
    workspace.run_select("--size", 2, "--baseline", "x", "--force")
    Path("set.json").write_text(json.dumps(read_json("set.json")))  # Same content, different bytes.
    workspace.run_select("--size", 2, "--baseline", "x")


def test_run_keeps_note_in_output(workspace):
    workspace.write_contest(3)
    workspace.run_contest()
    records = read_json("run.json")
    records[0]["judge_reason"] = "Check this."
    write_json("run.json", records)
    assert "--force" in workspace.run_contest(exit_code=2)
    assert read_json("run.json") == records


def test_commands_never_replace_log(workspace):
    workspace.write_contest(3)
    workspace.run_contest("--log", "paid.json")
    log_bytes = Path("paid.json").read_bytes()
    options = ["--out", "paid.json", "--force"]
    messages = [
        workspace.run_contest(*options, exit_code=2),
        workspace.run_select("--size", 2, "--baseline", "x", *options, exit_code=2),
        workspace.run_cli("auto", "leaderboard", "run.json", *options, exit_code=2).stderr,
    ]
    assert all("is a judge log" in message for message in messages)
    assert Path("paid.json").read_bytes() == log_bytes
