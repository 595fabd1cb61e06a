"""What the report says, read against its tables."""

import json
import re
import shutil
import subprocess
from html import unescape

import numpy as np
import pandas as pd
import pytest

import capaudit
from capaudit.analyses import agreement, bias, model_agreement, ranking, ratings, summary
from capaudit.analyses.analysis import list_analyses
from capaudit.errors import NotTestedError
from capaudit.evaluation.protocol import Protocol
from capaudit.report.formatted_table import Cell, FormattedTable
from capaudit.studies.published import read_human_order
from capaudit.studies.registry import load_study

QUICK = Protocol(rounds=100)


def simulate_study(seed, models=9, images=60, names=None):
    """Battles, ratings and scores. `sharp` is the best metric, and lacks the first model."""
    random = np.random.default_rng(seed)
    names = names or [f"m{number}" for number in range(models)]
    captions = pd.MultiIndex.from_product([map("i{}".format, range(images)), names])
    captions = captions.to_frame(index=False, name=["image", "model"])
    quality = np.tile(np.linspace(1, -1, len(names)), images) + random.normal(size=len(captions))
    captions = captions.assign(caption=captions["model"] + " on " + captions["image"], q=quality)
    pairs = captions.merge(captions, on="image", suffixes=("_a", "_b")).query("model_a < model_b")
    gap = pairs.pop("q_a") - pairs.pop("q_b")
    battles = pairs.assign(winner=np.select([gap > 0.3, gap < -0.3], ["a", "b"], "tie"))
    noise = {"vague": 3, "fair": 1, "twin": 1, "sharp": 0.2}
    scores = captions[["image", "model"]].assign(
        **{name: quality + random.normal(0, size, len(quality)) for name, size in noise.items()}
    )
    scores.loc[scores["model"] == names[0], "sharp"] = np.nan
    return battles, captions.rename(columns={"q": "rating"}), scores


def run_audit(votes, scores):
    return capaudit.audit(votes, scores=scores, metrics="none", protocol=QUICK)


def get_best_row(result, name, column=1, pick=max):
    """The name and the number of the best row, as the table prints them."""
    rows = [
        row for row in result.table(name).rows if row[0].text not in ("Chance baseline", "People")
    ]
    best = pick(rows, key=lambda row: float(row[column].text.replace("−", "-").replace(",", "")))
    assert best is rows[0]
    return best[0].text, best[column].text


@pytest.mark.parametrize("seed", range(3))
def test_findings_name_best_table_row(seed):
    battles, rated, scores = simulate_study(seed)
    audit = run_audit(battles, scores)
    result = agreement.analyse(audit)
    sentences = re.findall(
        r"(\w+) agrees with the human votes most often\D+([\d.]+)%", result.finding
    )
    assert sentences == [get_best_row(result, "agreement")]
    assert sentences[0][0] == "sharp"

    scores = scores.drop(columns="sharp")
    audit = run_audit(battles, scores)
    result = model_agreement.analyse(audit)
    sentences = re.findall(r"(\w+) matches the human ranking best \D+(\d\.\d+)", result.finding)
    assert sentences == [get_best_row(result, "model_agreement")]

    result = bias.analyse(audit)
    sentences = re.findall(r"(\w+) has the smallest mean absolute bias \(([\d.]+)", result.finding)
    assert sentences == [get_best_row(result, "mean_abs_bias", pick=min)]

    result = ranking.analyse(audit)
    assert f"Humans rank {get_best_row(result, 'leaderboard')[0]} first" in result.finding

    result = ratings.analyse(run_audit(rated, scores))
    sentences = re.findall(
        r"(\w+) matches the human ratings best \(tau-c ×100: ([\d.]+)", result.finding
    )
    assert sentences == [get_best_row(result, "ratings")]


def test_lead_and_bold_follow_tests():
    battles, _, scores = simulate_study(0)
    cases = (
        (scores, "significantly ahead of all others", ["sharp"]),
        (scores.drop(columns="sharp"), "its lead over (fair|twin) is not significant", []),
    )
    for table, pattern, bold in cases:
        result = agreement.analyse(run_audit(battles, table))
        assert re.search(pattern, result.finding)
        assert [row[0].text for row in result.table("agreement").rows if row[1].strong] == bold


