"""Read the numbers that a claim rests on, and record the provenance of each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import isnan
from typing import Any

import pandas as pd

from capaudit.analyses import agreement, bias, model_agreement, model_scores, ratings
from capaudit.analyses.general import calibration
from capaudit.evaluation.agreement import compare_agreement, compare_with_chance, estimate_baselines
from capaudit.evaluation.estimates import select_rows
from capaudit.evaluation.favouritism import estimate_favouritism
from capaudit.evaluation.ranking import HumanRanking
from capaudit.evaluation.raters import BASELINES
from capaudit.evaluation.reversals import estimate_reversals
from capaudit.filesystem import get_packaged_path
from capaudit.overwrite import compute_checksum
from capaudit.pipeline.output import find_notebook
from capaudit.probes import cider, examples, pairs, systems, training
from capaudit.report.numbers import PERCENT, POINTS, SHARE, WHOLE, NumberFormat
from capaudit.report.stored import GENERAL, ResultStore
from capaudit.simulation.permutation import estimate_error_rates
from capaudit.studies.download import read_pins
from capaudit.studies.published import read_published_table

# Rules name their metrics, so that a user's own metric cannot change a status.
CLASSIC = ("bleu4", "rouge-l", "meteor", "cider")
OVERALL = {"statistic": "agreement", "tier": "all"}
# The studies of judged captions that the beliefs are checked on, each with its main aspect.
# Those without an aspect have votes.
MAIN_ASPECTS = {
    "thumb": "",
    "pascal50s": "",
    "flickr8k-expert": "overall",
    "flickr8k-cf": "overall",
    "nebula": "overall",
    "sugarcrepe": "",
    "hat": "overall",
    "faithscore": "facts",
    "imageinwords": "hallucination",
}
# Stored tables keep 12 decimals.
MIN_P_VALUE = 1e-12

ESTIMATORS: dict[str, Callable[..., object]] = {
    "agreement": agreement.estimate_agreement,
    "agreement_tests": compare_agreement,
    "bias": bias.estimate_bias,
    "calibration": calibration.simulate_calibration,
    "chance_tests": compare_with_chance,
    "cider_clipping": cider.compute_clipping_effects,
    "cider_corpora": cider.estimate_corpus_effects,
    "cider_lengths": cider.estimate_length_effects,
    "examples": examples.score_examples,
    "favouritism": estimate_favouritism,
    "gaps": HumanRanking.estimate_differences,
    "imageinwords_sizes": pairs.estimate_pair_effects,
    "leaderboard": HumanRanking.estimate_models,
    "leave_one_out": model_agreement.leave_one_model_out,
    "mean_abs_bias": bias.estimate_mean_abs_bias,
    "mean_abs_bias_tests": bias.compare_mean_abs_bias,
    "model_agreement": model_agreement.estimate_model_agreement,
    "model_agreement_tests": model_agreement.compare_model_agreement,
    "model_scores": model_scores.correlate_model_scores,
    "opera_sizes": pairs.estimate_pair_effects,
    "pair_sizes": pairs.estimate_pair_effects,
    "permutation_null": estimate_error_rates,
    "raised": pairs.estimate_pair_effects,
    "rating_tests": ratings.compare_on_aspect,
    "ratings": ratings.estimate_rating_correlations,
    "reversal_counts": estimate_reversals,
    "reversals": estimate_reversals,
    "system_disagreement": systems.measure_disagreement,
    "tier_agreement": agreement.estimate_agreement,
    "training_gaming": training.estimate_score_gains,
    "training_summary": training.estimate_score_gains,
}
# The records of analyses that are not about one study hold no checksums.
STUDIES_BY_ANALYSIS = {"paragraphs": ("opera", "imageinwords")}


class NotCheckedError(Exception):
    """A claim's data is missing. The message says what is needed."""


