"""The paper, built from a copy of the tracked results."""

import hashlib
import re
import shutil
from pkgutil import resolve_name

import pandas as pd
import pytest
import yaml

from capaudit.analyses.general.across import analyse_across
from capaudit.errors import InputError
from capaudit.report.stored import ACROSS, ResultStore

pytestmark = pytest.mark.slow
BODY_TITLES = (
    "Mean scores.",
    "Agreement by tier.",
    "Bias against the golden win rates",
    "Agreement per battle and per model.",
)


def test_write_paper_is_short_and_claims_trace_to_files(project, capaudit_cli):
    claims = project.build()
    assert len({id[:3] for id in claims if id.startswith("c")}) == 17
    for record in claims.values():
        # Only CapArena's archive is missing from the tracked build.
        assert (record["status"] == "not checked") == ("annotation archive" in record["needs"])
        assert record["needs"] or (record["evidence"] and record["inputs"])
        assert bool(record["disclosure"]) == record["id"].startswith("r")
        for item in record["evidence"]:
            assert item["p_text"]
            assert item["source"] if item["basis"] == "quoted" else resolve_name(item["function"])
            if "table" in item:
                assert "controlled" not in item["table"]
                assert (project.root / item["notebook"]).is_file()
                content = (project.root / item["table"]).read_bytes()
                assert record["inputs"][item["table"]] == hashlib.sha256(content).hexdigest()
    assert any(file.startswith("imageinwords/") for file in claims["f03-repetition"]["inputs"])
    assert "faithscore-cider-shorter" in {
        item["key"] for item in claims["f04-faithscore"]["evidence"]
    }
    assert not any(
        file.startswith(("thumb/", "factvc/")) for file in claims["f05-ensemble"]["inputs"]
    )

    assert claims["r05-favouritism-factvc"]["status"] == "not tested"

    assert "c17" in capaudit_cli("claims").stdout
    assert len(re.findall("c12-", capaudit_cli("claims", "c12").stdout)) == 4
    details = capaudit_cli("claims", "f02").stdout
    for expected in ("favouritism.csv", "_bias.ipynb", "estimate_favouritism", "sha256:", "†"):
        assert expected in details

    body_pages = project.read_body_pages()
    assert len(body_pages) <= 8
    assert all(title in " ".join(body_pages) for title in BODY_TITLES)


def test_write_paper_flipped_claim_fails_by_name(project):
    original_pdf = (project.root / "paper/paper.pdf").read_bytes()

    def remove_length_bias(table):
        table.loc[table["rater"] == "length", ["value", "low", "high"]] = 0
        return table

    project.edit_table("mllm-judge/bias/mean_abs_bias", remove_length_bias)
    with pytest.raises(InputError, match="r06-less-biased is now contradicted"):
        project.build()
    assert (project.root / "paper/paper.pdf").read_bytes() == original_pdf


@pytest.mark.parametrize(
    "prose", ['#number("thumb.nonsense")', '#claim("nonsense", "supported", e => [])']
)
def test_write_paper_unknown_key_fails(project, prose):
    with (project.root / "paper/paper.typ").open("a") as source:
        source.write(prose)
    with pytest.raises(InputError, match=r"unknown .*nonsense"):
        project.build()


@pytest.mark.parametrize(
    "missing_studies", [["thumb"], ["factvc", "mllm-judge", "thumb", "llmfao"]]
)
def test_write_paper_missing_studies_and_metrics_are_reported(project, missing_studies):
    def drop_facts(table):
        return table[~table.filter(["rater", "other"]).isin(["facts", "ensemble"]).any(axis=1)]

    for study in missing_studies:
        shutil.rmtree(f"figures/{study}")
    for path in project.root.glob("figures/*/*/*.csv"):
        project.edit_table(path.relative_to(project.root / "figures").with_suffix(""), drop_facts)
    record_path = project.root / "figures/general/probes/record.json"
    text = record_path.read_text("utf-8").replace('"left_out": []', '"left_out": ["facts"]')
    record_path.write_text(text, "utf-8")
    shutil.rmtree(ACROSS)
    analyse_across(ResultStore(project.root)).save(ACROSS)

    claims = project.build(pascal50s=False, **dict.fromkeys(missing_studies, False))
    assert claims["f02-human-thumb"]["status"] == claims["f05-facts-hat"]["status"] == "not checked"
    for notice in ("for lack of data: thumb", "not rebuilt here: pascal50s.", "here: facts."):
        assert notice in project.read_text()
    assert "checks statements" not in project.read_text()


def test_write_paper_user_project_shows_only_its_study(project, repository, save_analyses):
    names = {"dreamer": "通义千问", "wordy": "a_b & 50% $x$ #1 <b> *c* " + "long" * 12}
    directory = project.root / "data/raw/mine"
    directory.mkdir(parents=True)
    files = {"votes": "battles.csv", "references": "references.csv", "scores": "scores.csv"}
    for file in files.values():
        table = pd.read_csv(repository / "examples" / file)
        table.replace(names).to_csv(directory / file, index=False)
    params = {"rounds": 50, "metrics": ["rouge-l"], "studies": {"mine": files | {"title": "Ports"}}}
    (project.root / "params.yaml").write_text(yaml.safe_dump(params))
    save_analyses("mine", "data", "ranking", "agreement", "bias", "summary")

    project.build()
    assert len(project.read_pages()) <= 3
    text = project.read_text()
    assert text.startswith("Ports")
    assert "Bias against the golden win rates" in text
    assert names["wordy"].replace(" ", "") in text.replace(" ", "")
    assert not re.search("THumB|PASCAL|CapArena|CIDEr|METEOR|not checked", text)
