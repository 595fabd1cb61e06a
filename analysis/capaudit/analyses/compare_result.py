"""The result of `compare`: models' corpus scores, with intervals and paired tests."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import comb
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from capaudit.analyses.compare_findings import describe_comparison, get_number_format
from capaudit.evaluation.equal_length import EQUAL_LENGTH_COLUMNS
from capaudit.evaluation.estimates import ESTIMATE
from capaudit.evaluation.leads import Lead, find_lead
from capaudit.report.findings import describe_skipped, join_sentences
from capaudit.report.formatted_table import Cell, FormattedTable
from capaudit.report.notes import Row
from capaudit.report.numbers import PERCENT
from capaudit.report.result import Result
from capaudit.report.serialization import format_json, serialize_estimate, serialize_rows
from capaudit.report.specs import TableSpec, format_estimate_cell, format_table
from capaudit.report.templating import render
from capaudit.report.writer import OutputFile, write_result
from capaudit.stats.intervals import ALPHA
from capaudit.tables.images import find_images

# The value of `group` for all images.
ALL = ""
# Length is shown, but a longer caption is not a better one, so it has no lead.
LENGTH = "length"
# The documented tables, files and JSON call the adjusted p-value `p`.
DOCUMENTED_NAMES = {"p": "p_unadjusted", "p_adjusted": "p"}
# The JSON keeps these columns of `differences`.
JSON_COLUMNS = [
    "metric",
    "model_a",
    "model_b",
    *ESTIMATE,
    "p_unadjusted",
    "p",
    "length_could_explain",
]
# The metric that selects the page's examples is the first of these without a warning.
EXAMPLE_METRICS = ("cider", "meteor")
LEAD_HEADING, EQUAL_LENGTH_HEADING, P_HEADING = "Lead", "At equal length", "p"
PAGE_NAME = "index.html"
MAX_RIVALS = 4
MAX_CASES = 5
IMAGE_SIZE = 400


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Comparison(Result):
    """Models' corpus scores. `group` is a value of the column `by`, or `ALL`.

    Attributes:
        scores: Estimates by group, metric and model.
        paired_tests: `differences` in the estimates schema, where Holm's p is `p_adjusted`.
        images: The number of images in each group.
        mean_lengths: Each model's mean caption length, in words.
        captions: image, model, caption, and each caption's scores.
        notes: Every warning. The tables of scores carry them.
        metric_warnings: The `notes` that each metric raised.
        lower_is_better: The metrics that rank models in ascending order.
        left_out: The reason for each metric that could not be computed.
    """

    scores: pd.DataFrame
    paired_tests: pd.DataFrame
    images: Mapping[str, int]
    mean_lengths: Mapping[str, float]
    captions: pd.DataFrame
    references: pd.DataFrame | None
    notes: tuple[str, ...]
    metric_warnings: Mapping[str, tuple[str, ...]]
    lower_is_better: tuple[str, ...]
    left_out: Mapping[str, str]
    by: str | None
    image_directory: str | PathLike[str] | None
    image_files: Mapping[str, str]
    inputs: tuple[object, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "tables", {"scores": self.scores, "differences": self.differences})
        object.__setattr__(self, "specs", {"scores": self._build_scores_spec()})
        leads = {metric: lead for (group, metric), lead in self._leads.items() if group == ALL}
        warned_metrics = [metric for metric, notes in self.metric_warnings.items() if notes]
        sentences = describe_comparison(
            leads, self._oriented_pairs, self.labels, self.mean_lengths, warned_metrics
        )
        object.__setattr__(self, "finding", join_sentences(*sentences, separator="\n"))

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Tests by group, metric, model_a and model_b. A value is a minus b.

        `p` has Holm's adjustment over the pairs of one metric in one group; `p_unadjusted` has
        none. `equal_length_value`, `_low` and `_high` are NaN unless the pair was rescored.
        """
        return self.paired_tests.rename(columns=DOCUMENTED_NAMES)

    def findings(self) -> list[str]:
        """List who leads, where the metrics disagree, and which leads length could explain."""
        return self.finding.splitlines()

    def table(
        self, name: str = "scores", *, intervals: bool = True, transpose: bool = False
    ) -> FormattedTable:
        """Format a row per group and model and a column per metric; or the table of tests."""
        if name == "differences":
            return self.format_tests()
        keys = zip(self.scores["group"], self.scores["metric"], self.scores["model"], strict=True)
        leaders = {(*key, lead.leader) for key, lead in self._leads.items() if lead.is_significant}
        rows = self.scores.assign(
            is_best=[key in leaders for key in keys],
            metric_label=self.scores["metric"].map(self.labels),
            subset=[f"{group or 'All'} ({self.images[group]:,})" for group in self.scores["group"]],
        )
        # To the formatter, `group` means significance letters.
        rows = rows.drop(columns=["group"] if intervals else ["group", "low", "high"])
        table = format_table(rows, self._build_scores_spec(intervals, transpose))
        return replace(table, notes=(*table.notes, *self.notes), signature=self.signature)

    def format_screen_table(self) -> FormattedTable:
        """Format the scores with a row per metric, if there are more metrics than models."""
        return self.table(transpose=len(self.mean_lengths) < len(self.labels))

    def format_tests(self, *, every_pair: bool = True) -> FormattedTable:
        """Format the tests on all images: of every pair, or of each metric's first two models."""
        pairs = self._oriented_pairs.dropna(subset="p_adjusted")
        if not every_pair:
            top = [(metric, *self._sort_models(metric)[:2]) for metric in pairs["metric"].unique()]
            keys = zip(pairs["metric"], pairs["model_a"], pairs["model_b"], strict=True)
            pairs = pairs.loc[[key in top for key in keys]]
        pairs = pairs.drop(columns="group").assign(
            metric_label=pairs["metric"].map(self.labels), significant=pairs["different"]
        )
        rescored = pairs.dropna(subset=list(EQUAL_LENGTH_COLUMNS))
        rescored[list(ESTIMATE)] = rescored[list(EQUAL_LENGTH_COLUMNS)].to_numpy()
        rescored["significant"] = rescored["low"] * rescored["high"] > 0
        columns = {LEAD_HEADING: pairs, P_HEADING: pairs}
        sentences = []
        if (pair_count := comb(len(self.mean_lengths), 2)) > 1:
            sentences.append(
                f"p has Holm's correction for each metric's {pair_count:,} pairs; the 95% "
                "intervals have none."
            )
        if len(rescored):
            columns = {LEAD_HEADING: pairs, EQUAL_LENGTH_HEADING: rescored, P_HEADING: pairs}
            sentences.append(
                "At equal length, both captions of an image are truncated to the shorter. "
                "p is that of the raw lead."
            )
        spec = TableSpec(
            "Paired tests" if every_pair else "Paired tests of the first against the second",
            " ".join(sentences),
            rows=("metric_label", "model_a", "model_b"),
            columns="column",
            headings={"metric_label": "Metric", "model_a": "Ahead", "model_b": "Behind"},
            column_order=tuple(columns),
            format_cell=_format_test_cell,
        )
        cells = [rows.assign(column=heading) for heading, rows in columns.items()]
        return format_table(pd.concat(cells), spec)

    def to_json(self) -> dict[str, Any]:
        groups = {group: self._serialize_group(group) for group in self.images}
        document = {"signature": self.signature, **groups.pop(ALL)}
        document |= {"findings": self.findings(), "notes": list(self.notes)}
        return document | ({} if self.by is None else {"by": self.by, "groups": groups})

    def export_files(self) -> Iterator[OutputFile]:
        table = self.table()
        yield "scores.tex", self.table(intervals=False).latex()
        yield "scores_with_intervals.tex", table.latex()
        yield "scores.md", table.markdown()
        yield "comparison.json", format_json(self.to_json(), indent=2)
        yield PAGE_NAME, self._render_page()
        for name, rows in self.tables.items():
            scale = rows["metric"].map(lambda metric: get_number_format(metric).scale)
            scaled = rows.filter([*ESTIMATE, *EQUAL_LENGTH_COLUMNS]).mul(scale, axis=0)
            warnings = rows["metric"].map(self.metric_warnings.get).str.join(" ")
            rows = rows.assign(**scaled, scale=scale, note=warnings)
            yield f"{name}.csv", rows.drop(columns="group") if self.by is None else rows

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write the tables, the JSON and a page, and return the page's path."""
        return write_result(self, folder, "compare", self.inputs) / PAGE_NAME

    def _repr_html_(self) -> str:
        table = self.format_screen_table()
        return replace(table, notes=(*self.findings(), *table.notes))._repr_html_()

    def __repr__(self) -> str:
        return f"<Comparison of {len(self.mean_lengths)} models on {self._format_image_count()}>"

    @cached_property
    def _leads(self) -> dict[tuple[str, str], Lead]:
        """The lead in each (group, metric)."""
        tests = self.paired_tests.groupby(["group", "metric"], sort=False)
        scores = self.scores[self.scores["metric"] != LENGTH]
        return {
            key: _find_model_lead(self._orient_scores(rows), tests.get_group(key))
            for key, rows in scores.groupby(["group", "metric"], sort=False)
        }

    @cached_property
    def _oriented_pairs(self) -> pd.DataFrame:
        """The tests on all images, with the better model as `model_a` and its lead as `value`."""
        pairs = self.paired_tests
        pairs = pairs[(pairs["group"] == ALL) & (pairs["metric"] != LENGTH)].copy()
        is_swapped = pairs["value"] * pairs["metric"].map(self._get_direction) < 0
        models = pairs.loc[is_swapped, ["model_b", "model_a"]].to_numpy()
        pairs.loc[is_swapped, ["model_a", "model_b"]] = models
        is_negative = pairs["value"] < 0
        for value, low, high in (ESTIMATE, EQUAL_LENGTH_COLUMNS):
            negated = -pairs.loc[is_negative, [value, high, low]].to_numpy()
            pairs.loc[is_negative, [value, low, high]] = negated
        return pairs

    def _get_direction(self, metric: str) -> int:
        return -1 if metric in self.lower_is_better else 1

    def _orient_scores(self, rows: pd.DataFrame) -> pd.Series:
        """Return one metric's `rows` as values by model, best first, where higher is better."""
        values = rows.set_index("model")["value"] * self._get_direction(rows["metric"].iloc[0])
        return values.sort_values(ascending=False, kind="stable")

    def _sort_models(self, metric: str) -> list[str]:
        rows = self.scores[(self.scores["group"] == ALL) & (self.scores["metric"] == metric)]
        return list(self._orient_scores(rows).index)

    def _format_image_count(self) -> str:
        return "one image" if self.images[ALL] == 1 else f"{self.images[ALL]:,} images"

    def _build_scores_spec(self, intervals: bool = True, transpose: bool = False) -> TableSpec:
        unscaled = [self.labels[name] for name in self.labels if get_number_format(name) != PERCENT]
        caption = "×100" + (f" (but not {', '.join(unscaled)})" if unscaled else "")
        if len(unscaled) == len(self.labels):
            caption = "Scores"
        has_intervals = intervals and self.paired_tests["p"].notna().any()
        row_key, column_key = ("metric_label", "model") if transpose else ("model", "metric_label")
        return TableSpec(
            f"Corpus scores on {self._format_image_count()}",
            caption + (", with 95% intervals." if has_intervals else "."),
            rows=(row_key,) if self.by is None else ("subset", row_key),
            columns=column_key,
            headings={"metric_label": "Metric", "subset": f"{self.by} (images)"},
            format_cell=_format_score_cell,
        )

    def _serialize_group(self, group: str) -> dict[str, Any]:
        models: dict[str, dict[str, Any]] = {}
        for row in self.scores[self.scores["group"] == group].to_dict("records"):
            models.setdefault(row["model"], {})[row["metric"]] = serialize_estimate(row)
        tests = self.differences[self.differences["group"] == group]
        differences = serialize_rows(tests[JSON_COLUMNS])
        rescored = tests[list(EQUAL_LENGTH_COLUMNS)].to_numpy().tolist()
        for difference, estimate in zip(differences, rescored, strict=True):
            if pd.notna(estimate[0]):
                difference["equal_length"] = dict(zip(ESTIMATE, estimate, strict=True))
        return {"images": self.images[group], "models": models, "differences": differences}

    def _select_example_metric(self) -> str:
        metrics = [
            name for name in (*EXAMPLE_METRICS, *reversed(list(self.labels))) if name in self.labels
        ]
        return min(metrics, key=lambda name: (name == LENGTH, bool(self.metric_warnings[name])))

    def _render_page(self) -> str:
        metric = self._select_example_metric()
        best, *rivals = self._sort_models(metric)[: MAX_RIVALS + 1]
        sections, images = [], set()
        for rival in rivals:
            parts = [self._find_cases(metric, best, rival), self._find_cases(metric, rival, best)]
            sections.append({"rival": rival, "parts": parts})
            images |= {case["image"] for part in parts for case in part["cases"]}
        return render(
            "comparison.html",
            title=f"{len(self.mean_lengths)} models on {self._format_image_count()}",
            findings=self.findings(),
            table=self.format_screen_table(),
            top_tests=self.format_tests(every_pair=False),
            tests=self.format_tests() if len(self.mean_lengths) > 2 else None,
            metric=self.labels[metric],
            best=best,
            sections=sections,
            images=self._encode_images(images),
            notes=describe_skipped(self.left_out),
        )

    def _find_cases(self, metric: str, winner: str, loser: str) -> dict[str, Any]:
        """Find the images on which `winner` is furthest ahead of `loser`."""
        sides = [self.captions[self.captions["model"] == model] for model in (winner, loser)]
        winner_scores, loser_scores = (rows.groupby("image")[metric].mean() for rows in sides)
        differences = (winner_scores - loser_scores) * self._get_direction(metric)
        differences = differences[differences > 0]
        number_format = get_number_format(metric)
        cases = []
        for image in differences.nlargest(MAX_CASES).index:
            captions = [
                (row["model"], number_format.format_value(row[metric]), row["caption"])
                for rows in sides
                for row in rows[rows["image"] == image].to_dict("records")
            ]
            references = []
            if self.references is not None:
                is_match = self.references["image"] == image
                references = self.references.loc[is_match, "reference"].tolist()
            cases.append({"image": image, "sides": captions, "references": references})
        return {"winner": winner, "count": f"{len(differences):,}", "cases": cases}

    def _encode_images(self, images: set[str]) -> dict[str, str]:
        if self.image_directory is None:
            return {}
        from capaudit.judge.images import encode_data_url

        paths = find_images(self.image_directory, sorted(images), self.image_files)
        return {image: encode_data_url(path, IMAGE_SIZE) for image, path in paths.items()}


def _find_model_lead(values: pd.Series, tests: pd.DataFrame) -> Lead:
    pairs = map(frozenset, zip(tests["model_a"], tests["model_b"], strict=True))
    p_values = dict(zip(pairs, tests["p_adjusted"], strict=True))

    def is_different(first: str, second: str) -> bool | None:
        p = p_values[frozenset((first, second))]
        return None if pd.isna(p) else bool(p < ALPHA)

    return find_lead(values.to_dict(), is_different)


def _format_score_cell(row: Row) -> Cell:
    return format_estimate_cell(row, get_number_format(row["metric"]))


def _format_test_cell(row: Row) -> Cell:
    if row["column"] != P_HEADING:
        return _format_score_cell(row)
    return Cell("< 0.001" if row["p_adjusted"] < 0.001 else f"{row['p_adjusted']:.3f}")
