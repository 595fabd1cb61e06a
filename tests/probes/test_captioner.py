import numpy as np
import pytest

from capaudit.probes.captioner import FEATURES, LEARNING_RATE, Captioner, train_captioner


def test_train_never_rewards_test_images(task):
    rewarded = set()

    def compute_reward(captions, images):
        rewarded.update(images)
        return np.zeros(len(captions))

    captioner = train_captioner(task, compute_reward, steps=10)
    assert rewarded and rewarded.isdisjoint(task.test["image"])
    assert set(task.stock).isdisjoint(task.test["references"].explode())
    assert list(captioner.weights) == list(Captioner(task.stock).weights)


def test_update_weights_matches_numerical_gradient(task):
    captioner = Captioner(task.stock)
    features, start = captioner.compute_features(task.training.head(2)), captioner.weights
    sampled_indices, advantages = np.array([[1, 5], [7, 2]]), np.array([[1.0, -1], [-2, 2]])

    def compute_objective(weights):
        captioner.weights = weights
        probabilities = np.take_along_axis(
            captioner.probabilities(features), sampled_indices, axis=1
        )
        return np.mean(advantages * np.log(probabilities))

    expected = [
        (compute_objective(start + h) - compute_objective(start - h)) / 2e-5
        for h in 1e-5 * np.eye(4)
    ]
    captioner.weights = start
    captioner.update_weights(features, sampled_indices, advantages)
    assert (captioner.weights - start) / LEARNING_RATE == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("sign", [1, -1])
def test_train_increases_rewarded_feature_weight(task, sign):
    def compute_reward(captions, images):
        return sign * np.array([len(text.split()) for text in captions])

    captioner = train_captioner(task, compute_reward, steps=10)
    assert sign * captioner.weights[FEATURES.index("length")] > 0.5
