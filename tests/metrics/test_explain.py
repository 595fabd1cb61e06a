import json
import re

import pandas as pd
import pytest
from click.testing import CliRunner

import capaudit
from capaudit.cli import main
from capaudit.errors import InputError
from capaudit.report.result import Result

REFERENCES = pd.DataFrame(
    {
        "image": "park",
        "reference": ["A dog catches a frisbee.", "A dog with a frisbee.", "A dog in a park."],
    }
)
CAPTIONS = pd.DataFrame(
    {
        "image": "park",
        "model": ["<b>wrong</b>", "right", "copy"],
        "caption": [
            "  **A cat** <i>sleeps.",
            "A dog catches a frisbee in a park.",
            "A cat sleeps.",
        ],
    }
)


def explain_texts(captions, references):
    return capaudit.explain(
        pd.DataFrame({"image": "1", "caption": captions}),
        pd.DataFrame({"image": "1", "reference": references}),
    )


def get_summary_objects(explanation):
    return {row[0].text: (row[1].text, row[2].text) for row in explanation.summary().rows}


def test_explain_json_lists_rows_in_order_with_spans(encoder, tmp_path):
    CAPTIONS.to_csv(tmp_path / "captions.csv", index=False)
    REFERENCES.to_csv(tmp_path / "references.csv", index=False)
    files = [str(tmp_path / name) for name in ("captions.csv", "references.csv")]
    rows = json.loads(CliRunner().invoke(main, ["explain", *files, "--json"]).stdout)["captions"]
    assert [row["model"] for row in rows] == CAPTIONS["model"].tolist()
    for row, caption in zip(rows, CAPTIONS["caption"].str.strip(), strict=True):
        assert row["caption"] == caption
        risks = [span["risk"] for span in row["doubtful"]]
        assert risks == sorted(risks, reverse=True)
        assert all(caption[span["start"] : span["end"]] == span["text"] for span in row["doubtful"])
    assert "cat" in rows[0]["doubtful"][0]["text"]
    assert "frisbee" in " ".join(omission["text"] for omission in rows[0]["missed"])
    assert rows[1]["missed"] == []


def test_explain_applies_encoding_and_where(encoder, tmp_path):
    captions = CAPTIONS.assign(caption="A dog in a café.")
    captions.to_csv(tmp_path / "captions.csv", index=False, encoding="cp1252")
    REFERENCES.to_csv(tmp_path / "references.csv", index=False)
    files = [str(tmp_path / name) for name in ("captions.csv", "references.csv")]
    options = ["--json", "--encoding", "cp1252", "--where", "model=right"]
    rows = json.loads(CliRunner().invoke(main, ["explain", *files, *options]).stdout)["captions"]
    assert [(row["model"], row["caption"]) for row in rows] == [("right", "A dog in a café.")]


def test_explain_scores_equal_facts(encoder):
    scores = capaudit.score(CAPTIONS, REFERENCES, metrics="facts")
    explanation = capaudit.explain(CAPTIONS, REFERENCES)
    assert isinstance(explanation, Result)
    assert explanation.captions["facts"].tolist() == scores.table["facts"].tolist()
    assert explanation.signature == scores.signature


def test_explain_second_mention_has_no_mark(encoder):
    explanation = explain_texts(
        ["A cat is lying on a couch. The couch is grey."],
        ["A cat is lying on a grey couch.", "A cat resting on a couch."],
    )
    assert explanation.to_json()["captions"][0]["doubtful"] == []


def test_summary_lists_suspect_and_missed_objects(encoder):
    objects = get_summary_objects(capaudit.explain(CAPTIONS, REFERENCES))
    assert objects["right"] == ("nothing", "nothing")
    assert objects["copy"][0] == "cat (1)"
    assert "dog (1)" in objects["copy"][1]


def test_summary_irregular_plural_shares_entry(encoder):
    captions = pd.DataFrame({"image": ["1", "2"], "caption": "A bus."})
    references = pd.DataFrame(
        {"image": ["1", "2"], "reference": ["A person near a bus.", "People near a bus."]}
    )
    objects = get_summary_objects(capaudit.explain(captions, references))
    assert objects["All captions"][1] == "person (2)"


def test_summary_excludes_verbs_and_affirmed_objects(encoder):
    explanation = explain_texts(
        ["A frisbee chases the dog. The man pours.", "They surf."], REFERENCES["reference"]
    )
    assert get_summary_objects(explanation)["All captions"][0] in ("man (1)", "nothing")
    new_objects = explanation.statements.query("is_new_object")
    assert new_objects["word"].tolist() == ["man"]


def test_summary_repeated_row_counts_once(encoder):
    explanation = capaudit.explain(CAPTIONS.iloc[[2, 1, 2]], REFERENCES)
    first, second, third = explanation.to_json()["captions"]
    assert first == third != second
    assert [row[3].text for row in explanation.summary().rows] == ["1", "1"]


def test_save_marks_spans_and_escapes_text(encoder, tmp_path):
    page = capaudit.explain(CAPTIONS, REFERENCES).save(tmp_path / "out").read_text("utf-8")
    assert "A cat</mark>" in page
    assert "<b>wrong" not in page
    assert "<i>" not in page


def test_save_links_summary_object_to_captions_and_references(encoder, tmp_path):
    page = capaudit.explain(CAPTIONS[1:], REFERENCES).save(tmp_path / "out").read_text("utf-8")
    anchor = re.search(r'href="#([\w-]+)">cat \(1\)', page)[1]
    section = page.partition(f'id="{anchor}"')[2].partition("</section>")[0]
    assert "A cat</mark>" in section
    assert all(reference in section for reference in REFERENCES["reference"])


def test_explain_without_references_raises():
    with pytest.raises(InputError, match="needs references"):
        capaudit.explain(CAPTIONS)
