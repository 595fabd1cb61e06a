import pytest

from capaudit.arena.export import read_votes
from capaudit.arena.overview import build_overview
from support.arena_study import (
    MODELS,
    add_captions,
    cast_votes,
    dump_database,
    make_caption_rows,
    open_study,
    run_arena,
    run_serve,
)


@pytest.mark.parametrize(
    ("options", "withdrawn_text", "remaining_count"),
    [
        (["--image", "scene0.png"], "Scene 0", 9),
        (["--model", MODELS[0]], "number 0", 4),
        (["--model", MODELS[0], "--image", "scene0"], "Scene 0 as told by number 0", 10),
    ],
)
def test_withdraw_stops_new_battles_and_keeps_votes(
    tmp_path, options, withdrawn_text, remaining_count
):
    db, voting = open_study(tmp_path, make_caption_rows(), second_share=0.5)
    voter, _ = voting.add_voter()
    earlier = cast_votes(voting, voter, 7)
    votes = read_votes(db)
    run_arena("withdraw", *options)
    run_serve()
    assert read_votes(db).equals(votes)
    assert voting.get_state(voter).battle_count == remaining_count

    later = cast_votes(voting, voter, 99)
    assert not any(withdrawn_text in battle.left + battle.right for battle in later)
    assert (
        len([b for b in earlier if withdrawn_text not in b.left + b.right] + later)
        == remaining_count
    )
    assert len(cast_votes(voting, voting.add_voter()[0], 99)) == remaining_count
    coverage = build_overview(db).coverage
    assert (coverage.voted_pair_count, coverage.voted_image_count) == (
        coverage.pair_count,
        coverage.image_count,
    )

    run_arena("add", "captions.csv")
    assert len(earlier + later + cast_votes(voting, voter, 99)) == 12


def test_withdraw_unvoted_model_removes_it_from_overview(tmp_path):
    db, _ = open_study(tmp_path, make_caption_rows())
    add_captions(db, tmp_path, make_caption_rows(["Zepyhr-9"]), "typo.csv")
    assert "withdrawn: 4." in run_arena("withdraw", "--model", "Zepyhr-9")
    assert build_overview(db).coverage.models == list(MODELS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "Give --model"),
        (["--model", "nobody"], "no model 'nobody'"),
        (["--image", "nothing"], "no image 'nothing'"),
        (["--model", MODELS[0], "--model", MODELS[1]], "a battle needs two"),
    ],
)
def test_withdraw_invalid_options_change_nothing(tmp_path, options, message):
    db, _ = open_study(tmp_path, make_caption_rows())
    before = dump_database(db)
    assert message in run_arena("withdraw", *options, code=2)
    assert dump_database(db) == before
