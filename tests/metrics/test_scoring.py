import math

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from pycocoevalcap.cider.cider import Cider

from capaudit.errors import InputError, UnavailableError
from capaudit.metrics import compiled, workload
from capaudit.metrics.base import Batch, Metric, Scores
from capaudit.metrics.classic.meteor import score as meteor
from capaudit.metrics.language import is_cjk, tokenize_texts
from capaudit.metrics.ptb import tokenize
from capaudit.metrics.registry import CLASSIC, load_metric
from capaudit.metrics.scoring import score_captions

LOCAL = [name for name in CLASSIC if not name.startswith("cider")]
REFERENCES = {
    "car": ["a red car on the road", "the small red car is parked"],
    "sky": ["a blue sky with one cloud", "the sky is blue"],
    "tree": ["a green tree on a hill", "one tall tree"],
}
CAPTIONS = [("car", "a red car"), ("sky", "the blue sky"), ("tree", "a tree on the road")]


def build_captions(rows):
    return pd.DataFrame(rows, columns=["image", "caption"])


def build_references(references):
    rows = [(image, text) for image, texts in references.items() for text in texts]
    return pd.DataFrame(rows, columns=["image", "reference"])


def run_scoring(rows=CAPTIONS, references=REFERENCES, metrics=None, **settings):
    return score_captions(build_captions(rows), build_references(references), metrics, **settings)


def compute_original_cider(rows):
    gts = {index: REFERENCES[image] for index, (image, _) in enumerate(rows)}
    return Cider().compute_score(gts, {index: [text] for index, (_, text) in enumerate(rows)})[1]


@pytest.mark.parametrize("gap", ["\r", "\n", "\r\n", "\v", "\f", "\u2028", "\u2029"])
def test_line_break_scores_as_space(gap):
    rows = [("car", f"a red{gap}car"), *CAPTIONS[1:]]
    references = REFERENCES | {"sky": [text.replace(" ", gap) for text in REFERENCES["sky"]]}
    assert_frame_equal(run_scoring(rows, references).table, run_scoring().table)


def test_meteor_separator_does_not_split_reference():
    table = run_scoring(
        [("a", "red car"), ("a", "red car ||| sky")], {"a": ["red car ||| sky"]}
    ).table
    assert table["meteor"][0] < 0.5
    assert table["meteor"][1] == table["rouge-l"][1] == 1


def test_score_is_independent_of_batch():
    rows = [("car", "the car of plan A."), ("sky", "The sky 天"), ("tree", "one st. tree 😀")]
    alone = pd.concat([run_scoring([row], metrics=LOCAL).table for row in rows], ignore_index=True)
    assert_frame_equal(run_scoring(rows, metrics=LOCAL).table, alone, check_exact=True)


@pytest.mark.parametrize("interpreted_seconds", [0, np.inf])
@pytest.mark.parametrize("frequencies", ["images", "rows"])
@pytest.mark.slow
def test_score_is_independent_of_chunks_and_order(monkeypatch, frequencies, interpreted_seconds):
    monkeypatch.setattr(compiled, "_INTERPRETED_SECONDS", interpreted_seconds)
    rows = [*CAPTIONS, ("car", "a parked car"), CAPTIONS[0], ("sky", "one cloud")]
    captions = build_captions(rows).set_axis(list("uvwxyz"))
    whole = score_captions(captions, build_references(REFERENCES), frequencies=frequencies)
    monkeypatch.setattr(workload, "CHUNK_BYTES", 1)
    cut = score_captions(captions[::-1], build_references(REFERENCES), frequencies=frequencies)
    assert_frame_equal(cut.table[::-1], whole.table, check_exact=True)
    assert cut.corpus == pytest.approx(whole.corpus, rel=1e-14)


def test_cider_single_image_raises_with_hint():
    rows = [CAPTIONS[0], ("car", "a car")]
    with pytest.raises(InputError, match=r"one image alone.*coco-val2014"):
        run_scoring(rows, metrics=["cider"], frequencies="rows")
    assert set(run_scoring(rows).left_out) == {"cider", "cider-nolp"}


def test_cider_uses_frequencies_of_given_corpus():
    alone = run_scoring(CAPTIONS[:1], metrics=["cider"], frequencies=build_references(REFERENCES))
    assert alone.table["cider"][0] == pytest.approx(compute_original_cider(CAPTIONS)[0])
    coco = run_scoring(CAPTIONS[:1], metrics=["cider"], frequencies="coco-val2014")
    assert 0 < coco.corpus["cider"] != alone.corpus["cider"]
    assert "df=coco-val2014" in coco.signature
    with pytest.raises(InputError, match="cannot come from 'cocoa'"):
        run_scoring(frequencies="cocoa")
    with pytest.raises(InputError, match="several images"):
        run_scoring(frequencies=build_references({"car": REFERENCES["car"]}))


