"""Comparing models: the calibration of intervals and tests, and the command's output."""

import json
import shutil
import subprocess
from math import ceil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

import capaudit
from capaudit.errors import InputError
from capaudit.evaluation import equal_length
from capaudit.evaluation.model_comparison import (
    SharedCaptions,
    bootstrap_models,
    compare_model_pairs,
    estimate_corpus_scores,
    select_shared_captions,
)
from capaudit.evaluation.protocol import Protocol

WORDS = np.array([f"{a}{b}{c}" for a in "bdfgklmnpt" for b in "aeiou" for c in "bdgkmp"])


def build_tables(image_count, error_rates, seed=0):
    """Build captions and references as noisy copies of one sentence, with noise varied by image."""
    rng = np.random.default_rng(seed)
    captions, references = [], []
    for image in range(image_count):
        sentence, difficulty = rng.choice(WORDS, rng.integers(8, 14)), rng.uniform(0.3, 1.7)
        for model, rate in [(None, 0.2)] * 3 + list(error_rates.items()):
            is_replaced = rng.random(len(sentence)) < rate * difficulty
            text = " ".join(np.where(is_replaced, rng.choice(WORDS, len(sentence)), sentence))
            (captions if model else references).append((image, model, text))
    return (
        pd.DataFrame(captions, columns=["image", "model", "caption"]),
        pd.DataFrame(references, columns=["image", "model", "reference"]).drop(columns="model"),
    )


def count_words(caption, references):
    return len(caption.split())


def compute_precision(caption, references):
    reference_words = set(" ".join(references).split())
    return np.mean([word in reference_words for word in caption.split()])


def pad_captions(captions, word_counts):
    return captions.assign(caption=captions["caption"] + [" zzz" * count for count in word_counts])


@pytest.fixture(scope="module")
def population(request):
    """Score three models' captions; return the scores and their rows as (images, models)."""
    if request.param == "thumb":
        study = request.getfixturevalue("public_study")("thumb")
        captions = study.captions[study.captions["model"].str.contains("VinVL|Unified")]
        tables = captions.sort_values(["image", "model"]), study.references
        metrics = "bleu4,meteor,cider"
    else:
        tables = build_tables(500, {"p": 0.3, "q": 0.35, "r": 0.4})
        metrics = "bleu4"
    scores = capaudit.score(*tables, metrics=metrics).scores
    return scores, np.arange(len(tables[0])).reshape(-1, 3)


def compute_coverage(intervals, expected):
    return np.mean((intervals["low"] <= expected) & (expected <= intervals["high"]))


def bootstrap_sample(scores, sample_rows):
    """Bootstrap a sample of images, (images, models), in which an image may recur."""
    rows, image_count = sample_rows.T.ravel(), len(sample_rows)
    statistics = None if scores.statistics is None else scores.statistics[rows]
    sample = type(scores)(scores.values[rows], statistics=statistics, pool=scores.pool)
    model_rows = dict(zip("pqr", np.arange(len(rows)).reshape(3, -1), strict=True))
    shared = SharedCaptions(model_rows, np.tile(np.arange(image_count), 3), image_count)
    return bootstrap_models(sample, shared, Protocol(rounds=400)), shared


@pytest.mark.slow
@pytest.mark.parametrize(
    ("population", "metric"),
    [("synthetic", "bleu4"), ("thumb", "bleu4"), ("thumb", "meteor"), ("thumb", "cider")],
    indirect=["population"],
)
def test_intervals_cover_and_false_positives_stay_nominal(population, metric):
    scores, model_rows = population[0][metric], population[1]
    true_scores = np.array([scores.compute_corpus_score(rows) for rows in model_rows.T])
    true_differences = true_scores[[0, 0, 1]] - true_scores[[1, 2, 2]]
    rng = np.random.default_rng(1)
    score_coverage, difference_coverage, false_positives = [], [], []
    for trial in range(2000):
        sample = model_rows[rng.integers(len(model_rows), size=100)]
        # Permuting each image's captions among the models makes them equal.
        null_tests = compare_model_pairs(*bootstrap_sample(scores, rng.permuted(sample, axis=1)))
        false_positives.append(null_tests["p_adjusted"].min() < 0.05)
        if trial < 700:
            draws = bootstrap_sample(scores, sample)
            score_coverage.append(compute_coverage(estimate_corpus_scores(*draws), true_scores))
            tests = compare_model_pairs(*draws)
            difference_coverage.append(compute_coverage(tests, true_differences))
    coverage = np.mean([score_coverage, difference_coverage], axis=1)
    print(f"{metric}: coverage {coverage.round(3)}; false positives {np.mean(false_positives):.3f}")
    assert coverage == pytest.approx(0.95, abs=0.02)
    assert np.mean(false_positives) <= 0.06


