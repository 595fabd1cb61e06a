"""False positive rate and power of the favouritism test, on arenas that it was not developed on.

Usage: python benchmarks/favouritism.py [RUNS [skewed | symmetric | audit]]

skewed, symmetric: the test on arrays, with that kind of noise. Each scenario changes one setting of
    a base that shares no code with `capaudit.simulation`: ten models of random strengths, images of
    varying difficulty, and logistic voters with their own tie rule.
audit: the test through `capaudit.audit`, with fitted tie thresholds, on a third simulator.
"""

import sys
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import optimize

import capaudit
from capaudit.evaluation.protocol import Protocol
from capaudit.stats.favouritism import Battles, FavouritismTest, compute_normal_margins

# The increase in win rate that a favouring metric gives.
BONUS = 0.08


@dataclass(frozen=True)
class Scenario:
    models: int = 10
    spread: float = 0.6
    votes: int = 5000
    images: int = 1500
    heavy_tails: bool = False
    skewed: bool = True
    tie_share: float = 0.25
    random_ties: bool = False
    pairs: str = "even"
    uneven_quality: bool = False
    # The share of a caption's own variance that the metric and the voters both see.
    common: float = 1.0
    favourites: int = 1


BASE = Scenario()
SCENARIOS = {
    "base": BASE,
    "heavy tails": replace(BASE, heavy_tails=True),
    "no ties": replace(BASE, tie_share=0),
    "half are ties, at random": replace(BASE, tie_share=0.5, random_ties=True),
    "nearly equal models": replace(BASE, spread=0.1),
    "widely spread models": replace(BASE, spread=1.5),
    "popular models meet more": replace(BASE, pairs="popular"),
    "neighbours meet more": replace(BASE, pairs="close"),
    "all meet one baseline": replace(BASE, pairs="baseline"),
    "600 votes": replace(BASE, votes=600),
    "30 images": replace(BASE, images=30),
    "weak models vary more": replace(BASE, uneven_quality=True),
    "only strengths in common": replace(BASE, common=0),
    "30 models": replace(BASE, models=30, votes=15_000),
    "three favourites": replace(BASE, favourites=3),
}


def draw_pairs(scenario, strength, rng):
    a, b = np.triu_indices(scenario.models, 1)
    popularity = 1 / (1 + rng.permutation(scenario.models))
    weights = {
        "even": np.ones(len(a)),
        "popular": popularity[a] * popularity[b],
        "close": np.exp(-3 * np.abs(strength[a] - strength[b])) + 0.02,
        "baseline": 1.0 * (a == 0),
    }[scenario.pairs]
    pair_indices = rng.choice(len(a), scenario.votes, p=weights / weights.sum())
    return a[pair_indices], b[pair_indices]


def compute_outcomes(margin, tie_share):
    is_tie = np.abs(margin) < np.quantile(np.abs(margin), tie_share)
    return np.where(is_tie, 0.5, (1 + np.sign(margin)) / 2)


def run_scenario(scenario, rng):
    """Return whether each model-blind rater was flagged, and the share of favourites detected."""
    shape = scenario.images, scenario.models

    def draw_noise():
        if scenario.heavy_tails:
            return rng.standard_t(2.5, shape) * 0.7
        if not scenario.skewed:
            return rng.logistic(0, 0.55, shape)
        return rng.gumbel(-np.euler_gamma, 1, shape) * 0.78

    strength = rng.normal(0, scenario.spread, scenario.models)
    size = np.exp(-0.5 * strength) if scenario.uneven_quality else 1
    caption_effect, independent_effect, difficulty = (
        size * draw_noise(),
        size * draw_noise(),
        rng.normal(size=(scenario.images, 1)),
    )
    observed_effect = (
        np.sqrt(scenario.common) * caption_effect
        + np.sqrt(1 - scenario.common) * independent_effect
    )
    voter_quality, quality = strength + caption_effect, strength + observed_effect + difficulty
    a, b = draw_pairs(scenario, strength, rng)
    image = rng.integers(scenario.images, size=scenario.votes)
    margin = (
        voter_quality[image, a] - voter_quality[image, b] + rng.logistic(0, 0.8, scenario.votes)
    )
    vote = compute_outcomes(margin, 0 if scenario.random_ties else scenario.tie_share)
    vote[scenario.random_ties & (rng.random(scenario.votes) < scenario.tie_share)] = 0.5
    battles = Battles(a, b, image, np.ones(scenario.votes), scenario.models)
    test = FavouritismTest(battles, vote, np.ones(scenario.models, dtype=bool))

    def score_battles(latent):
        scores = np.exp(np.clip(latent, -60, 60) / 4)[image, np.array([a, b])]
        return compute_outcomes(scores[0] - scores[1], scenario.tie_share), compute_normal_margins(
            scores
        )

    model = np.arange(scenario.models)
    is_favoured = np.isin(model, rng.choice(model[1:], scenario.favourites, replace=False))

    def add_bonus(latent):
        def compute_excess_bias(bonus):
            outcome_change = (
                score_battles(latent + bonus * is_favoured)[0] - score_battles(latent)[0]
            )
            return battles.estimate_mean_margin(outcome_change)[0][is_favoured].mean() - BONUS

        return latent + is_favoured * optimize.brentq(compute_excess_bias, 0, 30, xtol=0.01)

    raters = {
        "equal": quality + 1.6 * draw_noise(),
        "doubled": quality + 1.6 * draw_noise() * (1 + (model == strength.argmax())),
        "alternating": quality + 1.6 * draw_noise() * 1.5 ** (-1.0) ** model,
        "saturating": 2 * np.tanh(quality / 1.5 + 0.5) + 0.7 * draw_noise(),
        "power": add_bonus(quality + 1.6 * draw_noise()),
    }
    results = {}
    for name, latent in raters.items():
        outcome, margins = score_battles(latent)
        for input_kind, favour in (("scores", test(outcome, margins)), ("verdicts", test(outcome))):
            directions = favour.direction if favour else 0 * model
            results[input_kind, name] = (
                np.mean(directions[is_favoured] > 0) if name == "power" else directions.any()
            )
    return results