def test_added_model_changes_cider_only_with_row_frequencies():
    rows = [*CAPTIONS, ("car", "a small car"), CAPTIONS[0], ("sky", "one cloud")]
    assert_frame_equal(run_scoring(rows).table[:3], run_scoring().table, check_exact=True)
    np.testing.assert_allclose(run_scoring().table["cider"], compute_original_cider(CAPTIONS))
    np.testing.assert_allclose(
        run_scoring(rows, frequencies="rows").table["cider"], compute_original_cider(rows)
    )


def test_corpus_column_splits_frequencies():
    captions = build_captions([*CAPTIONS, *CAPTIONS[:2]]).assign(corpus=[*"xxx", *"yy"])
    actual = score_captions(captions, build_references(REFERENCES), ["cider"]).table["cider"]
    np.testing.assert_allclose(
        actual, [*compute_original_cider(CAPTIONS), *compute_original_cider(CAPTIONS[:2])]
    )
    with pytest.raises(InputError, match=r"row 4 .*one image alone"):
        score_captions(captions[:4], build_references(REFERENCES), ["cider"])


def test_cider_length_penalty_collapse_warns():
    words = [f"w{number}" for number in range(140)]
    references = {"long": [" ".join(words[:120])], "sky": REFERENCES["sky"]}
    scored = run_scoring([("long", " ".join(words[:120])), CAPTIONS[1]], references)
    assert scored.table["cider"][0] == pytest.approx(10)
    assert not scored.notes
    scored = run_scoring([("long", " ".join(words)), CAPTIONS[1]], references)
    assert scored.table["cider"][0] == pytest.approx(0.036, abs=5e-4)
    assert scored.table["cider-nolp"][0] == pytest.approx(9.25, abs=0.01)
    assert "collapsed on 1 of 2" in scored.notes[0] and "cider-nolp" in scored.notes[0]
    assert "no length penalty" in scored.labels["cider-nolp"]


def test_cider_identical_references_warns():
    scored = run_scoring([("a", "a dog"), ("b", "a dog")], {"a": ["a dog"], "b": ["a dog"]})
    assert "0 for every caption" in scored.notes[0]


@pytest.mark.parametrize("empty", ["", " ", "...", "!!! ()", "。", None])
def test_empty_caption_scores_zero_and_is_counted(empty):
    rows = [("car", empty), ("car", empty), *CAPTIONS[1:]]
    scored = run_scoring(rows, REFERENCES | {"car": ["a car (red) !!!"]})
    assert (scored.table[:2] == 0).all(axis=None)
    assert scored.notes[0].startswith("2 of 4 captions are empty")


def test_all_empty_captions_score_zero():
    assert set(run_scoring([("car", ""), ("sky", "")]).corpus.values()) == {0}


@pytest.mark.parametrize("empty", ["", " . "])
def test_empty_reference_raises_with_row(empty):
    references = build_references(REFERENCES | {"sky": ["blue", empty]})
    references["row"] = references.index + 2
    with pytest.raises(InputError, match=r"refs.csv, row 5 \(image 'sky'\).* empty"):
        score_captions(build_captions(CAPTIONS), references, names=("mine.csv", "refs.csv"))


def test_caption_without_references_raises_with_row():
    with pytest.raises(InputError, match=r"row 4 \(image 'sea'\).* no reference"):
        run_scoring([*CAPTIONS, ("sea", "waves")])
    with pytest.raises(InputError, match="no captions"):
        run_scoring([])


def test_without_references_only_length_applies():
    scored = score_captions(build_captions(CAPTIONS), None)
    assert scored.table.to_dict("list") == {"length": [3, 3, 5]}
    assert set(scored.left_out) == set(CLASSIC[1:])
    with pytest.raises(InputError, match="bleu4 needs references"):
        score_captions(build_captions(CAPTIONS), None, ["bleu4"])
    with pytest.raises(InputError, match="needs the images"):
        run_scoring(metrics=["clipscore"])


def test_null_like_text_and_numeric_ids_are_strings():
    rows = [("000123", "NA"), ("123", "null"), (42, "None")]
    references = {"123": ["null"], "42": ["None"], "000123": ["NA"]}
    assert run_scoring(rows, references).table["rouge-l"].tolist() == [1, 1, 1]


def test_cjk_is_split_by_character():
    rows, references = (
        [("a", "一只狗在草地上跑。"), CAPTIONS[0]],
        REFERENCES | {"a": ["一只猫在草地上跑"]},
    )
    scored = run_scoring(rows, references)
    assert scored.table.loc[0, ["length", "bleu1", "rouge-l"]].tolist() == pytest.approx(
        [8, 7 / 8, 7 / 8]
    )
    assert "cjk-char" in scored.signature and "cjk" not in run_scoring().signature
    assert list(scored.left_out) == ["meteor"]
    with pytest.raises(InputError, match=r"row 1 .*English only"):
        run_scoring(rows, references, ["meteor"])


