"""Diagnostics of a judge: failure rate, position bias, self-preference and server warnings."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from capaudit.judge.replies import FAILURE_STATUSES, Reply
from capaudit.judge.requests import JudgeRequest
from capaudit.stats.intervals import compute_interval
from capaudit.stats.resample import bootstrap_sums, compute_proportion_draws

BOOTSTRAP_ROUNDS = 1000
SEED = 0
SHARE_OF_A = {"a": 1.0, "tie": 0.5, "both_bad": 0.5, "b": 0.0}

type Row = dict[str, object]


def estimate_diagnostics(
    verdicts: pd.DataFrame, human_winners: pd.Series | None = None, contestant: str | None = None
) -> pd.DataFrame:
    """Return `statistic, value, low, high, n, note` for one judge. Intervals resample images.

    Args:
        human_winners: The baseline of self-preference, aligned with the rows of `verdicts`.
        contestant: The model in the battles that is the judge itself.
    """
    requested = verdicts[~verdicts["status"].isin(["not_asked", "identical"])]
    # A battle with several human votes is sent to the judge once.
    requested = requested.drop_duplicates(["image", "caption_a", "caption_b"])
    decisive = requested[requested["first_order"].isin(["a", "b"])]
    in_both_orders = requested.dropna(subset=["first_order", "other_order"])
    rows = [
        _estimate_mean(
            "failed",
            requested["image"],
            requested["status"].isin(FAILURE_STATUSES),
            "no battle was requested",
        ),
        _estimate_mean(
            "first_position_wins",
            decisive["image"],
            decisive["first_order"] == decisive["shown_first"],
            "no reply named a winner",
        ),
        _estimate_mean(
            "flip_rate",
            in_both_orders["image"],
            in_both_orders["first_order"] != in_both_orders["other_order"],
            "no battle has a verdict in both orders",
        ),
    ]
    if contestant is not None:
        rows += _estimate_self_preference(verdicts, human_winners, contestant)
    return pd.DataFrame(rows, columns=["statistic", "value", "low", "high", "n", "note"])


def find_contestant(model: str, contestants: Sequence[str]) -> str | None:
    """Find the contestant named `model`, ignoring publisher, letter case and punctuation."""

    def normalize_name(name: str) -> str:
        return re.sub(r"[\W_]", "", name.rpartition("/")[2].casefold())

    matches = (name for name in contestants if normalize_name(name) == normalize_name(model))
    return min(matches, default=None)


def count_dropped_settings(
    requests: Sequence[JudgeRequest], replies: Mapping[str, Reply]
) -> dict[str, int]:
    """Count, for each of the judge's settings, the calls that were sent without it."""
    counts: Counter[str] = Counter()
    for request, reply in _match_replies(requests, replies):
        if reply.sent_parameters is not None:
            counts.update(request.judge.settings.keys() - reply.sent_parameters.keys())
    return dict(sorted(counts.items()))


def list_server_warnings(
    requests: Sequence[JudgeRequest], replies: Mapping[str, Reply]
) -> list[str]:
    """Describe the signs that the server did not process `requests` as specified."""
    calls = _match_replies(requests, replies)
    warnings = [
        f"The server rejected {name}, so {count:,} calls were sent without it and used the"
        " server's default. The log records each call's parameters."
        for name, count in count_dropped_settings(requests, replies).items()
    ]
    served_models = sorted({reply.served_model for _, reply in calls if reply.served_model})
    if len(served_models) > 1:
        warnings.append(
            f"The server named several models in these replies: {', '.join(served_models)}."
            " Give --model a name that is pinned to one version."
        )
    # Every word is at least one token.
    truncated_count = sum(
        0 < (reply.input_tokens or 0) < len(request.text.split()) for request, reply in calls
    )
    if truncated_count:
        warnings.append(
            f"In {truncated_count:,} calls the server counted fewer tokens than the prompt has"
            " words, so it may have truncated the prompt. Raise its context length and start a"
            " new log."
        )
    return warnings


def _match_replies(
    requests: Sequence[JudgeRequest], replies: Mapping[str, Reply]
) -> list[tuple[JudgeRequest, Reply]]:
    """Pair each distinct call, in either order, with its reply."""
    calls = {call.key: call for request in requests for call in (request, request.other_order)}
    return [(call, replies[key]) for key, call in calls.items() if key in replies]


def _estimate_self_preference(
    verdicts: pd.DataFrame, human_winners: pd.Series | None, model: str
) -> list[Row]:
    is_a = verdicts["model_a"] == model
    is_b = verdicts["model_b"] == model
    judge_shares = verdicts["winner"].map(SHARE_OF_A).to_numpy(float)
    human_shares = np.full(len(verdicts), np.nan)
    if human_winners is not None:
        human_shares = human_winners.map(SHARE_OF_A).to_numpy(float)
    columns = {
        "image": verdicts["image"],
        "win": np.where(is_a, judge_shares, 1 - judge_shares),
        "difference": np.where(is_a, 1, -1) * (judge_shares - human_shares),
    }
    battles = pd.DataFrame(columns)[is_a != is_b]
    judged = battles.dropna(subset="win")
    voted = battles.dropna()
    return [
        _estimate_mean(
            "own_win_rate", judged["image"], judged["win"], "none of its battles has a verdict"
        ),
        _estimate_mean(
            "self_preference",
            voted["image"],
            voted["difference"],
            "requires human votes on the judge's own battles",
            minimum=-1,
        ),
    ]


def _estimate_mean(
    statistic: str, images: pd.Series, values: pd.Series, empty_note: str, minimum: float = 0
) -> Row:
    """Estimate the mean of `values`, which lie in [`minimum`, 1], as a rescaled proportion."""
    if values.empty:
        return {"statistic": statistic, "value": np.nan, "n": 0, "note": empty_note}
    scale = 1 - minimum
    shares = (values.to_numpy(float) - minimum) / scale
    cluster_ids = pd.factorize(images, sort=True)[0]
    addends = np.column_stack([shares, np.ones(len(shares))])
    sums = bootstrap_sums(addends, cluster_ids, BOOTSTRAP_ROUNDS, SEED)
    estimate = compute_interval(
        minimum + scale * compute_proportion_draws(sums[:, :1], sums[:, 1:], SEED)
    )
    return {
        "statistic": statistic,
        "value": estimate.value[0],
        "low": estimate.low[0],
        "high": estimate.high[0],
        "n": len(values),
        "note": "",
    }
