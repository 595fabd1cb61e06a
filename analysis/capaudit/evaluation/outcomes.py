"""Humans, metrics and judges as outcomes on the same battles."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from capaudit.evaluation import raters
from capaudit.evaluation.caching import CacheOwner
from capaudit.evaluation.pairings import Pairings, build_pairings
from capaudit.evaluation.protocol import DEFAULT_TIER_COUNT, Protocol
from capaudit.evaluation.raters import HUMAN
from capaudit.evaluation.votes import (
    OUTCOMES,
    SKIPPED,
    RowCounts,
    add_outcomes,
    canonicalize_votes,
    get_cluster_ids,
)
from capaudit.stats import ties
from capaudit.stats.arrays import Codes, Floats, Mask
from capaudit.study import Study
from capaudit.tables.raters import ROW_VERDICT_PREFIX


@dataclass(frozen=True, eq=False)
class OutcomeMatrix(CacheOwner):
    """The outcome of each battle under each rater: side a's share of the win, 1, 0.5 or 0.

    Attributes:
        votes: A row per vote, in canonical order: the columns of `Study.battles`, and
            `caption_a`, `caption_b`, `outcome`, `swapped`, `cluster` and `weight`.
        table: The same rows, and a column of outcomes per rater; NaN where it has none.
        margins: The same rows: score a minus score b, for the raters that give scores.
        tiers: The difficulty tiers in order, including empty ones.
        scores: Each metric's scores, by caption id.
        has_human_ties: Whether any vote is a tie. A group of votes keeps its study's value.
    """

    votes: pd.DataFrame
    table: pd.DataFrame
    margins: pd.DataFrame
    tiers: tuple[str, ...]
    rows: RowCounts
    scores: Mapping[str, pd.Series]
    protocol: Protocol
    has_human_ties: bool
    _pairings: dict[bytes, Pairings] = field(default_factory=dict, init=False, repr=False)

    @property
    def raters(self) -> tuple[str, ...]:
        """The metrics, then the judges."""
        return tuple(self.table.columns)

    @cached_property
    def partial_raters(self) -> tuple[str, ...]:
        """The raters that lack some of the other raters' battles."""
        return raters.find_partial_raters(self.table)

    @cached_property
    def baseline_mask(self) -> Mask:
        """The votes that baselines are estimated on: those of the raters that have the most."""
        values = self.table[list(raters.find_main_raters(self.table))]
        return np.asarray(values.notna().any(axis=1) | values.columns.empty)

    @cached_property
    def models(self) -> tuple[str, ...]:
        """The names of the models, sorted."""
        names = pd.concat([self.votes["model_a"], self.votes["model_b"]])
        return tuple(sorted(names.dropna().unique()))

    @property
    def weight(self) -> Floats:
        """Each vote's sampling weight. The mean is 1."""
        return np.asarray(self.votes["weight"])

    @property
    def cluster_ids(self) -> Codes:
        return get_cluster_ids(self.votes, self.protocol)

    @property
    def cluster_unit(self) -> str:
        return self.protocol.resampled

    def get_column(self, rater: str) -> Floats:
        """Return the outcomes of `rater`, which can be `HUMAN`."""
        return np.asarray(self.votes["outcome"] if rater == HUMAN else self.table[rater])

    def get_mask(self, rater: str) -> Mask:
        """Return the mask of the votes for which `rater` has an outcome."""
        return ~np.isnan(self.get_column(rater))

    def compute_credit(self, outcome: Floats) -> Floats:
        """Return 1 where `outcome` equals the vote, else 0. If humans never tie, a tie gets 0.5."""
        similarity = 1 - np.abs(outcome - self.get_column(HUMAN))
        return np.floor(similarity) if self.has_human_ties else similarity

    def get_coverage(self, rater: str) -> float:
        """Return the share of the votes for which `rater` has an outcome."""
        return float(self.get_mask(rater).mean())

    def get_pairings(self, selection: str | Mask = HUMAN) -> Pairings:
        """Return the pairings of a rater's votes, or of a mask. Each set of votes is built once."""
        mask = self.get_mask(selection) if isinstance(selection, str) else selection
        key = mask.tobytes()
        if key not in self._pairings:
            self._pairings[key] = build_pairings(self.votes, self.protocol, mask)
        return self._pairings[key]

    def apply_protocol(self, protocol: Protocol) -> OutcomeMatrix:
        """Return the same battles under `protocol`, with the tie thresholds refitted."""
        if protocol == self.protocol:
            return self
        table = self.table.copy()
        table[self.margins.columns] = _apply_tie_rule(self.margins, self.votes, protocol)
        outcomes = replace(self, table=table, protocol=protocol)
        if replace(protocol, ties=self.protocol.ties) == self.protocol:
            outcomes._pairings.update(self._pairings)
        return outcomes

    @cached_property
    def clustered(self) -> OutcomeMatrix:
        """The same outcomes in the study's clusters, even if the protocol resamples rows."""
        if self.protocol.unit != "row":
            return self
        return replace(self, protocol=replace(self.protocol, unit="image"))


