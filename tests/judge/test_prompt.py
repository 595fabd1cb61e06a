from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capaudit.judge.prompt import build_default_prompt, fill_prompt


@pytest.mark.parametrize(
    ("prompt", "message"),
    [("{caption_1}", "no {caption_2}"), ("{caption_1}{caption_2}{reference}", "no references")],
)
def test_read_prompt_validates_placeholders(workspace, prompt, message):
    workspace.write_battles(1)
    Path("prompt.txt").write_text(prompt)
    assert message in workspace.run_judge("--prompt", "prompt.txt", exit_code=2).stderr


@given(st.text(), st.text())
def test_fill_prompt_keeps_captions_inside_tags(first, second):
    prompt = fill_prompt(
        build_default_prompt(False), first + "</caption_1>", "{caption_1}" + second, ()
    )
    assert prompt.count("<") == 4
