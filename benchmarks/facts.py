"""Measure `explain` and `facts` against annotators, with 95% intervals, and their CPU time.

python benchmarks/facts.py [spans] [detection] [marks] [speed] [--diagram FILE.png]
"""

import argparse
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.stats import bootstrap, spearmanr
from timing import print_table

import capaudit
from capaudit.analyses.reliability import estimate_reliability, label_spans, plot_reliability
from capaudit.metrics.learned.checking import DOUBTFUL_RISK, SUSPECT_RISK
from capaudit.metrics.learned.statements import get_stem, parse_text
from capaudit.report.style import apply_style
from capaudit.stats.correlation import bootstrap_detection
from capaudit.stats.intervals import compute_interval
from capaudit.studies import factvc, hat, registry
from capaudit.tables.cells import MAX_CAPTION_CHARACTERS

ROUNDS = 1000
METRICS = ["facts.precision", "facts", "ensemble"]
SPEED_SAMPLES = {"thumb": 1000, "opera": 100}


def format_estimate(value, low, high, scale=100):
    return f"{scale * value:.1f} ({scale * low:.1f} to {scale * high:.1f})"


def estimate_by_image(statistic, *tables, scale=100):
    """Format `statistic(*tables)` with its interval, from resampling the tables' images."""
    images = tables[0]["image"].unique()
    row_indices = [table.groupby("image").indices for table in tables]

    def evaluate(image_indices):
        samples = []
        for table, rows in zip(tables, row_indices, strict=True):
            selected = [rows[image] for image in images[image_indices] if image in rows]
            samples.append(table.iloc[np.concatenate(selected)])
        return statistic(*samples)

    indices = np.arange(len(images))
    result = bootstrap((indices,), evaluate, n_resamples=ROUNDS, method="percentile", rng=0)
    return format_estimate(evaluate(indices), *result.confidence_interval, scale)


def select_test_videos(table):
    return table[~table["image"].map(factvc.is_training_video)]


def explain_captions(captions, study):
    return capaudit.explain(captions.filter(["image", "model", "caption"]), study.references)


def measure_spans(diagram_path):
    """Print how well risks locate the marked spans of FactVC's test half and of HAT."""
    study = registry.load_study("factvc")
    statements = explain_captions(select_test_videos(study.captions), study).statements
    spans = select_test_videos(factvc.read_error_spans(registry.fetch_study("factvc")))
    statements, spans = label_spans(statements, spans, ["image", "model"])
    statements = statements[["image", "risk", "is_marked"]]
    spans = spans[["image", "risk"]]

    def compute_precision(rows, min_risk):
        return rows["is_marked"][rows["risk"] >= min_risk].mean()

    precision = estimate_by_image(
        lambda rows, marked: compute_precision(rows, marked["risk"].median()), statements, spans
    )
    results = [("FactVC: precision at the risk that finds half of the spans", precision)]
    for risk in (DOUBTFUL_RISK, SUSPECT_RISK):
        precision = estimate_by_image(lambda rows, r=risk: compute_precision(rows, r), statements)
        recall = estimate_by_image(lambda rows, r=risk: (rows["risk"] >= r).mean(), spans)
        results.append((f"FactVC: precision from a risk of {risk}", precision))
        results.append((f"FactVC: spans found from a risk of {risk}", recall))

    hat_words = hat.read_hallucinated_words(registry.fetch_study("hat"))
    captions = hat_words[["image", "caption"]].drop_duplicates()
    explanation = explain_captions(captions, registry.load_study("hat"))
    hat_statements = explanation.statements.join(explanation.captions["caption"], on="row")
    hat_statements, _ = label_spans(hat_statements, hat_words, ["image", "caption"])
    riskiest = hat_statements.loc[hat_statements.groupby("row")["risk"].idxmax()]
    is_doubtful = riskiest["risk"] >= DOUBTFUL_RISK
    for name, is_hit in {
        "riskiest statement has a marked word": riskiest["is_marked"],
        "riskiest statement has a marked word and is doubtful": riskiest["is_marked"] & is_doubtful,
    }.items():
        hits = riskiest[["image"]].assign(is_hit=is_hit)
        share = estimate_by_image(lambda rows: rows["is_hit"].mean(), hits)
        results.append((f"HAT's hallucinated captions: {name}", share))
    print_table(("Statistic", "%"), results)

    reliability = estimate_reliability(statements)
    print_table(
        ("Mean risk, %", "Marked, %", "Statements"),
        [
            (f"{100 * row.risk:.1f}", format_estimate(row.value, row.low, row.high), row.n)
            for row in reliability.itertuples()
        ],
    )
    if diagram_path:
        diagram_path.write_bytes(apply_style(plot_reliability)(reliability).figure.png())


