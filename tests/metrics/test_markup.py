import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capaudit.metrics.markup import (
    blank_markup,
    extract_answer,
    find_markup,
    find_texts_with_markup,
    strip_markup,
)

ANSWER = "a brown dog runs"
FRAGMENTS = [
    *("<think>", "</think>", "[THINK]", "<|channel>", "<channel|>", "<|channel|>analysis"),
    *("<|channel|>final", "<|end|>", "<|begin_of_box|>", "\\boxed{", "}", "analysis", "Dog"),
    *("assistantfinal", "<|im_start|>", "assistant", "**", "# ", " ", "\n"),
]


@pytest.mark.parametrize(
    "template",
    [
        "<|channel>thought\nThe user wants one line.<channel|>@",
        "<|turn>model\n<|channel>thought\n<channel|>@<turn|>",
        "A draft.<channel|>@",
        "<unused94>thought\nA draft.<unused95>@<end_of_turn>",
        "<|channel|>analysis<|message|>A draft.<|end|>"
        "<|start|>assistant<|channel|>final<|message|>@<|return|>",
        "<|start|>assistant<|channel|>final<|message|>@<|end|>",
        "<|channel|>analysis<|message|>A draft.<|end|>@",
        "analysisA draft.assistantfinal@",
        "◁think▷A draft.◁/think▷@",
        "<seed:think>A draft.<seed:cot_budget_reflect>More.</seed:think>@<seed:eos>",
        "[THINK]A draft.[/THINK]@</s>",
        "<thought>A draft.</thought>@",
        "<|begin_of_thought|>A draft.<|end_of_thought|><|begin_of_solution|>@<|end_of_solution|>",
        "<|START_THINKING|>A draft.<|END_THINKING|><|START_RESPONSE|>@<|END_RESPONSE|>",
        "A draft.[BEGIN FINAL RESPONSE]@[END FINAL RESPONSE]",
        "A draft.</think>Another.</think>@",
        "<think>A draft.</think>@</think>",
        "<think>A draft.</think>@<think>Unclosed",
        "@[THINK]Unclosed",
        "<think>A draft.</think><answer><|begin_of_box|>@<|end_of_box|></answer>",
        "$\\boxed{\\text{@}}$",
        "<|im_start|>assistant\n@<|im_end|>",
    ],
)
def test_thinking_and_control_tokens_are_removed(template):
    text = template.replace("@", ANSWER)
    assert extract_answer(text) == strip_markup(text) == ANSWER
    blanked = blank_markup(text)
    assert blanked.strip() == ANSWER
    assert (len(blanked), blanked.index(ANSWER)) == (len(text), text.index(ANSWER))
    assert find_texts_with_markup(pa.array([text]))


@pytest.mark.parametrize(
    "text", ["A man [thinking] on a bench.", "analysis of a chart", "An assistant, final day."]
)
def test_strip_markup_keeps_words_resembling_delimiters(text):
    assert strip_markup(text) == text


def test_extract_answer_keeps_markdown():
    assert extract_answer("<think>Hm.</think># A **dog**") == "# A **dog**"


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=10).map("".join))
def test_blank_markup_preserves_offsets_and_matches_count(text):
    assert all(new in (old, " ") for old, new in zip(text, blank_markup(text), strict=True))
    assert bool(find_markup(text)) == bool(find_texts_with_markup(pa.array([text])))
