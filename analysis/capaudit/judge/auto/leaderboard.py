"""The Auto leaderboard: CapArena's columns, with intervals, ranks and length control."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from capaudit.errors import InputError
from capaudit.judge.auto.runs import AutoRun
from capaudit.judge.auto.testset import OFFICIAL_BASELINES
from capaudit.stats.arrays import Floats
from capaudit.stats.intervals import compute_interval, compute_rank_interval
from capaudit.stats.resample import (
    JEFFREYS_PRIOR,
    bootstrap_group_sums,
    bootstrap_sums,
    compute_proportion_draws,
)
from capaudit.tables.table import format_values

BOOTSTRAP_ROUNDS = 1000
COLUMNS = ["judge", "test_set", "model", "state", "statistic", "value", "low", "high", "n", "note"]
# Near a slope of 0, a prior battle at this log length ratio acts as a ridge penalty of 0.1.
PRIOR_LOG_RATIO = 0.4**0.5
# If fewer of a model's captions are longer, or fewer are shorter, length control extrapolates.
MIN_SHARE_PER_SIDE = 0.05

_SCORE_NAMES = {name: f"score_{short_name}" for short_name, name in OFFICIAL_BASELINES.items()}

type Row = dict[str, object]


def build_auto_leaderboard(runs: Sequence[AutoRun], seed: int = 0) -> pd.DataFrame:
    """Build a long table, best first. `runs` are ranked within each judge and test set.

    A score is 100 x (wins - losses) / battles with a verdict against a baseline, averaged over
    the baselines. Intervals resample images. `state` is `finished`, `sampled` or `unfinished`.
    """
    groups = defaultdict(list)
    for run in sorted(runs, key=lambda run: (run.judge, run.test_set, run.model)):
        groups[run.judge, run.test_set, frozenset(run.baselines)].append(run)
    rows = [row for group in groups.values() for row in _rank_runs(group, seed)]
    return pd.DataFrame(rows, columns=COLUMNS).fillna({"note": ""})


def _rank_runs(runs: list[AutoRun], seed: int) -> Iterator[Row]:
    models = pd.Series([run.model for run in runs])
    if models.duplicated().any():
        duplicates = format_values(models[models.duplicated()].unique())
        raise InputError(f"There are two runs of {duplicates} with the same judge and test set.")
    official_baselines = [name for name in _SCORE_NAMES if name in runs[0].baselines]
    baselines = official_baselines + sorted(set(runs[0].baselines) - set(official_baselines))
    images = pd.Index(pd.concat(run.battles["image"] for run in runs).unique()).sort_values()
    baseline_draws = [_bootstrap_scores(run, baselines, images, seed) for run in runs]
    score_draws = np.column_stack([draws.mean(axis=1) for draws in baseline_draws])
    has_score = ~np.isnan(score_draws[0])
    ranks = compute_rank_interval(np.nan_to_num(score_draws), has_score)

    for index in np.argsort(-score_draws[0], kind="stable"):
        run = runs[index]
        judged = run.battles.dropna(subset="outcome")
        rows = [_build_estimate("score_avg", score_draws[:, index], note=_describe_progress(run))]
        for baseline, draws in zip(baselines, baseline_draws[index].T, strict=True):
            statistic = _SCORE_NAMES.get(baseline, f"vs {baseline}")
            rows.append(_build_estimate(statistic, draws, n=(judged["baseline"] == baseline).sum()))
        rows.append({"statistic": "length_avg", "value": run.battles["length"].mean()})
        rows.append({"statistic": "sum", "value": judged["outcome"].sum()})
        if has_score[index]:
            rows.append(_estimate_length_controlled(judged, len(baselines), seed))
            rank = {name: getattr(ranks, name)[index] for name in ("value", "low", "high")}
            rows.append({"statistic": "rank", **rank})
        else:
            rows += [{"statistic": "length_controlled"}, {"statistic": "rank"}]
        keys: Row = {"judge": run.judge, "test_set": run.test_set, "model": run.model}
        for row in rows:
            yield keys | {"state": _get_state(run), "n": len(judged)} | row


def _bootstrap_scores(run: AutoRun, baselines: list[str], images: pd.Index, seed: int) -> Floats:
    """Return draws (1 + rounds, baselines). Runs share image weights, so ranks are paired."""
    judged = run.battles.dropna(subset="outcome")
    baseline_ids = pd.Index(baselines).get_indexer(judged["baseline"])
    cluster_ids = images.get_indexer(judged["image"])
    shape = (len(baselines), len(images))

    def resample_totals(values: Floats) -> Floats:
        return bootstrap_group_sums(
            values, baseline_ids, cluster_ids, shape, BOOTSTRAP_ROUNDS, seed
        )

    wins = resample_totals((judged["outcome"].to_numpy() + 1) / 2)
    battle_counts = resample_totals(np.ones(len(judged)))
    is_self = [baseline == run.model for baseline in baselines]
    return np.where(is_self, 0, 200 * compute_proportion_draws(wins, battle_counts, seed) - 100)


def _estimate_length_controlled(judged: pd.DataFrame, baseline_count: int, seed: int) -> Row:
    """Estimate the score at equal caption length.

    Regress the outcome, a tie as 0.5, on the baseline and the log length ratio, and evaluate the
    logistic fit at a log ratio of 0. Each run has its own fit, so that no run affects another.
    A bootstrap draw is one Newton step from the fit, with the battles reweighted.
    """
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM

    log_ratios = np.log(judged["length"] / judged["baseline_length"]).to_numpy()
    opponent_ids, opponents = pd.factorize(judged["baseline"], sort=True)
    opponent_count = len(opponents)
    features = np.column_stack([np.eye(opponent_count)[opponent_ids], log_ratios])
    # Half a win and half a loss per coefficient keep the fit finite under perfect separation.
    prior = np.diag([*np.ones(opponent_count), PRIOR_LOG_RATIO])
    design = np.vstack([features, prior, prior])
    wins = np.concatenate([(judged["outcome"] + 1) / 2, np.ones(len(prior)), np.zeros(len(prior))])
    weights = np.concatenate([np.ones(len(judged)), np.full(2 * len(prior), JEFFREYS_PRIOR)])
    fit = GLM(wins, design, Binomial(), var_weights=weights).fit()

    gradients = design * (np.sqrt(weights) * fit.resid_response)[:, None]
    sums = bootstrap_sums(gradients, np.arange(len(wins)), BOOTSTRAP_ROUNDS, seed)
    coefficients = fit.params + (sums - sums[0]) @ fit.cov_params()
    draws = 100 * np.tanh(coefficients[:, :opponent_count] / 2).sum(axis=1) / baseline_count
    is_extrapolated = min((log_ratios >= 0).mean(), (log_ratios <= 0).mean()) < MIN_SHARE_PER_SIDE
    note = "the length-controlled score is extrapolated" if is_extrapolated else ""
    return _build_estimate("length_controlled", draws, note=note)


def _build_estimate(statistic: str, draws: Floats, **columns: object) -> Row:
    estimate = compute_interval(draws)
    return {
        "statistic": statistic,
        "value": float(estimate.value),
        "low": float(estimate.low),
        "high": float(estimate.high),
        **columns,
    }


def _get_state(run: AutoRun) -> str:
    if run.battles["is_requested"].all():
        return "finished"
    return "sampled" if run.bounds else "unfinished"


def _describe_progress(run: AutoRun) -> str:
    battles = run.battles
    state = _get_state(run)
    notes = []
    if state != "finished":
        notes.append(f"{state}, {battles['is_requested'].sum():,} of {len(battles):,} battles")
    if state == "sampled" and run.bounds:
        low, high = run.bounds
        notes.append(f"a full run would score from {low:z.1f} to {high:z.1f}")
    failure_count = (battles["is_requested"] & battles["outcome"].isna()).sum()
    if failure_count:
        notes.append(f"failed replies excluded: {failure_count:,}")
    if failure_count and state == "finished":
        means = battles["outcome"].fillna(0).groupby(battles["baseline"]).mean()
        official_score = 100 * means.sum() / len(run.baselines)
        notes.append(f"the official script counts them as 0, which gives {official_score:z.2f}")
    if battles.groupby("baseline")["outcome"].count().min() == 0:
        notes.append("no score, since a baseline has no verdict")
    return "; ".join(notes)
