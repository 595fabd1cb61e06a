import json

import pandas as pd
import pytest

from capaudit.metrics.registry import METRICS
from capaudit.studies import hat

TABLES = ("captions", "references", "battles", "ratings", "scores", "verdicts", "model_scores")
SIZES = {
    "thumb": (2500, 2000, 5000, 3 * 2500, 8000, 0, 0),
    "pascal50s": (8000, 20000, 4000, 0, 8000, 0, 0),
    "flickr8k-expert": (5664, 5000, 0, 16992, 5664, 0, 0),
    "flickr8k-cf": (47830, 4277, 0, 47830, 0, 0, 0),
    "nebula": (3298, 18277, 0, 3298, 0, 0, 0),
    "imageinwords": (200, 200, 0, 5 * 200, 0, 0, 0),
    "sugarcrepe": (11860, 17446, 7511, 0, 11860, 2 * 7511, 0),
    "hat": (400, 1926, 0, 400, 0, 0, 0),
    "faithscore": (1204, 150, 0, 1380 + 164, 0, 0, 0),
    "factvc": (1200, 397, 3000, 1200, 0, 0, 0),
    "mllm-judge": (2047, 0, 2642, 2047, 6014, 0, 0),
    "opera": (9 * 500, 4971, 0, 0, 0, 0, 0),
    "llmfao": (750, 0, 8931, 0, 0, 2 * 2139, 0),
    "coco2015": (0, 0, 0, 0, 0, 0, 15 * 13),
}


@pytest.mark.parametrize("name", SIZES)
def test_load_study_has_expected_row_counts_and_labels(public_study, name):
    study = public_study(name)
    assert tuple(len(getattr(study, table)) for table in TABLES) == SIZES[name]
    assert study.name == name
    assert study.checksums
    metric_scores = study.model_scores[study.model_scores["by_human"].eq(False)]
    for rater in {*study.scores["rater"], *study.verdicts["rater"], *metric_scores["rater"]}:
        assert study.labels[rater].endswith(("(imported)", "(baseline)"))
        assert rater not in METRICS


def test_thumb_battles_follow_ratings(public_study):
    study = public_study("thumb")
    overall = study.ratings[study.ratings["aspect"].isna()]
    rating, battles = overall.set_index("caption_id")["rating"], study.battles
    margin = battles["id_a"].map(rating) - battles["id_b"].map(rating)
    assert ((margin > 0) == (battles["winner"] == "a")).all()
    assert (battles["winner"] == "tie").sum() == 1840
    assert set(battles["model_a"].value_counts()) == {1000}


def test_thumb_has_39_leaked_captions_and_no_imported_human_scores(public_study):
    study = public_study("thumb")
    humans = study.captions[study.captions["by_human"]]
    leaked = humans.merge(study.references.rename(columns={"reference": "caption"}))
    assert (len(humans), leaked["image"].nunique()) == (500, 39)
    assert not study.scores["caption_id"].isin(humans["caption_id"]).any()


def test_pascal_score_join_matches_fleur_counts(public_study):
    study = public_study("pascal50s")
    score, battles = study.scores.set_index("caption_id")["score"], study.battles
    margin = battles["id_a"].map(score) - battles["id_b"].map(score)
    ties = (margin == 0).groupby(battles["tier"]).sum()
    assert ties.to_dict() == {"HC": 9, "HI": 0, "HM": 0, "MM": 1}
    # Only in HI were FLEUR's counts made with exactly the labels of pascal_50s.json.
    is_correct = margin.where(battles["winner"] == "a", -margin) > 0
    assert is_correct[battles["tier"] == "HI"].sum() == 997
    assert battles["unit"].nunique() == 1000
    humans = study.captions.groupby("corpus")["by_human"].sum().to_dict()
    assert humans == {"HC": 2000, "HI": 2000, "HM": 1000, "MM": 0}


def test_flickr8k_expert_matches_flattened_file(public_study, public_file):
    study = public_study("flickr8k-expert")
    flattened = json.loads(public_file("flickr8k/flickr8k.json").read_bytes())
    expected = [
        [f"{image}.jpg", row["caption"], row["rating"]]
        for image, entry in flattened.items()
        for row in entry["human_judgement"]
    ]
    actual = study.ratings.merge(study.captions)[["image", "caption", "rating"]]
    assert actual.to_numpy().tolist() == expected
    assert sum(study.dropped.values()) == 3 * 158


