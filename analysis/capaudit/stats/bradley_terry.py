"""The Bradley-Terry model (1952), fitted to batches of win matrices.

`wins[i, j]` counts the wins of model i over model j; a tie is half a win for each. The prior adds
`prior` wins and `prior` losses to each model, split among its opponents as its battles are.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from capaudit.stats.arrays import Codes, Floats, Mask
from capaudit.stats.resample import draw_pseudo_counts, iter_resampled_sums

MEAN_RATING = 1000.0
POINTS_PER_LOGIT = 400 / np.log(10)
MAX_NEWTON_STEPS = 500
MAX_QUASI_NEWTON_STEPS = 40
# From this model count on, one linear solve per resample dominates the run time.
MIN_QUASI_NEWTON_MODELS = 32
# Batches of about this many matrix cells fit in the CPU cache.
BATCH_CELLS = 100_000


def build_win_matrix(
    a: Codes, b: Codes, outcome: Floats, model_count: int, weight: Floats | None = None
) -> Floats:
    """Count wins (M, M) in battles between models `a` and `b`, each scaled by its `weight`.

    `outcome` is side a's share of the battle: 1, 0.5 or 0.
    """
    cell_indices, cell_wins = _flatten_wins(a, b, outcome, model_count, weight)
    wins = np.bincount(cell_indices, cell_wins, model_count**2)
    return wins.reshape(model_count, model_count).astype(float)


def _flatten_wins(
    a: Codes, b: Codes, outcome: Floats, model_count: int, weight: Floats | None
) -> tuple[Codes, Floats]:
    """Return the flat matrix index and the weighted wins (2N,) of side a, then of side b."""
    a = np.asarray(a, dtype=np.int64)
    b = np.asarray(b, dtype=np.int64)
    scale = 1.0 if weight is None else weight
    cell_indices = np.concatenate([a * model_count + b, b * model_count + a])
    cell_wins = np.concatenate([scale * outcome, scale * (1 - outcome)])
    return cell_indices, cell_wins


def label_components(wins: Floats) -> Codes:
    """Label each model with its connected component in the undirected graph of `wins`."""
    _, labels = sparse.csgraph.connected_components(wins, directed=False)
    return np.asarray(labels)


def find_unbounded_models(wins: Floats) -> Mask:
    """Find the models whose maximum-likelihood strength is infinite without a prior (Ford 1957).

    These lie outside the largest strongly connected component of `wins`. If the largest
    component is not unique, every model is included.
    """
    _, labels = sparse.csgraph.connected_components(wins, connection="strong")
    component_sizes = np.bincount(labels)
    second_largest_size = np.sort(component_sizes)[:-1].max(initial=0)
    return np.asarray(component_sizes[labels] <= second_largest_size)


def _compute_opponent_shares(wins: Floats) -> Floats:
    battle_counts = wins + wins.swapaxes(-1, -2)
    totals = np.maximum(battle_counts.sum(axis=-1, keepdims=True), 1e-300)
    return np.asarray(battle_counts / totals)


def _add_prior(wins: Floats, prior: float) -> Floats:
    shares = _compute_opponent_shares(wins)
    return wins + prior * (shares + shares.swapaxes(-1, -2))


def _compute_derivatives(
    total_wins: Floats, battle_counts: Floats, strengths: Floats
) -> tuple[Floats, Floats]:
    """Compute the log-likelihood's gradient (..., M) and Fisher information (..., M, M)."""
    exp_strengths = np.exp(np.clip(strengths, -700, 700))
    pair_totals = exp_strengths[..., :, None] + exp_strengths[..., None, :]
    win_probability = exp_strengths[..., :, None] / pair_totals
    expected_wins = battle_counts * win_probability
    information = expected_wins * -win_probability.swapaxes(-1, -2)
    diagonal = np.einsum("...ii->...i", information)  # A writable view.
    diagonal -= information.sum(axis=-1)
    return total_wins - expected_wins.sum(axis=-1), information


