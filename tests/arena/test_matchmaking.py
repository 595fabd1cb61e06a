import numpy as np
import pandas as pd
import pytest

from capaudit.arena.export import read_votes
from support.arena_study import (
    CORRECTION,
    add_captions,
    cast_votes,
    get_active_texts,
    make_caption_rows,
    open_study,
    run_cli,
    write_study,
)


def test_repeat_battle_omits_replaced_text(tmp_path):
    db, voting = open_study(tmp_path, make_caption_rows(), second_share=1)
    cast_votes(voting, voting.add_voter()[0], 12)
    add_captions(db, tmp_path, [CORRECTION], "fix.csv")
    seen = cast_votes(voting, voting.add_voter()[0], 99)
    assert {text for battle in seen for text in (battle.left, battle.right)} == get_active_texts(db)
    assert read_votes(db)["second_voter"].sum() == 10


@pytest.mark.parametrize("sampler", ["uniform", "paper", "doubt"])
def test_assign_battle_gives_each_battle_once_per_voter(tmp_path, sampler):
    rows = make_caption_rows()[:-1]
    _, voting = open_study(tmp_path, rows, sampler, second_share=0.5)
    for _ in range(2):
        voter, _ = voting.add_voter()
        seen = [frozenset((battle.left, battle.right)) for battle in cast_votes(voting, voter, 99)]
        assert len(seen) == len(set(seen)) == 3 * 3 + 1
        assert voting.get_state(voter).battle is None
    add_captions(voting._db, tmp_path, make_caption_rows())
    assert len(cast_votes(voting, voter, 99)) == 2


@pytest.mark.slow
def test_assign_battle_matches_side_pair_and_repeat_probabilities(tmp_path):
    models = [f"m{n}" for n in range(4)]
    db, voting = open_study(tmp_path, make_caption_rows(models, range(700)), second_share=0.2)
    random, strength = np.random.default_rng(0), [3, 1, 1, -1]

    def choose_by_strength(battle):
        gap = strength[int(battle.left[-1])] - strength[int(battle.right[-1])]
        return "left" if random.logistic() < gap else "right"

    voters = [voting.add_voter()[0] for _ in range(3)]
    for voter in voters * 40:
        cast_votes(voting, voter, 10, choose_by_strength)
    battles = read_votes(db)
    assert (battles["model_a"] < battles["model_b"]).mean() == pytest.approx(0.5, abs=0.05)

    pair = pd.Series(map("".join, np.sort(battles[["model_a", "model_b"]].to_numpy(str))))
    # The close pair is drawn most, and the weights give every pair its even share back.
    assert pair.value_counts().idxmax() == "m1m2"
    assert pair.value_counts().max() > 2 * pair.value_counts().min()
    weight = (1 / battles["probability"]).groupby(pair).sum() / len(battles)
    assert weight.to_numpy() == pytest.approx(1, abs=0.3)

    second = battles["second_voter"]
    assert second.sum() / (~second).sum() == pytest.approx(0.2, abs=0.04)
    repeated = battles.groupby([pair, "image"]).filter(lambda votes: len(votes) > 1)
    by_battle = repeated.groupby([pair, "image"])[["annotator", "probability"]].nunique()
    assert len(by_battle) == pytest.approx(second.sum(), abs=len(voters))
    assert (by_battle == [2, 1]).all(axis=None)


def test_assign_battle_cost_independent_of_vote_count(tmp_path):
    """Counts SQLite's instructions. One voter casts them all, so repeats pile up unanswered."""
    db, voting = open_study(
        tmp_path, make_caption_rows(images=range(1500)), "uniform", second_share=0.5
    )
    voter, _ = voting.add_voter()

    def count_instructions():
        steps = []
        db.set_progress_handler(lambda: steps.append(1), 1)
        cast_votes(voting, voter, 50)
        db.set_progress_handler(None, 1)
        return len(steps)

    cast_votes(voting, voter, 10)
    initial_count = count_instructions()
    cast_votes(voting, voter, 1500)
    assert count_instructions() < 1.2 * initial_count


def test_assign_battle_favours_late_model(tmp_path):
    models = [f"m{n}" for n in range(8)]
    db, voting = open_study(tmp_path, make_caption_rows(models[:7], range(60)))
    voter, _ = voting.add_voter()
    cast_votes(voting, voter, 400, lambda battle: "left")
    write_study(
        tmp_path, [r for r in make_caption_rows(models, range(61)) if r[1] == "m7"], "more.csv"
    )
    assert "models 1, images 1, captions 61" in run_cli("arena", "add", "more.csv").stderr
    cast_votes(voting, voter, 60, lambda battle: "left")
    late = read_votes(db)[400:]
    # Uniform sampling would give it a quarter.
    assert (late[["model_a", "model_b"]] == "m7").any(axis=1).mean() > 0.4
