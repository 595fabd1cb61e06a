import shutil
from dataclasses import replace

import pandas as pd
import pytest

import capaudit
from capaudit.errors import InputError
from capaudit.evaluation.protocol import Protocol
from capaudit.overwrite import write_output_directory
from capaudit.tables.build import read_study

NAMES = ["a_b & 50% $x$ #1", "<script>alert(1)</script>", "=1+1"]


@pytest.fixture(scope="module")
def report(repository, tmp_path_factory):
    """Write the report on simulated votes among models whose names contain markup."""
    battles = pd.read_csv(repository / "examples" / "battles.csv")
    names = dict(zip(battles["model_a"].unique(), NAMES, strict=False))
    battles = battles.replace({"model_a": names, "model_b": names})
    battles["caption_a"] += " <img src='http://127.0.0.1:9/x.png'>"
    study = read_study(battles, references=repository / "examples" / "references.csv")
    audit = capaudit.audit(
        replace(study, simulated=True), metrics="length,rouge-l", protocol=Protocol(rounds=50)
    )
    return audit.save(tmp_path_factory.mktemp("report") / "out").parent


def test_report_figure_has_csv_png_and_pdf(report):
    figures = [path.stem for path in report.glob("*.png")]
    assert {"bias", "agreement", "leaderboard"} <= set(figures)
    assert all((report / f"{name}.{kind}").is_file() for name in figures for kind in ("pdf", "csv"))


def test_report_escapes_names_in_latex_and_csv(report):
    latex = (report / "leaderboard.tex").read_text("utf-8")
    assert r"a\_b \& 50\% \$x\$ \#1" in latex
    assert r"\textless{}script\textgreater{}" in latex
    assert "'=1+1" in set(pd.read_csv(report / "leaderboard.csv")["model"])


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs Poppler")
def test_report_figure_prints_names_and_simulated_mark(report):
    from subprocess import check_output

    text = check_output(["pdftotext", report / "leaderboard.pdf", "-"], text=True)
    assert all(name in text for name in [*NAMES, "Simulated votes"])


def test_report_tables_have_simulated_mark(report):
    assert all("(simulated votes)" in path.read_text("utf-8") for path in report.glob("*.tex"))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.slow
def test_page_copied_alone_needs_no_request_script_or_file(report, tmp_path):
    from playwright.sync_api import sync_playwright

    copied_path = shutil.copy(report / "index.html", tmp_path)
    requests = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.goto(f"file://{copied_path}")
        text = page.locator("main").text_content()
        widths = page.eval_on_selector_all("img", "images => images.map(i => i.naturalWidth)")
        scripts = page.locator("script").count()
        links = page.eval_on_selector_all("a", "links => links.map(a => a.getAttribute('href'))")
        targets = page.eval_on_selector_all("[id]", "nodes => nodes.map(node => '#' + node.id)")
    assert [url for url in requests if not url.startswith("data:")] == [f"file://{copied_path}"]
    assert len(widths) == len(list(report.glob("*.png")))
    assert all(widths)
    assert scripts == 0
    assert links
    assert set(links) <= set(targets)
    assert all(name in text for name in [*NAMES, "Where does each go most wrong?", "<img src="])
    assert "nan" not in text.lower().split()


def write_files(directory, *names, inputs=(), command="audit"):
    with write_output_directory(directory, inputs, command) as temporary_directory:
        for name in names:
            (temporary_directory / name).write_text("report")


def test_write_replaces_earlier_report_and_keeps_other_files(tmp_path):
    write_files(tmp_path, "old.csv", "bias.csv")
    (tmp_path / "notes.txt").write_text("mine")
    write_files(tmp_path, "bias.csv")
    assert sorted(path.name for path in tmp_path.glob("[a-z]*")) == ["bias.csv", "notes.txt"]


def test_write_over_user_file_raises(tmp_path):
    (tmp_path / "ratings.csv").write_text("mine")
    with pytest.raises(InputError, match="would be overwritten"):
        write_files(tmp_path, "bias.csv", "ratings.csv")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"ratings.csv": "mine"}


def test_write_failure_leaves_nothing(tmp_path):
    with pytest.raises(FileNotFoundError):
        write_files(tmp_path / "out", "bias.csv", "no/such/folder.csv")
    assert list(tmp_path.iterdir()) == []


def test_write_over_edited_file_or_other_report_raises(tmp_path):
    write_files(tmp_path, "bias.tex")
    with pytest.raises(InputError, match="holds a report of `audit`"):
        write_files(tmp_path, "index.html", command="compare")
    (tmp_path / "bias.tex").write_text("edited")
    with pytest.raises(InputError, match="would be overwritten"):
        write_files(tmp_path, "bias.tex")
    assert (tmp_path / "bias.tex").read_text() == "edited"
