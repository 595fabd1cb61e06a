"""Battles and ratings that reuse a caption form one cluster."""

from itertools import combinations, product

import pandas as pd
import pytest

from capaudit.tables.build import read_study

IMAGE_COUNT = 6


def build_battles(shared_text=None):
    """Build all pairs of four models on each image. Model `p` always writes `shared_text`."""
    rows = []
    for image in range(IMAGE_COUNT):
        texts = {model: f"{model} describes picture {image}" for model in "pqrs"}
        texts["p"] = shared_text or texts["p"]
        for a, b in combinations(texts, 2):
            rows.append((f"{image}.jpg", a, b, texts[a], texts[b], "a"))
    columns = ["image", "model_a", "model_b", "caption_a", "caption_b", "winner"]
    return pd.DataFrame(rows, columns=columns)


@pytest.mark.parametrize("shared_text", [None, "a dog on a bed"])
@pytest.mark.parametrize("has_battle_ids", [False, True])
def test_read_study_without_images_recovers_clusters(shared_text, has_battle_ids):
    battles = build_battles(shared_text)
    votes = battles.drop(columns="image")
    study = read_study(votes.assign(id=votes.index) if has_battle_ids else votes)
    assert study.unit == "cluster"
    actual = pd.factorize(study.battles["unit"])[0]
    assert actual.tolist() == pd.factorize(battles["image"])[0].tolist()


def test_read_study_long_reused_caption_joins_clusters():
    study = read_study(build_battles("word " * 40).drop(columns="image"))
    assert study.battles["unit"].nunique() == 1


@pytest.mark.parametrize("column", ["image", "id"])
def test_read_study_known_images_stay_separate(column):
    study = read_study(build_battles("word " * 40).rename(columns={"image": column}))
    assert (study.unit, study.battles["unit"].nunique()) == ("image", IMAGE_COUNT)


@pytest.mark.parametrize(
    ("column", "word_count", "expected"),
    [
        ("question_id", 0, IMAGE_COUNT),
        ("image", 40, IMAGE_COUNT),
        ("prompt", 40, IMAGE_COUNT),
        ("image", 0, IMAGE_COUNT),
        ("prompt", 0, IMAGE_COUNT),
    ],
)
def test_read_study_battle_ids_merge_by_reused_captions(column, word_count, expected):
    votes = build_battles().drop(columns="image")
    votes[["caption_a", "caption_b"]] += " word" * word_count
    votes[column] = [f"row{index}" for index in votes.index]
    assert read_study(votes).battles["unit"].nunique() == expected


def test_read_study_constant_long_captions_keep_named_images():
    votes = build_battles().assign(model_a="p", model_b="q", caption_a="x " * 40)
    votes = votes.assign(caption_b="y " * 40, image=votes.index)
    assert read_study(votes).battles["unit"].nunique() == len(votes)


@pytest.mark.parametrize("has_row_ids", [False, True])
def test_read_study_several_short_captions_per_image_recovers_clusters(has_row_ids):
    battles = build_battles()
    samples = [
        battles.assign(caption_a=battles["caption_a"] + a, caption_b=battles["caption_b"] + b)
        for a, b in product([" once", " again"], repeat=2)
    ]
    battles = pd.concat(samples, ignore_index=True)
    votes = battles.assign(image=battles.index) if has_row_ids else battles.drop(columns="image")
    actual = pd.factorize(read_study(votes).battles["unit"])[0]
    assert actual.tolist() == pd.factorize(battles["image"])[0].tolist()


def test_read_study_one_generic_caption_keeps_single_battles_separate():
    votes = build_battles().query("model_a == 'p' and model_b == 'q'").drop(columns="image")
    votes.loc[votes.index[:2], "caption_a"] = "a dog"
    assert read_study(votes).battles["unit"].nunique() == IMAGE_COUNT


def test_read_study_only_generic_captions_stay_separate():
    pairs = product(["a dog", "a cat", "a bus"], repeat=2)
    votes = pd.DataFrame(pairs, columns=["caption_a", "caption_b"])
    study = read_study(votes.assign(model_a="p", model_b="q", winner="a"))
    assert study.battles["unit"].nunique() == len(votes)


@pytest.mark.parametrize("period", [5, 38])
def test_read_study_short_captions_of_different_images_stay_separate(period):
    votes = pd.DataFrame({"image": range(40), "model_a": "p", "model_b": "q", "winner": "a"})
    votes["caption_a"] = [f"a dog {image % period}" for image in votes["image"]]
    votes["caption_b"] = [f"a cat {image % 39}" for image in votes["image"]]
    ratings = votes[["image"]].assign(caption=votes["caption_a"], rating=votes["image"] % 3)
    for table in (ratings, ratings.assign(annotator="x")):
        assert read_study(table).ratings["unit"].nunique() == 40
    assert read_study(votes).battles["unit"].nunique() == 40


@pytest.mark.parametrize(
    ("column", "word_count", "has_annotators"),
    [("id", 0, False), ("image", 0, True), ("image", 40, False)],
)
def test_read_study_rating_ids_merge_by_reused_captions(column, word_count, has_annotators):
    rows = pd.DataFrame(product(range(IMAGE_COUNT), "xyz"), columns=["item", "annotator"])
    rows["caption"] = [f"picture {item}" + " word" * word_count for item in rows["item"]]
    rows = rows.assign(rating=rows.index % 5, **{column: rows.index})
    study = read_study(rows if has_annotators else rows.drop(columns="annotator"))
    assert study.unit == "cluster"
    assert pd.factorize(study.ratings["unit"])[0].tolist() == rows["item"].tolist()
