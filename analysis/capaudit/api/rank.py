"""`capaudit.rank`: a leaderboard from battles."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import pandas as pd

from capaudit.analyses.model_scores import CORRELATIONS_SPEC, correlate_model_scores
from capaudit.analyses.ranking import LEADERBOARD, describe_leaderboard
from capaudit.api.sources import Models, open_study, read_long_model_scores
from capaudit.errors import InputError
from capaudit.evaluation.protocol import Protocol, parse_protocol_fields, resolve_protocol
from capaudit.evaluation.ranking import HumanRanking, get_ratings
from capaudit.evaluation.votes import RowCounts
from capaudit.report.formatted_table import FormattedTable
from capaudit.report.result import Result
from capaudit.report.serialization import list_defined_rows, serialize_estimate
from capaudit.study import Study
from capaudit.tables.sources import load_table
from capaudit.tables.table import Columns, ReadOptions, Source, Where, format_values

SPECS = {"leaderboard": LEADERBOARD, "correlations": CORRELATIONS_SPEC}


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Ranking(Result):
    """The result of `rank`, with the tables `leaderboard` and, with `against`, `correlations`."""

    rows: RowCounts
    notes: tuple[str, ...]

    @property
    def leaderboard(self) -> pd.DataFrame:
        """`model, statistic, value, low, high`, best first."""
        return self["leaderboard"]

    @property
    def correlations(self) -> pd.DataFrame | None:
        """`rater, statistic, value, low, high` for each column of `against`."""
        return self["correlations"] if "correlations" in self.tables else None

    def format_tables(self) -> list[FormattedTable]:
        """Format the leaderboard, then the correlations."""
        return [table for name in self.tables if (table := self.table(name))]

    def to_json(self) -> dict[str, Any]:
        """Return the output of `capaudit rank --json`."""
        models: dict[str, dict[str, Any]] = {}
        for row in list_defined_rows(self.leaderboard):
            entry = models.setdefault(row["model"], {"model": row["model"]})
            entry[row["statistic"]] = serialize_estimate(row)
            if row["note"]:
                entry["note"] = row["note"]
        document: dict[str, Any] = {
            "signature": self.signature,
            "rows": asdict(self.rows),
            "models": list(models.values()),
        }
        if self.correlations is not None:
            document["against"] = {}
            for row in list_defined_rows(self.correlations):
                entry = document["against"].setdefault(row["rater"], {})
                entry[row["statistic"]] = serialize_estimate(row)
        if self.simulated:
            document["simulated"] = True
        return document

    def _repr_html_(self) -> str:
        tables = "".join(table._repr_html_() for table in self.format_tables())
        return super()._repr_html_() + tables


def rank(
    battles: Source | Study,
    *,
    protocol: str | Protocol = "default",
    protocol_fields: Mapping[str, Any] | None = None,
    models: Models = None,
    against: Source | None = None,
    columns: Columns = None,
    winners: Mapping[str, str] | None = None,
    encoding: str | None = None,
    where: Where = None,
) -> Ranking:
    """Rank models by human votes.

    Args:
        battles: A file or DataFrame with `model_a, model_b, winner`, or the name of a study.
        protocol: `default`, `caparena`, or a `Protocol`.
        protocol_fields: Changes to the protocol, as in `{"rating": "elo"}`.
        models: Use only the battles among these models.
        against: A table with `model` and columns of scores, to correlate with the ranking.
        columns: Maps a canonical column name to yours, as in `{"winner": "verdict"}`.
        winners: Maps your winner labels to outcomes, as in `{"0": "a"}`.
        encoding: The encoding of text files that are neither UTF-8 nor marked by a BOM.
        where: Keep only the rows with these values, as in `{"split": "test"}`.
    """
    fields = parse_protocol_fields(protocol_fields)
    study = open_study(
        battles, columns=columns, winners=winners, encoding=encoding, where=where, models=models
    )
    if study.battles.empty:
        raise InputError(f"{study.name} has no battles (model_a, model_b, winner) to rank.")
    resolved_protocol = resolve_protocol(protocol, study, **fields)
    ranking = HumanRanking(study.battles, resolved_protocol)
    leaderboard = ranking.estimate_models()
    tables = {"leaderboard": leaderboard}
    notes = list(study.notes)
    if against is not None:
        score_table = load_table(against, "benchmarks", ReadOptions(encoding=encoding))
        scores = read_long_model_scores(score_table)
        ratings = get_ratings(leaderboard)
        tables["correlations"] = correlate_model_scores(scores, ratings, resolved_protocol)
        if unmatched_models := sorted(set(scores["model"]) ^ set(ratings.index)):
            names = format_values(unmatched_models)
            notes.append(
                f"Excluded from the correlations, because only one table has them: {names}."
            )
    study_dropped = study.count_dropped("battles")
    read_count = ranking.rows.read + sum(study_dropped.values())
    dropped = {**study_dropped, **ranking.rows.dropped}
    return Ranking(
        describe_leaderboard(leaderboard),
        tables,
        SPECS,
        signature=resolved_protocol.signature,
        simulated=study.simulated,
        rows=replace(ranking.rows, read=read_count, dropped=dropped),
        notes=tuple(notes),
    )
