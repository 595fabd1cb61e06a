import json

import pandas as pd
import pytest

from capaudit.errors import InputError
from capaudit.tables.read import read_battles, read_captions, read_ratings, read_references
from capaudit.tables.table import ReadOptions


def test_read_mturk_rejected_rows_are_counted(write_file):
    table = read_captions(
        write_file(
            "Description,AssignmentStatus,Input.image_url,Answer.text,Approve,Reject\n"
            "Batch 1,Approved,x.jpg,a dog\nBatch 2,Rejected,y.jpg,asdf\n"
            "Batch 2,Submitted,y.jpg,qwer,,spam\nBatch 2,Submitted,y.jpg,a cat,x\n"
        )
    )
    assert table.frame["caption"].tolist() == ["a dog", "a cat"]
    assert table.dropped == {"rejected on MTurk": 2}


def test_read_label_studio_gives_row_per_annotation(write_file):
    def create_annotation(author, value, cancelled=False):
        kind = "pairwise" if "selected" in value else "choices"
        result = [{"from_name": "pw", "type": kind, "value": value}]
        return {"completed_by": author, "was_cancelled": cancelled, "result": result}

    data = {"image": "x.jpg", "model_a": "p", "model_b": "q"}
    for left, right in [
        ({"selected": s} for s in ("left", "right")),
        ({"choices": [s]} for s in "AB"),
    ]:
        votes = [
            create_annotation(1, left),
            create_annotation(2, right),
            create_annotation(3, left, cancelled=True),
        ]
        tasks = [{"id": 1, "data": data, "annotations": votes}, {"data": data, "annotations": []}]
        table = read_battles(write_file(tasks))
        assert table.frame[["annotator", "winner"]].to_numpy().tolist() == [["1", "a"], ["2", "b"]]
        assert table.dropped == {"cancelled in Label Studio": 1, "no winner": 1}
    flat = {**data, "id": 1, "annotator": 1, "annotation_id": 8, "pw": [{"selected": "right"}]}
    as_csv = pd.DataFrame([flat | {"pw": json.dumps(flat["pw"])}]).to_csv(index=False)
    for content in ([flat], as_csv):
        assert read_battles(write_file(content)).frame["winner"].tolist() == ["b"]


def test_read_references_differently_named_annotation_replaces_draft(write_file):
    result = {"from_name": "fixed", "type": "textarea", "value": {"text": ["a dog"]}}
    task = {"data": {"image": "1.jpg", "caption": "draft"}, "annotations": [{"result": [result]}]}
    assert read_references(write_file([task])).frame["reference"].tolist() == ["a dog"]


def test_read_argilla_response_replaces_prefilled_field(write_file):
    record = {
        "fields": {"image": "1.jpg", "caption": "draft"},
        "responses": {"correction": [{"value": "a dog runs", "user_id": "u"}]},
    }
    assert read_references(write_file([record])).frame["reference"].tolist() == ["a dog runs"]


def test_read_argilla_flat_gives_submitted_responses(write_file):
    record = {
        "model_a": "p",
        "model_b": "q",
        "preference.responses": ["a", "b"],
        "preference.responses.users": ["u", "v"],
        "preference.responses.status": ["submitted", "discarded"],
        "preference.suggestion": "b",
    }
    table = read_battles(write_file([record]))
    assert table.frame[["annotator", "winner"]].to_numpy().tolist() == [["u", "a"]]
    assert table.dropped == {"status is discarded": 1}


def test_read_label_studio_prefilled_rating_is_not_read(write_file):
    result = {"from_name": "quality", "type": "number", "value": {"number": 4}}
    data = {"image": "1.jpg", "caption": "a dog", "score": 0.3}
    path = write_file([{"data": data, "completions": [{"result": [result]}]}])
    with pytest.raises(InputError, match=r"no column for rating.*'quality'"):
        read_ratings(path)
    assert read_ratings(path, ReadOptions({"rating": "quality"})).frame["rating"].tolist() == [4]


def test_read_prodigy_keeps_accepted_tasks(write_file):
    tasks = [
        {"image": f"{index}.jpg", "caption": f"dog {index}", "answer": answer, "_task_hash": index}
        for index, answer in enumerate(["accept", "reject", "ignore"])
    ]
    table = read_references(write_file(tasks))
    assert table.frame["reference"].tolist() == ["dog 0"]
    assert table.dropped == {"not accepted in Prodigy": 2}


def test_read_qualtrics_numeric_status_drops_previews(write_file):
    headers = 'Status,model_a,model_b,winner\nType,A,B,Which?\n"{""ImportId"":""status""}",x,y,z\n'
    table = read_battles(write_file(headers + "0,p,q,a\n1,p,q,b\n8,p,q,b\n"))
    assert table.frame["winner"].tolist() == ["a"]
