import pandas as pd
import pytest

from capaudit.errors import InputError
from capaudit.tables.build import read_study
from capaudit.tables.read import read_battles, read_captions, read_references, read_scores
from capaudit.tables.table import ReadOptions
from support.input_tables import (
    EXPECTED,
    REFERENCE_LISTS,
    TEXTS,
    get_image_pairs,
    load_references_by_caption,
)


def test_load_captions_several_mapped_columns_are_references(write_file):
    path = write_file(
        "image,x,y,mine\n0,one dog,a puppy,a dog runs\n1,one cat,a kitten,a cat sits\n"
    )
    assert (
        load_references_by_caption(path, columns={"reference": ["x", "y"], "caption": "mine"})
        == EXPECTED
    )


@pytest.mark.parametrize("content", ["x.jpg,A dog.\ny.jpg,A cat.\n", "1,a dog\n2,a cat\n"])
def test_read_captions_missing_header_raises(write_file, content):
    with pytest.raises(InputError, match="no header row"):
        read_captions(write_file(content))
    with pytest.raises(InputError, match="no header row"):
        read_study(write_file("oak,elm,a\noak,ash,left\n"))


def test_read_captions_constant_column_is_not_guessed(write_file):
    rows = "image,description,Answer.summary\n1,Describe it,a dog\n2,Describe it,a cat\n"
    with pytest.raises(InputError, match="no column for caption"):
        read_captions(write_file(rows))
    table = read_captions(write_file(rows.replace("summary", "caption")))
    assert table.frame["caption"].tolist() == ["a dog", "a cat"]
    assert "'Answer.caption' as caption" in table.notes[0]


def test_resolve_columns_row_number_is_not_image(write_file):
    assert read_scores(write_file("id,caption,m\n1,a,0.5\n2,b,0.7\n")).frame["image"].isna().all()
    assert read_study(write_file("id,model_a,model_b,winner\n1,p,q,a\n2,p,q,b\n")).unit == "row"


def test_resolve_columns_reference_mapping_leaves_caption_column():
    captions = pd.DataFrame({"image": [0, 1], "caption": TEXTS})
    assert (
        load_references_by_caption(
            captions, captions.assign(caption=REFERENCE_LISTS), {"reference": "caption"}
        )
        == EXPECTED
    )


@pytest.mark.parametrize("name", ["pred", "generated_caption", "Prediction"])
def test_resolve_columns_caption_beside_prediction_is_reference(name):
    rows = pd.DataFrame({"image": ["x", "y"], "caption": ["one dog", "one cat"], name: TEXTS})
    assert load_references_by_caption(rows) == {TEXTS[0]: ["one dog"], TEXTS[1]: ["one cat"]}
    assert (
        load_references_by_caption(
            rows, pd.DataFrame({"image": ["x", "y"], "references": REFERENCE_LISTS})
        )
        == EXPECTED
    )


def test_resolve_columns_response_precedes_text():
    rows = pd.DataFrame({"image": ["x", "y"], "text": ["Describe it.", "What is shown?"]})
    assert list(read_captions(rows.assign(response=TEXTS)).frame["caption"]) == TEXTS
    with pytest.raises(InputError, match="'text', 'answer'"):
        read_captions(rows.assign(answer=TEXTS))


def test_resolve_columns_pandas_duplicate_names_are_references():
    references = pd.DataFrame(REFERENCE_LISTS, columns=["reference", "reference.1"]).assign(
        image=["x", "y"]
    )
    captions = pd.DataFrame({"image": ["x", "y"], "caption": TEXTS})
    assert load_references_by_caption(captions, references) == EXPECTED


def test_resolve_columns_two_rating_candidates_raise(write_file):
    with pytest.raises(InputError, match="'score', 'human'"):
        read_study(write_file("image,caption,score,human\nx,a dog,0.3,4\ny,a cat,0.5,1\n"))


def test_read_study_human_label_precedes_verdict(write_file):
    header = "image,model_a,model_b,verdict,human_label,ground_truth"
    study = read_study(write_file(f"{header}\nx,p,q,a,b,b\ny,p,q,b,tie,tie\n"))
    assert list(study.battles["winner"]) == ["b", "tie"]
    assert study.references.empty


def test_resolve_columns_mapping_takes_precedence(write_file):
    path = write_file("pic,caption,Mine\n1,theirs,ours\n")
    assert get_image_pairs(
        read_captions(path, ReadOptions({"image": "pic", "caption": "mine"})), "caption"
    ) == [("1", "ours")]
    with pytest.raises(InputError, match=r"no column for image.*'pic', 'caption', 'Mine'"):
        read_captions(path)
    with pytest.raises(InputError, match="no column for 'mien'"):
        read_captions(path, ReadOptions({"image": "pic", "caption": "mien"}))
    with pytest.raises(InputError, match="Cannot map 'picture'"):
        read_captions(path, ReadOptions({"picture": "pic"}))


def test_resolve_columns_two_candidates_raise(write_file):
    path = write_file("image,hyp,prediction\n1,a,b\n")
    with pytest.raises(InputError, match="caption could be any of the columns 'hyp', 'prediction'"):
        read_captions(path)
    assert read_captions(path, ReadOptions({"caption": "prediction"})).frame["caption"][0] == "b"


def test_resolve_columns_suggestion_is_not_winner(write_file):
    answers = {"prediction": {"winner": "b"}, "annotation": {"label": "a"}}
    table = read_battles(write_file([{"model_a": "p", "model_b": "q", **answers}]))
    assert table.frame["winner"].tolist() == ["a"]


def test_resolve_columns_corrected_caption_precedes_caption():
    rows = pd.DataFrame({"image": [1], "caption": "draft", "corrected_caption": "a dog"})
    assert read_references(rows).frame["reference"].tolist() == ["a dog"]