def _solve_newton(wins: Floats, initial_strengths: Floats, tolerance: float) -> Floats:
    """Maximise the likelihood of each matrix in `wins` (B, M, M) by damped Newton steps."""
    battle_counts = wins + wins.swapaxes(1, 2)
    total_wins = wins.sum(axis=2)
    strengths = np.tile(initial_strengths, (len(wins), 1))
    active_indices = np.arange(len(wins))
    for _ in range(MAX_NEWTON_STEPS):
        gradient, information = _compute_derivatives(
            total_wins, battle_counts, strengths[active_indices]
        )
        # Only differences are identified, so the matrix is singular without a ridge term.
        diagonal = np.einsum("...ii->...i", information)
        diagonal += 1e-9 * (1 + diagonal.mean(axis=1, keepdims=True))
        step = np.linalg.solve(information, gradient[..., None])[..., 0]
        step_size = np.maximum(np.ptp(step, axis=1), 1e-300)
        # A full step can overshoot; this fraction always increases a logistic likelihood.
        damping = np.log1p(step_size) / step_size
        strengths[active_indices] += step * damping[:, None]
        is_active = step_size > tolerance
        if not is_active.any():
            break
        if not is_active.all():
            active_indices = active_indices[is_active]
            total_wins = total_wins[is_active]
            battle_counts = battle_counts[is_active]
    return np.asarray(strengths - strengths.mean(axis=1, keepdims=True))


def fit_strengths(wins: Floats, prior: float = 0.5) -> Floats:
    """Fit centred log-strengths (..., M) to `wins` (..., M, M). They are finite if `prior` > 0."""
    model_count = wins.shape[-1]
    batch = _add_prior(wins, prior).reshape(-1, model_count, model_count)
    strengths = _solve_newton(batch, np.zeros(model_count), tolerance=1e-7)
    return strengths.reshape(wins.shape[:-1])


def estimate_strength_covariance(wins: Floats, strengths: Floats, prior: float = 0.5) -> Floats:
    """Estimate the covariance (..., M, M) of centred `strengths`, assuming independent battles.

    The information from `prior` keeps it finite for models without a battle between them.
    """
    identity = np.eye(wins.shape[-1])
    battle_counts = wins + wins.swapaxes(-1, -2)
    _, information = _compute_derivatives(wins.sum(axis=-1), battle_counts, strengths)
    # Adding 1 to every entry makes the matrix invertible, and the centring cancels it.
    inverse_information = np.linalg.inv(information + prior / 2 * identity + 1)
    centring = identity - 1 / len(identity)
    return np.asarray(centring @ inverse_information @ centring)