def test_model_agreement_five_models_names_no_best():
    battles, _, scores = simulate_study(0, models=5)
    result = model_agreement.analyse(run_audit(battles, scores))
    assert "not tested: a test needs 8 models, not 5" in result.finding
    assert not any(
        cell.strong or cell.mark for row in result.table("model_agreement").rows for cell in row[1:]
    )


def test_readme_example_favouritism_not_tested(examples):
    audit = capaudit.audit("battles.csv", references="references.csv", scores="scores.csv")
    assert re.search(r"Favouritism was not tested: .*20 images", audit.finding)
    assert "Favouritism is not significant" not in audit.finding
    assert "mine ranks 1st of 10" in audit.finding
    assert "favouritism_not_tested" in audit.to_json()["metrics"]["mine"]
    rows = summary.analyse(audit).table("headline").rows
    assert [row[0].text for row in rows if row[0].strong] == ["mine"]
    with pytest.raises(NotTestedError, match="no ratings"):
        ratings.analyse(audit)


@pytest.mark.slow
def test_seen_metric_always_has_dagger(examples):
    from capaudit.metrics.base import Metric, Scores
    from capaudit.tables.build import read_study

    study = read_study("battles.csv", references="references.csv")

    def count_characters(batch):
        return Scores(np.array([float(len(caption)) for caption in batch.captions]))

    metric = Metric("tuned", "Tuned", count_characters, seen=(study.name,))
    audit = capaudit.audit(study, metrics=[metric, "length"], protocol=QUICK)
    page = unescape(audit.save("report").read_text("utf-8"))
    assert "Tuned†" in page
    assert not re.search("Tuned(?!†)", page)
    assert "† may have been trained" in audit.finding


def extract_text(page):
    return unescape(re.sub(r"<style>.*?</style>|<code>.*?</code>|<[^>]+>", " ", page, flags=re.S))


def check_page(path):
    page = path.read_text("utf-8")
    assert (
        re.findall(r"\{[{%#]|[}%#]\}|\bnan\b|\bundefined\b|\bNone\b(?! is)", extract_text(page))
        == []
    )
    links = re.findall(r'<a href="([^#"]+)"', page)
    assert all((path.parent / link).is_file() for link in links)
    return extract_text(page)


def test_ratings_report_lists_skipped_analyses(examples):
    audit = capaudit.audit("ratings.csv", references="references.csv", protocol=QUICK)
    text = " ".join(check_page(audit.save("report")).split())
    assert "Whom does each metric favour? Not tested: there are no votes" in text
    assert all(analysis.question in text for analysis in list_analyses()[1:])


@pytest.mark.slow
def test_report_builds_for_caparena_layout(tmp_path):
    random, order = np.random.default_rng(0), read_human_order()
    battles = load_study("caparena-published").battles[["model_a", "model_b", "winner"]]
    votes = [
        {
            "img": f"{number % 500}.jpg",
            "source1": a,
            "source2": b,
            "caption1": f"a picture {'of things ' * order.index(a)}{number}",
            "caption2": f"a picture {'of things ' * order.index(b)}{number}",
            "ref": f"picture {number % 500}",
            "winner": {"a": a, "b": b, "tie": "equal"}[winner],
            "cluster": f"level {1 + number % 4}",
        }
        for number, (a, b, winner) in enumerate(battles.to_numpy())
    ]
    judged = [vote | {"judge": f"Caption {random.integers(1, 3)} is better"} for vote in votes]
    (tmp_path / "caparena").mkdir()
    for name, rows in (("", votes), ("_gpt", judged)):
        (tmp_path / f"caparena/caparena_annots_eval{name}.json").write_text(json.dumps(rows))
    study = load_study("caparena", tmp_path)
    audit = capaudit.audit(study, metrics="length,bleu1", protocol="caparena")
    text = check_page(audit.save(tmp_path / "report"))
    assert all(words in text for words in ("over 14 models", "level 4", "chose"))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_with_special_characters(tmp_path):
    names = ["Ours (α=0.5)", "通义千问", "Qwen—Łódź “x” é 😀", "a_b & 50% $x$ #1"]
    table = FormattedTable("Names", "", ("Model",), tuple((Cell(name),) for name in names))
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{table.latex()}\\end{{document}}", "utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True)
    printed = subprocess.check_output(["pdftotext", "paper.pdf", "-"], cwd=tmp_path, text=True)
    assert "Ours (α=0.5)" in printed
    assert "TongYiQianWen" in printed
