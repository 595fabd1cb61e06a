"""The agreement of outcomes with human votes, overall and by tier, and its baselines."""

from dataclasses import replace

import numpy as np
import pandas as pd

from capaudit.evaluation.caching import cache_on_owner
from capaudit.evaluation.comparison import BootstrapSample, RaterComparison
from capaudit.evaluation.estimates import (
    TEST_COLUMNS,
    Status,
    build_estimates,
    mark_different,
    mask_few_clusters,
)
from capaudit.evaluation.outcomes import OutcomeMatrix
from capaudit.evaluation.raters import CHANCE, HUMAN, find_main_raters
from capaudit.evaluation.votes import swap_sides
from capaudit.stats.arrays import Codes, Floats, Mask
from capaudit.stats.intervals import compute_standard_error, is_greater
from capaudit.stats.resample import bootstrap_sums, compute_proportion_draws
from capaudit.stats.significance import adjust_p_values, compute_p_value

STATISTICS = ("agreement", "without_ties")
ALL_TIERS = "all"
KEYS = ("rater", "statistic", "tier")


@cache_on_owner
def compare_agreement(outcomes: OutcomeMatrix) -> RaterComparison:
    """Compare the raters on `agreement` and `without_ties`, overall and in each tier."""
    sampler = _TierSampler(outcomes)

    def bootstrap(rater: str, mask: Mask) -> BootstrapSample:
        return sampler.bootstrap_rater(np.where(mask, outcomes.get_column(rater), np.nan))

    return RaterComparison(outcomes.table, bootstrap, sampler.keys, outcomes.cluster_unit)


def compare_with_chance(outcomes: OutcomeMatrix) -> pd.DataFrame:
    """Test each rater's agreement minus that of `chance` on the same battles.

    Keys: rater, statistic, tier. The tests of one statistic and tier are adjusted together; those
    of the raters with fewer battles are a separate family.
    """
    sampler = _TierSampler(outcomes)
    chance_samples: dict[bytes, BootstrapSample] = {}
    blocks = []
    for rater in outcomes.raters:
        mask = outcomes.get_mask(rater)
        if (key := mask.tobytes()) not in chance_samples:
            chance_samples[key] = sampler.bootstrap_chance(mask)
        chance_draws = chance_samples[key].draws
        sample = compare_agreement(outcomes).get_sample(rater)
        difference = sample.draws - chance_draws
        error = compute_standard_error(difference)
        p_values = compute_p_value(difference[0], error, sample.cluster_count)
        block = {
            "rater": rater,
            **sampler.keys,
            **replace(sample, draws=difference).to_block(),
            "coverage": outcomes.get_coverage(rater),
            "chance": chance_draws[0],
            "p": mask_few_clusters(p_values, sample.cluster_count),
        }
        blocks.append(block)
    table = build_estimates(blocks, KEYS, outcomes.cluster_unit, TEST_COLUMNS)
    is_main = table["rater"].isin(find_main_raters(outcomes.table))
    families = table.groupby([is_main, "statistic", "tier"])["p"]
    return mark_different(
        table.assign(p_adjusted=families.transform(lambda p: adjust_p_values(p.to_numpy())))
    )


def estimate_baselines(outcomes: OutcomeMatrix) -> pd.DataFrame:
    """Estimate the agreement of the two baselines. Keys: rater, statistic, tier.

    `chance` is the best rule that ignores quality, which `chance_rule` names. The human baseline
    is how often another person's vote on the same captions is the same.
    """
    sampler = _TierSampler(outcomes)
    human = outcomes.get_column(HUMAN)
    counts = _count_other_votes(outcomes.votes)
    shares = counts / np.where(counts.any(axis=1), counts.sum(axis=1), np.nan)[:, None]
    shares[~outcomes.baseline_mask] = np.nan
    equal_share = shares[np.arange(len(human)), (2 * human).astype(int)]
    is_decisive = human != 0.5
    samples = {
        CHANCE: sampler.bootstrap_chance(outcomes.baseline_mask),
        HUMAN: sampler.bootstrap_shares(
            equal_share,
            is_decisive * equal_share,
            is_decisive * (1 - shares[:, 1]),
            Status.NO_REPEATED_VOTES,
        ),
    }
    blocks = [
        {"rater": name, **sampler.keys, **sample.to_block()} for name, sample in samples.items()
    ]
    return build_estimates(blocks, KEYS, outcomes.cluster_unit)


