"""The raters on all the studies of real human judgments, side by side."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd

from capaudit.analyses.ratings import STATISTIC_LABELS
from capaudit.evaluation.estimates import ESTIMATE, select_rows, sort_by_score
from capaudit.evaluation.favouritism import NOT_TESTED, SIGNIFICANT_STATUSES
from capaudit.evaluation.raters import CHANCE, drop_baselines
from capaudit.evaluation.study_scores import SEEN
from capaudit.report.formatted_table import Cell
from capaudit.report.notes import Row
from capaudit.report.numbers import (
    HUNDREDTHS,
    PERCENT,
    SHARE,
    TENTHS,
    WHOLE,
    format_list,
)
from capaudit.report.result import Result
from capaudit.report.specs import SEEN_NOTE, FigureSpec, TableSpec, format_estimate_cell
from capaudit.report.stored import ResultStore

if TYPE_CHECKING:
    from capaudit.report.style import NotebookFigure

MIN_METRICS = 3
CHANCE_LEVELS = {"auc": 0.5, "tau_b": 0, "tau_c": 0, "pearson": 0, "spearman": 0}
# The studies of the model-level tables. LLMFAO has too many models for a heatmap.
MAIN_STUDIES = ("mllm-judge", "factvc", "thumb")
ARENA_STUDIES = (*MAIN_STUDIES, "llmfao")
# The raters of those tables, in row order. A user's own raters precede them.
MAIN_RATERS = (
    *("gemini-2.5-flash-imported", "llava-critic-imported", "phi-4-imported"),
    *("gpt-4-imported", "gpt-3-imported"),
    *("length", "shorter"),
    *("bleu4", "rouge-l", "meteor", "cider", "spice", "embedding", "facts", "ensemble"),
    CHANCE,
)
RATER_COLUMNS = ["study", "title", "rater", "label", "seen"]


def collect_rows(store: ResultStore, name: str, studies: tuple[str, ...]) -> pd.DataFrame | None:
    """Stack the table `name` of `studies`, for `MAIN_RATERS` and the user's; None if none has it.

    An estimate that rests on too few clusters loses its interval.
    """
    tables = []
    for study in studies:
        if not store.has_table(study, name):
            continue
        metadata = store.read_record(study, name)["metadata"]
        table = store.read_table(study, name).assign(study=study, title=metadata["title"])
        if "rater" in table:
            raters = pd.Index([*metadata["own"], *MAIN_RATERS]).unique()
            table = table[table["rater"].isin(raters)]
            table = table.sort_values("rater", key=raters.get_indexer, kind="stable")
            table["seen"] = table["rater"].isin(metadata["seen"])
        if "few_clusters" in table:
            table.loc[table["few_clusters"].astype(bool), ["low", "high"]] = None
        tables.append(table)
    non_empty = [table for table in tables if len(table)]
    return pd.concat(non_empty, ignore_index=True) if non_empty else None


def _stack_by_rater(parts: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    """Stack the `columns` of `parts`, which keep their order, as one long table."""
    table = pd.concat([part.reindex(columns=[*RATER_COLUMNS, *columns]) for part in parts])
    return table.reset_index(drop=True)


def tabulate_overview(store: ResultStore) -> pd.DataFrame | None:
    """Tabulate each rater's agreement per battle beside its model-level statistics."""
    headline = collect_rows(store, "headline", ARENA_STUDIES)
    if headline is None:
        return None
    parts = [headline]
    if (reversals := collect_rows(store, "reversal_counts", ARENA_STUDIES)) is not None:
        parts.append(reversals.assign(statistic="reversals", total=reversals["n"]))
    if (favouritism := collect_rows(store, "favouritism", ARENA_STUDIES)) is not None:
        tested = favouritism[favouritism["status"] != NOT_TESTED]
        tested = tested.assign(is_named=tested["status"].isin(SIGNIFICANT_STATUSES))
        counts = tested.groupby(RATER_COLUMNS, sort=False)["is_named"].agg(
            value="sum", total="size"
        )
        parts.append(counts.reset_index().assign(statistic="named"))
    return _stack_by_rater(parts, ["statistic", *ESTIMATE, "total"])


