"""The paper with CapArena's archive. The archive here is simulated, on its printed counts."""

import json

import numpy as np
import pytest
import yaml

from capaudit.studies.published import read_human_order, read_published_table
from capaudit.studies.registry import load_study

FIRST, SECOND = "Caption 1 is better", "Caption 2 is better"
# How often each rater copies the vote. Otherwise it prefers the weaker model.
COPY_RATES = {
    "gpt_ref": 0.9,
    "gpt": 0.9,
    "qwen25vl72b": 0.8,
    "meteor": 0.7,
    "length": 0.7,
    "bleu4": 0.63,
    "cider": 0.1,
    "clipscore": 0.1,
}


def write_archive(directory):
    random = np.random.default_rng(0)
    get_rank = read_human_order().index
    votes = [
        {
            "img": f"{number % 500}.jpg",
            "source1": a,
            "source2": b,
            "caption1": f"a picture by {a} {number}",
            "caption2": f"a picture by {b} {number}",
            "ref": f"picture {number % 500}",
            "winner": {"a": a, "b": b, "tie": "equal"}[winner],
            "cluster": f"level {4 - min(3, abs(get_rank(a) - get_rank(b)) // 2)}",
        }
        for number, (a, b, winner) in enumerate(
            load_study("caparena-published").battles[["model_a", "model_b", "winner"]].to_numpy()
        )
    ]
    directory.mkdir(parents=True)
    (directory / "caparena_annots_eval.json").write_text(json.dumps(votes))

    def draw_verdict(vote, copy_rate):
        weaker = max(vote["source1"], vote["source2"], key=get_rank)
        chosen = vote["winner"] if random.random() < copy_rate else weaker
        return {vote["source1"]: FIRST, vote["source2"]: SECOND, "equal": "Tie"}[chosen]

    for name, copy_rate in COPY_RATES.items():
        judged = [vote | {"judge": draw_verdict(vote, copy_rate)} for vote in votes]
        (directory / f"caparena_annots_eval_{name}.json").write_text(json.dumps(judged))


@pytest.mark.slow
def test_write_paper_with_archive_adds_section_and_checks_claims(project, save_analyses):
    params = yaml.safe_load((project.root / "params.yaml").read_text())
    params |= {"rounds": 100, "metrics": ["rouge-l"]}
    (project.root / "params.yaml").write_text(yaml.safe_dump(params))
    write_archive(project.root / "data/raw/caparena")
    save_analyses(
        "caparena", "scores", "ranking", "agreement", "model_agreement", "bias", "summary"
    )

    status = {id: record["status"] for id, record in project.build().items()}
    assert "not checked" not in {status[id] for id in status if id.startswith("c")}
    for id in ("c04-cider", "c05-by-caption", "c06-judge-agrees", "c06-judge-best"):
        assert status[id] == "supported"
    assert status["c07-reference-helps"] == "inconclusive"
    # This judge agrees with people more often than people are quoted to.
    assert status["c08-below-people"] == "contradicted"
    contents = json.loads((project.root / "paper/generated/contents.json").read_bytes())
    table = contents["inline_tables"]["general/table_2"]
    printed_index = table["header"].index("Spearman, printed")
    printed = {row[0]["text"]: row[printed_index]["text"] for row in table["rows"]}
    expected = (
        read_published_table("table2_metrics").set_index("metric").at["Qwen2.5-VL", "spearman"]
    )
    assert printed["Qwen2.5-VL-72B (imported)"] == f"{expected:.3f}"

    body_pages = project.read_body_pages()
    assert len(body_pages) <= 8
    method, _, section = " ".join(body_pages).partition("CapArena’s own votes")
    for setting in ("fitted in sample", "online Elo", "resamples of single battles"):
        assert setting in section
        assert setting not in method
    assert "cross-fitted" in method
    assert "CapArena: Bias against the golden" in project.read_text()
