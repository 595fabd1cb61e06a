"""A study's contents: the lengths of its captions, and the agreement among its human judges."""

import numpy as np
import pandas as pd

from capaudit.analyses.analysis import build_metadata, define_analysis
from capaudit.analyses.preconditions import check_texts
from capaudit.evaluation.agreement import ALL_TIERS, estimate_baselines
from capaudit.evaluation.audit import AuditContext
from capaudit.evaluation.estimates import (
    ESTIMATE,
    Block,
    Status,
    build_estimates,
    concat_estimates,
    select_rows,
    to_columns,
)
from capaudit.evaluation.protocol import Protocol
from capaudit.evaluation.raters import CHANCE, HUMAN
from capaudit.report.findings import join_sentences
from capaudit.report.numbers import PERCENT, TENTHS, format_list
from capaudit.report.result import Result
from capaudit.report.specs import TableSpec
from capaudit.stats.arrays import Floats
from capaudit.stats.intervals import compute_interval
from capaudit.stats.resample import bootstrap_sums
from capaudit.stats.significance import compute_critical_value
from capaudit.study import Study


def estimate_human_agreement(audit: AuditContext) -> pd.DataFrame:
    """Estimate the human and the chance baseline. Keys: judgment (Votes, Ratings), rater."""
    tables = []
    if not audit.study.battles.empty:
        table = estimate_baselines(audit.human_outcomes)
        table = table[(table["statistic"] == "agreement") & (table["tier"] == ALL_TIERS)]
        tables.append(table.drop(columns=["statistic", "tier"]).assign(judgment="Votes"))
    if not audit.study.ratings.empty:
        table = estimate_equal_ratings(audit.study.ratings, audit.protocol)
        tables.append(table.assign(judgment="Ratings"))
    return concat_estimates(tables).set_index("judgment").reset_index()


def estimate_equal_ratings(ratings: pd.DataFrame, protocol: Protocol) -> pd.DataFrame:
    """Estimate the share of equal pairs among one caption's ratings, in the first aspect."""
    ratings = ratings[pd.factorize(ratings["aspect"], use_na_sentinel=False)[0] == 0]
    other_counts = ratings.groupby("caption_id")["rating"].transform("size") - 1
    equal_counts = ratings.groupby(["caption_id", "rating"])["rating"].transform("size") - 1
    human: Block = {"status": Status.NO_REPEATED_RATINGS}
    if other_counts.any():
        cluster_ids = pd.factorize(ratings["unit"], sort=True)[0]
        counts = np.column_stack([equal_counts, other_counts]).astype(float)
        equal, total = bootstrap_sums(counts, cluster_ids, protocol.rounds, protocol.seed).T
        draws = np.divide(equal, total, out=np.full_like(equal, np.nan), where=total > 0)
        human = to_columns(compute_interval(draws[:, None]))
    chance = (ratings["rating"].value_counts(normalize=True) ** 2).sum()
    blocks = [{"rater": CHANCE, "value": chance}, {"rater": HUMAN, **human}]
    return build_estimates(blocks, ["rater"], protocol.study_unit)


def count_words(texts: pd.Series) -> Floats:
    """Count the whitespace-separated tokens of each text; NaN where the text is missing."""
    codes, distinct_texts = pd.factorize(texts)
    counts = np.array([*(len(text.split()) for text in distinct_texts), np.nan])
    return np.asarray(counts[codes])


def estimate_caption_lengths(study: Study) -> pd.DataFrame:
    """Estimate each model's mean word count, longest first. Captions without a model are pooled.

    Columns: model, value, low, high, median, n.
    """
    captions = study.captions.dropna(subset="caption")
    word_counts = pd.Series(count_words(captions["caption"]))
    groups = word_counts.groupby(captions["model"].fillna("All captions").to_numpy())
    table = groups.agg(value="mean", error="sem", median="median", n="size")
    margin = table["error"].fillna(0) * compute_critical_value(table["n"].to_numpy())
    table = table.assign(low=(table["value"] - margin).clip(lower=0), high=table["value"] + margin)
    table = table.sort_values("value", ascending=False, kind="stable")
    return table[[*ESTIMATE, "median", "n"]].rename_axis("model").reset_index()


SPECS = {
    "lengths": TableSpec(
        "Length",
        "The mean number of words from each model, with 95% intervals.",
        rows=("model",),
        columns=None,
        value_heading="Words",
        unit=TENTHS,
    ),
    "human_agreement": TableSpec(
        "Inter-annotator agreement",
        "How often two judgments of the same thing are equal, and how often guessing would "
        "match them, in per cent.",
        rows=("judgment",),
        columns="rater",
        unit=PERCENT,
    ),
}


def describe_lengths(lengths: pd.DataFrame) -> str:
    longest, shortest = lengths.iloc[0], lengths.iloc[-1]
    maximum = TENTHS.format_value(longest["value"])
    if len(lengths) == 1:
        return f"The captions have {maximum} words on average."
    return (
        f"{longest['model']} writes the most, {maximum} words on average, and "
        f"{shortest['model']} the least, {TENTHS.format_value(shortest['value'])}."
    )


@define_analysis("What was judged?", 100, check_texts)
def analyse(audit: AuditContext) -> Result:
    lengths = estimate_caption_lengths(audit.study)
    tables = {"lengths": lengths}
    if len(audit.study.battles) or len(audit.study.ratings):
        table = estimate_human_agreement(audit)
        repeated_judgments = select_rows(table, rater=HUMAN)["judgment"]
        tables["human_agreement"] = table[table["judgment"].isin(repeated_judgments)]
    counts = build_metadata(audit)["counts"]
    phrases = [f"{n:,} {name[:-1] if n == 1 else name}" for name, n in counts.items() if n]
    finding = join_sentences(f"The study has {format_list(phrases)}.", describe_lengths(lengths))
    return Result(finding, tables, SPECS)
