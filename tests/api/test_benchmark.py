"""`benchmark`: the function, the template, the outputs, and the published figures."""

import json
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import capaudit
from capaudit.api.benchmark import build_benchmark_template
from capaudit.errors import InputError, UnavailableError
from capaudit.metrics.custom import create_metric
from capaudit.tables.build import build_study

USER_METRIC = "Ours (α=0.5)"
WORDS = ["red", "door", "cat", "grey", "tree", "boat", "dog", "old", "van", "sky"]


def count_overlap(caption, references):
    return len(set(caption.split()) & set(" ".join(references).split()))


def build_rated_study(name, seed):
    """Ratings that follow `count_overlap`. Keys differ from file names, as in PASCAL-50S."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"image": [f"key-{number}" for number in range(120)]})
    for column in ("caption", "reference"):
        rows[column] = [" ".join(rng.choice(WORDS, rng.integers(3, 7))) for _ in rows.index]
    shared = [count_overlap(row.caption, [row.reference]) for row in rows.itertuples()]
    rows["rating"] = (shared + rng.normal(0, 0.5, len(rows))).round()
    study = build_study(name, ratings=rows[["image", "caption", "rating"]], title=name.title())
    files = [f"{name}_{number // 2}.jpg" for number in rows.index]
    return replace(study, references=rows[["image", "reference"]].assign(file=files))


# Published results join by a study's name.
STUDIES = [build_rated_study("nebula", 0), build_rated_study("other", 1)]


def build_filled_template(studies=STUDIES):
    table = build_benchmark_template(studies)
    references = table.filter(like="reference").fillna("").to_numpy()
    return table.assign(
        **{USER_METRIC: [*map(count_overlap, table["caption"], references, strict=True)]}
    )


def get_values(result, metric):
    rows = result.results[(result.results["metric"] == metric) & result.results["source"].isna()]
    return dict(zip(rows["study"], rows["value"], strict=True))


@pytest.fixture(scope="module")
def result():
    return capaudit.benchmark("length,rouge-l", scores=build_filled_template(), studies=STUDIES)


def test_benchmark_function_and_shuffled_file_match_scipy(tmp_path):
    table = build_filled_template()
    expected = {
        study.name: stats.kendalltau(
            table.loc[table["study"] == study.name, USER_METRIC],
            study.ratings["rating"],
            variant="c",
        ).statistic
        for study in STUDIES
    }
    table.sample(frac=1, random_state=0).to_csv(tmp_path / "mine.csv", index=False)
    actual = capaudit.benchmark(count_overlap, scores=tmp_path / "mine.csv", studies=STUDIES)
    assert (
        get_values(actual, USER_METRIC)
        == get_values(actual, "count_overlap")
        == pytest.approx(expected)
    )
    bare = table[["id"]].assign(loss=-table[USER_METRIC])
    actual = capaudit.benchmark("none", scores=bare, studies=STUDIES, lower_is_better="loss")
    assert get_values(actual, "loss") == pytest.approx(expected)


def test_template_and_batch_function_get_file_names(tmp_path):
    files = build_benchmark_template(STUDIES[:1])["image"].tolist()
    assert files[:3] == ["nebula_0.jpg", "nebula_0.jpg", "nebula_1.jpg"]
    for file in files:
        (tmp_path / file).touch()
    calls = []

    def score_batch(captions, references, images):
        calls.append(images)
        return [*map(count_overlap, captions, references, strict=True)]

    actual = capaudit.benchmark(score_batch, studies=STUDIES, images=tmp_path)
    assert calls == [[str(tmp_path / file) for file in files]]
    assert "has no image file" in actual.left_out["other"]


def test_benchmark_invalid_row_drops_only_its_cell(result):
    table = build_filled_template()
    table.loc[0, USER_METRIC], table.loc[1, "caption"] = None, "another text"
    actual = capaudit.benchmark("length,rouge-l", scores=table, studies=STUDIES)
    assert list(get_values(actual, USER_METRIC)) == ["other"]
    assert get_values(actual, "rouge-l") == get_values(result, "rouge-l")
    assert any("no result on nebula: it scores 118 of the 120" in note for note in actual.notes)
    assert all("scores 118 of the 120" in text for text in (actual.latex(), actual.markdown()))


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (build_filled_template().drop(columns="id"), "has no column id"),
        (build_filled_template().assign(id=range(240)), "row 1.*not an id such as"),
        (build_filled_template().drop(columns=USER_METRIC), "no column of scores"),
        (
            build_filled_template().rename(columns={USER_METRIC: "length"}),
            "has the name of a metric",
        ),
        (build_filled_template()[:0], "no rows"),
    ],
)
def test_benchmark_invalid_scores_raise_with_cause(scores, message):
    with pytest.raises(InputError, match=message):
        capaudit.benchmark("length", scores=scores, studies=STUDIES)


def test_tables_mark_paired_tests_sources_and_seen_studies(result):
    (table,) = result.format_tables()
    cells = {row[0].text: row[1:] for row in table.rows}
    assert next(iter(cells)) == USER_METRIC
    assert [cell.mark for cell in cells["Length"]] == ["▼", "▼"]
    assert [(cell.text, cell.mark) for cell in cells["EXPERT (quoted)"]] == [
        ("54.9", "[1]"),
        ("–", ""),
    ]
    assert "CaptionEvalKit from [1] arXiv:2506.24016, Table 2" in table.notes[-1]
    # CIDEr's published figure is for Nebula's other release.
    assert "CIDEr (quoted)" not in cells

    trained = replace(create_metric(count_overlap), seen=("other",))
    (table,) = capaudit.benchmark([trained, "length"], studies=STUDIES).format_tables()
    assert [(cell.mark, cell.strong) for cell in table.rows[0][1:]] == [("", True), ("†", True)]
    assert not any(cell.strong for cell in table.rows[1])


def test_saved_files_agree(result, tmp_path):
    directory = result.save(tmp_path / "out")
    saved = json.loads((directory / "benchmark.json").read_bytes())
    table = pd.read_csv(directory / "benchmark.csv")
    assert [row["value"] for row in saved["results"]] == pytest.approx(table["value"].tolist())
    for row in saved["results"]:
        assert "source" in row or row["low"] < row["value"] < row["high"]
        for suffix in ("md", "tex"):
            assert f"{abs(100 * row['value']):.1f}" in (
                directory / f"benchmark.{suffix}"
            ).read_text("utf-8")
    assert len(saved["tests"]) == len(pd.read_csv(directory / "paired_tests.csv")) == 2 * 3


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_in_two_columns(tmp_path):
    scores = build_filled_template().assign(**{r"50% & $x_1$ \input{#}": 1.0})
    capaudit.benchmark("length", scores=scores, studies=STUDIES).save(tmp_path)
    (tmp_path / "paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}"
        r"\begin{document}Text.\input{benchmark}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper"]
    process = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, errors="replace"
    )
    assert process.returncode == 0, process.stdout
    assert "Overfull" not in process.stdout


@pytest.mark.slow
def test_command_reports_unavailable_study_and_keeps_filled_template(
    capaudit_cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CAPAUDIT_MIRROR", raising=False)
    monkeypatch.setenv("CAPAUDIT_CACHE", str(tmp_path / "cache"))
    write = ("benchmark", "--studies", "controlled,polaris", "--template", "mine.csv")
    assert "Skipped polaris" in capaudit_cli(*write).stderr
    table = pd.read_csv("mine.csv")
    table.assign(mine=table["caption"].str.split().str.len()).to_csv("mine.csv", index=False)
    capaudit_cli(*write, code=2)

    run = ("benchmark", "--scores", "mine.csv", "--metrics", "length")
    assert "(simulated votes)" in capaudit_cli(*run).stdout
    rows = json.loads(capaudit_cli(*run, "--json").stdout)["results"]
    accuracies = {row["metric"]: row["value"] for row in rows if row["statistic"] == "accuracy"}
    assert accuracies["mine"] == accuracies["length"]
    with pytest.raises(UnavailableError, match="No study is available"):
        capaudit.benchmark("length")
    assert "no captions with human judgments" in (
        capaudit_cli("benchmark", "--studies", "caparena-published", code=2).stderr
    )


def test_cider_matches_published_results(public_study):
    studies = [public_study(name) for name in ("flickr8k-expert", "pascal50s")]
    actual = capaudit.benchmark("cider", studies=studies)
    cells = {row[0].text: [cell.text for cell in row[1:]] for row in actual.format_tables()[0].rows}
    assert cells["CIDEr-D"] == ["43.9", "65.8", "98.7", "90.7", "65.2", "80.1"]
    assert cells["CIDEr (quoted)"][0] == "43.9"
    assert build_benchmark_template(studies)["image"].str.endswith(".jpg").all()
