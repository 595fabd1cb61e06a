import json
import re

import pandas as pd
import pytest

import capaudit
from capaudit.studies import factvc


@pytest.fixture(scope="module")
def annotation_path(public_file):
    return public_file("factvc/factuality_annotation.json")


@pytest.fixture(scope="module")
def paragraphs(annotation_path):
    rows = [
        (video_id, model, paragraph["paragraph_score"], " ".join(paragraph["sentences"]))
        for video_id, paragraphs in json.loads(annotation_path.read_bytes()).items()
        for model, paragraph in paragraphs.items()
    ]
    return pd.DataFrame(rows, columns=["image", "model", "rating", "annotated_text"])


def test_captions_equal_annotations_without_brackets(public_study, paragraphs):
    expected = paragraphs["annotated_text"].str.replace("[", "").str.replace("]", "")
    assert public_study("factvc").captions["caption"].tolist() == expected.tolist()


def test_battles_match_pandas_self_join(public_study, paragraphs):
    pairs = paragraphs.merge(paragraphs, on="image", suffixes=("_a", "_b"))
    battles = public_study("factvc").battles.merge(pairs, on=["image", "model_a", "model_b"])
    assert len(battles) == len(pairs.query("model_a < model_b")) == 3000
    assert ((battles["winner"] == "a") == (battles["rating_a"] > battles["rating_b"])).all()
    assert ((battles["winner"] == "b") == (battles["rating_a"] < battles["rating_b"])).all()
    assert round(100 * (battles["winner"] == "tie").mean(), 1) == 35.0


def test_error_spans_select_bracketed_text(public_study, annotation_path, paragraphs):
    spans = factvc.read_error_spans(annotation_path.parent)
    expected = re.findall(r"\[(.*?)\]", " ".join(paragraphs["annotated_text"]))
    assert [row.caption[row.start : row.end] for row in spans.itertuples()] == expected
    assert len(spans.merge(public_study("factvc").captions)) == 2661


def test_is_training_video_uses_parity_of_first_digest_byte():
    # SHA-256 of "abc" starts with 0xba, and that of "" with 0xe3.
    assert factvc.is_training_video("abc")
    assert not factvc.is_training_video("")


@pytest.mark.slow
def test_benchmark_gives_expected_spearman(public_study):
    result = capaudit.benchmark("meteor,cider-nolp", studies=public_study("factvc"))
    rows = result.to_json()["results"]
    actual = {row["metric"]: round(100 * row["value"], 1) for row in rows}
    assert {row["statistic"].lower() for row in rows} == {"spearman"}
    # The Java METEOR of pycocoevalcap and scipy give 0.171178.
    assert (actual["meteor"], actual["cider-nolp"]) == (17.1, 25.5)