def tabulate_tiers(store: ResultStore) -> pd.DataFrame | None:
    table = collect_rows(store, "tier_agreement", ARENA_STUDIES)
    if table is None:
        return None
    return _stack_by_rater([select_rows(table, statistic="agreement")], ["tier", *ESTIMATE])


def tabulate_mean_scores(store: ResultStore) -> pd.DataFrame | None:
    """Tabulate the mean scores, with each study's models in order of their golden win rate."""
    scores = collect_rows(store, "mean_scores", MAIN_STUDIES)
    bias = collect_rows(store, "bias", MAIN_STUDIES)
    if scores is None or bias is None:
        return None
    # As in the bias figure: the leaderboard also counts battles that no rater is judged on.
    golden_rates = bias.groupby(["study", "title", "model"], sort=False)["golden"].median()
    golden = golden_rates.reset_index(name="value")
    study_order = pd.Series(pd.factorize(golden["study"])[0])
    golden = golden.assign(study_order=study_order).sort_values(
        ["study_order", "value"], ascending=[True, False]
    )
    golden = golden.assign(rater="golden", label="Golden win rate", seen=False)
    return _stack_by_rater([golden, _unify_labels(scores)], ["model", "value"])


def tabulate_bias(store: ResultStore) -> pd.DataFrame | None:
    """Stack the bias and the favouritism of each rater on each model."""
    bias = collect_rows(store, "bias", MAIN_STUDIES)
    favouritism = collect_rows(store, "favouritism", MAIN_STUDIES)
    if bias is None or favouritism is None:
        return None
    is_named = favouritism["status"].isin(SIGNIFICANT_STATUSES)
    parts = [
        bias.assign(statistic="bias", significant=False),
        favouritism.assign(statistic="favouritism", significant=is_named),
    ]
    return _stack_by_rater(parts, ["model", "statistic", *ESTIMATE, "golden", "significant"])


def tabulate_reversals(store: ResultStore) -> pd.DataFrame | None:
    """Tabulate each rater's reversal in which its lead is largest, with both leads."""
    table = collect_rows(store, "reversals", MAIN_STUDIES)
    if table is None:
        return None
    largest_first = table.sort_values("value", ascending=False, kind="stable")
    rater_leads = largest_first.drop_duplicates(["study", "rater"]).sort_index()
    human_leads = rater_leads.assign(**{key: rater_leads[f"human_{key}"] for key in ESTIMATE})
    parts = [human_leads.assign(statistic="human_lead"), rater_leads.assign(statistic="rater_lead")]
    return _stack_by_rater(parts, ["human_winner", "rater_winner", "statistic", *ESTIMATE])


def tabulate_permutation_null(store: ResultStore) -> pd.DataFrame | None:
    studies = [
        study
        for study in store.studies
        if store.has_table(study, "permutation_null")
        and not store.read_record(study, "permutation_null")["simulated"]
    ]
    table = collect_rows(store, "permutation_null", tuple(studies))
    return None if table is None else table[["study", "title", "statistic", *ESTIMATE, "n"]]


def _unify_labels(table: pd.DataFrame) -> pd.DataFrame:
    """Give each rater one label: that from a study which it has not seen, if there is one."""
    labels = table.sort_values("seen", kind="stable").groupby("rater")["label"].first()
    return table.assign(label=table["rater"].map(labels))