def test_bleu_matches_sacrebleu_paired_bootstrap():
    from sacrebleu.metrics import BLEU
    from sacrebleu.significance import PairedTest

    rates = {"base": 0.3, "same": 0.3, "near": 0.315, "off": 0.33, "far": 0.4}
    captions, references = build_tables(300, rates)
    systems = [
        (name, list(rows)) for name, rows in captions.groupby("model", sort=False)["caption"]
    ]
    streams = references["reference"].to_numpy().reshape(-1, 3).T.tolist()
    bleu = BLEU(tokenize="none", smooth_method="none", references=streams)
    _, results = PairedTest(systems, {"BLEU": bleu}, None, test_type="bs", n_samples=2000)()
    actual = capaudit.compare(captions, references, metrics="bleu4")
    reference_results = results["BLEU"]
    assert (100 * actual.scores["value"]).tolist() == pytest.approx(
        [system.score for system in reference_results]
    )
    half_widths = 50 * (actual.scores["high"] - actual.scores["low"])
    assert half_widths.tolist() == pytest.approx(
        [system.ci for system in reference_results], rel=0.1
    )
    p = actual.differences["p_unadjusted"][:4].to_numpy()
    expected = np.array([system.p_value for system in reference_results[1:]])
    assert ((p < 0.05) == (expected < 0.05)).all()
    assert 0 < (p < 0.05).sum() < 4
    # sacrebleu's p is the share of centred absolute differences beyond the observed one, which
    # is about half of a two-sided p. Our resamples must give that share too.
    scores = capaudit.score(captions, references, metrics="bleu4").scores["bleu4"]
    draws = bootstrap_models(scores, select_shared_captions(captions), Protocol(rounds=2000))
    differences = np.abs(draws[:, 1:] - draws[:, :1])
    beyond = np.mean(differences[1:] - differences[1:].mean(axis=0) > differences[0], axis=0)
    assert beyond == pytest.approx(expected, abs=0.015)


def test_compare_vinvl_on_thumb_is_not_significant(public_study):
    study = public_study("thumb")
    captions = study.captions[study.captions["model"].str.startswith("VinVL")]
    result = capaudit.compare(captions, study.references, metrics="cider")
    assert sorted(result.scores["value"]) == pytest.approx([1.384, 1.418], abs=1e-3)
    assert result.differences["p"].item() > 0.05
    [finding] = result.findings()
    assert finding.startswith("VinVL-large is first by CIDEr-D, but")


def test_compare_file_per_model_equals_combined_file(examples, capaudit_cli):
    captions = pd.read_csv("captions.csv")
    for model, rows in captions.groupby("model"):
        (examples / model).mkdir()
        rows.drop(columns="model")[::-1].to_csv(f"{model}/out.csv", index=False)
    files = [f"{model}/out.csv" for model in captions["model"].unique()]
    options = ("--references", "references.csv", "--metrics", "bleu4,cider", "--json")
    combined = json.loads(capaudit_cli("compare", "captions.csv", *options).stdout)
    separate = capaudit_cli("compare", *files, *options).stdout.replace("/out", "")
    assert json.loads(separate)["differences"] == combined["differences"]
    alone = capaudit.score("captions.csv", "references.csv", metrics="bleu4,cider").models
    for model, scores in combined["models"].items():
        assert {name: estimate["value"] for name, estimate in scores.items()} == pytest.approx(
            alone[model]
        )
    first = combined["differences"][0]
    a, b = (alone[first[side]][first["metric"]] for side in ("model_a", "model_b"))
    assert (combined["images"], first["value"]) == (12, pytest.approx(a - b))


