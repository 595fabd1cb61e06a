"""Comparing rebuilt results with tracked ones."""

import shutil
import subprocess

import pandas as pd
import pytest

from capaudit.paper.verify import compare_with


@pytest.mark.slow
def test_verify_counts_matched_differed_and_unchecked(project, capaudit_cli):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", "figures/*.csv"], [*identity, "commit", "-m", "Track"]):
        subprocess.run(["git", *command], check=True, capture_output=True)
    executed_directory = project.root / "build/executed/thumb"
    executed_directory.mkdir(parents=True)
    for path in project.root.glob("notebooks/study/*.ipynb"):
        shutil.copy(path, executed_directory / path.name.partition("_")[2])
    capaudit_cli("verify", "--complete", code=1)

    def shift_values(table):
        return table.assign(value=table["value"].add(pd.Series([0.01, 0.0001]), fill_value=0))

    project.edit_table("thumb/ratings/ratings", lambda table: table[::-1].assign(heading="New"))
    capaudit_cli("verify")
    project.edit_table("thumb/bias/bias", shift_values)
    checks = {check.study: check for check in compare_with("HEAD")}
    assert (checks["thumb"].differed, checks["thumb"].unchecked) == (1, 0)
    assert checks["thumb"].matched > 1000
    assert checks["pascal50s"].unchecked > 0 == checks["pascal50s"].matched
    assert "bias.csv" in capaudit_cli("verify", code=1).stdout
