"""Human ratings of single captions, joined with every metric's scores."""

from dataclasses import dataclass

import pandas as pd

from capaudit.evaluation import raters
from capaudit.evaluation.caching import CacheOwner
from capaudit.evaluation.protocol import Protocol
from capaudit.evaluation.votes import RowCounts, encode_sorted, sort_canonically
from capaudit.study import Study

OVERALL = "overall"
CAPTION_COLUMNS = ["image", "model", "caption"]


@dataclass(frozen=True, eq=False)
class RatingMatrix(CacheOwner):
    """Human ratings, and every rater's scores of the same captions.

    Attributes:
        table: A row per rating, in canonical order, with its image, model and caption.
            `aspect` is `overall` where the study names none.
        scores: The same rows, and a column per rater; NaN where it has no score.
        aspects: The aspects in `table`, in the study's order.
    """

    table: pd.DataFrame
    scores: pd.DataFrame
    aspects: tuple[str, ...]
    rows: RowCounts
    protocol: Protocol

    @property
    def raters(self) -> tuple[str, ...]:
        """The computed metrics, then those that came with the study."""
        return tuple(self.scores.columns)

    @property
    def partial_raters(self) -> tuple[str, ...]:
        """The raters that lack some of the other raters' captions."""
        return raters.find_partial_raters(self.scores)


def get_aspects(study: Study) -> pd.Series:
    """Return the aspect of each of the study's ratings."""
    return study.ratings["aspect"].astype("str").fillna(OVERALL)


def build_rating_matrix(
    study: Study, scores: pd.DataFrame | None, protocol: Protocol
) -> RatingMatrix:
    """Join the ratings with `scores` and the study's raters. Rows are dropped as votes are."""
    rater_scores = raters.collect_scores(study, scores)

    def look_up_scores(table: pd.DataFrame) -> pd.DataFrame:
        ids = table["caption_id"]
        columns = {name: score.reindex(ids).to_numpy(float) for name, score in rater_scores.items()}
        return pd.DataFrame(columns, index=table.index, dtype=float)

    captions = study.captions.set_index("caption_id")[CAPTION_COLUMNS]
    table = study.ratings.join(captions, on="caption_id")
    excluded = raters.find_excluded_captions(study, protocol)
    reasons = {reason: table["caption_id"].isin(ids).to_numpy() for reason, ids in excluded.items()}
    keep, counts = raters.select_study_rows(
        study, "ratings", look_up_scores(table), protocol, reasons
    )
    table = table[keep].assign(aspect=get_aspects(study)[keep])
    aspects = tuple(table["aspect"].unique())
    keys = [encode_sorted(table[key]) for key in (*CAPTION_COLUMNS, "aspect", "rating")]
    table = sort_canonically(table, keys)
    if raters.can_negate_length(study, rater_scores):
        lengths = rater_scores[raters.LENGTH]
        if _has_negative_aspect(table, table["caption_id"].map(lengths)):
            rater_scores[raters.SHORTER] = -lengths
    return RatingMatrix(table, look_up_scores(table), aspects, counts, protocol)


def _has_negative_aspect(table: pd.DataFrame, scores: pd.Series) -> bool:
    """Return whether the rank correlation of `scores` with some aspect's ratings is negative."""
    aspects = table["aspect"]
    ranks = table[["rating"]].assign(score=scores).groupby(aspects).rank()
    centred = ranks - ranks.groupby(aspects).transform("mean")
    return bool(((centred["rating"] * centred["score"]).groupby(aspects).sum() < 0).any())