def find_disagreements(outcomes: OutcomeMatrix, rater: str, count: int = 5) -> pd.DataFrame:
    """Find the `count` battles in which `rater` opposes the human majority by the widest margin.

    Columns: image, model_a, model_b, caption_a, caption_b, people, verdict, margin, and a metric's
    score_a and score_b. Side a is the humans' choice. A judge's margin is -1, so its battles are
    sorted by the size of the majority.
    """
    outcome = outcomes.get_column(rater)
    margin = outcomes.margins[rater] if rater in outcomes.margins else 2 * outcome - 1
    battle_keys = ["cluster", "id_a", "id_b"]
    votes = outcomes.votes.assign(margin=margin, preference=outcomes.get_column(HUMAN) - 0.5)
    net_preference = votes.groupby(battle_keys)["preference"].transform("sum")
    votes = votes.assign(abs_margin=votes["margin"].abs(), majority=net_preference.abs())
    opposed = votes[net_preference * (outcome - 0.5) < 0].drop_duplicates(battle_keys)
    worst = opposed.sort_values(["abs_margin", "majority"], ascending=False).head(count)
    sides = swap_sides(worst, (worst["margin"] > 0).to_numpy())
    cases = worst[["image"]].assign(**sides, people="a", verdict="b", margin=-worst["abs_margin"])
    if rater in outcomes.scores:
        for side in "ab":
            cases[f"score_{side}"] = cases[f"id_{side}"].map(outcomes.scores[rater])
    return cases.drop(columns=["id_a", "id_b"]).reset_index(drop=True)


