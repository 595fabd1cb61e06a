from pathlib import Path

import pytest

from support.judge_workspace import PRICES


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--budget", 1], "needs prices"),
        (["--budget", "nan", *PRICES], "finite"),
        (["--set", "n=5"], "cannot change n"),
        (["--base-url", "localhost/v1"], "--base-url must be"),
        (["--contestant", "nobody"], "none of the battles"),
        (["--out", "battles.csv"], "is an input"),
        (["--out", "log.jsonl"], "is a judge log"),
        (["--out", "out.txt"], "must end in"),
    ],
)
def test_invalid_options_fail_before_first_call(workspace, server, options, message):
    workspace.write_battles(1)
    assert message in workspace.run_judge(*options, exit_code=2).stderr
    assert not server.requests


@pytest.mark.parametrize("options", [[], ["--force"]])
def test_output_never_replaces_another_log(workspace, options):
    workspace.write_battles(1)
    workspace.run_judge("--log", "paid.jsonl")
    log_bytes = Path("paid.jsonl").read_bytes()
    result = workspace.run_judge("--out", "paid.jsonl", *options, exit_code=2)
    assert "is a judge log" in result.stderr
    assert Path("paid.jsonl").read_bytes() == log_bytes


@pytest.mark.parametrize("edit", [{"note": "mine"}, {"winner": "b"}, {"reason": "Check this."}])
def test_edited_output_is_replaced_only_with_force(workspace, server, edit):
    workspace.write_battles(2)
    workspace.run_judge()
    workspace.read_verdicts().assign(**edit).to_csv("out.csv", index=False)
    edited_bytes = Path("out.csv").read_bytes()
    assert "--force" in workspace.run_judge(exit_code=2).stderr
    assert Path("out.csv").read_bytes() == edited_bytes
    workspace.run_judge("--force")
    assert Path("out.csv").read_bytes() != edited_bytes
    assert len(server.requests) == 2


def test_foreign_output_fails_before_first_call(workspace, server):
    workspace.write_battles(1)
    Path("out.csv").write_text("image,note\n1,mine\n")
    assert "--force" in workspace.run_judge(exit_code=2).stderr
    assert not server.requests


@pytest.mark.parametrize("name", ["out.csv", "out.json", "out.parquet"])
def test_equal_output_is_replaced_without_receipt(workspace, monkeypatch, tmp_path, name):
    workspace.write_battles(2)
    workspace.run_judge("--out", name)
    expected = Path(name).read_bytes()
    monkeypatch.setenv("CAPAUDIT_CACHE", str(tmp_path / "empty cache"))
    workspace.run_judge("--out", name)
    assert Path(name).read_bytes() == expected


def test_encoding_and_where_select_battles(workspace, server):
    workspace.write_battles(3, split=["żółty", "inny", "żółty"])
    path = Path("battles.csv")
    path.write_bytes(path.read_text("utf-8").encode("cp1250"))
    assert "--encoding" in workspace.run_judge(exit_code=2).stderr
    workspace.run_judge("--encoding", "cp1250", "--where", "split=żółty")
    assert len(workspace.read_verdicts()) == len(server.requests) == 2
