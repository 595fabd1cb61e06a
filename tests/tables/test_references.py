import gzip
import json

import pandas as pd
import pytest

from capaudit.errors import InputError
from capaudit.tables.build import read_study
from capaudit.tables.images import find_images
from capaudit.tables.references import get_file_names
from support.input_tables import (
    BATTLES,
    EXPECTED,
    IMAGE_BYTES,
    REFERENCE_LISTS,
    TEXTS,
    load_references_by_caption,
)


@pytest.mark.parametrize("image", [42, "42", 42.0, "dog.jpg", "dog"])
def test_read_study_coco_annotations_join_by_id_or_file_name(write_file, image):
    annotations = {
        "images": [{"id": 42, "file_name": "dog.jpg"}, {"id": 43, "file_name": "cat.jpg"}],
        "annotations": [{"image_id": 43, "caption": "a cat"}, {"image_id": 42, "caption": "a dog"}],
    }
    ratings = pd.DataFrame({"image": [image], "caption": "dog", "rating": 1})
    study = read_study(ratings, references=write_file(annotations))
    assert study.references.to_numpy().tolist() == [
        [study.captions["image"][0], "a dog", "dog.jpg"]
    ]


def test_read_study_unmatched_references_raise(write_file):
    with pytest.raises(InputError, match=r"references for none of the captions.*'9'.*'1'"):
        read_study(write_file(BATTLES), references=write_file({"9": ["a"]}))


def test_read_study_different_reference_sets_stay_separate(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPAUDIT_CACHE", str(tmp_path))
    lists = [["a dog", "a pup", "one dog"], ["a dog", "a pup"]]
    rows = {"img": IMAGE_BYTES[:2], "cand": ["a wolf", "one dog"], "refs": lists, "score": [0, 1]}
    study = read_study(pd.DataFrame(rows))
    images = study.captions["image"]
    assert images.map(study.references.groupby("image")["reference"].agg(list)).tolist() == lists
    assert study.ratings["unit"].nunique() == 1
    assert (
        len(set(find_images(study.images, images, get_file_names(study.references)).values())) == 1
    )


@pytest.mark.parametrize("ids", [["x.jpg", "y.jpg"], ["x", "Y.JPG"], [1, 0], [7, 6]])
def test_join_references_karpathy_matches_name_or_id(write_file, ids):
    images = [
        {
            "filepath": "val2014",
            "filename": name,
            "imgid": 7 - n,
            "cocoid": 1 - n,
            "split": "test",
            "sentences": [{"raw": text, "tokens": text.split(), "imgid": 7 - n} for text in refs],
        }
        for n, (name, refs) in enumerate(zip(["x.jpg", "y.jpg"], REFERENCE_LISTS, strict=True))
    ]
    captions = pd.DataFrame({"image_id": ids, "caption": TEXTS})
    assert (
        load_references_by_caption(captions, write_file({"images": images, "dataset": "coco"}))
        == EXPECTED
    )


@pytest.mark.parametrize(
    "references",
    [
        "image,caption,caption2\n0,one dog,a puppy\n1,one cat,a kitten\n",
        "image,ref1,ref2,ref3\n0,one dog,a puppy\n1,one cat,a kitten\n",
        "image_name| comment_number| comment\n0.jpg| 0| one dog\n0.jpg| 1| a puppy\n"
        "1.jpg| 0| one cat\n1.jpg| 1| a kitten\n",
        "image,caption\n0.jpg#0,one dog\n0.jpg#1,a puppy\n1.jpg#0,one cat\n1.jpg#1,a kitten\n",
        "url,reference\nhttp://h/0.jpg?s=1,one dog\nhttp://h/0.jpg?s=1,a puppy\n"
        "/data/upload/3/0a1b2c3d-1.jpg,one cat\n/data/upload/3/0a1b2c3d-1.jpg,a kitten\n",
        "image,reference\n0,one dog\n0.JPG,a puppy\n1,one cat\nval/1.png,a kitten\n",
        gzip.compress(
            json.dumps({"references": dict(enumerate(REFERENCE_LISTS))}).encode(), mtime=0
        ),
    ],
)
def test_join_references_any_layout_gives_same_rows(write_file, references):
    assert (
        load_references_by_caption(
            pd.DataFrame({"image": [0, 1], "caption": TEXTS}), write_file(references)
        )
        == EXPECTED
    )


def test_join_references_prefers_file_name_to_number():
    both = pd.DataFrame(
        {"id": [5, 9], "url": ["x.jpg", "y.jpg"], "caption": TEXTS, "refs": REFERENCE_LISTS}
    )
    captions, references = both.drop(columns="refs"), both.drop(columns="caption")
    assert load_references_by_caption(captions.drop(columns="url"), references) == EXPECTED
    assert load_references_by_caption(captions, references.drop(columns="url")) == EXPECTED
    assert load_references_by_caption(captions, references.assign(id=[9, 5])) == EXPECTED
    with pytest.raises(InputError, match="references for none"):
        load_references_by_caption(captions, references.assign(url=["v.jpg", "w.jpg"]))


def test_read_study_human_model_requires_majority_of_references():
    rows = pd.DataFrame({"image": range(4), "refs": list("wxyz"), "rating": 1})
    lucky = rows.assign(model="lucky", caption=list("wabc"))
    copied = rows.assign(model="gold", caption=["W.", "X.", "Y.", "other"])
    captions = read_study(pd.concat([lucky, copied])).captions
    assert set(captions["model"][captions["by_human"]]) == {"gold"}
