import pandas as pd
import pytest

from capaudit.errors import InputError
from capaudit.tables.build import read_study
from capaudit.tables.read import read_ratings, read_scores


def test_read_scores_date_column_is_skipped(write_file):
    assert "run" not in read_scores(write_file("image,m,run\n1,2,2025-01-02\n")).frame


@pytest.mark.parametrize(
    "name", ["avg_human", "HumanScore", "rating", "annotator_2", "epoch", "sample_id", "beams"]
)
def test_read_scores_other_role_is_skipped(name):
    values = [5, 5] if name == "beams" else [1, 2]
    table = read_scores(pd.DataFrame({"image": [1, 2], "mine": [0.1, 0.2], name: values}))
    assert name not in table.frame
    assert repr(name) in table.notes[0]


@pytest.mark.parametrize("name", ["gt_score", "crowd_mean", "latency_ms", "top_p", "cocoid"])
def test_read_scores_rating_or_metadata_is_skipped(name):
    table = read_scores(pd.DataFrame({"image": [1, 2], "mine": [0.1, 0.2], name: [1, 2]}))
    assert name not in table.frame
    assert repr(name) in table.notes[0]


def test_read_ratings_comma_in_plural_column_raises(write_file):
    with pytest.raises(InputError, match="row 2: '1,2' in 'ratings' may be a list"):
        read_ratings(write_file('image,caption,ratings\n1,a,"1,2"\n'))


def test_read_study_no_break_space_variant_is_same_caption():
    captions = ["a\xa0dog", "a dog", "a\xa0cat"]
    study = read_study(pd.DataFrame({"image": 1, "caption": captions, "rating": 1}))
    assert study.captions["caption"].tolist() == ["a dog", "a\xa0cat"]