@dataclass(frozen=True)
class Number:
    """A value and its interval. Without an interval, both bounds equal `value`.

    Attributes:
        p: The adjusted p-value of a test that the value is 0. It is None if the estimate has no
            such test, and NaN if the test could not be run.
    """

    value: float
    low: float
    high: float
    p: float | None = None

    def __neg__(self) -> Number:
        return Number(-self.value, -self.high, -self.low, self.p)

    @classmethod
    def from_row(cls, row: Mapping[Any, Any]) -> Number:
        value = float(row["value"])
        low, high = (value if pd.isna(row.get(key)) else float(row[key]) for key in ("low", "high"))
        return cls(value, low, high, float(row["p_adjusted"]) if "p_adjusted" in row else None)

    def format_p_value(self) -> str:
        if self.p is None:
            return "no test"
        if isnan(self.p):
            return "not tested"
        return f"< {MIN_P_VALUE:g}" if self.p < MIN_P_VALUE else f"{self.p:.2g}"


@dataclass
class Evidence:
    """Collects what one claim reads. Each number has a `key`, by which the paper prints it."""

    store: ResultStore
    items: dict[str, dict[str, Any]] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)

    def read_rows(self, study: str, name: str, /, **keys: object) -> pd.DataFrame:
        """Read the rows of the table `name` that match `keys`; raise `NotCheckedError` if none."""
        if not self.store.has_table(study, name):
            raise NotCheckedError(f"the table {name} of the study {study}")
        if study != "caparena" and self.store.read_protocol(study).get("protocol") == "caparena":
            raise NotCheckedError(f"the study {study} under the default protocol")
        self.inputs |= list_checksums(self.store, study, name)
        rows = select_rows(self.store.read_table(study, name), **keys)
        if rows.empty:
            key_values = ", ".join(map(str, keys.values())) or "a value"
            raise NotCheckedError(f"{key_values} in the table {name} of the study {study}")
        return rows

    def read_number(
        self, key: str, study: str, name: str, unit: NumberFormat = PERCENT, /, **keys: object
    ) -> Number:
        """Read and record the number in the one row that matches `keys`."""
        (row,) = self.read_rows(study, name, **keys).to_dict("records")
        labels = [row["label"] if column == "rater" else value for column, value in keys.items()]
        description = ", ".join(map(str, labels))
        number = self.record_number(key, description, Number.from_row(row), study, name, unit)
        self.items[key]["function"] = get_estimator_name(name, row.get("rater"))
        self._flag_seen(key, study, name, [row.get("rater")])
        return number

    def read_difference(
        self,
        key: str,
        study: str,
        name: str,
        pair: tuple[str, str],
        unit: NumberFormat = POINTS,
        /,
        **keys: object,
    ) -> Number:
        """Read and record `pair[0]` minus `pair[1]`, two raters or models, from `name`."""
        table = self.read_rows(study, name)
        columns = ("rater", "other") if "rater" in table else ("model", "opponent")
        is_in_order = ((table[columns[0]] == pair[0]) & (table[columns[1]] == pair[1])).any()
        pair_keys = dict(zip(columns, pair if is_in_order else pair[::-1], strict=True))
        (row,) = self.read_rows(study, name, **pair_keys, **keys).to_dict("records")
        difference = Number.from_row(row) if is_in_order else -Number.from_row(row)
        pair_label = " minus ".join(self.get_label(study, member) for member in pair)
        description = ", ".join(map(str, [pair_label, *keys.values()]))
        self.record_number(key, description, difference, study, name, unit)
        self._flag_seen(key, study, name, list(pair))
        return difference

    def get_label(self, study: str, rater: str) -> str:
        for name in ("agreement", "ratings"):
            if self.store.has_table(study, name):
                rows = select_rows(self.store.read_table(study, name), rater=rater)
                if len(rows):
                    return str(rows["label"].iloc[0])
        return rater

    def read_agreement(self, study: str, rater: str, aspect: str = "") -> Number:
        """Read `rater`'s agreement with the votes, or the customary statistic of `aspect`."""
        key = "-".join(filter(None, (study, aspect, rater)))
        aspect = aspect or MAIN_ASPECTS.get(study, "")
        if not aspect:
            return self.read_number(key, study, "agreement", rater=rater, **OVERALL)
        rows = self.read_rows(study, "ratings", aspect=aspect, customary=True)
        keys = {"rater": rater, "aspect": aspect, "statistic": rows["statistic"].iloc[0]}
        return self.read_number(key, study, "ratings", **keys)

    def read_lead(self, study: str, first: str, second: str, aspect: str = "") -> Number:
        """Read the paired difference in `read_agreement`'s statistic, `first` minus `second`."""
        key = "-".join(filter(None, (study, aspect, first, second)))
        aspect = aspect or MAIN_ASPECTS.get(study, "")
        if aspect:
            return self.read_difference(key, study, "rating_tests", (first, second), aspect=aspect)
        return self.read_difference(key, study, "agreement_tests", (first, second), **OVERALL)

    def record_number(
        self,
        key: str,
        description: str,
        number: Number | float,
        study: str,
        name: str,
        unit: NumberFormat,
    ) -> Number:
        """Record a `number` that is read or derived from the table `name` of `study`."""
        directory = self.store.directories[study, name]
        self.inputs |= list_checksums(self.store, study, name)
        record = self.store.read_record(study, name)
        path = directory.relative_to(self.store.root).as_posix()
        provenance = {
            "basis": "recomputed",
            "function": get_estimator_name(name),
            "table": f"{path}/{name}.csv",
        }
        if figures := [name] if name in record["figures"] else list(record["figures"]):
            provenance["figure"] = f"{path}/{figures[0]}.pdf"
        if notebook := find_notebook(directory.name, self.store.root):
            provenance["notebook"] = notebook.relative_to(self.store.root).as_posix()
        title = "" if study == GENERAL else f"{record['metadata']['title']}, "
        simulated = " (simulated votes)" if record["simulated"] else ""
        description = f"{title}{name.replace('_', ' ')}{simulated}: {description}"
        return self._add_item(key, description, number, unit, provenance)

    def record_count(
        self, key: str, description: str, count: int, function: Callable[..., object]
    ) -> None:
        """Record a `count` that `function` derived from other items."""
        provenance = {"basis": "recomputed", "function": get_qualified_name(function)}
        self._add_item(key, description, count, WHOLE, provenance)

    def read_published(self, name: str) -> pd.DataFrame:
        """Read the table data/published/`name`.csv, and record it as an input."""
        file = f"data/published/{name}.csv"
        self.inputs[file] = compute_checksum(get_packaged_path(file))
        return read_published_table(name)

    def record_quote(
        self, key: str, description: str, value: float, source: str, unit: NumberFormat = SHARE
    ) -> Number:
        """Record a `value` that `source` published."""
        return self._add_item(key, description, value, unit, {"basis": "quoted", "source": source})

    def _add_item(
        self,
        key: str,
        description: str,
        number: Number | float,
        unit: NumberFormat,
        provenance: dict[str, str],
    ) -> Number:
        if not isinstance(number, Number):
            number = Number.from_row({"value": number})
        values = {"value": number.value}
        if number.low < number.high:
            values |= {"low": number.low, "high": number.high}
        if number.p is not None and not isnan(number.p):
            values["p"] = number.p
        self.items[key] = {
            "key": key,
            "what": description + (", ×100" if unit.scale == 100 else ""),
            **values,
            "text": unit.format_value(number.value),
            "interval": unit.format_interval(values),
            "p_text": number.format_p_value(),
            **provenance,
        }
        return number

    def _flag_seen(self, key: str, study: str, name: str, raters: list[str]) -> None:
        """Flag the item `key` if one of `raters` may have been trained or tuned on the data."""
        table = self.store.read_table(study, name)
        if "seen" in table and table.loc[table["rater"].isin(raters), "seen"].any():
            self.items[key]["seen"] = True


def get_qualified_name(function: Callable[..., object]) -> str:
    return f"{function.__module__}.{function.__qualname__}"


def get_estimator_name(table_name: str, rater: str | None = None) -> str:
    """Return the qualified name of the function that computes `rater`'s rows of `table_name`."""
    return get_qualified_name(estimate_baselines if rater in BASELINES else ESTIMATORS[table_name])


def list_checksums(store: ResultStore, study: str, table_name: str) -> dict[str, str]:
    """List the SHA-256, by file, of the data behind a table and of the stored table itself."""
    directory = store.directories[study, table_name]
    recorded = store.read_record(study, table_name)["metadata"].get("checksums", {})
    checksums = {f"{study}/{file}": digest for file, digest in recorded.items()}
    for source in STUDIES_BY_ANALYSIS.get(directory.name, ()):
        checksums |= {f"{source}/{pin.name}": pin.sha256 for pin in read_pins(source)}
    path = directory / f"{table_name}.csv"
    return checksums | {path.relative_to(store.root).as_posix(): compute_checksum(path)}
