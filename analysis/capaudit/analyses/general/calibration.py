"""Measure interval coverage, false-positive rates and power on simulated arenas."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

from capaudit.analyses.general.calibration_checks import (
    BLIND_METRICS,
    FALSE_POSITIVE_MEASURE,
    POWER_MEASURE,
    RANDOM_JUDGE,
    Observation,
    Target,
    check_favouritism,
    check_intervals,
)
from capaudit.errors import InputError
from capaudit.progress import progress
from capaudit.report.findings import join_sentences
from capaudit.report.numbers import PERCENT, NumberFormat
from capaudit.report.result import Result
from capaudit.report.specs import TableSpec
from capaudit.simulation.arena import BONUS, Arena
from capaudit.stats.arrays import Floats
from capaudit.stats.intervals import ALPHA, CRITICAL_Z

RUNS = 140
# Intervals need resampling, which is slow, so they are checked in every fifth run.
INTERVALS_EVERY = 5

EVEN = tuple(np.linspace(1.1, -1.1, 14))
# Like CapArena's: six close leaders, a middle field, and one model far behind.
GROUPED = (0.9, 0.85, 0.8, 0.75, 0.7, 0.65, 0.1, 0.05, 0.0, -0.05, -0.1, -0.9, -0.95, -2.4)
SCENARIOS = {
    "even strengths": Arena(EVEN),
    "grouped strengths": Arena(GROUPED),
    "eight models": Arena(tuple(np.linspace(1.1, -1.1, 8)), battles=4000),
    "five models": Arena(EVEN[1::3], battles=5000, images=500),
    "20 battles an image": Arena(EVEN, images=300),
    "weighted draws": Arena(EVEN, weighted=True),
}
WITH_INTERVALS = ("even strengths", "20 battles an image", "weighted draws")


def _simulate_run(seed: int, run_index: int) -> list[tuple[str, Observation]]:
    """Check one study of each scenario. `run_index` selects the model that is singled out."""
    observations: list[tuple[str, Observation]] = []
    for scenario_index, (scenario, arena) in enumerate(SCENARIOS.items()):
        sample = arena.draw([seed, scenario_index, run_index], run_index % len(arena.strengths))
        checks = list(check_favouritism(arena, sample))
        if scenario in WITH_INTERVALS and run_index % INTERVALS_EVERY == 0:
            checks += check_intervals(arena, sample)
        observations += [(scenario, observation) for observation in checks]
    return observations


def _estimate_share(shares: Floats, target: Target) -> dict[str, object]:
    runs, value = len(shares), float(shares.mean())
    if np.isin(shares, (0, 1)).all() or np.ptp(shares) == 0:
        hits = shares.sum() + 0.5
        low, high = special.betaincinv(hits, runs + 1 - hits, [ALPHA / 2, 1 - ALPHA / 2])
    else:
        low, high = value + np.array([-CRITICAL_Z, CRITICAL_Z]) * shares.std() / np.sqrt(runs)
    low, high = np.clip(low, 0, value), np.clip(high, value, 1)
    return {
        **{"value": value, "low": low, "high": high, "runs": runs, "target": target.text},
        "met": target.minimum <= value <= target.maximum,
        "missed": bool(high < target.minimum or low > target.maximum),
    }


def simulate_calibration(runs: int = RUNS, seed: int = 0, workers: int = -1) -> pd.DataFrame:
    """Estimate each check's share of `runs` studies, for any number of `workers` (-1: all).

    Columns: scenario, measure, value, low, high, runs, target (empty if there is none), met (the
    value lies in the target) and missed (its whole interval lies outside).
    """
    if runs < 1 or seed < 0:
        raise InputError("runs must be at least 1, and seed at least 0.")
    jobs = (delayed(_simulate_run)(seed, run_index) for run_index in range(runs))
    shares: dict[tuple[str, str, Target], list[float]] = {}
    for observations in progress(
        Parallel(workers, return_as="generator")(jobs), "Simulating", runs
    ):
        for scenario, (measure, target, share) in observations:
            shares.setdefault((scenario, measure, target), []).append(float(share))
    return pd.DataFrame(
        {"scenario": scenario, "measure": measure, **_estimate_share(np.array(values), target)}
        for (scenario, measure, target), values in shares.items()
    )


CALIBRATION = TableSpec(
    "Calibration on simulated arenas",
    "The share of simulated studies, in percent with 95% intervals. A blind rater treats all "
    "models alike, so to flag any model is a false positive. A judge gives only verdicts.",
    rows=("measure", "target"),
    columns="scenario",
    unit=NumberFormat(digits=0, scale=100),
)


def _format_range(rows: pd.DataFrame) -> str:
    bounds = map(PERCENT.format_value, rows["value"].agg(["min", "max"]))
    return "–".join(dict.fromkeys(bounds)) + "%"


def _format_count(count: int) -> str:
    return f"{count or 'none'} {'are' if count > 1 else 'is'}"


def describe_calibration(table: pd.DataFrame) -> str:
    """Describe the false-positive rate, the power and the missed targets in `table`."""
    null_measures = [
        FALSE_POSITIVE_MEASURE.format(rater=rater, kind=kind)
        for rater in ("metric", "judge")
        for kind in (*BLIND_METRICS.values(), RANDOM_JUDGE)
    ]
    false_positives = table[table["measure"].isin(null_measures)]
    metric, judge = (
        table[table["measure"] == POWER_MEASURE.format(rater=rater)].set_index("scenario")
        for rater in ("metric", "judge")
    )
    many, five = "even strengths", "five models"
    missed = [
        f"{row.measure}, {row.scenario} ({PERCENT.format_value(row.value)}% against {row.target})"
        for row in table[table["missed"]].itertuples()
    ]
    borderline_count = int((~table["met"] & ~table["missed"]).sum())
    return join_sentences(
        "In simulation, the test of favouritism flags a model for a model-blind rater in "
        f"{PERCENT.format_value(false_positives['value'].mean())}% of studies "
        f"({_format_range(false_positives)} by scenario).",
        f"It flags a metric's favourite, worth {100 * BONUS:.0f} points of win rate, in "
        f"{_format_range(metric.loc[[many]])} of studies of {len(EVEN)} evenly spread models, "
        f"and in {_format_range(metric.loc[[five]])} with five. From verdicts alone, the shares "
        f"are {_format_range(judge.loc[[many]])} and {_format_range(judge.loc[[five]])}.",
        f"Of {(table['target'] != '').sum()} targets, {_format_count(len(missed))} clearly missed"
        + (f": {'; '.join(missed)}." if missed else "."),
        f"A further {_format_count(borderline_count)} missed within the simulation's error."
        if borderline_count
        else "",
    )


def analyse_calibration(runs: int = RUNS, seed: int = 0) -> Result:
    """Run every check on `runs` simulated studies of each scenario."""
    table = simulate_calibration(runs, seed)
    tables, specs = {"calibration": table}, {"calibration": CALIBRATION}
    return Result(
        describe_calibration(table), tables, specs, simulated=True, metadata={"runs": runs}
    )