class _ResampleSolver:
    """Refits a sample's `strengths` to resampled wins, stored only for the P observed pairs.

    Resampled wins have shape (2P, B): those of each pair's first model, then those of its second.
    """

    def __init__(self, wins: Floats, strengths: Floats, prior: float) -> None:
        model_count = len(wins)
        self.strengths = strengths
        self.first, self.second = np.nonzero(np.triu(wins + wins.T, 1))
        self.winner = np.concatenate([self.first, self.second])
        self.loser = np.concatenate([self.second, self.first])
        self.row_by_cell = np.zeros(model_count**2, dtype=int)
        self.row_by_cell[self.winner * model_count + self.loser] = np.arange(len(self.winner))

        identity = sparse.eye_array(model_count, format="csc")
        self.signed_incidence = identity[:, self.first] - identity[:, self.second]
        self.incidence = abs(self.signed_incidence)

        wins = _add_prior(wins, prior)
        _, information = _compute_derivatives(wins.sum(axis=1), wins + wins.T, strengths)
        scale = np.sqrt(np.diag(information))
        outer_scale = np.outer(scale, scale)
        # Scaled to a unit diagonal; the second term fixes the mean, which is not identified.
        scaled_information = information / outer_scale + outer_scale / (scale @ scale)
        self.preconditioner = np.linalg.pinv(scaled_information, hermitian=True)

    def fit_resamples(self, wins: Floats) -> Floats:
        """Fit centred log-strengths (B, M) to `wins` (2P, B)."""
        model_count = len(self.strengths)
        if model_count >= MIN_QUASI_NEWTON_MODELS:
            strengths = self._solve_quasi_newton(wins)
            if strengths is not None:
                return strengths
        matrices = np.zeros((wins.shape[1], model_count, model_count))
        matrices[:, self.winner, self.loser] = wins.T
        # Convergence is quadratic, so the remaining error is about the tolerance squared.
        return _solve_newton(matrices, self.strengths, tolerance=1e-2)

    def _solve_quasi_newton(self, wins: Floats) -> Floats | None:
        """Iterate with the sample's inverse information, rescaled to each resample's diagonal.

        No linear system is solved, so the cost is linear in P. Returns None without convergence.
        """
        first_wins, second_wins = np.split(wins, 2)
        battle_counts = first_wins + second_wins
        signed_wins = self.signed_incidence @ first_wins
        strengths = np.repeat(self.strengths[:, None], wins.shape[1], axis=1)
        for _ in range(MAX_QUASI_NEWTON_STEPS):
            exp_strengths = np.exp(np.clip(strengths, -300, 300))
            win_probability = exp_strengths.take(self.first, axis=0)
            win_probability /= win_probability + exp_strengths.take(self.second, axis=0)
            expected_wins = battle_counts * win_probability
            gradient = signed_wins - self.signed_incidence @ expected_wins
            variance = np.multiply(expected_wins, 1 - win_probability, out=expected_wins)
            scale = np.sqrt(self.incidence @ variance + 1e-12)
            step = self.preconditioner @ (gradient / scale) / scale
            step_size = np.maximum(np.ptp(step, axis=0), 1e-300)
            strengths += step * (np.log1p(step_size) / step_size)
            if step_size.max() < 3e-4:
                return np.asarray((strengths - strengths.mean(axis=0)).T)
        return None


def bootstrap_strengths(
    a: Codes,
    b: Codes,
    outcome: Floats,
    cluster_ids: Codes,
    shape: tuple[int, int],
    *,
    weight: Floats | None = None,
    prior: float = 0.5,
    rounds: int,
    seed: int,
) -> Iterator[Floats]:
    """Yield the strengths (M,) of the sample, then of each of `rounds` cluster resamples.

    `shape` is the model count and the cluster count.
    """
    model_count, cluster_count = shape
    wins = build_win_matrix(a, b, outcome, model_count, weight)
    strengths = fit_strengths(wins, prior)
    yield strengths

    solver = _ResampleSolver(wins, strengths, prior)
    row_count = len(solver.winner)
    cell_indices, cell_wins = _flatten_wins(a, b, outcome, model_count, weight)
    coordinates = (solver.row_by_cell[cell_indices], np.tile(cluster_ids, 2))
    wins_by_cluster = sparse.csr_array((cell_wins, coordinates), shape=(row_count, cluster_count))
    wins_by_cluster.eliminate_zeros()

    prior_wins, prior_losses = prior + draw_pseudo_counts(rounds, model_count, seed).swapaxes(1, 2)
    shares = _compute_opponent_shares(wins)
    winner_shares = shares[solver.winner, solver.loser, None]
    loser_shares = shares[solver.loser, solver.winner, None]

    cells_per_round = model_count**2 if model_count < MIN_QUASI_NEWTON_MODELS else row_count
    batch_size = max(8, BATCH_CELLS // cells_per_round)
    round_offset = 0
    for block in iter_resampled_sums(wins_by_cluster, rounds, seed):
        for start in range(0, len(block), batch_size):
            batch = block[start : start + batch_size].T
            batch_rounds = slice(round_offset, round_offset + batch.shape[1])
            round_offset = batch_rounds.stop
            pseudo_wins = prior_wins[:, batch_rounds][solver.winner] * winner_shares
            pseudo_wins += prior_losses[:, batch_rounds][solver.loser] * loser_shares
            yield from solver.fit_resamples(batch + pseudo_wins)


def to_rating(strengths: Floats) -> Floats:
    """Convert centred log-strengths to the Elo scale: mean 1000, 400 points for odds of 10:1."""
    return np.asarray(MEAN_RATING + POINTS_PER_LOGIT * strengths)