def build_outcome_matrix(
    study: Study,
    scores: pd.DataFrame | None,
    protocol: Protocol,
    *,
    keep_unvoted: bool = False,
) -> OutcomeMatrix:
    """Join the votes with `scores` (caption_id, rater, score) and with the study's raters.

    `protocol` decides which battles are dropped. `keep_unvoted` keeps skipped battles with a NaN
    outcome, which only prediction-powered estimates can use.
    """
    rater_scores = raters.collect_scores(study, scores)
    winners = raters.split_by_rater(study.verdicts, "battle", "winner")
    raters.validate_rater_names([*rater_scores, *winners])
    votes = add_outcomes(study.battles, protocol).reset_index(drop=True)
    margins = _compute_margins(votes, rater_scores)
    judge_outcomes = _look_up_judge_outcomes(votes, winners, protocol)

    reasons = {} if keep_unvoted else {SKIPPED: votes["outcome"].isna().to_numpy()}
    for reason, ids in raters.find_excluded_captions(study, protocol).items():
        reasons[reason] = (votes["id_a"].isin(ids) | votes["id_b"].isin(ids)).to_numpy()
    values = margins.join(judge_outcomes)
    keep, counts = raters.select_study_rows(study, "battles", values, protocol, reasons, winners)

    captions = study.captions.set_index("caption_id")["caption"]
    texts = {f"caption_{side}": captions.reindex(votes[f"id_{side}"]).array for side in "ab"}
    votes = canonicalize_votes(votes.assign(**texts, source_row=votes.index)[keep])
    source_rows = votes.pop("source_row")
    sign = 1 - 2 * votes["swapped"].to_numpy()
    margins = margins.iloc[source_rows].reset_index(drop=True).mul(sign, axis=0)
    judge_outcomes = judge_outcomes.iloc[source_rows].reset_index(drop=True)
    judge_outcomes = (judge_outcomes - 0.5).mul(sign, axis=0) + 0.5
    if raters.can_negate_length(study, [*rater_scores, *winners]):
        preference = votes["weight"] * (votes["outcome"] - 0.5)
        if (preference * np.sign(margins[raters.LENGTH])).sum() < 0:
            rater_scores[raters.SHORTER] = -rater_scores[raters.LENGTH]
            margins[raters.SHORTER] = -margins[raters.LENGTH]
    table = pd.concat([_apply_tie_rule(margins, votes, protocol), judge_outcomes], axis=1)

    tiers = _list_stated_tiers(study.battles) if protocol.tier_count == DEFAULT_TIER_COUNT else ()
    pairings = {}
    if not tiers and not keep_unvoted:
        all_pairings = build_pairings(votes, protocol)
        votes["tier"], tiers = _assign_tiers(votes, all_pairings)
        pairings[np.ones(len(votes), dtype=bool).tobytes()] = all_pairings
    has_ties = bool((votes["outcome"] == 0.5).any())
    outcomes = OutcomeMatrix(votes, table, margins, tiers, counts, rater_scores, protocol, has_ties)
    outcomes._pairings.update(pairings)
    return outcomes


def _compute_margins(votes: pd.DataFrame, scores: dict[str, pd.Series]) -> pd.DataFrame:
    margins = {}
    for rater, values in scores.items():
        a, b = (values.reindex(votes[column]).to_numpy(float) for column in ("id_a", "id_b"))
        margins[rater] = ties.compute_margins(a, b)
    return pd.DataFrame(margins, index=votes.index, dtype=float)


def _look_up_judge_outcomes(
    votes: pd.DataFrame, winners: dict[str, pd.Series], protocol: Protocol
) -> pd.DataFrame:
    columns = {}
    for rater, winner in winners.items():
        verdicts = winner.reindex(votes["battle"])
        if protocol.unit == "row":
            verdicts = votes.get(ROW_VERDICT_PREFIX + rater, verdicts)
        columns[rater] = verdicts.map(OUTCOMES).to_numpy(float)
    return pd.DataFrame(columns, index=votes.index, dtype=float)


def _apply_tie_rule(margins: pd.DataFrame, votes: pd.DataFrame, protocol: Protocol) -> pd.DataFrame:
    """Convert each metric's margins to outcomes, with ties by `protocol.ties`."""
    human = votes["outcome"].to_numpy()
    weight = votes["weight"].to_numpy()
    folds = ties.draw_folds(votes["cluster"].to_numpy(), protocol.seed)
    columns = {}
    for rater in margins:
        margin = margins[rater].to_numpy()
        mask = ~np.isnan(margin + human)
        threshold: Floats | float = 0.0
        if protocol.ties == "in-sample":
            threshold = ties.fit_tie_threshold(margin[mask], human[mask] == 0.5, weight[mask])
        elif protocol.ties == "cross-fitted":
            threshold = ties.fit_held_out_thresholds(margin, human == 0.5, folds, mask, weight)
        columns[rater] = ties.compute_outcomes(margin, threshold)
    return pd.DataFrame(columns, index=votes.index, dtype=float)


def _list_stated_tiers(battles: pd.DataFrame) -> tuple[str, ...]:
    """List the values of the column `tier` in natural order, with 10 after 9."""

    def pad_numbers(tier: str) -> str:
        return re.sub(r"\d+", lambda match: match[0].zfill(20), tier)

    return tuple(sorted(battles["tier"].dropna().unique(), key=pad_numbers))


def _assign_tiers(votes: pd.DataFrame, pairings: Pairings) -> tuple[pd.Series, tuple[str, ...]]:
    """Split the pairs of models into near-equal tiers, the widest gaps in human rating first."""
    vote_tiers = pd.Series(index=votes.index, dtype="str")
    if pairings.problem:
        return vote_tiers, ()
    pair_keys = pairings.a * len(pairings.models) + pairings.b
    _, first_rows, pair_ids = np.unique(pair_keys, return_index=True, return_inverse=True)
    gaps = pairings.compute_rating_gaps(votes["outcome"].to_numpy())[first_rows]
    gap_ranks = np.argsort(np.argsort(-gaps, kind="stable"))
    tiers = tuple(str(index + 1) for index in range(pairings.protocol.tier_count))
    tier_indices = gap_ranks * len(tiers) // len(first_rows)
    vote_tiers.iloc[pairings.rows] = pd.array(tiers, dtype="str")[tier_indices[pair_ids]]
    return vote_tiers, tiers