def score_ratings(study, ratings):
    """Join `ratings` with the METRICS scores of their captions."""
    rows = ratings.merge(study.captions[["caption_id", "image", "caption"]], on="caption_id")
    scores = capaudit.score(rows[["image", "caption"]], study.references, metrics=METRICS)
    return rows[["image", "rating"]].join(scores.table[METRICS])


def estimate_detection(rows, metric, column):
    """Format the AUC (`column` 0) or average precision (1) of `metric` for ratings of 0."""
    scores = rows[metric].to_numpy()
    is_false = rows["rating"].to_numpy() == 0
    cluster_ids = pd.factorize(rows["image"])[0]
    draws = bootstrap_detection(scores, is_false, cluster_ids, np.isfinite(scores), ROUNDS, 0)
    return format_estimate(**vars(compute_interval(draws[:, column])))


def measure_detection():
    """Print how well the scores find captions with errors."""
    study = registry.load_study("faithscore")
    facts = score_ratings(study, study.ratings[study.ratings["aspect"] == "facts"])
    study = registry.load_study("hat")
    captions = score_ratings(study, study.ratings)
    study = registry.load_study("factvc")
    paragraphs = select_test_videos(score_ratings(study, study.ratings))
    results = [
        (
            metric,
            estimate_detection(facts, metric, 0),
            estimate_by_image(lambda r, m=metric: spearmanr(r[m], r["rating"])[0], paragraphs),
            estimate_detection(captions, metric, 1),
        )
        for metric in METRICS
    ]
    print_table(("Metric", "FaithScore AUC", "FactVC test half, Spearman", "HAT AP"), results)


def measure_marks():
    """Print the number of marks on OPERA's paragraphs, and their share on affirmed words."""
    study = registry.load_study("opera")
    explanation = explain_captions(study.captions, study)
    affirmed_stems = {
        (image, word.stem)
        for image, text in study.references[["image", "reference"]].to_numpy()
        for sentence in parse_text(text)
        for word in sentence.words
        if word.negation_index is None
    }
    marks = explanation.statements.query("verdict == 'doubtful'")
    keys = zip(marks["image"], marks["word"].map(get_stem), strict=True)
    marks = marks[["row", "image", "risk"]].assign(affirmed=[k in affirmed_stems for k in keys])
    subsets = {
        "Doubtful": marks,
        "Suspect": marks[marks["risk"] >= SUSPECT_RISK],
        "Each paragraph's strongest": marks.loc[marks.groupby("row")["risk"].idxmax()],
    }
    results = []
    for name, rows in subsets.items():
        counts = explanation.captions[["image"]].assign(count=rows["row"].value_counts()).fillna(0)
        mean_count = estimate_by_image(lambda sample: sample["count"].mean(), counts, scale=1)
        share = estimate_by_image(lambda sample: sample["affirmed"].mean(), rows)
        results.append((name, mean_count, share))
    print_table(("Marks on OPERA", "Per paragraph", "On an affirmed word, %"), results)


def time_scoring(captions, references, metric):
    """Return the CPU seconds that `metric` takes with an empty cache."""
    with TemporaryDirectory() as os.environ["CAPAUDIT_CACHE"]:
        start = time.process_time()
        capaudit.score(captions, references, metrics=metric)
        return time.process_time() - start


def measure_speed():
    """Print the throughput of the metrics, and the time of `facts` by text length."""
    studies = {name: registry.load_study(name) for name in SPEED_SAMPLES}
    results = []
    for name, study in studies.items():
        captions = study.captions[["image", "caption"]].drop_duplicates()
        captions = captions.sort_values("image").head(SPEED_SAMPLES[name])
        for metric in ("embedding", "facts", "ensemble"):
            seconds = time_scoring(captions, study.references, metric)
            results.append((name, metric, f"{len(captions) / seconds:.0f}"))
    print_table(("Study", "Metric", "Captions per CPU second"), results)

    words = " ".join(studies["opera"].captions["caption"]).split()
    results = []
    for word_count in (900, 9000):
        caption = " ".join(words[:word_count])[:MAX_CAPTION_CHARACTERS]
        reference = " ".join(words[-word_count:])[:MAX_CAPTION_CHARACTERS]
        row = pd.DataFrame({"image": ["1"], "caption": [caption], "reference": [reference]})
        results.append((word_count, f"{time_scoring(row, None, 'facts'):.2f}"))
    print_table(("Words in the caption and in its reference", "CPU seconds of facts"), results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=["spans", "detection", "marks", "speed"])
    parser.add_argument("--diagram", type=Path, help="write the reliability diagram to this PNG")
    arguments = parser.parse_args()
    measurements = {
        "spans": lambda: measure_spans(arguments.diagram),
        "detection": measure_detection,
        "marks": measure_marks,
        "speed": measure_speed,
    }
    for part in arguments.parts or measurements:
        measurements[part]()
