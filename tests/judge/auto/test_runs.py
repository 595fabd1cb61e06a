import pytest

from support.judge_workspace import read_json, write_json


@pytest.mark.parametrize("short_keys", [False, True])
def test_write_run_uses_caparena_layout(workspace, server, short_keys):
    workspace.write_contest(12, short_keys)
    (model,) = workspace.run_contest()["models"]
    scores = [model[f"score_{name}"]["value"] for name in ("avg", "gpt", "cog", "cpm")]
    assert scores == pytest.approx([200 / 3, 0, 100, 100])
    assert (model["state"], model["sum"]["value"], model["length_avg"]["value"]) == (
        "finished",
        8,
        4,
    )
    assert all("<reference>\na kite" in request.text for request in server.requests)
    records = read_json("run.json")
    assert sum(record["source1"] == "mine" for record in records) == 6
    for record in records:
        side = 1 if record["source1"] == "mine" else 2
        is_tie = record["ref_model"] == "GPT-4o-0806"
        assert record["judge"] == ("Tie" if is_tie else f"Caption {side} is better")
        assert (record[f"caption{side}"], record["ref"]) == ("a  good kite", "a kite")


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"1.jpg": "a caption"}, "is not a run"),
        ([{"img": "1.jpg"}], "row 1: a battle needs the text field source1"),
    ],
)
def test_read_runs_rejects_invalid_document(workspace, document, message):
    write_json("run.json", document)
    assert message in workspace.run_cli("auto", "leaderboard", "run.json", exit_code=2).stderr
