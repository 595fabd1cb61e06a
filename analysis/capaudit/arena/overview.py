"""Compute the statistics on the organiser's page."""

import sqlite3
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtr

from capaudit.arena.export import escape_winners, read_votes
from capaudit.arena.pool import (
    count_shared_images,
    get_caption_mask,
    get_image_names,
    get_model_names,
)
from capaudit.arena.voting import get_excluded_voters
from capaudit.errors import InputError
from capaudit.evaluation.agreement import estimate_baselines
from capaudit.evaluation.outcomes import build_outcome_matrix
from capaudit.evaluation.protocol import resolve_protocol
from capaudit.evaluation.ranking import estimate_leaderboard
from capaudit.metrics.classic.length import count_words
from capaudit.report.notes import add_notes
from capaudit.study import Study
from capaudit.tables.build import build_study

MIN_VOTES_TO_FLAG = 10
# The minimum plausible time for a vote. A Chinese character counts as a word.
MIN_VOTE_SECONDS = 1
MAX_WORDS_PER_SECOND = 20
# Ten votes for the same side just reach this significance level.
SIDE_BIAS_ALPHA = 0.002

Record = dict[str, Any]


@dataclass(frozen=True)
class Coverage:
    """`vote_counts[i][j]` counts the votes on a pair of `models`; None if they share no image."""

    models: list[str]
    vote_counts: list[list[int | None]]
    pair_count: int
    voted_pair_count: int
    image_count: int
    voted_image_count: int


@dataclass(frozen=True)
class Overview:
    """Skips count only in `outcomes` and `voters`, and `excluded_voters` only in `voters`.

    Attributes:
        ranking: For each ranked model, best first, its estimates by statistic.
        unranked_reason: Why `ranking` is empty, if it is.
        agreement: The estimates for `people` and for `chance`.
    """

    outcomes: dict[str, int]
    ranking: dict[str, dict[str, Record]]
    unranked_reason: str
    withdrawn_models: set[str]
    coverage: Coverage
    agreement: dict[str, Record]
    voters: list[Record]
    excluded_voters: list[str]


def build_overview(db: sqlite3.Connection) -> Overview:
    """Compute the page's statistics from one snapshot of `db`."""
    db.execute("BEGIN")
    with db:
        votes = read_votes(db, include_texts=False)
        captions = db.execute("SELECT id, text FROM captions")
        word_counts = {str(caption_id): count_words(text) for caption_id, text in captions}
        excluded_voters = get_excluded_voters(db)
        caption_mask = pd.DataFrame(get_caption_mask(db), get_model_names(db), get_image_names(db))
    included_votes = votes[~votes["annotator"].isin(excluded_voters)]
    judged_votes = included_votes[included_votes["winner"] != "skip"]
    study = (
        build_study("arena", battles=escape_winners(included_votes)) if len(judged_votes) else None
    )
    ranking, unranked_reason = _rank_models(study)
    active_models = list(caption_mask.index[caption_mask.any(axis=1)])
    models = list(dict.fromkeys([*ranking, *active_models]))
    return Overview(
        outcomes=included_votes["winner"].value_counts().to_dict(),
        ranking=ranking,
        unranked_reason=unranked_reason,
        withdrawn_models=set(ranking) - set(active_models),
        coverage=_compute_coverage(judged_votes, caption_mask.loc[models]),
        agreement=_estimate_voter_agreement(study) if study else {},
        voters=summarise_voters(votes, word_counts).to_dict("records") if len(votes) else [],
        excluded_voters=sorted(excluded_voters),
    )


def summarise_voters(votes: pd.DataFrame, word_counts: dict[str, int]) -> pd.DataFrame:
    """Return annotator, votes, skips, left, right, seconds, too_fast, one_sided; flagged first.

    `seconds` is the median without skips. `word_counts` has each caption's length by its id.
    """
    winner = votes["winner"]
    is_judged = winner != "skip"
    word_count = votes["caption_a"].map(word_counts) + votes["caption_b"].map(word_counts)
    is_fast = votes["seconds"] < MIN_VOTE_SECONDS + word_count / MAX_WORDS_PER_SECOND
    indicators = {
        "votes": is_judged,
        "skips": ~is_judged,
        "left": winner == "a",
        "right": winner == "b",
        "fast": is_judged & is_fast,
    }
    table = pd.DataFrame(indicators).groupby(votes["annotator"]).sum()
    table["seconds"] = votes["seconds"].where(is_judged).groupby(votes["annotator"]).median()
    is_mostly_fast = table.pop("fast") > table["votes"] / 2
    table["too_fast"] = (table["votes"] >= MIN_VOTES_TO_FLAG) & is_mostly_fast
    # Sides are assigned at random, so an unbiased voter's choices are binomial with p = 0.5.
    side_counts = table[["left", "right"]]
    p_values = 2 * bdtr(side_counts.min(axis=1), side_counts.sum(axis=1), 0.5)
    table["one_sided"] = p_values < SIDE_BIAS_ALPHA
    sort_columns = ["too_fast", "one_sided", "votes"]
    return table.sort_values(sort_columns, ascending=False, kind="stable").reset_index()


def _rank_models(study: Study | None) -> tuple[dict[str, dict[str, Record]], str]:
    """Return the ranking, or an empty one and the reason."""
    if study is None:
        return {}, "There are no votes yet."
    try:
        estimates = add_notes(
            estimate_leaderboard(study.battles, resolve_protocol("default", study))
        )
    except InputError as error:
        return {}, f"{error} More votes will connect them."
    by_model = estimates.set_index("statistic").groupby("model", sort=False)
    return {model: rows.to_dict("index") for model, rows in by_model}, ""


def _compute_coverage(votes: pd.DataFrame, caption_mask: pd.DataFrame) -> Coverage:
    models = caption_mask.index
    ordered_counts = pd.crosstab(votes["model_a"], votes["model_b"])
    ordered_counts = ordered_counts.reindex(index=models, columns=models, fill_value=0)
    vote_counts = (ordered_counts + ordered_counts.T).to_numpy(int)
    has_votes = vote_counts > 0
    is_pair = count_shared_images(caption_mask.to_numpy()) > 0
    np.fill_diagonal(is_pair, False)
    cells = np.where(is_pair | has_votes, vote_counts.astype(object), np.array(None))
    images = caption_mask.columns[caption_mask.sum() > 1]
    return Coverage(
        models=list(models),
        vote_counts=cells.tolist(),
        pair_count=int(is_pair.sum()) // 2,
        voted_pair_count=int((is_pair & has_votes).sum()) // 2,
        image_count=len(images),
        voted_image_count=int(images.isin(votes["image"]).sum()),
    )


def _estimate_voter_agreement(study: Study) -> dict[str, Record]:
    protocol = resolve_protocol("default", study)
    table = estimate_baselines(build_outcome_matrix(study, None, protocol))
    overall = table[(table["statistic"] == "agreement") & (table["tier"] == "all")]
    return dict(overall.dropna(subset="value").set_index("rater").to_dict("index"))
