"""Join files of scores and verdicts to a study, as raters.

A row that does not join is counted in the study's notes. It never becomes a tie or a 0.
"""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from capaudit.errors import InputError
from capaudit.study import CAPTION_KEY, COLUMNS, Study
from capaudit.tables.column_names import JUDGMENT_NAMES, get_field_name, get_role_names
from capaudit.tables.keys import (
    align_image_ids,
    factorize_rows,
    format_keys,
    get_shared_keys,
    normalize_keys,
)
from capaudit.tables.read import get_score_columns, read_scores, read_verdicts
from capaudit.tables.table import (
    InputTable,
    Source,
    format_value,
    format_values,
    get_stem,
    reject_rows,
)
from capaudit.tables.winners import SWAPPED

# Starts the name of a column of `Study.battles` with one judge's verdict on each vote.
ROW_VERDICT_PREFIX = "verdict of "
# From this many captions on, such a correlation shows a rescaled or rounded copy of the ratings.
MIN_CORRELATED_CAPTIONS = 10
MIN_COPY_CORRELATION = 0.999


def add_scores(
    study: Study,
    *sources: Source | InputTable,
    lower_is_better: Iterable[str] = (),
) -> Study:
    """Add each score column of `sources` to `study` as a rater.

    Rows join captions on all of image, model and text that both sides have. The metrics named
    in `lower_is_better` are negated.
    """
    tables = [read_scores(source) for source in sources]
    metrics = [metric for table in tables for metric in get_score_columns(table)]
    negated = [lower_is_better] if isinstance(lower_is_better, str) else list(lower_is_better)
    if unknown := [name for name in negated if name not in metrics]:
        hint = (
            f"The scores are {format_values(metrics, 12)}." if metrics else "No scores were given."
        )
        raise InputError(
            f"--lower-is-better: no column or function {format_values(unknown)}. {hint}"
        )
    for table in tables:
        _validate_rater_names(study, get_score_columns(table), table)
        scores, table = _join_scores(study, table)
        scores["score"] = scores["score"].mask(scores["rater"].isin(negated), -scores["score"])
        study = _append_rows(study, "scores", scores, table)
    return study


def add_verdicts(
    study: Study,
    source: Source | InputTable,
    *,
    name: str | None = None,
) -> Study:
    """Add each judge in `source` to `study` as a rater.

    A row matches a battle in either order of A and B. Of one judge's several rows on a battle,
    more than half must name a side for it to win; otherwise the verdict is a tie. A judge goes
    by `name`, else by the `rater` column, else by the file's name.

    Where the rows on a battle differ and are as many as its votes, each vote also keeps its own
    row's verdict, for protocols that treat every row separately.
    """
    table = read_verdicts(source)
    if study.battles.empty:
        raise InputError(f"{table.name} holds verdicts on battles, but {study.name} has none.")
    table = table.assign_columns(rater=_get_judge_names(table, name, get_stem(source, "judge")))
    _validate_rater_names(study, table.frame["rater"].unique(), table)
    battles, rows = _match_battles(study, table)
    verdicts, table = _join_verdicts(study, battles, rows, table)
    row_verdicts = _align_repeated_verdicts(study, battles, rows, verdicts)
    study = replace(study, battles=study.battles.assign(**row_verdicts))
    return _append_rows(study, "verdicts", verdicts, table)


def record_input(study: Study, table: InputTable) -> Study:
    """Add the checksum and the notes of `table` to `study`."""
    checksums = dict(study.checksums)
    name = Path(table.name).name
    while checksums.get(name, table.checksum) != table.checksum:
        name += " (another)"
    if table.checksum:
        checksums[name] = table.checksum
    return replace(
        study, checksums=checksums, notes=tuple(dict.fromkeys((*study.notes, *table.notes)))
    )


def _get_judge_names(table: InputTable, name: str | None, default: str) -> pd.Series:
    rater = table.frame["rater"]
    names = rater.dropna().unique()
    if len(names) <= 1:
        return pd.Series(name or next(iter(names), default), rater.index, dtype="str")
    if name is not None:
        raise InputError(
            f"{table.name} holds the judges {format_values(names)}, who cannot share a name."
        )
    reject_rows(table.name, rater.isna().set_axis(table.frame["row"]), "rater is empty.")
    return rater


