"""CHAIR-S and CHAIR-I."""

import json

import pandas as pd
import pytest

import capaudit
from capaudit.errors import InputError
from capaudit.metrics import chair
from capaudit.metrics.registry import load_metric
from capaudit.metrics.scoring import score_captions
from capaudit.studies.coco_sentences import load_coco_sentences

LEXICON = chair.build_lexicon(
    "person, man, woman, baby, passenger, child\ndog, puppy\nhot dog\nbus\ntrain\nelephant\n"
    "tie, bow, bow tie\nchair, seat\ntoilet\nknife\nwine glass\ncake,  cheesecake \nskis, ski\n"
)
METRICS = ["chair-s", "chair-i"]
CAPTIONS = pd.DataFrame(
    {"image": [*"1123"], "caption": ["A man, a dog and a dog.", "A bus.", "A dog.", "The sky."]}
)
REFERENCES = pd.DataFrame({"image": [*"123"], "reference": ["A woman.", "A puppy.", "Clouds."]})
OBJECTS = pd.DataFrame({"image": [*"123"], "object": ["bus", "Wine glass", None]})


@pytest.fixture
def small_lexicon(monkeypatch):
    monkeypatch.setattr(chair, "_load_lexicon", lambda: LEXICON)


def score_chair(objects=None, references=REFERENCES):
    options = {} if objects is None else {"objects": objects}
    return score_captions(CAPTIONS, references, METRICS, options=options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Two WOMEN, children and puppies", ["person", "person", "dog"]),
        ("buses, knives, skis, wine glasses", ["bus", "knife", "skis", "wine glass"]),
        ("hot dogs and the dog's cheesecake", ["hot dog", "dog", "cake"]),
        ("It is hot. Dogs pant.", ["dog"]),
        ("a **hot** dog", ["hot dog"]),
        ("baby elephants and a baby", ["elephant", "person"]),
        ("a passenger train on train tracks", ["train"]),
        ("a bow tie", ["tie"]),
        ("the seats of the toilets", ["toilet"]),
        ("a seat", ["chair"]),
        ("the sky and the skies", []),
    ],
)
def test_find_mentions_applies_definition(text, expected):
    assert chair.find_mentions(text, LEXICON) == expected


def test_chair_with_objects_pools_mentions(small_lexicon):
    actual = score_chair(OBJECTS)
    assert actual.table["chair-s"].tolist() == [1, 0, 0, 0]
    assert actual.table["chair-i"].tolist() == pytest.approx([2 / 3, 0, 0, 0])
    assert actual.corpus == {"chair-s": 1 / 4, "chair-i": 2 / 5}
    assert actual.labels == {"chair-s": "CHAIR-S", "chair-i": "CHAIR-I"}
    assert not actual.notes
    assert all(load_metric(name).lower_is_better for name in METRICS)


def test_chair_without_objects_changes_label(small_lexicon):
    actual = score_chair()
    assert actual.corpus == {"chair-s": 2 / 4, "chair-i": 3 / 5}
    assert actual.labels["chair-i"] == "CHAIR-I (references only)"
    assert actual.signature != score_chair(OBJECTS).signature


def test_chair_without_references_changes_label(small_lexicon):
    actual = score_chair(OBJECTS, references=None)
    assert actual.corpus["chair-i"] == 4 / 5
    assert actual.labels["chair-i"] == "CHAIR-I (objects only)"
    with pytest.raises(InputError, match="needs references"):
        score_chair(references=None)


def test_instances_file_and_csv_equal_data_frame(small_lexicon, tmp_path):
    instances = {
        "images": [{"id": image} for image in (1, 2, 3)],
        "categories": [{"id": 6, "name": "bus"}, {"id": 46, "name": "wine glass"}],
        "annotations": [
            {"image_id": 1, "category_id": 6, "segmentation": {"counts": [1], "size": [1, 1]}},
            {"image_id": 2, "category_id": 46, "segmentation": [[0.5, 1.5]]},
        ],
    }
    (tmp_path / "instances.json").write_text(json.dumps(instances))
    file_names = [f"COCO_val2014_{image:012}.jpg" for image in (1, 2, 3)]
    OBJECTS.assign(image=file_names).to_csv(tmp_path / "objects.csv", index=False)
    expected = score_chair(OBJECTS)
    for name in ("instances.json", "objects.csv"):
        actual = score_chair(tmp_path / name)
        assert actual.corpus == expected.corpus
        assert actual.signature == expected.signature
        assert not actual.notes


def test_unlisted_image_is_counted(small_lexicon):
    assert "lists no object for 1 of 3 images" in score_chair(OBJECTS[:2]).notes[0]


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        (OBJECTS.assign(object="unicorn"), r"row \d: the object 'unicorn'"),
        (OBJECTS.assign(image=[*"xyz"]), "has no row for 3 of 3 images"),
        (OBJECTS[["image"]], "object"),
        ("missing.json", "missing.json"),
    ],
)
def test_invalid_objects_raise(small_lexicon, objects, message):
    with pytest.raises(InputError, match=message):
        score_chair(objects)


def test_coco_captions_file_as_objects_raises(small_lexicon, tmp_path):
    path = tmp_path / "captions.json"
    path.write_text(json.dumps({"annotations": [{"image_id": 1, "caption": "A bus."}]}))
    with pytest.raises(InputError, match="not a COCO instances file"):
        score_chair(path)


def test_missing_synonym_table_skips_metric(monkeypatch, tmp_path):
    monkeypatch.setenv("CAPAUDIT_CACHE", str(tmp_path))
    monkeypatch.delenv("CAPAUDIT_MIRROR", raising=False)
    chair._load_lexicon.cache_clear()
    assert "synonyms.txt" in score_chair().left_out["chair-s"]


@pytest.mark.slow
def test_chair_reproduces_opera(public_file):
    """Huang et al. 2024 report 44.6 and 12.8 for LLaVA-1.5 with OPERA."""
    public_file(chair.SYNONYMS_FILE)
    captions = pd.read_json(public_file("opera/llava-1.5/ours.jsonl"), lines=True)
    sentences = load_coco_sentences()
    references = pd.DataFrame(
        [(image, text) for image in captions["image_id"] for text in sentences[str(image)]],
        columns=["image", "reference"],
    )
    options = {"objects": public_file("chair/objects.csv")}
    actual = capaudit.score(captions, references, metrics=METRICS, options=options)
    assert 100 * actual.corpus["chair-s"] == pytest.approx(44.6, abs=0.5)
    assert 100 * actual.corpus["chair-i"] == pytest.approx(12.8, abs=0.3)
