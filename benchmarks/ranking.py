"""The speed of ranking.

bootstrap: 1,000 rounds on 6,000 battles among 14 models, beside evalica and a Python loop. These
    are calls in one warm process. The timing from integer codes excludes sorting the votes, win
    rates and rank intervals.
scaling: `capaudit rank` as a process, on a CSV file of up to a million battles among 200 models.
"""

import itertools
import json
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import evalica
import numpy as np
import pandas as pd
from baselines import OUTCOMES, ROUNDS, bootstrap_elo
from scipy.stats import spearmanr
from timing import measure_command, run_jobs, scale_count

from capaudit.evaluation.protocol import Protocol
from capaudit.evaluation.ranking import estimate_leaderboard, get_ratings
from capaudit.stats.bradley_terry import bootstrap_strengths
from capaudit.stats.elo import bootstrap_ratings

SEEDS = itertools.count()
EVALICA_WINNERS = {"a": evalica.Winner.X, "b": evalica.Winner.Y, "tie": evalica.Winner.Draw}
# Battle count and model count.
SIZES = ((6000, 14), (100_000, 50), (1_000_000, 200))
# With fewer battles, the prior moves the ratings by more than the tolerance.
MIN_BATTLE_COUNT = 3000


def simulate_battles(battle_count: int, model_count: int) -> pd.DataFrame:
    """Simulate random pairs of models with evenly spaced strengths; about an eighth are ties."""
    rng = np.random.default_rng(0)
    a = rng.integers(model_count, size=battle_count)
    b = (a + rng.integers(1, model_count, size=battle_count)) % model_count
    margin = 2.5 * (a - b) / model_count + rng.logistic(size=battle_count)
    names = np.array([f"model {index:03}" for index in range(model_count)])
    winner = np.select([np.abs(margin) < 0.3, margin > 0], ["tie", "a"], "b")
    return pd.DataFrame({"model_a": names[a], "model_b": names[b], "winner": winner})


def time_call(function: Callable[[int], object], run_count: int) -> tuple[float, object]:
    """Return the median seconds and a result. Each run has a new seed, so no cache is hit."""
    durations = []
    for _ in range(run_count):
        start = time.perf_counter()
        result = function(next(SEEDS))
        durations.append(time.perf_counter() - start)
    return median(durations), result


def rank_with_evalica(battles: pd.DataFrame, seed: int) -> pd.Series:
    winners = [EVALICA_WINNERS[winner] for winner in battles["winner"]]
    result = evalica.bootstrap(
        evalica.bradley_terry,
        battles["model_a"],
        battles["model_b"],
        winners,
        n_resamples=ROUNDS,
        bootstrap_method="percentile",  # The default, BCa, adds one refit per battle.
        random_state=seed,
    ).result
    ratings = 400 * np.log10(result.scores)
    return 1000 + ratings - ratings.mean()


def rank_table(battles: pd.DataFrame, method: str, seed: int) -> pd.Series:
    return get_ratings(
        estimate_leaderboard(battles, Protocol(rating=method, rounds=ROUNDS, seed=seed))
    )


def rank_codes(bootstrap: Callable, arguments: tuple, seed: int) -> np.ndarray:
    draws = list(bootstrap(*arguments, rounds=ROUNDS, seed=seed))
    return np.quantile(draws, [0.025, 0.975], axis=0)


def measure_bootstrap(_directory: Path, scale: float) -> Iterator[tuple[str, ...]]:
    yield "Method", "Baseline", "capaudit, from codes", "Whole leaderboard", "Largest difference"
    battle_count, model_count = SIZES[0]
    battle_count = scale_count(battle_count, scale, MIN_BATTLE_COUNT)
    battles = simulate_battles(battle_count, model_count)
    a, _ = pd.factorize(battles["model_a"], sort=True)
    b, _ = pd.factorize(battles["model_b"], sort=True)
    outcome = battles["winner"].map(OUTCOMES).to_numpy()
    arguments = (a, b, outcome, np.arange(battle_count), (model_count, battle_count))
    # The tolerances, in rating points, allow for capaudit's prior and for the random stream.
    cases = (
        ("bradley-terry", bootstrap_strengths, "evalica", partial(rank_with_evalica, battles), 0.5),
        ("elo", bootstrap_ratings, "Python loop", lambda _: bootstrap_elo(battles), 5),
    )
    for method, bootstrap, baseline_name, run_baseline, tolerance in cases:
        baseline_seconds, expected = time_call(run_baseline, 3)
        table_seconds, actual = time_call(partial(rank_table, battles, method), 9)
        difference = (actual - expected).abs().max(skipna=False)
        if not difference <= tolerance:
            raise SystemExit(f"{method}: the ratings are {actual}; expected {expected}")
        code_seconds, _ = time_call(partial(rank_codes, bootstrap, arguments), 9)
        yield (
            method,
            f"{baseline_name}: {baseline_seconds:.2f} s",
            f"{code_seconds:.3f} s, {baseline_seconds / code_seconds:.0f}×",
            f"{table_seconds:.3f} s, {baseline_seconds / table_seconds:.0f}×",
            f"{difference:.2f}",
        )


def measure_scaling(directory: Path, scale: float) -> Iterator[tuple[str, ...]]:
    yield "Battles", "Models", "Time", "Memory", "Spearman with the true order"
    path = directory / "votes.csv"
    for full_count, model_count in SIZES:
        battle_count = scale_count(full_count, scale, MIN_BATTLE_COUNT)
        simulate_battles(battle_count, model_count).to_csv(path, index=False)
        run = measure_command([sys.executable, "-m", "capaudit", "rank", path, "--json"])
        # The number in a model's name increases with its strength.
        numbers = [int(entry["model"].split()[1]) for entry in json.loads(run.output)["models"]]
        correlation = spearmanr(numbers[::-1], range(model_count)).statistic
        yield (
            f"{battle_count:,}",
            str(model_count),
            f"{run.seconds:.1f} s",
            f"{run.megabytes:,.0f} MB",
            f"{correlation:.3f}",
        )


if __name__ == "__main__":
    jobs = {"bootstrap": measure_bootstrap, "scaling": measure_scaling}
    run_jobs(jobs, __doc__)