def test_llmfao_verdicts_join_matching_pairs(public_study, public_file):
    study = public_study("llmfao")
    verdicts = study.verdicts[study.verdicts["rater"] == "gpt-4-imported"]
    actual = verdicts.merge(study.battles.drop(columns="winner").drop_duplicates("battle"))
    expected = pd.read_csv(public_file("llmfao/gpt4-crowd-comparisons.csv"))
    assert actual["model_a"].tolist() == expected["left"].tolist()
    assert ((actual["winner"] == "a") == (expected["winner"] == "left")).all()
    empty = study.captions.loc[study.captions["caption"].str.strip() == "", "caption_id"]
    assert study.battles[["id_a", "id_b"]].isin(set(empty)).any(axis=1).sum() == 1208
    assert study.battles["unit"].nunique() == expected["prompt"].nunique() == 13
    assert study.unit == "prompt"


def test_thumb_overall_rating_equals_aspect_mean_minus_penalties(public_study):
    ratings = public_study("thumb").ratings.fillna({"aspect": "overall"})
    ratings_by_aspect = ratings.pivot(index="caption_id", columns="aspect", values="rating")
    penalty = (
        ratings_by_aspect["precision"] + ratings_by_aspect["recall"]
    ) / 2 - ratings_by_aspect["overall"]
    assert (penalty.min(), penalty.median()) == (0, 0)
    assert ratings_by_aspect["precision"].mean() > ratings_by_aspect["recall"].mean()


def test_pascal_references_name_image_files(public_study):
    study = public_study("pascal50s")
    files = study.references.drop_duplicates("image").set_index("image")["file"]
    assert (study.battles["image"].map(files) == study.battles["unit"]).all()
    assert files.str.endswith(".jpg").all()


def test_imageinwords_rating_counts_match_source(public_study):
    ratings = public_study("imageinwords").ratings.merge(public_study("imageinwords").captions)
    counts = ratings.groupby("model")["rating"].value_counts().sort_index()
    assert counts["DOCCI"].tolist() == [174, 165, 128, 24, 9]
    assert counts["IIW-P5B"].tolist() == [221, 165, 82, 26, 6]
    assert ratings["aspect"].nunique() == 5


def test_faithscore_has_1114_true_facts_on_30_images(public_study):
    study = public_study("faithscore")
    facts = study.ratings.query("aspect == 'facts'")
    assert (len(facts), facts["rating"].sum(), facts["unit"].nunique()) == (1380, 1114, 30)
    assert study.dropped == {"the answer states no fact": 16}


def test_hat_word_offsets_match_annotations(public_study, public_file):
    study = public_study("hat")
    hallucinated = study.ratings.query("rating == 0").merge(study.captions)
    words = hat.read_hallucinated_words(public_file(f"hat/{hat.FILE}").parent)
    assert len(hallucinated) == 135
    assert set(words["image"] + words["caption"]) == set(
        hallucinated["image"] + hallucinated["caption"]
    )
    entries = json.loads(public_file(f"hat/{hat.FILE}").read_bytes())
    expected_words = [
        word for entry in entries for word, is_hallucinated in entry["grounding"] if is_hallucinated
    ]
    assert [row.caption[row.start : row.end] for row in words.itertuples()] == expected_words


def test_sugarcrepe_true_caption_wins_and_is_excluded_from_references(public_study):
    study = public_study("sugarcrepe")
    battles = study.battles
    winners = battles["id_a"].where(battles["winner"] == "a", battles["id_b"])
    assert (battles["tier"].nunique(), battles["unit"].nunique()) == (7, 1560)
    true_captions = study.captions[study.captions["by_human"]]
    assert set(winners) == set(true_captions["caption_id"])
    assert not study.captions.duplicated(["image", "caption"]).any()
    assert true_captions.merge(study.references.rename(columns={"reference": "caption"})).empty
    assert study.references.groupby("image").size().reindex(true_captions["image"]).ge(3).all()
    files = study.references.drop_duplicates("image").merge(true_captions)
    assert not files.duplicated(["corpus", "file"]).any()