def _validate_rater_names(study: Study, names: Iterable[str], table: InputTable) -> None:
    """Raise if `study` already has a rater with one of `names`."""
    existing = (*study.scores["rater"].unique(), *study.verdicts["rater"].unique())
    if duplicates := [
        name for name in names if name in (*existing, *study.labels, "people", "chance")
    ]:
        raise InputError(
            f"{table.name}: there already is a rater named {format_values(duplicates)}. Rename one."
        )


def _append_rows(study: Study, kind: str, rows: pd.DataFrame, table: InputTable) -> Study:
    """Append `rows` from `table` to the `scores` or `verdicts` of `study`."""
    parts = [part[list(COLUMNS[kind])] for part in (getattr(study, kind), rows) if len(part)]
    joined = replace(study, **{kind: pd.concat(parts, ignore_index=True)})
    return record_input(joined, replace(table, notes=tuple(table.all_notes)))


def _join_scores(study: Study, table: InputTable) -> tuple[pd.DataFrame, InputTable]:
    """Return `caption_id, rater, score`, and `table` with notes on the unmatched rows."""
    captions, rows, table = _match_captions(study, table)
    parts = []
    for metric in get_score_columns(table):
        if _equals_ratings(study, captions, rows, table.frame[metric]):
            name = format_value(metric)
            if _is_judgment_name(study, metric):
                table = table.add_note(f"not read as scores: {name} (the human rating).")
                continue
            table = table.add_note(f"{name} matches every human rating. Is it a copy of them?")
        by_key, table = _get_scores_by_key(rows, metric, table)
        parts.append(
            study.captions[["caption_id"]].assign(rater=metric, score=captions.map(by_key))
        )
    if not parts:
        raise InputError(f"{table.name} has no column of scores other than the human rating.")
    return pd.concat(parts).dropna(), table


def _is_judgment_name(study: Study, name: str) -> bool:
    """Return whether the study's file has a column `name`, or files of judgments commonly do."""
    names = {*map(get_field_name, study.extra_columns), *JUDGMENT_NAMES}
    return get_field_name(name) in names | get_role_names("rating") | get_role_names("winner")


def _equals_ratings(study: Study, captions: pd.Series, rows: pd.Series, values: pd.Series) -> bool:
    """Return whether `values` are the captions' mean ratings, on any aspect and scale."""
    if study.ratings.empty:
        return False
    scores = captions.map(values[rows.index].groupby(rows).mean())
    scores = scores.set_axis(study.captions["caption_id"]).dropna()
    aspects = study.ratings.groupby("aspect", dropna=False)
    subsets = [study.ratings, *(subset for _, subset in aspects if aspects.ngroups > 1)]
    for subset in subsets:
        ratings = subset.groupby("caption_id")["rating"].mean()
        ratings, rated_scores = ratings.align(scores, join="inner")
        if len(ratings) > 1 and np.allclose(ratings, rated_scores):
            return True
        is_varied = min(ratings.nunique(), rated_scores.nunique()) > 1
        can_correlate = is_varied and len(ratings) >= MIN_CORRELATED_CAPTIONS
        if can_correlate and abs(ratings.corr(rated_scores)) >= MIN_COPY_CORRELATION:
            return True
    return False


