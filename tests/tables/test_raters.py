import pandas as pd
import pytest

from capaudit.errors import InputError
from capaudit.tables.build import build_template, read_study
from capaudit.tables.raters import add_scores, add_verdicts
from capaudit.tables.write import WRITERS, write_table

BATTLES = pd.DataFrame(
    {
        "image": ["1", "2", "007"],
        "model_a": ["p", "=q", "p"],
        "model_b": ["=q", "p", "=q"],
        "caption_a": ["a dog", "- a cat", "NA"],
        "caption_b": ["two\r\nlines", "café", ""],
        "winner": "a",
    }
)
REFERENCES = pd.DataFrame({"image": ["1", "1", "2", "007"], "reference": ["r", "s", "t", "5"]})


@pytest.fixture(scope="module")
def study():
    return read_study(BATTLES, references=REFERENCES)


def get_scores(study):
    joined = study.scores.merge(study.captions, on="caption_id")
    return joined.set_index(["image", "model"])["score"].to_dict()


def get_verdicts(study):
    return study.verdicts.set_index(["rater", "battle"])["winner"].to_dict()


@pytest.mark.parametrize("suffix", WRITERS)
def test_add_scores_filled_template_joins(study, tmp_path, suffix):
    blank = build_template(study)
    assert list(blank) == ["image", "model", "caption", "reference_1", "reference_2"]
    assert blank.iloc[0].tolist() == ["1", "p", "a dog", "r", "s"]
    write_table(blank.assign(mine=range(6)).iloc[::-1], tmp_path / f"t{suffix}")
    scored = add_scores(study, tmp_path / f"t{suffix}")
    assert scored.scores.to_numpy().tolist() == [[number, "mine", number] for number in range(6)]
    assert (scored.notes, scored.labels, scored.dropped) == ((), {}, {})


def test_add_scores_resaved_template_joins(study, tmp_path):
    write_table(build_template(study), tmp_path / "t.csv")
    loaded = pd.read_csv(tmp_path / "t.csv", dtype=str, keep_default_na=False)
    loaded["caption"] = loaded["caption"].str.replace("\r\n", " ").str.normalize("NFD")
    assert len(add_scores(study, loaded.assign(mine=1)).scores) == 6


@pytest.mark.parametrize("keys", [["image", "model"], ["caption"], ["image", "caption"]])
def test_add_scores_any_unique_keys_join(study, keys):
    scored = add_scores(study, study.captions[keys].assign(mine=range(6)))
    assert scored.scores["score"].tolist() == list(range(6))


def test_add_scores_battles_without_texts_join(write_file):
    bare = read_study(BATTLES.drop(columns=["caption_a", "caption_b"]))
    scored = add_scores(bare, write_file([{"image_id": 1, "model": "P", "caption": "x", "m": 3}]))
    assert get_scores(scored) == {("1", "p"): 3}


def test_add_scores_unmatched_rows_are_counted(study, write_file):
    rows = "1,p,1\n1,p,1\n1,=q,NaN\n2,p,inf\n2,=q,3\n2,=q,4\n007,p,0\n7,=q,9\n"
    scored = add_scores(study, write_file("image,model,m\n" + rows))
    assert get_scores(scored) == {("1", "p"): 1, ("007", "p"): 0}
    assert [note.removeprefix("table.csv: ") for note in scored.notes] == [
        "rows that match no caption: 1 (row 9).",
        "rows with a duplicate key: 2 (row 3, 7).",
        "captions with a missing row: 1 of 6, such as ('007', '=q').",
        "rows where 'm' is left out because it is empty, NaN or infinite: 2 (row 4, 5).",
        "rows where 'm' is left out because duplicates disagree: 2 (row 6, 7).",
    ]


def test_add_scores_ambiguous_keys_raise(study, write_file):
    with pytest.raises(InputError, match=r"row 2: several captions .* Add model or caption"):
        add_scores(study, write_file("image,m\n1,1\n"))
    rated = read_study(
        write_file("image,model,caption,rating\n1,p,x,1\n1,p,y,1\n1,q,y,1\n2,p,x,1\n")
    )
    for content in ("image,model,m\n1,p,1\n", "caption,m\nx,1\n"):
        with pytest.raises(InputError, match="several captions"):
            add_scores(rated, write_file(content))
    assert len(add_scores(rated, write_file("image,caption,m\n1,y,1\n")).scores) == 2


def test_get_scores_another_study_are_refused(study, write_file):
    with pytest.raises(InputError, match=r"No row of .*\('9', 'p'\).*\('1', 'p'\)"):
        add_scores(study, write_file("image,model,m\n9,p,1\n"))


def test_add_scores_lower_is_better_negates(study, write_file):
    first = write_file("image,model,gain\n1,p,2\n", "a.csv")
    second = write_file("image,model,loss\n1,p,3\n", "b.csv")
    scored = add_scores(study, first, second, lower_is_better=["loss"])
    assert scored.scores.set_index("rater")["score"].to_dict() == {"gain": 2, "loss": -3}
    assert study.scores.empty
    with pytest.raises(InputError, match="'los'"):
        add_scores(study, second, lower_is_better=["los"])


