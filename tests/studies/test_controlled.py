import numpy as np
import pandas as pd
import pytest

from capaudit.studies import controlled


@pytest.fixture(scope="module")
def arena():
    return controlled.build_controlled()


def split_sentences(text):
    return set(text.lower().removesuffix(".").split(". "))


def test_study_has_14_systems_and_long_captions(arena):
    assert arena.simulated
    assert arena.battles["battle"].nunique() == 1200
    assert arena.captions["model"].nunique() == 14
    assert arena.captions["caption"].str.split().str.len().between(100, 300).all()
    assert arena.references["reference"].map(split_sentences).map(len).between(10, 24).all()


def test_captions_share_no_sentence_with_references(arena):
    caption_sentences = set().union(*arena.captions["caption"].map(split_sentences))
    assert caption_sentences.isdisjoint(
        set().union(*arena.references["reference"].map(split_sentences))
    )


def test_realised_rates_match_settings_and_votes_follow_quality():
    arena = controlled.build_controlled(scenes=1200)  # Enough for the rates to converge.
    truth = arena.quoted["truth"].set_index("model")
    for system in controlled.SYSTEMS:
        realised = 100 * truth.loc[system.name, ["omission", "invention", "padding"]].to_numpy()
        assert np.allclose(realised, [system.omission, system.invention, system.padding], atol=3)
    outcomes = arena.battles["winner"].map({"a": 1, "tie": 0.5, "b": 0})
    sides = pd.concat([arena.battles["model_a"], arena.battles["model_b"]]).to_numpy()
    win_rate = pd.concat([outcomes, 1 - outcomes]).groupby(sides).mean()
    length = arena.captions["caption"].str.len().groupby(arena.captions["model"]).mean()
    assert truth["quality"].corr(win_rate) > 0.98
    assert abs(truth["quality"].corr(length)) < 0.3


def test_seed_is_reproducible_and_seeds_share_only_padding(arena):
    first, second = (controlled.build_controlled(seed=1, scenes=20) for _ in range(2))
    assert first.battles.equals(second.battles)
    assert first.captions.equals(second.captions)
    first_sentences, other_sentences = (
        set().union(*study.captions["caption"].map(split_sentences)) for study in (first, arena)
    )
    assert first_sentences & other_sentences == split_sentences(" ".join(controlled.PADDING))


def test_caption_lengths_are_balanced_around_reference_lengths(arena):
    rows = arena.captions.merge(arena.references, on="image")
    is_longer = rows["caption"].str.count(" ") > rows["reference"].str.count(" ")
    assert 0.4 < is_longer.mean() < 0.6
