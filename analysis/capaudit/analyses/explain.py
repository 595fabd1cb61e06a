"""The result of `explain`: each caption's doubtful statements and omitted objects."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from capaudit.metrics.learned.checking import (
    DOUBTFUL_RISK,
    SUSPECT_RISK,
    Check,
    Omission,
    Statement,
)
from capaudit.metrics.learned.statements import get_stem
from capaudit.report.findings import join_sentences
from capaudit.report.formatted_table import Cell, FormattedTable
from capaudit.report.notes import Row
from capaudit.report.result import Result
from capaudit.report.specs import TableSpec, format_table
from capaudit.report.templating import render
from capaudit.report.writer import OutputFile, write_result

PAGE_NAME = "index.html"
MAX_SUMMARY_OBJECTS = 5
# Limits on the captions of the page: shown at once and in all for a model, and for an object.
EXPANDED_CAPTION_COUNT = 3
MAX_MODEL_CAPTIONS = 500
MAX_OBJECT_CAPTIONS = 20
# Limits on the terminal's table: rows, and spans in a cell.
MAX_PRINTED_CAPTIONS = 20
MAX_PRINTED_SPANS = 3
OBJECT_HEADINGS = {"suspect": "Most often suspect", "missed": "Most often missed"}
SUMMARY_FORMATS = {
    "captions": "{:,.0f}",
    "any_suspect": "{:.0%}",
    **dict.fromkeys(("precision", "recall", "facts"), "{:.3f}"),
}
CAVEAT = (
    f"A statement is suspect from a risk of {SUSPECT_RISK}. The image is not used, so some suspect "
    "statements are true details that the references omit."
)


def _format_cell(row: Row) -> Cell:
    if isinstance(row["text"], str):
        return Cell(row["text"])
    return Cell(SUMMARY_FORMATS[row["statistic"]].format(row["value"]))


SUMMARY_SPEC = TableSpec(
    "What each model may invent, and what it omits",
    f"In brackets, the number of captions. {CAVEAT}",
    rows=("model",),
    headings=OBJECT_HEADINGS,
    format_cell=_format_cell,
)


class ObjectEntry(NamedTuple):
    """An object of the summary, and the `rows` of the captions that invent or omit it."""

    word: str
    rows: list[int]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Explanation(Result):
    """The checks of captions, in input order. The tables are `statements`, `missed`, `summary`.

    Attributes:
        captions: `image, [model], caption, facts, precision, recall`.
        references: Each row's references.
        checks: Each row's statements and omissions.
    """

    captions: pd.DataFrame
    references: tuple[tuple[str, ...], ...]
    checks: tuple[Check, ...]
    notes: tuple[str, ...] = ()
    inputs: tuple[object, ...] = ()

    def __post_init__(self) -> None:
        tables = {"statements": self.statements, "missed": self.missed}
        object.__setattr__(self, "tables", tables | {"summary": self._build_summary()})
        object.__setattr__(self, "specs", {"summary": SUMMARY_SPEC})
        rows = [row for rows in self._model_rows.values() for row in rows]
        suspect_count = sum(bool(self._get_suspects(row)) for row in rows)
        finding = f"Captions with a suspect statement: {suspect_count:,} of {len(rows):,}."
        object.__setattr__(self, "finding", join_sentences(finding, CAVEAT))

    @cached_property
    def statements(self) -> pd.DataFrame:
        """`row` (in `captions`), `image, [model], text`, and the fields of `Statement`."""
        texts = self.captions["caption"].tolist()
        rows = [
            (row, texts[row][statement.start : statement.end], *statement)
            for row, check in enumerate(self.checks)
            for statement in check.statements
        ]
        return self._add_keys(pd.DataFrame(rows, columns=["row", "text", *Statement._fields]))

    @cached_property
    def missed(self) -> pd.DataFrame:
        """`row, image, [model], text, word, references`; the last counts those that name it."""
        rows = [(row, *item) for row, check in enumerate(self.checks) for item in check.missed]
        return self._add_keys(pd.DataFrame(rows, columns=["row", *Omission._fields]))

    def summary(self) -> FormattedTable:
        """Format each model's mean scores, and the objects that it most often invents and omits."""
        table = format_table(self.tables["summary"], SUMMARY_SPEC)
        return replace(table, keys=1 + len(OBJECT_HEADINGS), signature=self.signature)

    def format_least_precise(self) -> FormattedTable:
        """Format the riskiest statements and the omissions of the least precise captions."""
        keys = list(self.captions.filter(["image", "model"]))
        selected = self.captions.nsmallest(MAX_PRINTED_CAPTIONS, "precision").fillna("")
        rows = []
        for row, record in selected.to_dict("index").items():
            check = self.checks[row]
            doubtful = "; ".join(
                f"{record['caption'][statement.start : statement.end]} ({statement.risk:.2f})"
                for statement in check.doubtful[:MAX_PRINTED_SPANS]
            )
            missed = "; ".join(omission.text for omission in check.missed[:MAX_PRINTED_SPANS])
            rows.append(tuple(map(Cell, (*(str(record[key]) for key in keys), doubtful, missed))))
        header = (*map(str.capitalize, keys), "Riskiest statements", "Missed")
        return FormattedTable(
            f"The least precise captions ({len(selected)} of {len(self.captions):,})",
            "In brackets, the risk, from 0 to 1. --out and --json give every caption.",
            header,
            tuple(rows),
            keys=len(header),
        )

    def to_json(self) -> dict[str, Any]:
        """Return the document that `--json` prints."""
        captions = []
        for record, check in zip(self.captions.to_dict("records"), self.checks, strict=True):
            keys = [key for key in ("image", "model", "caption") if pd.notna(record.get(key))]
            entry = {key: record[key] for key in keys}
            entry["doubtful"] = [
                {"text": record["caption"][statement.start : statement.end], **statement._asdict()}
                for statement in check.doubtful
            ]
            entry["missed"] = [omission._asdict() for omission in check.missed]
            captions.append(entry)
        return {"signature": self.signature, "captions": captions}

    def export_files(self) -> Iterator[OutputFile]:
        yield PAGE_NAME, self._render_page()
        yield "statements.csv", self.statements
        yield "missed.csv", self.missed

    def save(self, directory: str | PathLike[str]) -> Path:
        """Write the page and its tables to `directory`, and return the page's path."""
        return write_result(self, directory, "explain", self.inputs) / PAGE_NAME

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @cached_property
    def _model_rows(self) -> dict[str, list[int]]:
        """Each model's distinct rows, in ascending order of precision."""
        distinct = self.captions.drop_duplicates()
        groups = [("All captions", distinct)]
        if "model" in distinct:
            groups = list(distinct.groupby(distinct["model"].fillna("No model"), sort=False))
        return {
            model: rows.sort_values("precision", kind="stable").index.tolist()
            for model, rows in groups
        }

    @cached_property
    def _objects(self) -> dict[str, dict[str, list[ObjectEntry]]]:
        """For each model, its most frequent objects under each key of OBJECT_HEADINGS."""
        objects = {}
        for model, rows in self._model_rows.items():
            suspect = [(r, s.word) for r in rows for s in self._get_suspects(r) if s.is_new_object]
            missed = [(r, omission.word) for r in rows for omission in self.checks[r].missed]
            objects[model] = {"suspect": _rank_objects(suspect), "missed": _rank_objects(missed)}
        return objects

    def _get_suspects(self, row: int) -> list[Statement]:
        statements = self.checks[row].statements
        return [statement for statement in statements if statement.risk >= SUSPECT_RISK]

    def _add_keys(self, table: pd.DataFrame) -> pd.DataFrame:
        keys = self.captions.filter(["image", "model"])
        return table[["row"]].join(keys, on="row").join(table.drop(columns="row"))

    def _build_summary(self) -> pd.DataFrame:
        records: list[tuple[str, str, float, str | None]] = []
        for model, rows in self._model_rows.items():
            for kind, entries in self._objects[model].items():
                text = ", ".join(f"{entry.word} ({len(entry.rows):,})" for entry in entries)
                records.append((model, kind, len(entries), text or "nothing"))
            values = {
                "captions": len(rows),
                "any_suspect": np.mean([bool(self._get_suspects(row)) for row in rows]),
                **self.captions.loc[rows, ["precision", "recall", "facts"]].mean(),
            }
            records += [(model, name, value, None) for name, value in values.items()]
        return pd.DataFrame(records, columns=["model", "statistic", "value", "text"])

    def _render_page(self) -> str:
        records = self.captions.to_dict("records")

        def build_case(row: int) -> dict[str, Any]:
            """Split the caption of `row` into (plain text, marked text, statement) segments."""
            text, check = records[row]["caption"], self.checks[row]
            segments = []
            offset = 0
            for statement in sorted(check.doubtful):
                marked = text[statement.start : statement.end]
                segments.append((text[offset : statement.start], marked, statement))
                offset = statement.end
            details = {"segments": segments, "tail": text[offset:], "missed": check.missed}
            return {**records[row], **details, "references": self.references[row]}

        summary = self.tables["summary"]
        scores_spec = replace(SUMMARY_SPEC, title="Mean scores", caption=CAVEAT)
        scores = format_table(summary[summary["text"].isna()], scores_spec)
        return render(
            "explain.html",
            title="What the captions get wrong",
            scores=replace(scores, signature=self.signature),
            model_rows=self._model_rows,
            objects=self._objects,
            object_headings=OBJECT_HEADINGS,
            build_case=build_case,
            notes=self.notes,
            doubtful_risk=DOUBTFUL_RISK,
            suspect_risk=SUSPECT_RISK,
            expanded_count=EXPANDED_CAPTION_COUNT,
            max_model_captions=MAX_MODEL_CAPTIONS,
            max_object_captions=MAX_OBJECT_CAPTIONS,
        )


def _rank_objects(mentions: list[tuple[int, str]]) -> list[ObjectEntry]:
    """Group (row, word) `mentions` by stem, and return the objects that are in the most rows."""
    mentions_by_stem = defaultdict(list)
    for row, word in mentions:
        mentions_by_stem[get_stem(word)].append((row, word))
    entries = []
    for stem, stem_mentions in mentions_by_stem.items():
        rows, words = zip(*stem_mentions, strict=True)
        singular = stem if stem in words else min(words, key=len)
        entries.append(ObjectEntry(singular, list(dict.fromkeys(rows))))
    entries.sort(key=lambda entry: -len(entry.rows))
    return entries[:MAX_SUMMARY_OBJECTS]