def _iterate_main_estimates(store: ResultStore, study: str) -> Iterator[pd.DataFrame]:
    """Yield the agreement with the votes of `study`, and each aspect's customary statistic."""
    for name in ("agreement", "ratings"):
        if (
            not store.has_table(study, name)
            or (record := store.read_record(study, name))["simulated"]
        ):
            continue
        table = store.read_table(study, name)
        if name == "ratings":
            rows = select_rows(table, customary=True)
            part = rows["aspect"]
            heading = rows["statistic"].map(STATISTIC_LABELS)
            if part.nunique() > 1:
                heading = part + ", " + heading
            chance = rows["statistic"].map(CHANCE_LEVELS)
        else:
            rows = select_rows(table, statistic="agreement", tier="all")
            part = heading = pd.Series("votes", rows.index)
            chance = pd.Series(rows.loc[rows["rater"] == CHANCE, "value"].max(), rows.index)
        yield rows.filter(["rater", "label", "statistic", *ESTIMATE, "is_best"]).assign(
            study=study,
            part=part,
            test=f"{record['metadata']['title']}: " + heading,
            chance=chance,
            seen=rows["rater"].isin(record["metadata"]["seen"]),
        )


def _merge_length_directions(table: pd.DataFrame) -> pd.DataFrame:
    """Keep the better of `length` and `shorter` in each `test`, as the rater `length`."""
    is_length = table["rater"].isin(("length", "shorter"))
    best_first = table[is_length].sort_values("value", ascending=False, kind="stable")
    best = best_first.drop_duplicates("test")
    best = best.assign(rater="length", label="Length (better direction)")
    return pd.concat([table[~is_length], best]).sort_index()


def tabulate_main_estimates(store: ResultStore) -> pd.DataFrame:
    """Tabulate each metric's main estimates, with its `rank` in each `test`, best metric first.

    A metric that ran on fewer than half of the studies is omitted.
    """
    parts = [rows for study in store.studies for rows in _iterate_main_estimates(store, study)]
    if not parts:
        return pd.DataFrame(columns=["test", "rater", "label", "value", "rank"], dtype="str")
    table = _merge_length_directions(drop_baselines(pd.concat(parts, ignore_index=True)))
    study_counts = table.groupby("rater")["study"].transform("nunique")
    table = table[study_counts >= study_counts.max() / 2]
    table = table[table.groupby("test")["rater"].transform("size") >= MIN_METRICS]
    values = table.groupby("test")["value"]
    table = _unify_labels(table).assign(rank=values.rank(method="min", ascending=False))
    mean_percentiles = values.rank(pct=True).groupby(table["rater"]).transform("mean")
    return sort_by_score(table, "rater", mean_percentiles).reset_index(drop=True)


def _plot_main_estimates(table: pd.DataFrame) -> NotebookFigure:
    from capaudit.plots.studies import plot_study_panels

    return plot_study_panels(table)


def _plot_bias(table: pd.DataFrame) -> NotebookFigure:
    from capaudit.plots.studies import plot_bias_and_favouritism

    return plot_bias_and_favouritism(table)


def _format_overview_cell(row: Row) -> Cell:
    if pd.isna(row["total"]):
        return format_estimate_cell(row)
    return Cell(f"{WHOLE.format_value(row['value'])} of {WHOLE.format_value(row['total'])}")


def _format_score_cell(row: Row) -> Cell:
    number_format = {"golden": PERCENT, "length": TENTHS}.get(row["rater"], SHARE)
    if number_format is SHARE and row["value"] >= 2:
        number_format = HUNDREDTHS
    return Cell(number_format.format_value(row["value"]), mark=SEEN if row["seen"] else "")