def _match_captions(study: Study, table: InputTable) -> tuple[pd.Series, pd.Series, InputTable]:
    """Return the key of each caption, the key of each matching row, and `table` with notes."""
    keys = get_shared_keys(study.captions, table.frame)
    if "caption" not in keys and "image" not in keys:
        raise InputError(
            f"{table.name} cannot be joined to {study.name}: both need image and model, or caption."
        )
    frame = align_image_ids(table.frame, study.captions["image"], table.name)
    study_keys = normalize_keys(study.captions[list(CAPTION_KEY)])
    caption_keys, row_keys = factorize_rows(study_keys[keys], normalize_keys(frame[keys]))
    captions, rows = pd.Series(caption_keys, study_keys.index), pd.Series(row_keys, frame.index)

    # Equal texts on one image may share a score. Anything else needs a row of its own.
    shared = study_keys.assign(key=captions)[captions.duplicated(keep=False)]
    distinct = shared["key"][
        ~shared.duplicated(["key", "image", "caption"]) | shared["caption"].isna()
    ]
    unused = " or ".join(key for key in CAPTION_KEY if key not in keys)
    reject_rows(
        table.name,
        rows.isin(distinct[distinct.duplicated()]).set_axis(frame["row"]),
        f"several captions of {study.name} have this {' and '.join(keys)}. Add {unused}.",
    )
    is_matched = rows.isin(captions)
    if not is_matched.any():
        raise InputError(
            f"No row of {table.name} matches a caption of {study.name} by {', '.join(keys)}. Its "
            f"first is {format_keys(frame[keys])}; the study's is "
            f"{format_keys(study.captions[keys])}."
        )
    table = table.add_row_note(~is_matched, "rows that match no caption")
    table = table.add_row_note(is_matched & rows.duplicated(), "rows with a duplicate key")
    if (is_missing := ~captions.isin(rows)).any():
        # Notes are printed in reports, where a data set's texts may not be.
        label_keys = [key for key in keys if key != "caption"] or ["caption_id"]
        table = table.add_note(
            f"captions with a missing row: {is_missing.sum():,} of {len(captions):,}, "
            f"such as {format_keys(study.captions.loc[is_missing, label_keys], 3)}."
        )
    return captions, rows[is_matched], table


def _get_scores_by_key(
    rows: pd.Series, metric: str, table: InputTable
) -> tuple[pd.Series, InputTable]:
    """Return the score in `metric` for each key whose `rows` have one and agree on it."""
    values = table.frame.loc[rows.index, metric]
    by_key = values.groupby(rows)
    has_conflict = by_key.transform("min") < by_key.transform("max")
    prefix = f"rows where {format_value(metric)} is left out because"
    table = table.add_row_note(values.isna(), f"{prefix} it is empty, NaN or infinite")
    table = table.add_row_note(has_conflict, f"{prefix} duplicates disagree")
    scores = values.mask(has_conflict).groupby(rows).first().dropna()
    if scores.empty:
        raise InputError(
            f"{format_value(metric)} has no score that can be used. {' '.join(table.notes)}"
        )
    return scores, table


def _join_verdicts(
    study: Study, battles: pd.DataFrame, rows: pd.DataFrame, table: InputTable
) -> tuple[pd.DataFrame, InputTable]:
    """Return `battle, rater, winner`, and `table` with notes on the unmatched rows."""
    is_matched = rows["pair"].isin(battles["pair"])
    has_verdict = rows["winner"].notna() & (rows["winner"] != "skip")
    if not (is_matched & has_verdict).any():
        raise InputError(f"{table.name} has no verdict on any battle of {study.name}.")
    table = table.add_row_note(~is_matched, "rows that match no battle")
    table = table.add_row_note(is_matched & ~has_verdict, "rows without a verdict")

    rows = rows[is_matched & has_verdict]
    winner = _swap_winners(rows)
    wins = rows.assign(a=winner == "a", b=winner == "b")
    shares = wins.groupby(["rater", "pair"], sort=False)[["a", "b"]].mean()
    if conflict_count := int(((shares > 0) & (shares < 1)).any(axis=1).sum()):
        table = table.add_note(
            f"battles whose several verdicts differ and were combined: {conflict_count:,}."
        )
    shares["winner"] = np.select([shares["a"] > 0.5, shares["b"] > 0.5], ["a", "b"], "tie")
    verdicts = battles.merge(shares.reset_index(), on="pair")
    covered = verdicts["rater"].value_counts().reindex(table.frame["rater"].unique(), fill_value=0)
    for judge, count in covered[covered < len(battles)].items():
        missing_count = f"{len(battles) - count:,} of {len(battles):,}"
        table = table.add_note(f"{format_value(judge)} has no verdict on {missing_count} battles.")
    verdicts = verdicts.assign(winner=_swap_winners(verdicts))
    votes = verdicts.merge(study.battles, on="battle", suffixes=("", "_voted"))
    is_copy = (votes["winner"] == votes["winner_voted"]).groupby(votes["rater"]).all()
    for judge in is_copy.index[is_copy]:
        table = table.add_note(
            f"{format_value(judge)} equals every human vote. Is it a copy of them?"
        )
    return verdicts, table


