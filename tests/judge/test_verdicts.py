import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from capaudit.errors import InputError
from capaudit.judge.verdicts import verdicts_from_log
from support.judge_server import (
    choose_good_caption,
)
from support.judge_workspace import LOG


def test_failure_in_either_order_gives_no_verdict(workspace, server):
    workspace.write_battles(1)
    server.respond = lambda request: "Hmm." if request.index else choose_good_caption(request)
    assert workspace.run_judge_json("--both-orders")["status"] == {"no_verdict": 1}


def test_verdicts_from_log_matches_command_output(workspace):
    battles = workspace.write_battles(6)
    references = pd.DataFrame({"image": battles["image"].repeat(2), "reference": ["x", "y"] * 6})
    references.to_csv("references.csv", index=False)
    workspace.run_judge("--references", "references.csv", "--swap-share", 0.5, "--seed", 3)
    read = verdicts_from_log(LOG, battles, references[::-1])
    pd.testing.assert_frame_equal(read.fillna(""), workspace.read_verdicts())
    with pytest.raises(InputError, match="holds no reply"):
        verdicts_from_log(LOG, battles, references.assign(reference="other"))


def test_verdicts_module_imports_no_client():
    code = "import sys, capaudit.judge.verdicts; print({'openai', 'PIL'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    "change",
    [
        ["--model", "other"],
        ["--prompt", "prompt.txt"],
        ["--set", "temperature=1"],
        ["--max-tokens", 9],
        ["--image-size", 9],
        ["--system", "prompt.txt"],
        ["--detail", "high"],
    ],
)
def test_judges_are_never_pooled(workspace, server, change):
    battles = workspace.write_battles(2)
    Path("prompt.txt").write_text("Which of {caption_1} and {caption_2}? {not actual}")
    first = workspace.run_judge_json()["judge"]
    server.respond = lambda request: "Tie"
    second = workspace.run_judge_json(*change)["judge"]
    winners = verdicts_from_log(LOG, battles).groupby("rater")["winner"].agg(list).to_dict()
    assert winners == {first: ["a", "a"], second: ["tie", "tie"]}