STUDY_HEADING = {"title": "Study"}
SPECS: dict[str, FigureSpec] = {
    "across": FigureSpec(
        "The metrics on every study",
        "Agreement with human judgments, ×100, with 95% intervals: the share of votes, or the "
        "study's customary statistic for ratings. The dotted line is chance. A hollow dot marks a "
        "metric that may have been trained or tuned on the study's data. Length prefers the longer "
        "or the shorter text, whichever agrees better.",
        plot=_plot_main_estimates,
    ),
    "overview": TableSpec(
        "Agreement per battle and per model",
        "Each rater on the battles that it covers, with 95% intervals. Spearman and Kendall "
        "compare its ranking with the human ranking; their intervals are about these models only. "
        "The last columns count the pairs of models that it reverses, and the models that the "
        "favouritism test flags; a dash was not tested. An estimate from too few clusters has no "
        "interval.",
        rows=("title", "rater"),
        headings=STUDY_HEADING | {"reversals": "Reversed pairs", "named": "Flagged models"},
        format_cell=_format_overview_cell,
    ),
    "overview_tiers": TableSpec(
        "Agreement by tier",
        "The percentage of votes that the verdict equals, with 95% intervals. Tier 1 holds the "
        "pairs of models that are farthest apart in the human ranking, and tier 4 the closest.",
        rows=("title", "rater"),
        columns="tier",
        unit=PERCENT,
        headings=STUDY_HEADING,
    ),
    "overview_scores": TableSpec(
        "Mean scores",
        "Each rater's mean over a model's texts, on its own scale, beside the golden win rate in "
        "percent (the median over the raters' sets of battles). Human captions that are among "
        "their own references are left out.",
        rows=("title", "model"),
        columns="rater",
        headings=STUDY_HEADING,
        format_cell=_format_score_cell,
    ),
    "overview_bias": FigureSpec(
        "Bias against the golden win rates, and favouritism",
        "Left: a model's win rate under the rater minus its golden win rate, which is printed "
        "under its name. Right: its residual from the strength that a blind rater would give it, "
        "which can exceed the bias or have the opposite sign. Red is overrated and blue "
        "underrated. A frame marks a model that the test flags; grey was not tested. "
        f"{SEEN_NOTE}",
        plot=_plot_bias,
    ),
    "overview_reversals": TableSpec(
        "Rank reversals",
        "For each rater that reverses a pair of models, the pair with its largest lead. A lead is "
        "the fitted win rate against the other model minus 50%, in points, with its 95% interval.",
        rows=("title", "rater", "human_winner", "rater_winner"),
        unit=PERCENT,
        headings=STUDY_HEADING
        | {"human_winner": "Annotators prefer", "rater_winner": "The rater prefers"}
        | {"human_lead": "Human lead", "rater_lead": "Rater's lead"},
    ),
    "overview_null": TableSpec(
        "The tests under the permutation null",
        "The percentage of runs, with 95% intervals, in which a rater that is blind to models "
        "is falsely found to have a favourite or a reversal, and in which a planted favourite is "
        "found (power).",
        rows=("title",),
        unit=PERCENT,
        headings=STUDY_HEADING,
    ),
}


def describe_main_estimates(table: pd.DataFrame) -> str:
    if table.empty:
        return "No study of human judgments has been built with several metrics."
    first_counts = table.loc[table["rank"] == 1, "label"].value_counts()
    leaders = format_list((f"{label} on {count}" for label, count in first_counts.items()), 10)
    significant_count = table.loc[table["is_best"].eq(True), "test"].nunique()
    return (
        f"Of the {table['test'].nunique()} comparisons with human judgments, the highest estimate "
        f"is that of {leaders}. The highest is significantly above all others in "
        f"{significant_count} comparisons. These counts include studies that a metric was trained "
        "or tuned on."
    )


def analyse_across(store: ResultStore) -> Result:
    """Combine the results in `store` into tables and figures that span the studies."""
    main_estimates = tabulate_main_estimates(store)
    tables = {
        "across": main_estimates,
        "overview": tabulate_overview(store),
        "overview_tiers": tabulate_tiers(store),
        "overview_scores": tabulate_mean_scores(store),
        "overview_bias": tabulate_bias(store),
        "overview_reversals": tabulate_reversals(store),
        "overview_null": tabulate_permutation_null(store),
    }
    available = {name: table for name, table in tables.items() if table is not None}
    return Result(describe_main_estimates(main_estimates), available, SPECS)