def test_compare_few_shared_images_gives_no_test():
    captions, references = build_tables(12, {"p": 0.2, "q": 0.4})
    result = capaudit.compare(captions[:-7], references, metrics="rouge-l")
    assert result.to_json()["images"] == 8
    assert result.to_json()["differences"][0]["p"] is None
    assert "'p' has 9, 'q' has 8" in " ".join(result.notes)
    with pytest.raises(InputError, match="one model"):
        capaudit.compare(captions[::2], references)


def test_compare_by_reference_column_splits_table(tmp_path):
    captions, references = build_tables(40, {"p": 0.2, "q": 0.4})
    nocaps = {
        "images": [{"id": image, "domain": "in" if image < 15 else "out"} for image in range(40)],
        "annotations": [
            {"image_id": image, "caption": text} for image, text in references.to_numpy()
        ],
    }
    (tmp_path / "nocaps.json").write_text(json.dumps(nocaps))
    split = capaudit.compare(captions, tmp_path / "nocaps.json", metrics="bleu4", by="domain")
    alone = capaudit.compare(captions[:30], references, metrics="bleu4").to_json()
    assert split.images == {"": 40, "in": 15, "out": 25}
    assert split.to_json()["groups"]["in"]["models"] == alone["models"]
    labelled = captions.assign(domain=np.where(captions["image"] < 15, "in", "out"))
    assert capaudit.compare(labelled, references, metrics="bleu4", by="domain").scores.equals(
        split.scores
    )
    with pytest.raises(InputError, match="No file has a column 'domian'"):
        capaudit.compare(labelled, references, by="domian")


def test_findings_name_length_and_disagreement_only_where_present():
    captions, references = build_tables(80, {"p": 0.3, "q": 0.3, "r": 0.6})
    padding = np.random.default_rng(0).integers(0, 9, len(captions)) * (captions["model"] == "q")
    captions = pad_captions(captions, padding)
    finding = capaudit.compare(captions, references, metrics=["bleu4", count_words]).finding
    assert "Length could explain the lead of p over q by BLEU-4" in finding
    assert "lead of p over r" not in finding
    assert "p is ahead by BLEU-4, and q by count_words, each significantly" in finding
    agreed = capaudit.compare(captions[captions["model"] != "q"], references, metrics="bleu4,cider")
    assert agreed.findings() == ["p is first by BLEU-4 and CIDEr-D, significantly ahead of r."]


def test_p_has_holm_adjustment_in_every_output(tmp_path):
    tables = build_tables(40, {"p": 0.3, "q": 0.35, "r": 0.4})
    result = capaudit.compare(*tables, metrics="rouge-l")
    result.save(tmp_path)
    outputs = [result.differences, result["differences"], pd.read_csv(tmp_path / "differences.csv")]
    for table in (*outputs, pd.DataFrame(result.to_json()["differences"])):
        rows = table.sort_values("p_unadjusted")
        expected = np.maximum.accumulate(rows["p_unadjusted"].to_numpy() * [3, 2, 1]).clip(max=1)
        assert rows["p"].tolist() == pytest.approx(expected.tolist())


