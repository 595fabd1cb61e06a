import io
import json
import shutil
import subprocess
import tarfile

import pandas as pd
import pytest

from capaudit.paper.build import write_paper
from capaudit.pipeline.params import read_params


class Project:
    """A copy of the tracked results, from which the paper is built."""

    def __init__(self, root):
        self.root = root

    def build(self, **available):
        """Build the paper and return the claims by id. A study is available by default."""
        write_paper(self.root, dict.fromkeys(read_params().studies, True) | available)
        records = json.loads((self.root / "paper/generated/claims.json").read_bytes())
        return {record["id"]: record for record in records}

    def edit_table(self, name, transform):
        """Replace the table figures/`name`.csv with its `transform`."""
        path = self.root / "figures" / f"{name}.csv"
        transform(pd.read_csv(path, dtype={"tier": str})).to_csv(path, index=False)

    def read_pages(self):
        if not shutil.which("pdftotext"):
            pytest.skip("needs Poppler")
        command = ["pdftotext", "-raw", self.root / "paper/paper.pdf", "-"]
        pages = subprocess.check_output(command, encoding="utf-8").split("\f")[:-1]
        return [" ".join(page.replace("\xad\n", "").split()) for page in pages]

    def read_text(self):
        return " ".join(self.read_pages())

    def read_body_pages(self):
        """Read the pages up to the one on which the references start."""
        pages = self.read_pages()
        last_index = next(index for index, page in enumerate(pages) if "References " in page)
        return pages[: last_index + 1]


@pytest.fixture
def project(repository, tmp_path, monkeypatch):
    skipped = shutil.ignore_patterns("*.png", "executed")
    for directory in ("figures", "paper", "notebooks"):
        shutil.copytree(repository / directory, tmp_path / directory, ignore=skipped)
    # A build without a metric's model rewrites the probes without that metric, so use git's.
    command = ["git", "archive", "HEAD", "figures/general"]
    committed = subprocess.run(command, cwd=repository, capture_output=True, check=False)
    if committed.returncode == 0:
        with tarfile.open(fileobj=io.BytesIO(committed.stdout)) as archive:
            archive.extractall(tmp_path)
    for file in ("dvc.yaml", "params.yaml"):
        shutil.copy(repository / file, tmp_path)
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


@pytest.fixture
def save_analyses():
    """Score a study of params.yaml and save these analyses, as its notebooks do."""
    from capaudit.analyses.analysis import list_analyses
    from capaudit.pipeline.explore import load_audit
    from capaudit.pipeline.score_stage import score_stage

    def save(study, *names):
        score_stage(study)
        audit = load_audit(study)
        for analysis in list_analyses():
            if analysis.name in names and not analysis.get_skip_reason(audit):
                analysis(audit).save(f"figures/{study}/{analysis.name}")

    return save
