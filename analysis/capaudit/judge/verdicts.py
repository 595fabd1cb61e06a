"""Verdicts from logged replies. Nothing here needs a network, a key or the images."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from capaudit.errors import InputError
from capaudit.judge.log import read_log
from capaudit.judge.replies import Reply, parse_reply
from capaudit.judge.requests import BATTLE_COLUMNS, JudgeRequest, build_requests

VERDICT_COLUMNS = [
    *BATTLE_COLUMNS,
    *("winner", "status", "rater", "shown_first", "first_order", "other_order", "reason"),
]
OUTCOME_FOR_A = {"a": 1.0, "tie": 0.0, "b": -1.0}


def verdicts_from_log(
    log: Path, battles: pd.DataFrame, references: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Read the verdicts on `battles` from `log`, with a block of rows for each judge.

    `rater` names the judge. An image id stands for the bytes that the judge last saw under it.
    Judges without a reply on any of the battles are omitted.
    """
    if not log.is_file():
        raise InputError(f"{log}: there is no such judge log.")
    contents = read_log(log)
    tables = []
    for rater, judge in contents.judges.items():
        digests = contents.image_digests[rater]
        requests = build_requests(judge, battles, references, digests, contents.replies)
        if any(request.key in contents.replies for request in requests):
            tables.append(build_verdict_table(battles, requests, contents.replies))
    if not tables:
        raise InputError(
            f"{log} holds no reply about these battles. Images, captions and references must be"
            " those that the judge was shown."
        )
    return pd.concat(tables, ignore_index=True)


def build_verdict_table(
    battles: pd.DataFrame, requests: Sequence[JudgeRequest], replies: Mapping[str, Reply]
) -> pd.DataFrame:
    """Build a row for each battle. `first_order` and `other_order` are single calls' winners."""
    rows = []
    for values, request in zip(battles[BATTLE_COLUMNS].to_numpy(), requests, strict=True):
        battle = dict(zip(BATTLE_COLUMNS, values, strict=True))
        rows.append(battle | _build_verdict(request, battle["caption_a"], replies))
    return pd.DataFrame(rows, columns=VERDICT_COLUMNS, dtype="str")


def _build_verdict(
    request: JudgeRequest, caption_a: str, replies: Mapping[str, Reply]
) -> dict[str, str | None]:
    if request.has_identical_captions:
        return {"winner": "tie", "status": "identical", "rater": request.judge.rater}
    status, first_winner = _parse_winner(request, caption_a, replies)
    other_status, other_winner = _parse_winner(request.other_order, caption_a, replies)
    winner = first_winner
    reply = replies.get(request.key)
    if request.judge.both_orders and first_winner:
        status = other_status
        if other_winner:
            winner = _combine_winners(first_winner, other_winner)
        else:
            winner = None
            reply = replies.get(request.other_order.key)
    return {
        "winner": winner,
        "status": status,
        "rater": request.judge.rater,
        "shown_first": "a" if request.captions[0] == caption_a else "b",
        "first_order": first_winner,
        "other_order": other_winner,
        "reason": _get_reason(reply) if reply else None,
    }


def _parse_winner(
    request: JudgeRequest, caption_a: str, replies: Mapping[str, Reply]
) -> tuple[str, str | None]:
    """Return one call's status and winner: `a`, `b`, `tie` or None."""
    if request.key not in replies:
        return "not_asked", None
    status, choice = parse_reply(replies[request.key], request.captions)
    if choice not in ("1", "2"):
        return status, choice
    chosen_caption = request.captions[int(choice) - 1]
    return status, "a" if chosen_caption == caption_a else "b"


def _combine_winners(first_winner: str, other_winner: str) -> str:
    """Combine both orders: a win and a tie is a win, and a win for each side is a tie."""
    total = OUTCOME_FOR_A[first_winner] + OUTCOME_FOR_A[other_winner]
    if total == 0:
        return "tie"
    return "a" if total > 0 else "b"


def _get_reason(reply: Reply) -> str | None:
    reason = reply.error or reply.refusal or reply.text
    # A truncated reply can end in a lone surrogate, which UTF-8 cannot encode.
    return reason.encode(errors="replace").decode() if reason else None
