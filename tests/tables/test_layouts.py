import pandas as pd
import pytest

from capaudit.errors import InputError
from capaudit.tables.build import read_study
from capaudit.tables.raters import add_verdicts
from capaudit.tables.read import read_battles, read_references, read_verdicts
from support.input_tables import (
    EXPECTED,
    ITEMS,
    REFERENCE_LISTS,
    TEXTS,
    format_json_lines,
    load_references_by_caption,
)


def test_read_study_caparena_keeps_references_and_tiers(write_file):
    battle = {"img": "x.jpg", "source1": "p", "source2": "human", "caption1": "c", "caption2": "r"}
    votes = ["human", "equal", "bad", "skip"]
    study = read_study(
        write_file([{**battle, "ref": "r", "cluster": "level 2", "winner": vote} for vote in votes])
    )
    assert study.battles["winner"].tolist() == ["b", "tie", "both_bad", "skip"]
    assert set(study.battles["tier"]) == {"level 2"}
    assert study.references.to_numpy().tolist() == [["x.jpg", "r"]]


def test_add_verdicts_caparena_matches_published_agreement(mirror):
    path = mirror / "caparena-layout" / "caparena_annots_eval_refclip.json"
    study = add_verdicts(read_study(path), path)
    both = study.battles.merge(study.verdicts, on="battle", suffixes=("", "_judge"))
    votes = both["winner"].replace({"skip": "tie", "both_bad": "tie"})
    assert (len(both), round((votes == both["winner_judge"]).mean(), 3)) == (739, 0.539)


def test_read_battles_llmfao_reads_all_rows(mirror):
    frame = read_battles(mirror / "llmfao" / "crowd-comparisons.csv").frame
    assert (len(frame), len({*frame["model_a"], *frame["model_b"]})) == (8931, 59)


@pytest.mark.parametrize("layout", ["old", "new", "bare"])
def test_load_captions_lmms_eval_log_joins_references(write_file, layout):
    logs = []
    for n, (text, refs) in ITEMS:
        result = {"answer": refs, "pred": text, "image_id": 40 + n, "id": 900 + n}
        log = {"doc_id": n, "target": str(refs), "resps": [[text]], "filtered_resps": [text]}
        if layout != "bare":
            log |= {"coco_Bleu_4": result, "coco_CIDEr": result}
        if layout == "old":
            name = f"COCO_val2014_{40 + n:012}.jpg"
            doc = {"question_id": name, "question": "Describe.", "answer": refs, "file_name": name}
            log |= {"doc": doc, "target": "answer"}
        logs.append(log)
    old = {
        "args": {"model": "m"},
        "model_configs": {"metric_list": [{"metric": "x"}]},
        "logs": logs,
    }
    assert (
        load_references_by_caption(
            write_file(old) if layout == "old" else write_file(format_json_lines(logs), "log.jsonl")
        )
        == EXPECTED
    )


def test_load_captions_vlmevalkit_workbook_joins_references(tmp_path):
    rows = {
        "index": [0, 1],
        "answer": map(str, REFERENCE_LISTS),
        "question": "Describe.",
        "prediction": TEXTS,
    }
    pd.DataFrame(rows).to_excel(tmp_path / "m_COCO_VAL.xlsx", index=False)
    assert load_references_by_caption(tmp_path / "m_COCO_VAL.xlsx") == EXPECTED


def test_read_mt_bench_combines_both_orders(write_file):
    keys = [{"question_id": q, "turn": turn} for q in (81, 82) for turn in (1, 2)]
    labels = ["model_a", "model_b", "tie", "tie (inconsistent)"]
    votes = [
        key | {"model_a": "p", "model_b": "q", "winner": label, "judge": "expert_1"}
        for key, label in zip(keys, labels, strict=True)
    ]
    judgments = [("model_1",) * 2, ("model_2",) * 2, ("model_1", "model_2"), ("error", "model_1")]
    verdicts = [
        key
        | {"model_1": "p", "model_2": "q", "g1_winner": g1, "g2_winner": g2, "judge": ["j", "v2"]}
        for key, (g1, g2) in zip(keys, judgments, strict=True)
    ]
    study = add_verdicts(
        read_study(write_file(votes)), write_file(format_json_lines(verdicts), "pair.jsonl")
    )
    assert (study.unit, study.battles["unit"].nunique()) == ("question", 2)
    assert study.battles["winner"].tolist() == ["a", "b", "tie", "tie"]
    assert study.verdicts.to_numpy().tolist() == [[0, "j", "a"], [1, "j", "b"], [2, "j", "tie"]]


def test_read_battles_chatbot_arena_gives_outcomes(write_file):
    record = {"model_a": "p", "model_b": "q", "winner": "model_b", "judge": "u1", "turns": [{}]}
    assert read_battles(write_file([record])).frame.loc[0, ["winner", "annotator"]].tolist() == [
        "b",
        "u1",
    ]
    header = "model_a,model_b,winner_model_a,winner_model_b,winner_tie\n"
    table = read_battles(write_file(header + "p,q,1,0,0\np,q,0,1,0\np,q,0,0,1\n"))
    assert table.frame["winner"].tolist() == ["a", "b", "tie"]
    with pytest.raises(InputError, match="row 2: exactly one"):
        read_battles(write_file(header + "p,q,0,0,0\n"))


def test_read_verdicts_caparena_uses_judge_field(write_file):
    battle = {"img": "x.jpg", "source1": "p", "source2": "q", "winner": "p"}
    judgments = ["Caption 2 is better.", "Caption 1 is better", "Tie.", "1 could not say", None]
    path = write_file([*({**battle, "judge": text} for text in judgments), battle])
    verdicts = read_verdicts(path).frame
    assert verdicts["winner"].fillna("").tolist() == ["b", "a", "tie", "", "", ""]
    assert verdicts["rater"].isna().all()
    votes = read_battles(path).frame
    assert set(votes["winner"]) == {"a"}
    assert votes["annotator"].isna().all()
    with pytest.raises(InputError, match="no judge field"):
        read_verdicts(write_file([battle]))


def test_read_battles_winner_and_loser_keep_their_captions(write_file):
    content = "winner,loser,winner_caption,loser_caption,tie\nq,p,good,bad,0\np,q,x,y,1\n"
    frame = read_battles(write_file(content)).frame
    actual = frame[["model_a", "caption_a", "winner"]].to_numpy().tolist()
    assert actual == [["p", "bad", "b"], ["p", "x", "tie"]]


def test_read_references_timed_lists_are_joined(write_file):
    video = {"segments": [[0, 5], [5, 9]], "captions": ["a b", "c d"]}
    assert read_references(write_file({"v1": video})).frame["reference"].tolist() == ["a b c d"]


def test_read_battles_winner_and_loser_result_marks_tie(write_file):
    table = read_battles(write_file("winner,loser,result\nq,p,win\nq,p,draw\n"))
    assert table.frame["winner"].tolist() == ["b", "tie"]


def test_read_battles_chosen_and_rejected_objects_give_sides(write_file):
    record = {"chosen": {"model": "q", "text": "good"}, "rejected": {"model": "p", "text": "bad"}}
    frame = read_battles(write_file([record])).frame
    assert frame.loc[0, ["model_b", "caption_b", "winner"]].tolist() == ["q", "good", "b"]