def test_equal_length_differences_match_direct_computation():
    captions, references = build_tables(60, {"p": 0.2, "q": 0.2, "r": 0.6})
    captions = pad_captions(captions, captions["model"].map({"p": 0, "q": 6, "r": 3}))
    captions["half"] = np.where(captions["image"] < 30, "first", "second")
    result = capaudit.compare(captions, references, metrics=compute_precision, by="half")
    words = captions.pivot(index="image", columns="model", values="caption").map(str.split)
    image_references = references.groupby("image")["reference"].agg(list)
    group_images = {"": range(60), "first": range(30), "second": range(30, 60)}
    assert len(result.differences) == 9
    for row in result.differences.itertuples():
        differences = []
        for image in group_images[row.group]:
            sides = words.loc[image, [row.model_a, row.model_b]]
            texts = [" ".join(side[: min(map(len, sides))]) for side in sides]
            first, second = (compute_precision(text, image_references[image]) for text in texts)
            differences.append(first - second)
        assert row.equal_length_value == pytest.approx(np.mean(differences))
        low, high = stats.ttest_1samp(differences, 0).confidence_interval()
        width = row.equal_length_high - row.equal_length_low
        assert width == pytest.approx(high - low, rel=0.07)
        assert row.length_could_explain == (row.model_b == "q")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("java"), reason="the reference needs Java")
def test_equal_length_meteor_on_real_paragraphs_matches_pycocoevalcap(public_study):
    from pycocoevalcap.meteor.meteor import Meteor
    from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

    study = public_study("imageinwords")
    paragraphs = study.captions[study.captions["model"] == "DOCCI"].set_index("image")["caption"]
    references = study.references.set_index("image")["reference"][paragraphs.index]
    # Two models of equal quality: random 60% of each paragraph's sentences, and all of them.
    rng = np.random.default_rng(0)
    texts = {"short": [], "long": []}
    for sentences in paragraphs.str.split(r"(?<=\.) ", regex=True):
        texts["short"].append(" ".join(rng.permutation(sentences)[: ceil(0.6 * len(sentences))]))
        texts["long"].append(" ".join(rng.permutation(sentences)))
    captions = pd.DataFrame(texts, paragraphs.index)[["long", "short"]]
    captions = captions.melt(var_name="model", value_name="caption", ignore_index=False)
    result = capaudit.compare(captions.reset_index(), references.reset_index(), metrics="meteor")

    def tokenize_texts(texts):
        return PTBTokenizer().tokenize({i: [{"caption": text}] for i, text in enumerate(texts)})

    word_counts = [len(text.split()) for text in texts["short"]]
    truncated = [
        " ".join(text.split()[:count])
        for text, count in zip(texts["long"], word_counts, strict=True)
    ]
    meteor, tokenized_references = Meteor(), tokenize_texts(references)
    long_score, short_score = (
        meteor.compute_score(tokenized_references, tokenize_texts(side))[0]
        for side in (truncated, texts["short"])
    )
    [difference] = result.to_json()["differences"]
    print(result.finding)
    assert difference["value"] > 0.03
    assert difference["equal_length"]["value"] == pytest.approx(long_score - short_score, abs=1e-6)
    assert difference["length_could_explain"] is True


@pytest.mark.parametrize(("bonus", "expected"), [(1, True), (5, False)])
def test_equal_length_flag_depends_on_remaining_share(bonus, expected):
    captions, references = build_tables(20, {"p": 0.2, "q": 0.2})
    is_long = captions["model"] == "q"
    captions = pad_captions(captions, 9 * is_long)
    captions.loc[is_long, "caption"] = "bonus " + captions["caption"]

    def score_caption(caption, references):
        return len(caption.split()) + bonus * caption.startswith("bonus")

    [row] = capaudit.compare(captions, references, metrics=score_caption).to_json()["differences"]
    assert row["value"] == pytest.approx(-10 - bonus)
    assert row["equal_length"]["high"] == pytest.approx(-bonus)
    assert row["length_could_explain"] is expected


def test_equal_length_rescores_only_significant_pairs_of_unequal_length():
    captions, references = build_tables(40, {"p": 0.2, "q": 0.7})
    scored_captions = []

    def record_precision(caption, references):
        scored_captions.append(caption)
        return compute_precision(caption, references)

    result = capaudit.compare(captions, references, metrics=record_precision)
    assert result.differences["p"].item() < 0.05
    assert len(scored_captions) == len(captions)


