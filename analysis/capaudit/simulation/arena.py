"""Simulated arenas with known ground truth.

A caption's quality is its model's strength plus standard normal noise. Each simulated voter and
rater observes that quality with independent noise.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import optimize, special

from capaudit.stats.arrays import Codes, Floats
from capaudit.stats.bradley_terry import fit_strengths, to_rating
from capaudit.study import Study, empty_table

VOTER_NOISE = 1.0
TIE_MARGIN = 0.4
METRIC_NOISE = 2.2
SHARP_NOISE = 0.3
# The probability that the judge copies the vote; otherwise it picks a side at random.
JUDGE_FIDELITY = 0.6
LENGTH_REWARD = 1.0
BONUS = 0.08


def _compute_outcome_probabilities(difference: Floats, noise: float, tie_margin: float) -> Floats:
    """Compute P(loss), P(tie) and P(win) (3, ...) for a `difference` with normal `noise`."""
    bounds = np.array([-tie_margin - difference, difference - tie_margin])
    loss, win = special.ndtr(bounds / noise)
    return np.array([loss, 1 - loss - win, win])


def _compute_win_rates(strength_differences: Floats, noise: float, tie_margin: float) -> Floats:
    """Compute expected win rates under a rater with this `noise` per caption; a tie is 0.5."""
    total_noise = np.sqrt(2 + 2 * noise**2)
    _, tie, win = _compute_outcome_probabilities(strength_differences, total_noise, tie_margin)
    return np.asarray(win + tie / 2)


@dataclass(frozen=True)
class Truth:
    """Population values under uniformly sampled pairs, for the voters and the metric `noisy`."""

    rating: Floats
    win_rate: Floats
    metric_rating: Floats
    metric_win_rate: Floats
    agreement: float
    metric_tie_margin: float


@dataclass(frozen=True)
class Sample:
    """The battles (N,) and captions (C,) of one simulated study.

    Attributes:
        singled_out: The model on which `doubled` is noisier, and which `favouring` favours.
        sides: The model codes (2, N).
        ids: The caption indices (2, N).
        probability: The sampling probability of each battle's pair.
        judge: The outcomes of a model-blind rater that gives verdicts and no scores.
        words: Each caption's word count.
        scores: Caption scores by metric. `noisy` and `twin` are equally accurate, and `sharp` is
            more accurate than a voter. The noise of `doubled` and `alternating` differs by model,
            and `saturating` has a ceiling. All of those are model-blind. `favouring` adds
            `BONUS` to one model's win rate, and `wordy` rewards length, which voters ignore.
    """

    singled_out: int
    sides: Codes
    ids: Codes
    image: Codes
    probability: Floats
    vote: Floats
    judge: Floats
    words: Codes
    scores: dict[str, Floats]


@dataclass(frozen=True)
class Arena:
    """A design with `battles` battles on `images` images, among models of these `strengths`.

    If `weighted`, pairs of similar strength are sampled more often.
    """

    strengths: tuple[float, ...]
    battles: int = 6000
    images: int = 5000
    weighted: bool = False

    @property
    def models(self) -> list[str]:
        """The model names, which sort in the order of `strengths`."""
        return [f"model {index:03d}" for index in range(len(self.strengths))]

    @cached_property
    def truth(self) -> Truth:
        """The population values, by Gauss-Hermite quadrature over caption quality."""
        differences = np.subtract.outer(self.strengths, self.strengths)
        is_pair = ~np.eye(len(differences), dtype=bool)
        nodes, weights = special.roots_hermitenorm(40)
        weights = weights / weights.sum() / is_pair.sum()
        quality_differences = differences[is_pair][:, None] + np.sqrt(2) * nodes

        def compute_probabilities(noise: float, tie_margin: float) -> Floats:
            pair_noise = np.sqrt(2) * noise
            return _compute_outcome_probabilities(quality_differences, pair_noise, tie_margin)

        vote_probabilities = compute_probabilities(VOTER_NOISE, TIE_MARGIN)

        def compute_excess_tie_rate(tie_margin: float) -> float:
            excess = compute_probabilities(METRIC_NOISE, tie_margin) - vote_probabilities
            return float(np.sum(excess[1] * weights))

        metric_tie_margin = optimize.brentq(compute_excess_tie_rate, 0, 50)
        metric_probabilities = compute_probabilities(METRIC_NOISE, metric_tie_margin)
        human_wins = _compute_win_rates(differences, VOTER_NOISE, TIE_MARGIN)
        metric_wins = _compute_win_rates(differences, METRIC_NOISE, metric_tie_margin)
        wins = np.array([human_wins, metric_wins]) * is_pair
        ratings = to_rating(fit_strengths(wins, prior=0))
        win_rates = wins.sum(axis=2) / (len(differences) - 1)
        return Truth(
            rating=ratings[0],
            win_rate=win_rates[0],
            metric_rating=ratings[1],
            metric_win_rate=win_rates[1],
            agreement=float(np.sum(vote_probabilities * metric_probabilities * weights)),
            metric_tie_margin=metric_tie_margin,
        )

    def _solve_score_offset(self, model: int) -> float:
        """Find the offset to the `noisy` scores of `model` that raises its win rate by `BONUS`."""
        differences = self.strengths[model] - np.delete(self.strengths, model)
        tie_margin = self.truth.metric_tie_margin

        def compute_win_rate(offset: float) -> float:
            return float(_compute_win_rates(differences + offset, METRIC_NOISE, tie_margin).mean())

        baseline = compute_win_rate(0)
        return float(optimize.brentq(lambda x: compute_win_rate(x) - baseline - BONUS, 0, 50))

    def draw(self, seed: int | list[int], singled_out: int = 0) -> Sample:
        """Draw one study's battles and scores, in which model `singled_out` is favoured."""
        rng = np.random.default_rng(seed)
        strengths = np.array(self.strengths)
        model_count = len(strengths)

        pairs = np.array(np.nonzero(~np.eye(model_count, dtype=bool)))
        similarity = np.exp(-(np.subtract(*strengths[pairs]) ** 2) / 0.5)
        pair_probabilities = 1 + 4 * self.weighted * similarity
        pair_probabilities /= pair_probabilities.sum()
        pair_indices = rng.choice(len(pair_probabilities), size=self.battles, p=pair_probabilities)
        sides = pairs[:, pair_indices]
        image = rng.integers(self.images, size=self.battles)

        caption_keys, caption_ids = np.unique(image * model_count + sides, return_inverse=True)
        model = caption_keys % model_count
        quality_noise, length_noise, *noise = rng.normal(size=(9, len(caption_keys)))
        quality = strengths[model] + quality_noise
        log2_length = 0.5 * strengths[model] + 0.35 * length_noise
        scores = {
            "noisy": quality + METRIC_NOISE * noise[0],
            "twin": quality + METRIC_NOISE * noise[1],
            "sharp": quality + SHARP_NOISE * noise[2],
            "doubled": quality + METRIC_NOISE * noise[3] * np.where(model == singled_out, 2, 1),
            "alternating": quality + METRIC_NOISE * noise[4] * np.where(model % 2, 1 / 1.5, 1.5),
            "saturating": np.minimum(quality, 0) + 0.5 * noise[5],
            "wordy": quality + METRIC_NOISE * noise[6] + LENGTH_REWARD * log2_length,
        }
        offsets = self._solve_score_offset(singled_out) * (model == singled_out)
        scores["favouring"] = scores["noisy"] + offsets

        voter_noise = rng.normal(0, np.sqrt(2) * VOTER_NOISE, self.battles)
        margin = np.subtract(*quality[caption_ids]) + voter_noise
        vote = np.where(np.abs(margin) < TIE_MARGIN, 0.5, 1.0 * (margin > 0))
        copies_vote = rng.random(self.battles) < JUDGE_FIDELITY
        judge = np.where(copies_vote, vote, rng.integers(2, size=self.battles))
        word_counts = np.ceil(30 * 2**log2_length).astype(int)
        probability = pair_probabilities[pair_indices]
        return Sample(
            singled_out, sides, caption_ids, image, probability, vote, judge, word_counts, scores
        )

    def study(self, sample: Sample, metrics: tuple[str, ...]) -> tuple[Study, pd.DataFrame]:
        """Convert `sample` to a study and a long table of the scores of `metrics`."""
        model_names = pd.array(self.models, dtype="str")
        caption_ids = np.arange(len(sample.words))
        image, model = np.empty((2, len(caption_ids)), dtype=int)
        image[sample.ids] = sample.image
        model[sample.ids] = sample.sides
        texts = pd.array(["word " * count for count in range(sample.words.max() + 1)], dtype="str")
        captions = {
            "caption_id": caption_ids,
            "image": image,
            "model": model_names[model],
            "caption": texts[sample.words],
            "by_human": False,
        }
        battles = {
            "battle": np.arange(self.battles),
            "unit": sample.image,
            "image": sample.image,
            "model_a": model_names[sample.sides[0]],
            "model_b": model_names[sample.sides[1]],
            "id_a": sample.ids[0],
            "id_b": sample.ids[1],
            "winner": pd.array(["b", "tie", "a"], dtype="str")[(2 * sample.vote).astype(int)],
            "probability": sample.probability if self.weighted else np.nan,
        }
        study = Study(
            "simulated",
            captions=pd.DataFrame(captions),
            battles=pd.DataFrame(battles).reindex(columns=empty_table("battles").columns),
            simulated=True,
        )
        scores = {
            "caption_id": np.tile(caption_ids, len(metrics)),
            "rater": pd.Categorical(metrics).repeat(len(caption_ids)),
            "score": np.concatenate([sample.scores[metric] for metric in metrics]),
        }
        return study, pd.DataFrame(scores)