def _align_repeated_verdicts(
    study: Study, battles: pd.DataFrame, rows: pd.DataFrame, verdicts: pd.DataFrame
) -> dict[str, pd.Series]:
    """Return a verdict per vote for each judge whose `rows` differ from its combined `verdicts`.

    The k-th vote on a pair of captions takes the k-th row on it, if their counts are equal.
    """
    if not rows.duplicated(["rater", "pair"]).any():
        return {}

    def index_repeats(frame: pd.DataFrame) -> pd.MultiIndex:
        groups = frame.groupby("pair")["pair"]
        return pd.MultiIndex.from_arrays(
            [frame["pair"], groups.cumcount(), groups.transform("size")]
        )

    votes = study.battles[["battle"]].join(battles.set_index("battle"), on="battle")
    vote_keys = index_repeats(votes)
    columns = {}
    for judge, judge_rows in rows.groupby("rater", sort=False):
        winners = _swap_winners(judge_rows).set_axis(index_repeats(judge_rows))
        aligned = _swap_winners(votes.assign(winner=winners.reindex(vote_keys).array))
        by_battle = verdicts[verdicts["rater"] == judge].set_index("battle")["winner"]
        combined = votes["battle"].map(by_battle).astype("str")
        aligned = aligned.where(vote_keys.isin(winners.index), combined)
        if not aligned.equals(combined):
            columns[f"{ROW_VERDICT_PREFIX}{judge}"] = aligned
    return columns


def _match_battles(study: Study, table: InputTable) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the battles of `study` and the rows of `table`, with `pair` and `is_swapped`."""
    battles = study.battles.drop_duplicates("battle")
    captions = study.captions.set_index("caption_id")
    rows = align_image_ids(table.frame, captions["image"], table.name)
    sides = [
        rows.rename(columns={f"model_{side}": "model", f"caption_{side}": "caption"})
        for side in "ab"
    ]
    keys = get_shared_keys(captions, sides[0])
    if keys == ["model"]:
        raise InputError(
            f"{table.name} cannot be joined to {study.name}: both need image, or caption_a and "
            "caption_b, to say which battle a verdict is on."
        )
    codes, row_a, row_b = factorize_rows(
        *(normalize_keys(frame[keys]) for frame in (captions, *sides))
    )
    by_id = pd.Series(codes, captions.index)
    a, b = by_id[battles["id_a"]].to_numpy(), by_id[battles["id_b"]].to_numpy()
    battles = battles.assign(**_encode_pairs(a, b))
    rows = rows.assign(**_encode_pairs(row_a, row_b))

    if len(keys) < len(CAPTION_KEY):
        exact = _encode_pairs(battles["id_a"].to_numpy(), battles["id_b"].to_numpy())["pair"]
        is_ambiguous = battles.assign(exact=exact).groupby("pair")["exact"].transform("nunique") > 1
        is_symmetric = (a == b) & (battles["id_a"] != battles["id_b"])
        reject_rows(
            table.name,
            rows["pair"].isin(battles["pair"][is_ambiguous | is_symmetric]).set_axis(rows["row"]),
            f"this could be on different captions of {study.name}. "
            "Give image, caption_a and caption_b.",
        )
    return battles[["battle", "pair", "is_swapped"]], rows


def _encode_pairs(a: np.ndarray, b: np.ndarray) -> dict[str, np.ndarray]:
    """Return an order-independent code for the sides `a` and `b`, and whether `a` is larger."""
    return {"pair": np.minimum(a, b) << 32 | np.maximum(a, b), "is_swapped": a > b}


def _swap_winners(frame: pd.DataFrame) -> pd.Series:
    return frame["winner"].mask(frame["is_swapped"], frame["winner"].replace(SWAPPED))
