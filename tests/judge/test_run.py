import json
from pathlib import Path

import pytest

from support.judge_server import (
    choose_good_caption,
)


def test_winner_labels_are_mapped_and_inferred_columns_reported(workspace):
    workspace.write_battles(2, winner=["x", "y"])
    Path("references.csv").write_text("image,text\n000,a kite\n001,a red kite\n")
    options = ["--references", "references.csv", "--contestant", "strong", "--json"]
    result = workspace.run_judge("--winner", "x=a", "--winner", "y=b", *options)
    assert json.loads(result.stdout)["self_preference"]["value"] == pytest.approx(0.5)
    assert "'text'" in result.stderr


def test_references_are_optional_but_must_be_complete(workspace, server):
    workspace.write_battles(2)
    Path("references.csv").write_text("image,reference\n000.png,a kite aloft\n")
    assert "row 3" in workspace.run_judge("--references", "references.csv", exit_code=2).stderr
    workspace.write_battles(1)
    workspace.run_judge("--references", "references.csv")
    workspace.run_judge()
    assert ["a kite aloft" in request.text for request in server.requests] == [True, False]


def test_caparena_annotations_are_read_unmodified(workspace):
    workspace.write_image("1.jpg", 1)
    record = {"img": "1.jpg", "source1": "stub", "source2": "owl", "winner": "owl", "ref": "kite"}
    Path("votes.json").write_text(json.dumps([record | {"caption1": "good", "caption2": "poor"}]))
    options = workspace.build_options("--references", "votes.json", "--json")
    report = json.loads(workspace.run_cli("judge", "votes.json", *options).stdout)
    assert report["self_preference"]["value"] == 1


def test_failed_reply_is_resent_only_with_retry_failed(workspace, server):
    workspace.write_battles(2)
    server.respond = lambda request: "Hmm." if request.index == 0 else choose_good_caption(request)
    workspace.run_judge()
    assert workspace.run_judge_json()["usage"]["calls"] == 0
    assert workspace.run_judge_json("--retry-failed")["status"] == {"ok": 2}
    assert len(server.requests) == 3
