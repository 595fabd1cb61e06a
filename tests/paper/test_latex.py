"""The LaTeX export of a user's own study."""

import re
import shutil
import subprocess
from contextlib import chdir
from dataclasses import replace

import pandas as pd
import pytest

import capaudit
from capaudit.analyses.analysis import list_analyses
from capaudit.evaluation.protocol import Protocol
from capaudit.paper.build import build_paper
from capaudit.paper.latex import export_latex
from capaudit.pipeline.init import create_project
from capaudit.report.formatted_table import Cell, FormattedTable
from capaudit.report.stored import ResultStore

pytestmark = pytest.mark.slow
TITLE = "Café & 50% #1 研究"


@pytest.fixture(scope="module")
def export_directory(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    create_project(root)
    with chdir(root):
        audit = capaudit.audit(
            "examples/battles.csv",
            references="examples/references.csv",
            scores="examples/scores.csv",
            metrics="length,rouge-l",
            protocol=Protocol(rounds=50),
        )
        audit = replace(audit, study=replace(audit.study, name="my-study", title=TITLE))
        for analysis in list_analyses():
            if analysis.name in ("agreement", "bias", "ranking"):
                analysis(audit).save(f"figures/my-study/{analysis.name}")
        build_paper()
    return root / "build/latex"


def read_macros(directory):
    source = (directory / "numbers.tex").read_text("utf-8")
    return dict(re.findall(r"^\\define\w+\{(.+?)\}\{((?:[^{}]|\{.*?\})*)\}", source, re.MULTILINE))


def test_numbers_hold_user_estimates_only(export_directory):
    macros = read_macros(export_directory)
    assert {key.partition(".")[0] for key in macros} == {"my-study"}
    results = export_directory.parents[1] / "figures/my-study"
    agreement = pd.read_csv(results / "agreement/agreement.csv")
    row = agreement.query("rater == 'mine' and statistic == 'agreement' and tier == 'all'")
    expected = row["value"].item()
    assert macros["my-study.agreement.mine.agreement"] == f"{100 * expected:.1f}"
    bias = pd.read_csv(results / "bias/bias.csv").query("rater == 'mine'").nlargest(1, "value")
    key = f"my-study.bias.mine.{bias['model'].item().lower()}"
    assert macros[key] == f"{100 * bias['value'].item():+.1f}"


def test_tables_have_label_and_study_title(export_directory):
    sources = {path.stem: path.read_text("utf-8") for path in export_directory.glob("tables/*")}
    for stem, source in sources.items():
        assert rf"\label{{tab:{stem}}}" in source
        assert r"\caption{Café \& 50\% \#1" in source
        assert "yours" not in source
    assert r"\begin{table}" in sources["my-study-mean-abs-bias"]


@pytest.mark.parametrize("engine", ["pdflatex", "xelatex"])
def test_main_compiles_from_copy(export_directory, tmp_path, monkeypatch, engine):
    if not shutil.which(engine):
        pytest.skip(f"needs {engine}")
    source = (export_directory / "main.tex").read_text("utf-8")
    (tmp_path / "main.tex").write_text(source.replace("% Type no result.", ""), "utf-8")
    monkeypatch.setenv("TEXINPUTS", f"{export_directory}:")
    command = [engine, "-interaction=nonstopmode", "-halt-on-error", "main"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert process.returncode == 0, process.stdout
    assert r"Overfull \hbox" not in process.stdout


def test_keys_with_equal_slugs_ignore_row_order(tmp_path, monkeypatch):
    monkeypatch.setattr(ResultStore, "read_record", lambda *_: {"metadata": {}})
    rows = ((Cell("gpt-4"), Cell("1")), (Cell("GPT 4"), Cell("2")))
    for ordered_rows in (rows, rows[::-1]):
        table = FormattedTable("Title", "", ("Model", "Rank"), ordered_rows)
        export_latex({"a/ranks": table}, {}, {}, tmp_path)
        expected = {"a.ranks.gpt-4.rank:1": "2", "a.ranks.gpt-4.rank:2": "1"}
        assert read_macros(tmp_path / "build/latex") == expected


def test_wide_table_spans_both_columns():
    row = (Cell("Metric"), *[Cell("50.0", "[40.0, 60.0]")] * 5)
    source = FormattedTable("Wide table", "", ("Name", *"abcde"), (row,)).latex()
    assert r"\begin{table*}" in source
    assert r"\label{tab:wide-table}" in source