# Models, images and votes. With None for votes, every pair battles on each image, as in THumB.
AUDIT_SIZES = ((5, 500, None), (8, 500, 4000), (14, 600, 6000))
AUDIT_NOISE_LEVELS = (0.7, 1.4)


def run_audit(seed, models, images, votes):
    """Return whether each metric had a false positive, and whether its favourite was detected."""
    rng = np.random.default_rng([seed, models, 991])
    quality = rng.normal(0, 0.5, models) + rng.normal(0, 0.5, (images, 1))
    quality += rng.normal(0, 0.8, quality.shape)
    if votes is None:
        a, b = np.tile(np.triu_indices(models, 1), images)
        image = np.arange(images).repeat(len(a) // images)
    else:
        image, a = rng.integers(images, size=votes), rng.integers(models, size=votes)
        b = (a + rng.integers(1, models, votes)) % models
    margin = quality[image, a] - quality[image, b] + rng.logistic(0, 0.4, len(image))
    is_human_tie, model_ids = np.abs(margin) < 0.3, np.arange(models)
    names = np.array([f"m{model:02}" for model in model_ids])
    winner = np.select([is_human_tie, margin > 0], ["tie", "a"], "b")
    battles = {"image": image, "model_a": names[a], "model_b": names[b], "winner": winner}

    def compute_win_rate(score, model):
        score_margin = score[image, a] - score[image, b]
        share = np.where(
            np.abs(score_margin) < np.quantile(np.abs(score_margin), is_human_tie.mean()),
            0.5,
            score_margin > 0,
        )
        return np.append(share[a == model], 1 - share[b == model]).mean()

    def add_bonus(score, model):
        target, is_favoured = compute_win_rate(score, model) + BONUS, model_ids == model
        offset = optimize.brentq(
            lambda x: compute_win_rate(score + x * is_favoured, model) - target, 0, 8, xtol=0.005
        )
        return score + offset * is_favoured

    scores, favourites = {}, {}
    for size in AUDIT_NOISE_LEVELS:
        doubled = 1 + (model_ids == rng.integers(models))
        noise = rng.normal(0, size, (6, images, models))
        scores |= {
            f"equal {size}": quality + noise[0],
            f"doubled {size}": quality + noise[1] * doubled,
            f"alternating {size}": quality + noise[2] * np.where(model_ids % 2, 1.5, 1 / 1.5),
            f"saturating {size}": np.tanh(quality + 0.3) + 0.55 * noise[3],
            f"capped {size}": np.minimum(quality, 0.3) + 0.6 * noise[4],
        }
        favourite = rng.integers(models)
        if compute_win_rate(quality + noise[5], favourite) + BONUS < 1:
            scores[f"favouring {size}"] = add_bonus(quality + noise[5], favourite)
            favourites[f"favouring {size}"] = names[favourite]
    table = {"image": np.arange(images).repeat(models), "model": np.tile(names, images)}
    table |= {rater: score.ravel() for rater, score in scores.items()}
    # The test uses no resamples, so the minimum round count suffices.
    report = capaudit.audit(
        pd.DataFrame(battles),
        scores=pd.DataFrame(table),
        metrics="none",
        protocol=Protocol(rounds=10),
    )
    results = {}
    for rater, result in sorted(report.to_json()["metrics"].items()):
        favoured = result.get("favoured", [])
        flagged = {*favoured, *result.get("disfavoured", [])}
        if rater in favourites:
            results[f"{rater}, power"] = favourites[rater] in favoured
        results[f"{rater}, false positives"] = bool(flagged - {favourites.get(rater)})
    return results


def print_audit_rates(run_count):
    rates = {}
    for size in AUDIT_SIZES:
        runs = [run_audit(seed, *size) for seed in range(run_count)]
        rates[f"{size[0]} models"] = pd.DataFrame(runs).mean()
    print((100 * pd.DataFrame(rates).astype(float)).round(1))


def print_scenario_rates(run_count, is_skewed):
    rates = {}
    for seed, (name, scenario) in enumerate(SCENARIOS.items()):
        rng = np.random.default_rng(seed)
        runs = [run_scenario(replace(scenario, skewed=is_skewed), rng) for _ in range(run_count)]
        rates[name] = pd.DataFrame(runs).mean()
    table = pd.DataFrame(rates).T
    table.columns = pd.MultiIndex.from_tuples(table.columns)
    print(f"Percent of {run_count} runs with a false positive, and power for an 8-point bonus")
    print((100 * table[["scores", "verdicts"]]).round().astype(int).to_string())


def main(run_count="150", mode="skewed"):
    if mode == "audit":
        print_audit_rates(int(run_count))
    else:
        print_scenario_rates(int(run_count), is_skewed=mode == "skewed")


if __name__ == "__main__":
    main(*sys.argv[1:])
