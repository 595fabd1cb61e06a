import pandas as pd
import pytest

from capaudit.arena.overview import build_overview, summarise_voters
from support.arena_study import MODELS, cast_votes, make_caption_rows, open_study


def test_build_overview_counts_coverage_and_agreement(tmp_path):
    db, voting = open_study(
        tmp_path, make_caption_rows(images=range(20)), "uniform", second_share=1
    )
    first, second = voting.add_voter()[0], voting.add_voter()[0]
    cast_votes(voting, first, 40)
    assert "people" not in build_overview(db).agreement
    cast_votes(voting, second, 30)
    cast_votes(voting, second, 10, lambda battle: "tie")
    overview = build_overview(db)
    assert overview.agreement["people"]["value"] == pytest.approx(0.75)
    assert list(overview.ranking) == list(MODELS)
    assert (overview.coverage.pair_count, overview.coverage.voted_pair_count) == (3, 3)
    assert sum(votes or 0 for row in overview.coverage.vote_counts for votes in row) == 2 * 80


def test_summarise_voters_flags_only_fast_and_one_sided():
    behaviours = {
        "careful": ("abab" * 5, 30),
        "hasty": ("abab" * 5, 4),
        "right": ("b" * 10, 30),
        "newcomer": ("aaa", 1),
    }
    battles = pd.DataFrame(
        {"annotator": name, "winner": side, "seconds": seconds, "caption_a": "1", "caption_b": "1"}
        for name, (sides, seconds) in behaviours.items()
        for side in sides
    )
    voters = summarise_voters(battles, {"1": 50}).set_index("annotator")
    assert voters.index[voters["too_fast"]].tolist() == ["hasty"]
    assert voters.index[voters["one_sided"]].tolist() == ["right"]


@pytest.mark.parametrize(("seconds", "is_flagged"), [(2, True), (60, False)])
def test_too_fast_flag_counts_chinese_characters(tmp_path, seconds, is_flagged):
    db, voting = open_study(
        tmp_path,
        [(image, model, "一只狗在草地上跑" * 30) for image, model, _ in make_caption_rows()],
    )
    cast_votes(voting, voting.add_voter()[0], 10, lambda battle: "tie")
    db.execute("UPDATE votes SET seconds = ?", (seconds,))
    assert build_overview(db).voters[0]["too_fast"] == is_flagged
