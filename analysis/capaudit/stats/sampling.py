"""Adaptive sampling of the next pair of models.

A gain function maps the current wins (..., M, M) to a score per pair, and a `Sampler` converts
the scores to probabilities.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from capaudit.stats.arrays import Floats, Mask
from capaudit.stats.bradley_terry import estimate_strength_covariance, fit_strengths


def compute_uniform_gain(wins: Floats) -> Floats:
    """Give every pair in `wins` a gain of 1."""
    return np.ones_like(wins)


def compute_interval_gain(wins: Floats) -> Floats:
    """Compute how much one vote narrows each pair's win rate interval: √(Σ/n) − √(Σ/(n + 1)).

    This is the rule of CapArena (Cheng et al. 2025), after Chatbot Arena; Σ is the variance of one
    vote on the pair. One win and one loss are added to each pair, because the rule is undefined
    at n = 0 and would never sample a pair again after unanimous votes.
    """
    battle_counts = wins + wins.swapaxes(-1, -2) + 2
    win_rates = (wins + 1) / battle_counts
    variance = win_rates * (1 - win_rates)
    return np.asarray(np.sqrt(variance / battle_counts) - np.sqrt(variance / (battle_counts + 1)))


def compute_inversion_gain(wins: Floats) -> Floats:
    """Compute how much one vote on each pair lowers the expected number of rank inversions.

    To first order, this sums over all strength differences the variance that the vote removes,
    times the derivative of the probability of a wrong sign with respect to that variance.
    """
    identity = np.eye(wins.shape[-1])
    strengths = fit_strengths(wins)
    strength_covariance = estimate_strength_covariance(wins, strengths)
    differences = strengths[..., :, None] - strengths[..., None, :]
    variance = _evaluate_contrasts(strength_covariance) + identity
    sensitivity = np.exp(-(differences**2) / (2 * variance)) / variance
    laplacian = identity * sensitivity.sum(axis=-1, keepdims=True) - sensitivity
    vote_information = 1 / (2 + 2 * np.cosh(differences))
    reduction = _evaluate_contrasts(strength_covariance @ laplacian @ strength_covariance)
    return np.asarray(vote_information * reduction)


def _evaluate_contrasts(matrix: Floats) -> Floats:
    """Evaluate the quadratic form of `matrix` (..., M, M) at e_i − e_j, for every i and j."""
    diagonal = np.diagonal(matrix, axis1=-2, axis2=-1)
    return np.asarray(np.maximum(diagonal[..., :, None] + diagonal[..., None, :] - 2 * matrix, 0))


@dataclass(frozen=True)
class Sampler:
    """Samples pairs in proportion to `gain ** power`, and a fraction `floor` of them uniformly.

    Ratings weight a vote by its inverse probability, so a rare pair's vote adds much variance.
    A low `power` and a positive `floor` bound those weights.
    """

    gain: Callable[[Floats], Floats]
    power: float = 1
    floor: float = 0

    def probabilities(self, wins: Floats, allowed: Mask) -> Floats:
        """Compute probabilities (..., M, M) from `wins`; they sum to 1 over `allowed` (M, M)."""
        scores = (self.gain(wins) ** self.power + np.finfo(float).tiny) * allowed
        adaptive = scores / scores.sum(axis=(-2, -1), keepdims=True)
        return np.asarray((1 - self.floor) * adaptive + self.floor * allowed / allowed.sum())


SAMPLERS = {
    "uniform": Sampler(compute_uniform_gain),
    "paper": Sampler(compute_interval_gain),
    # Tuned on synthetic arenas by `benchmarks/arena.py tuning`.
    "doubt": Sampler(compute_inversion_gain, power=0.75, floor=0.2),
}