@pytest.mark.parametrize("text", ["一台MacBook Pro笔记本", "犬が走る", "สุนัขวิ่ง"])
def test_other_unspaced_texts_are_split(text):
    assert is_cjk(text)
    assert len(tokenize_texts([text], by_character=True)[0].split()) >= 4


def test_cyrillic_is_split_by_word_and_skips_meteor():
    scored = run_scoring([("a", "собака бежит")], {"a": ["собака спит"]})
    assert scored.corpus["rouge-l"] == pytest.approx(0.5)
    assert "English only" in scored.left_out["meteor"]


@pytest.mark.parametrize(
    "text",
    [
        "a red car 车",
        "A sign says 欢迎光临北京大学",
        "**a red** “car” 🚗",
        "a café’s car",
        "a π car",
    ],
)
def test_english_with_non_latin_characters_uses_ptb_tokens(text):
    assert tokenize_texts([text], by_character=True) == tokenize([text])
    scored = run_scoring([("car", text), *CAPTIONS[1:]], metrics=CLASSIC)
    assert scored.table["meteor"][0] > 0 and "cjk" not in scored.signature


def test_long_and_repetitive_captions():
    text = "a dog " * 1000
    table = run_scoring([("a", text), ("a", f"the cat {text}")], {"a": [text]}).table
    assert table["rouge-l"].tolist() == pytest.approx([1, 2.44 / (2.44 + 0.001)])
    assert table["meteor"][0] > table["meteor"][1] > 0.3


def test_meteor_match_limit_raises_with_row(monkeypatch):
    monkeypatch.setattr(meteor, "MAX_MATCHES", 1 << 16)
    monkeypatch.setattr(workload, "CHUNK_BYTES", 1)
    with pytest.raises(InputError, match=r"row 4 \(image 'a'\).*more than METEOR can align"):
        run_scoring([*CAPTIONS, ("a", "a " * 300)], REFERENCES | {"a": ["a " * 300]})


def test_function_is_called_once_per_distinct_caption():
    calls = []

    def count_shared_words(caption, references):
        calls.append(caption)
        return len(set(caption.split()) & set(references[0].split()))

    scored = run_scoring([*CAPTIONS, CAPTIONS[0]], metrics=[count_shared_words, "bleu1"])
    assert list(scored.table) == ["count_shared_words", "bleu1"]
    assert scored.table["count_shared_words"].tolist() == [3, 2, 3, 3]
    assert len(calls) == 3 and scored.corpus["count_shared_words"] == 2.75


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda: math.nan, "returned nan"),
        (lambda: math.inf, "returned inf"),
        (lambda: None, "returned None"),
        (lambda: "0.5", "returned '0.5'"),
        (lambda: 1 / 0, "raised ZeroDivisionError"),
    ],
)
def test_failing_function_raises_with_row(fault, cause):
    def mine(caption, references):
        return fault() if "sky" in caption else 1.0

    with pytest.raises(InputError, match=rf"row 3 \(image 'sky'\): mine {cause}"):
        run_scoring([CAPTIONS[0], *CAPTIONS], metrics=[mine])


def test_unavailable_metric_is_skipped():
    def compute_scores(batch):
        raise UnavailableError("install it")

    scored = run_scoring(metrics=[Metric("big", "Big", compute_scores), "length"])
    assert scored.left_out == {"big": "install it"} and list(scored.table) == ["length"]


def test_score_table_includes_parts_labels_and_signature():
    def compute_scores(batch):
        sizes = np.array([float(len(image)) for image in batch.images])
        return Scores(sizes, parts={"half": sizes / 2}, signature="v2", label="Mine (v2)")

    scored = run_scoring([CAPTIONS[2], *CAPTIONS], metrics=[Metric("mine", "Mine", compute_scores)])
    assert scored.parts["mine.half"].tolist() == [2, 1.5, 1.5, 2]
    assert scored.labels == {"mine": "Mine (v2)"} and scored.signature.endswith("|mine:v2")


def test_unknown_or_duplicate_name_raises():
    def cider(caption, references):
        return 0

    with pytest.raises(InputError, match="Did you mean rouge-l"):
        run_scoring(metrics=["ROUGE_L"])
    for metrics in ([cider], [lambda *_: 1, lambda *_: 2]):
        with pytest.raises(InputError, match="Two metrics are called"):
            run_scoring(metrics=metrics)


@pytest.mark.parametrize("name", CLASSIC)
def test_metric_compute_equals_score_captions(name):
    images, captions = zip(*CAPTIONS, strict=True)
    batch = Batch(captions, [tuple(REFERENCES[image]) for image in images], images)
    assert load_metric(name).compute(batch).values.tolist() == run_scoring().table[name].tolist()