class _TierSampler:
    """Bootstraps weighted shares of the votes: each statistic, overall and in each tier."""

    def __init__(self, outcomes: OutcomeMatrix) -> None:
        self._outcomes = outcomes
        self._human = outcomes.get_column(HUMAN)
        vote_tiers = outcomes.votes["tier"]
        tier_masks = [vote_tiers == tier for tier in outcomes.tiers]
        self._membership = np.column_stack([np.ones(len(vote_tiers), dtype=bool), *tier_masks])
        tiers = [ALL_TIERS]
        tiers += [f"tier {tier}" if tier == ALL_TIERS else tier for tier in outcomes.tiers]
        statistics = [statistic for statistic in STATISTICS for _ in tiers]
        self.keys = {"statistic": statistics, "tier": tiers * len(STATISTICS)}

    def bootstrap_shares(
        self,
        credit: Floats,
        decisive_credit: Floats,
        decisive: Floats,
        missing_status: Status = Status.NO_OUTCOMES,
    ) -> BootstrapSample:
        """Draw the mean of `credit`, and the ratio of `decisive_credit` to `decisive`.

        Each array has one value per vote. Votes with a NaN credit are ignored; a tier that has
        only such votes gets `missing_status`.
        """
        protocol, cluster_ids = self._outcomes.protocol, self._outcomes.cluster_ids
        has_credit = ~np.isnan(credit)
        terms = np.where(has_credit, [credit, decisive_credit, has_credit, decisive], 0).T
        values = (terms[:, :, None] * self._membership[:, None, :]).reshape(len(credit), -1)
        weighted = values * self._outcomes.weight[:, None]
        sums = bootstrap_sums(weighted, cluster_ids, protocol.rounds, protocol.seed)
        successes, trials = np.hsplit(sums, 2)
        is_counted = np.hsplit(values, 2)[1] > 0
        cluster_counts = np.array(
            [np.count_nonzero(np.bincount(cluster_ids[mask])) for mask in is_counted.T]
        )
        empty_status = np.select(
            [~self._membership.any(axis=0), ~self._membership[has_credit].any(axis=0)],
            [Status.EMPTY_TIER, missing_status],
            Status.NO_DECISIVE_BATTLES,
        )
        status = np.where(cluster_counts > 0, Status.OK, np.tile(empty_status, 2))
        draws = compute_proportion_draws(successes, trials, protocol.seed)
        return BootstrapSample(draws, is_counted.sum(axis=0), cluster_counts, {"status": status})

    def bootstrap_rater(self, outcome: Floats) -> BootstrapSample:
        """Draw the shares of a rater whose `outcome` is NaN where it has none."""
        is_decisive = (outcome != 0.5) & (self._human != 0.5)
        is_match = is_decisive & (outcome == self._human)
        credit = self._outcomes.compute_credit(outcome)
        sample = self.bootstrap_shares(credit, 1.0 * is_match, 1.0 * is_decisive)
        always_ties = (outcome == 0.5).any() and not (np.abs(outcome - 0.5) > 0).any()
        return replace(sample, columns={**sample.columns, "always_ties": always_ties})

    def bootstrap_chance(self, mask: Mask) -> BootstrapSample:
        """Draw the better, per tier, of a coin toss and a constant tie, on the votes in `mask`.

        Any other rule that ignores quality, such as a random score per caption, mixes the two.
        """
        votes = self._outcomes.votes
        is_identical = np.asarray((votes["caption_a"] == votes["caption_b"]).fillna(False), float)
        coin = self._bootstrap_guesses(np.where(mask, is_identical, np.nan))
        tie = self._bootstrap_guesses(np.where(mask, 1.0, np.nan))
        tie_is_better = is_greater(tie.draws[0], coin.draws[0])
        rule = np.where(tie_is_better, "tie", "coin_or_identical" if is_identical.any() else "coin")
        columns = {**coin.columns, "chance_rule": np.where(coin.n, rule, "")}
        return replace(coin, draws=np.where(tie_is_better, tie.draws, coin.draws), columns=columns)

    def _bootstrap_guesses(self, tie_probability: Floats) -> BootstrapSample:
        """Draw the expected shares of a rater that either ties or tosses a coin."""
        tie_credit, a_credit, b_credit = (
            self._outcomes.compute_credit(np.full(len(self._human), outcome))
            for outcome in (0.5, 1.0, 0.0)
        )
        decisive = (1 - tie_probability) * (self._human != 0.5)
        credit = tie_probability * tie_credit + (1 - tie_probability) * (a_credit + b_credit) / 2
        sample = self.bootstrap_shares(credit, decisive / 2, decisive)
        # Where the share is exactly 0.5, Jeffreys' prior would only add noise.
        is_exact = np.arange(sample.draws.shape[1]) >= self._membership.shape[1]
        is_exact |= not self._outcomes.has_human_ties
        return replace(sample, draws=np.where(is_exact, sample.draws[0], sample.draws))


def _count_other_votes(votes: pd.DataFrame) -> Codes:
    """Count, per vote, other people's outcomes 0, 0.5 and 1 on the same captions; shape (N, 3)."""
    is_unidentified = votes["image"].isna() & votes["caption_a"].isna()
    pair_keys = [votes["id_a"], votes["id_b"], votes["battle"].where(is_unidentified, -1)]
    anonymous_ids = votes.index.where(votes["annotator"].isna(), -1)
    voter_keys = [*pair_keys, votes["annotator"], anonymous_ids]
    indicators = pd.DataFrame(votes["outcome"].to_numpy()[:, None] == [0, 0.5, 1], dtype=int)
    pair_counts = indicators.groupby(pair_keys, dropna=False).transform("sum")
    voter_counts = indicators.groupby(voter_keys, dropna=False).transform("sum")
    return np.asarray(pair_counts - voter_counts)