def test_equal_length_past_pair_limit_is_null(monkeypatch):
    monkeypatch.setattr(equal_length, "MAX_RESCORED_PAIRS", 1)
    captions, references = build_tables(20, dict.fromkeys("pqr", 0.2))
    captions = pad_captions(captions, captions["model"].map({"p": 0, "q": 3, "r": 6}))
    result = capaudit.compare(captions, references, metrics=count_words)
    flags = [row["length_could_explain"] for row in result.to_json()["differences"]]
    assert flags == [None, None, True]
    assert "not rescored at equal length: 2." in result.table().markdown()


def test_equal_length_function_rejecting_truncation_is_null():
    captions, references = build_tables(20, {"p": 0.2, "q": 0.2})
    captions = pad_captions(captions, 5 * (captions["model"] == "q"))
    stored_scores = {caption: len(caption) for caption in captions["caption"]}

    def get_stored_score(caption, references):
        return stored_scores[caption]

    result = capaudit.compare(captions, references, metrics=[get_stored_score, "bleu1"])
    flags = [row["length_could_explain"] for row in result.to_json()["differences"]]
    assert flags == [None, True]


def test_truncate_text_counts_unsegmented_characters():
    assert equal_length.truncate_text("一只狗，在草地上", 4, by_character=True) == "一只狗在"


def test_collapsed_cider_warns_in_saved_tables_and_selects_no_examples(tmp_path):
    captions, references = build_tables(20, {"p": 0.2, "q": 0.5})
    result = capaudit.compare(pad_captions(captions, [40] * 40), references, metrics="bleu1,cider")
    page = result.save(tmp_path).read_text("utf-8")
    assert "differ most by BLEU-1" in page
    assert page.index("CIDEr-D has collapsed") < page.index("Paired tests")
    assert "<a " not in page
    for name in ("scores.tex", "scores_with_intervals.tex", "scores.md", "scores.csv"):
        assert "CIDEr-D has collapsed" in (tmp_path / name).read_text("utf-8")


def test_page_embeds_images(tmp_path):
    for image in range(12):
        Image.new("RGB", (8, 8)).save(tmp_path / f"{image}.png")
    result = capaudit.compare(
        *build_tables(12, {"p": 0.3, "q": 0.3}), metrics="cider", images=tmp_path
    )
    page = result.save(tmp_path / "out").read_text("utf-8")
    assert page.count('<img src="data:image/png') == page.count('class="case"') > 0


def test_save_scales_scores_and_escapes_text(tmp_path):
    captions, references = build_tables(12, {"a_b & 50% $x$ #1": 0.2, "<script>": 0.3, "=1+1": 0.4})
    result = capaudit.compare(captions, references, metrics="cider")
    page = result.save(tmp_path / "out").read_text("utf-8")
    assert "<script>" not in page
    assert captions["caption"].map(page.__contains__).any()
    table = pd.read_csv(tmp_path / "out" / "scores.csv")
    assert table["value"].tolist() == pytest.approx((100 * result.scores["value"]).tolist())
    assert table["model"][2] == "'=1+1"
    assert f"{table['value'][0]:.1f}" in (tmp_path / "out" / "scores.md").read_text("utf-8")
    if shutil.which("pdflatex"):
        paper = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        paper += r"\input{out/scores}\input{out/scores_with_intervals}\end{document}"
        (tmp_path / "p.tex").write_text(paper)
        latex = ["pdflatex", "-halt-on-error", "p.tex"]
        subprocess.run(latex, cwd=tmp_path, check=True, capture_output=True)


def test_leader_finding_matches_bold_cells(examples):
    result = capaudit.compare("captions.csv", "references.csv", metrics="bleu1,bleu3")
    rows = result.table().rows
    bold = [[row[0].text for row in rows if row[column].strong] for column in (1, 2)]
    assert bold == [["plain"], []]
    assert result.findings()[0] == (
        "plain is first by BLEU-1 and BLEU-3. Its lead is significant by BLEU-1; "
        "not significant over dreamer by BLEU-3."
    )
    with pytest.raises(InputError, match="--references"):
        capaudit.compare("captions.csv")
