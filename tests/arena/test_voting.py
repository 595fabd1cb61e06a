from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capaudit.arena.export import read_votes
from capaudit.arena.pool import withdraw_captions
from capaudit.arena.voting import CHOICES, Vote
from support.arena_study import MODELS, add_captions, cast_votes, make_caption_rows, open_study


def test_cast_vote_is_idempotent_and_rejects_other_choice(tmp_path):
    db, voting = open_study(tmp_path, make_caption_rows())
    voter, _ = voting.add_voter()
    battle = voting.get_state(voter).battle
    first = voting.cast_vote(voter, Vote(battle.id, 0, "left"))
    assert voting.cast_vote(voter, Vote(battle.id, 0, "left")) == first
    assert voting.cast_vote(voter, Vote(battle.id, 0, "right")) == (False, first[1])
    assert read_votes(db)[["caption_a", "winner"]].values.tolist() == [[battle.left, "a"]]


def test_undo_vote_keeps_record_and_ignores_stale_requests(tmp_path):
    db, voting = open_study(tmp_path, make_caption_rows())
    voter, _ = voting.add_voter()
    battle = voting.get_state(voter).battle
    mistake = Vote(battle.id, 0, "left")
    following = voting.cast_vote(voter, mistake)[1].battle

    _, restored_state = voting.undo_vote(voter, mistake)
    assert (restored_state.battle.id, restored_state.battle.left, restored_state.vote_count) == (
        battle.id,
        battle.left,
        0,
    )
    assert voting.undo_vote(voter, mistake) == (True, restored_state)
    assert voting.cast_vote(voter, mistake) == (False, restored_state)
    assert read_votes(db).empty

    assert voting.cast_vote(voter, Vote(battle.id, 1, "left"))[1].battle == following
    assert not voting.undo_vote(voter, mistake)[0]
    assert read_votes(db)["winner"].tolist() == ["a"]
    assert db.execute("SELECT count(*) FROM votes").fetchone()[0] == 2


def test_cast_and_undo_other_voter_rejected(tmp_path):
    db, voting = open_study(tmp_path, make_caption_rows())
    (owner, _), (other, _) = voting.add_voter(), voting.add_voter()
    vote_request = Vote(voting.get_state(owner).battle.id, 0, "tie")
    assert not voting.cast_vote(other, vote_request)[0]
    assert voting.cast_vote(owner, vote_request)[0]
    assert not voting.undo_vote(other, vote_request)[0]
    assert len(read_votes(db)) == 1


@given(st.lists(st.tuples(st.sampled_from([*CHOICES, "undo", "replay"]), st.integers(0, 99))))
@pytest.mark.slow
def test_totals_match_votes_after_undos_and_replays(tmp_path_factory, steps):
    db, voting = open_study(tmp_path_factory.mktemp("study"), make_caption_rows(), "uniform")
    voter, _ = voting.add_voter()
    requests = []
    for step, number in steps:
        state = voting.get_state(voter)
        if step == "replay" and requests:
            action, vote_request = requests[number % len(requests)]
            assert action(voter, vote_request)[1] == state
        elif step == "undo" and state.undoable:
            requests.append((voting.undo_vote, state.undoable))
            assert voting.undo_vote(voter, state.undoable)[0]
        elif step in CHOICES and state.battle:
            requests.append((voting.cast_vote, Vote(state.battle.id, state.battle.turn, step)))
            assert voting.cast_vote(voter, requests[-1][1])[0]

    battles, expected, tallied = read_votes(db), Counter(), Counter()
    for row in battles[battles["winner"] != "skip"].itertuples():
        share = {"a": 1, "b": 0}.get(row.winner, 0.5)
        expected.update({(row.model_a, row.model_b): share, (row.model_b, row.model_a): 1 - share})
    for low, high, low_wins, high_wins in db.execute("SELECT * FROM tallies"):
        tallied[MODELS[low], MODELS[high]] = low_wins
        tallied[MODELS[high], MODELS[low]] = high_wins
    assert tallied == expected
    assert voting.get_state(voter).vote_count == len(battles)


def test_vote_seconds_start_at_display_and_include_first_attempt(tmp_path, monkeypatch):
    db, voting = open_study(tmp_path, make_caption_rows())
    voter, _ = voting.add_voter()

    def set_clock(seconds):
        monkeypatch.setattr("time.time", lambda: seconds)

    set_clock(100)
    vote_request = Vote(voting.get_state(voter).battle.id, 0, "left")
    set_clock(120)
    voting.cast_vote(voter, vote_request)
    set_clock(125)
    voting.undo_vote(voter, vote_request)
    set_clock(127)
    cast_votes(voting, voter, 1)
    set_clock(137)
    cast_votes(voting, voter, 1)
    assert read_votes(db)["seconds"].tolist() == [22, 10]


@pytest.mark.parametrize("withdraws_image", [True, False])
def test_undo_vote_withdrawn_battle_disabled(tmp_path, withdraws_image):
    db, voting = open_study(tmp_path, make_caption_rows())
    voter, _ = voting.add_voter()
    cast_votes(voting, voter, 1)
    last_vote = voting.get_state(voter).undoable
    [row] = read_votes(db).itertuples()
    withdraw_captions(db, *(([], [row.image]) if withdraws_image else ([row.model_a], [])))
    assert voting.get_state(voter).undoable is None
    assert not voting.undo_vote(voter, last_vote)[0]
    assert len(read_votes(db)) == 1
    add_captions(db, tmp_path, make_caption_rows())
    assert voting.get_state(voter).undoable == last_vote
