"""The direction and the options of the chosen metrics, through the public functions."""

import pandas as pd
import pytest

import capaudit
from capaudit.errors import InputError
from capaudit.tables.build import build_study


def count_errors(caption, references):
    reference_words = set(" ".join(references).lower().split())
    return sum(word not in reference_words for word in caption.lower().split())


def negate_errors(caption, references):
    return -count_errors(caption, references)


METRICS = {"metrics": [count_errors, negate_errors], "lower_is_better": "count_errors"}


def test_compare_lower_is_better_ranks_fewest_first(examples):
    result = capaudit.compare("captions.csv", "references.csv", rounds=200, **METRICS)
    errors = result.scores.query("metric == 'count_errors'").set_index("model")["value"]
    assert errors.min() > 0
    [finding] = [text for text in result.findings() if " is first by " in text]
    assert finding.startswith(f"{errors.idxmin()} is first by count_errors and negate_errors")
    assert not any("disagree" in text for text in result.findings())
    assert result.save("report").is_file()


def test_compare_unknown_lower_is_better_raises(examples):
    with pytest.raises(InputError, match="no function 'errors'"):
        capaudit.compare("captions.csv", "references.csv", lower_is_better="errors")


def test_audit_lower_is_better_equals_negated_function(examples):
    result = capaudit.audit("battles.csv", references="references.csv", **METRICS).to_json()
    metrics = result["metrics"]
    assert metrics["count_errors"]["agreement"] == metrics["negate_errors"]["agreement"]


def test_benchmark_lower_is_better_equals_negated_function(examples):
    study = build_study(
        "example",
        ratings=pd.read_csv("ratings.csv"),
        references=pd.read_csv("references.csv"),
        statistics={"overall": "tau_c"},
    )
    values = capaudit.benchmark(studies=study, **METRICS).results.set_index("metric")["value"]
    assert values["count_errors"] == values["negate_errors"] != 0


def test_compare_objects_reach_chair(examples, capaudit_cli, mirror):
    pd.DataFrame({"image": [1, 2], "object": "dog"}).to_csv("objects.csv", index=False)
    captions = {"image": [1, 2] * 2, "model": [*"ppqq"], "caption": ["a cat"] * 2 + ["a dog"] * 2}
    pd.DataFrame(captions).to_csv("c.csv", index=False)
    result = capaudit_cli("compare", "c.csv", "--metrics", "chair-s", "--objects", "objects.csv")
    assert "q is first by" in result.stdout
