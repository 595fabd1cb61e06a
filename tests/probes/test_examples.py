import pytest

from capaudit.probes.examples import score_examples


def test_example_scores_are_relative_to_copy():
    table = score_examples(["bleu1", "rouge-l"])
    swapped = table[table["caption"] == "Man bites dog."].set_index("rater")["value"]
    assert swapped.to_dict() == pytest.approx({"bleu1": 1, "rouge-l": 1 / 3})
