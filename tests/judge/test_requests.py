import random

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from capaudit.judge.prompt import build_default_prompt
from capaudit.judge.requests import BATTLE_COLUMNS, Judge, build_requests
from capaudit.tables.read import read_verdicts

PAIRS = st.lists(st.permutations("xyz").map(lambda models: models[:2]), min_size=1, max_size=30)


def list_first_models(pairs, seed, shuffle=False):
    """Return the model that is shown first in call_cost battle."""
    rows = [(str(n), a, b, f"{a} {n}", f"{b} {n}") for n, (a, b) in enumerate(pairs)]
    battles = pd.DataFrame(random.Random(0).sample(rows, len(rows)) if shuffle else rows)
    judge = Judge("stub", build_default_prompt(False), seed=seed)
    requests = build_requests(judge, battles.set_axis(BATTLE_COLUMNS, axis=1), None, {}, {})
    return [request.captions[0][0] for request in sorted(requests, key=lambda q: int(q.image))]


@given(PAIRS, st.integers(0, 9))
def test_order_is_balanced_and_independent_of_rows_and_sides(pairs, seed):
    first_models = list_first_models(pairs, seed)
    for pair in map(set, pairs):
        pair_first_models = [
            first for first, p in zip(first_models, pairs, strict=True) if set(p) == pair
        ]
        assert abs(2 * pair_first_models.count(min(pair)) - len(pair_first_models)) <= 1
    assert first_models == list_first_models([pair[::-1] for pair in pairs], seed, shuffle=True)


def test_seed_changes_order():
    assert list_first_models(["xy"] * 30, 0) != list_first_models(["xy"] * 30, 2)


def test_added_battles_keep_logged_order(workspace):
    workspace.write_battles(10)
    workspace.run_judge()
    workspace.write_battles(15)
    assert workspace.run_judge_json()["usage"]["calls"] == 5


def test_repeated_and_identical_battles_need_no_call(workspace, server):
    sides = {"caption_a": ["good", "poor", "same"], "caption_b": ["poor", "good", "same"]}
    workspace.write_battles(3, image="000", **sides)
    workspace.run_judge()
    assert len(server.requests) == 1
    assert list(read_verdicts("out.csv").frame["winner"]) == ["a", "b", "tie"]
