import re

import pytest

from capaudit.errors import InputError
from capaudit.pipeline.params import StudyConfig, read_params


@pytest.fixture
def parse_params(tmp_path, monkeypatch):
    (tmp_path / "dvc.yaml").write_text("cmd: python -m capaudit stage paper")
    (tmp_path / "notebooks").mkdir()
    (tmp_path / "notebooks" / "13_sampling.ipynb").touch()
    monkeypatch.chdir(tmp_path)

    def parse_text(text):
        (tmp_path / "params.yaml").write_text(text)
        return read_params()

    return parse_text


def test_repository_params_are_valid(repository, monkeypatch):
    monkeypatch.chdir(repository)
    assert read_params().studies["caparena"].protocol == "caparena"


def test_empty_nodes_get_defaults(parse_params):
    params = parse_params("")
    assert (params.strict, params.protocol, params.rounds, params.seed) == (
        False,
        "default",
        1000,
        0,
    )
    assert parse_params("studies:\n  thumb:\n").studies == {"thumb": StudyConfig()}


def test_every_study_key_is_documented(repository):
    documentation = (repository / "docs" / "pipeline.md").read_text(encoding="utf-8")
    assert set(StudyConfig.model_fields) <= set(re.findall(r"`(\w+)[`:]", documentation))


def test_string_is_read_as_single_item_list(parse_params):
    params = parse_params("metrics: meteor\nstudies: {thumb: {scores: mine.csv}}")
    assert (params.metrics, params.studies["thumb"].scores) == (["meteor"], ["mine.csv"])


def test_numeric_labels_are_read_as_strings(parse_params):
    params = parse_params("studies: {2024: {winners: {1: a, -1: b, 0.5: tie}}}")
    assert params.studies["2024"].winners == {"1": "a", "-1": "b", "0.5": "tie"}


def test_exploration_keys_are_typed(parse_params):
    keys = "by: 2024, models: [a, 7], where: {turn: 1}, protocol_fields: {tier_count: '3'}"
    config = parse_params(f"studies: {{mine: {{{keys}}}}}").studies["mine"]
    assert (config.by, config.models, config.where) == ("2024", ["a", "7"], {"turn": ["1"]})
    assert config.protocol_fields == {"tier_count": 3}


def test_notebook_parameters_keep_their_types(parse_params):
    params = parse_params("notebooks: {sampling: {runs: 200}}")
    assert params.notebooks == {"sampling": {"runs": 200}}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("round: 5", "params.yaml: unknown key 'round'. Did you mean rounds?"),
        ("xyz: 5", "unknown key 'xyz'. Valid keys: strict, protocol,"),
        ("studies: {a: {score: x}}", "studies.a: unknown key 'score'. Did you mean scores?"),
        ("strict: 'false'", "strict: Input should be a valid boolean, not 'false'."),
        ("rounds: true", "rounds: Input should be a valid integer, not True."),
        ("studies: {a: {scores: [1]}}", "studies.a.scores.0: Input should be a valid string"),
        ("studies: {a: [x]}", "studies.a: expected a mapping"),
        ("studies: {my study: {}}", "studies.my study: invalid study name"),
        ("studies: {general: {}}", "studies.general: invalid study name"),
        ("notebooks: {samplng: {}}", "no notebook called 'samplng'"),
        ("studies: {a: {protocol_fields: {tie: exact}}}", "Unknown protocol field 'tie'"),
        ("studies: {a: {protocol_fields: {ties: no}}}", "protocol_fields: Protocol: ties is False"),
        ("studies: [", "not valid YAML"),
    ],
)
def test_invalid_params_error_names_key_and_cause(parse_params, text, expected):
    with pytest.raises(InputError, match=re.escape(expected)):
        parse_params(text)