def test_add_scores_duplicate_rater_name_raises(study, write_file):
    scores = write_file("image,model,m\n1,p,2\n")
    with pytest.raises(InputError, match="already is a rater named 'm'"):
        add_scores(study, scores, scores)
    with pytest.raises(InputError, match="already is a rater named 'm'"):
        add_verdicts(add_scores(study, scores), BATTLES, name="m")


def test_add_verdicts_either_order_matches(study, write_file):
    rows = "2,p,=q,a,ok\n1,p,=q,a,ok\n007,p,=q,,refusal\n9,p,=q,a,ok\n"
    judged = add_verdicts(
        study, write_file("image,model_a,model_b,winner,status\n" + rows, "vlm.csv")
    )
    assert get_verdicts(judged) == {("vlm", 0): "a", ("vlm", 1): "b"}
    assert judged.notes == (
        "vlm.csv: rows that match no battle: 1 (row 5).",
        "vlm.csv: rows without a verdict: 1 (row 4).",
        "vlm.csv: 'vlm' has no verdict on 1 of 3 battles.",
    )


def test_add_verdicts_inconsistent_orders_tie(study, write_file):
    rows = "1,p,=q,a\n1,=q,p,a\n2,p,=q,a\n2,=q,p,b\n"
    judged = add_verdicts(study, write_file("image,model_a,model_b,winner\n" + rows), name="j")
    assert get_verdicts(judged) == {("j", 0): "tie", ("j", 1): "b"}


@pytest.mark.parametrize("column", ["rater", "judge"])
def test_add_verdicts_two_judges_stay_separate(study, column):
    both = pd.concat([BATTLES.head(1)] * 2).assign(winner=["a", "b"], **{column: ["j", "k"]})
    assert get_verdicts(add_verdicts(study, both)) == {("j", 0): "a", ("k", 0): "b"}
    with pytest.raises(InputError, match="cannot share a name"):
        add_verdicts(study, both, name="one")


def test_add_verdicts_ambiguous_battle_raises():
    twice = pd.concat([BATTLES.head(1)] * 2).assign(caption_a=["x", "y"], winner=["a", "b"])
    study = read_study(twice)
    assert list(get_verdicts(add_verdicts(study, twice)).values()) == ["a", "b"]
    with pytest.raises(InputError, match="could be on different captions"):
        add_verdicts(study, twice.drop(columns=["caption_a", "caption_b"]))
    with pytest.raises(InputError, match="which battle"):
        add_verdicts(study, twice[["model_a", "model_b", "winner"]])


def test_add_scores_ambiguous_name_is_skipped_only_if_rating():
    rows = pd.DataFrame({"image": [1, 2], "caption": ["a", "b"], "score": [1, 5], "mine": [2, 3]})
    study = read_study(rows)
    assert set(add_scores(study, rows).scores["rater"]) == {"mine"}
    assert set(add_scores(study, rows.assign(score=[0, 1])).scores["rater"]) == {"mine", "score"}


RATED = pd.DataFrame({"image": range(12), "caption": "a dog", "mine": [3, 1, 2] * 4})
RATINGS = pd.concat([RATED.assign(rating=RATED["image"] % period) for period in (2, 4, 5)])
MEAN_RATINGS = RATINGS.groupby("image")["rating"].mean()


@pytest.mark.parametrize("name", ["quality", "label", "q7"])
@pytest.mark.parametrize(
    "values",
    [RATINGS["rating"], MEAN_RATINGS, MEAN_RATINGS.round(2), 100 - 20 * MEAN_RATINGS],
    ids=["rows", "means", "rounded", "rescaled"],
)
def test_add_scores_rating_copy_in_votes_file_is_skipped(name, values):
    rows = RATINGS.assign(**{name: values})
    scored = add_scores(read_study(rows), rows)
    assert set(scored.scores["rater"]) == {"mine"}
    assert any(f"'{name}' (the human rating)" in note for note in scored.notes)


def test_add_scores_copy_of_one_aspect_is_skipped():
    other = RATINGS.assign(aspect="fluency", rating=RATINGS["image"] % 7)
    study = read_study(pd.concat([RATINGS.assign(aspect="recall"), other]))
    assert set(add_scores(study, RATED.assign(quality=MEAN_RATINGS)).scores["rater"]) == {"mine"}


def test_add_scores_perfect_metric_in_separate_file_is_kept():
    scores = RATED.assign(oracle=MEAN_RATINGS, label=MEAN_RATINGS, quality=RATED["image"])
    scored = add_scores(read_study(RATINGS), scores)
    assert set(scored.scores["rater"]) == {"mine", "oracle", "quality"}
    assert any("'oracle' matches every human rating" in note for note in scored.notes)
