"""A toy captioner, trained by policy gradient on any reward.

It has no pixel input. An image is the words of one person's caption, which is not among the image's
references. It outputs one of a fixed set of human sentences about other images, as a
nearest-neighbour captioner does, so its captions stay fluent and even a slow metric can reward it.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import zscore

from capaudit.probes.captions import hold_out_captions, load_shuffled_images
from capaudit.stats.arrays import Codes, Floats

# The signature of `capaudit.Scorer`: captions and their images.
Reward = Callable[[list[str], list[str]], Floats]

BATCH_SIZE = 25
SAMPLES_PER_IMAGE = 5
NEIGHBOUR_COUNT = 20
# match: the tf-idf cosine of a sentence with the input. consensus: its cosine with the sum of
# the best matches. rarity: the mean idf of its words. length: the number of its distinct words.
FEATURES = ("match", "consensus", "rarity", "length")
INITIAL_MATCH_WEIGHT = 2.0
LEARNING_RATE = 0.5


@dataclass(frozen=True)
class Task:
    """Three disjoint sets of COCO images.

    Attributes:
        stock: The sentences that the captioner can output.
        training: image, caption (the captioner's input), references.
        test: The same, for images that are never rewarded.
    """

    stock: Sequence[str]
    training: pd.DataFrame
    test: pd.DataFrame

    @property
    def references(self) -> dict[str, list[str]]:
        """Return the training images' references, as `capaudit.Scorer` takes them."""
        return {row["image"]: list(row["references"]) for row in self.training.to_dict("records")}

    @cached_property
    def untrained(self) -> Captioner:
        return Captioner(self.stock)

    @cached_property
    def training_features(self) -> Floats:
        return self.untrained.compute_features(self.training)

    @cached_property
    def test_features(self) -> Floats:
        return self.untrained.compute_features(self.test)


def create_task(
    training_size: int = 150, test_size: int = 200, stock_size: int = 1500, seed: int = 0
) -> Task:
    """Split shuffled COCO images into a training set, a test set and the output sentences."""
    images = iter(load_shuffled_images(seed))
    training = hold_out_captions(list(islice(images, training_size)))
    test = hold_out_captions(list(islice(images, test_size)))
    stock = hold_out_captions(list(islice(images, stock_size)))
    return Task(stock["caption"].tolist(), training, test)


def split_words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def build_vocabulary(texts: Iterable[str]) -> list[str]:
    return sorted({word for text in texts for word in split_words(text)})


def build_word_matrix(texts: Sequence[str], vocabulary: Sequence[str]) -> Floats:
    """Return a (texts, vocabulary) array: 1 where the text has the word."""
    index = {word: column for column, word in enumerate(vocabulary)}
    matrix = np.zeros((len(texts), len(index)))
    for row, text in zip(matrix, texts, strict=True):
        row[[index[word] for word in split_words(text) if word in index]] = 1
    return matrix


def _normalize_rows(matrix: Floats) -> Floats:
    return np.asarray(matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-12))


class Captioner:
    """A softmax over the stock, whose logits are a weighted sum of `FEATURES`.

    Untrained, it weighs `match` alone, and so outputs the sentence nearest to its input.
    """

    def __init__(self, stock: Sequence[str]) -> None:
        self.stock = np.array(stock, dtype=object)
        self.vocabulary = build_vocabulary(stock)
        self.words = build_word_matrix(stock, self.vocabulary)
        self.idf = np.log(len(stock) / self.words.sum(axis=0))
        self.vectors = _normalize_rows(self.words * self.idf)
        self.weights = np.array([INITIAL_MATCH_WEIGHT, 0, 0, 0])

    def compute_features(self, images: pd.DataFrame) -> Floats:
        """Return the `FEATURES` of each stock sentence: (images, stock, features)."""
        input_words = build_word_matrix(images["caption"].tolist(), self.vocabulary)
        match = _normalize_rows(input_words * self.idf) @ self.vectors.T
        nearest = np.argsort(-match.round(9), axis=1, kind="stable")[:, :NEIGHBOUR_COUNT]
        consensus = _normalize_rows(self.vectors[nearest].sum(axis=1)) @ self.vectors.T
        length = self.words.sum(axis=1)
        rarity = self.words @ self.idf / length
        # A cosine of 0.1 counts as one unit, about as much as a standard deviation of the others.
        features = 10 * match, 10 * consensus, zscore(rarity), zscore(length)
        return np.stack(np.broadcast_arrays(*features), axis=-1)

    def probabilities(self, features: Floats) -> Floats:
        """Return the probability of each stock sentence: (images, stock)."""
        return np.asarray(softmax(features @ self.weights, axis=1))

    def describe(self, features: Floats) -> list[str]:
        """Return the most probable sentence for each image."""
        return list(self.stock[(features @ self.weights).round(9).argmax(axis=1)])

    def update_weights(self, features: Floats, sampled_indices: Codes, advantages: Floats) -> None:
        """Take one REINFORCE step; `sampled_indices` and `advantages` are (images, samples).

        An image's advantages sum to zero, so the softmax's normaliser drops out of the gradient.
        """
        sampled_features = np.take_along_axis(features, sampled_indices[..., None], axis=1)
        gradient = (advantages[..., None] * sampled_features).mean(axis=(0, 1))
        self.weights = self.weights + LEARNING_RATE * gradient


def train_captioner(task: Task, reward: Reward, steps: int, seed: int = 0) -> Captioner:
    """Return a new captioner, trained on `reward` for `steps` steps of REINFORCE.

    The baseline is the mean reward of an image's samples. Advantages are divided by
    their standard deviation, so that one learning rate suits metrics of any scale.
    """
    random = np.random.default_rng(seed)
    captioner = copy(task.untrained)
    features, images = task.training_features, task.training["image"].to_numpy()
    for _ in range(steps):
        batch = random.choice(len(images), min(BATCH_SIZE, len(images)), replace=False)
        cumulative = captioner.probabilities(features[batch]).cumsum(axis=1)
        uniform_draws = random.random((len(batch), SAMPLES_PER_IMAGE, 1))
        sampled_indices = (cumulative[:, None, :-1] < uniform_draws).sum(axis=2)
        captions = captioner.stock[sampled_indices.ravel()].tolist()
        caption_images = images[batch].repeat(SAMPLES_PER_IMAGE).tolist()
        rewards = reward(captions, caption_images).reshape(sampled_indices.shape)
        advantages = rewards - rewards.mean(axis=1, keepdims=True)
        captioner.update_weights(
            features[batch], sampled_indices, advantages / max(advantages.std(), 1e-9)
        )
    return captioner
