import json

import pandas as pd
import pytest

import capaudit
from capaudit.errors import InputError
from capaudit.metrics import chair

CAPTIONS = pd.DataFrame({"image": ["café", "b"], "caption": ["A dog in a café.", "A bus."]})
REFERENCES = pd.DataFrame({"image": ["café", "b"], "reference": ["A café dog.", "A red bus."]})
PARTIAL_METRIC = """
import numpy as np
from capaudit.metrics.base import Metric, Scores

def compute(batch):
    lengths = np.array([len(caption) for caption in batch.captions], dtype=float)
    return Scores(lengths, parts={"long": np.where(lengths > 5, lengths, np.nan)})

mine = Metric("mine", "Mine", compute, needs_references=False)
"""


def test_score_undefined_for_one_model_is_omitted(examples, capaudit_cli):
    (examples / "mine.py").write_text(PARTIAL_METRIC)
    (examples / "two.csv").write_text("image,model,caption\n1,short,A dog\n1,long,A red dog\n")
    arguments = ("score", "two.csv", "--metrics", "mine.py:mine,mine.long")
    models = json.loads(capaudit_cli(*arguments, "--json").stdout)["models"]
    assert models == {"long": {"mine": 9, "mine.long": 9}, "short": {"mine": 5}}
    assert "nan" not in capaudit_cli(*arguments).stdout.split()


@pytest.mark.parametrize(
    ("keyword", "metric", "table"),
    [
        ("frequencies", "cider", REFERENCES),
        ("objects", "chair-i", pd.DataFrame({"image": ["café", "b"], "object": ["dog", "dog"]})),
    ],
)
def test_score_encoding_applies_to_auxiliary_file(tmp_path, monkeypatch, keyword, metric, table):
    monkeypatch.setattr(chair, "_load_lexicon", lambda: chair.build_lexicon("dog\nbus\n"))
    path = tmp_path / "table.csv"
    table.to_csv(path, index=False, encoding="cp1252")
    with pytest.raises(InputError, match="encoding"):
        capaudit.score(CAPTIONS, REFERENCES, metrics=metric, **{keyword: path})
    actual = capaudit.score(
        CAPTIONS, REFERENCES, metrics=metric, encoding="cp1252", **{keyword: path}
    )
    expected = capaudit.score(CAPTIONS, REFERENCES, metrics=metric, **{keyword: table})
    assert actual.to_json() == expected.to_json()
