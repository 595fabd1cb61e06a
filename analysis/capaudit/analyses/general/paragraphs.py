"""How do metrics score real paragraphs? The result holds aggregates only."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import pandas as pd

from capaudit.analyses.general.probes import (
    SIZE_CAPTION,
    WHOLE_PERCENT,
    describe_false_changes,
    plot_sizes,
)
from capaudit.errors import NotTestedError, UnavailableError
from capaudit.evaluation.estimates import select_rows
from capaudit.probes.captions import shuffle_study_captions
from capaudit.probes.estimation import Metrics, select_metrics, stack_tables
from capaudit.probes.pairs import build_minimal_pairs, estimate_pair_effects
from capaudit.probes.perturbations import FALSIFYING, UNINFORMATIVE, make_control_perturbations
from capaudit.probes.systems import (
    estimate_system_differences,
    measure_disagreement,
    rank_systems,
    score_systems,
)
from capaudit.report.findings import join_sentences
from capaudit.report.numbers import WHOLE, format_list
from capaudit.report.result import Result
from capaudit.report.specs import FigureSpec, add_labels
from capaudit.studies.registry import load_study

if TYPE_CHECKING:
    from capaudit.report.style import NotebookFigure

STUDY_TITLES = {"opera": "OPERA", "imageinwords": "ImageInWords"}
RANKED_STUDY = "opera"
# Appended words raise scores against long references, so this comparison gets the large sample.
APPENDED_STUDY = "imageinwords"
APPENDED_CHANGES = ("repetition", "unrelated sentence")
# A metric is cheap to game if a change that says nothing new raises it more often than this.
MAX_RAISED_SHARE = 0.05
MIN_BREVITY_SHARE = 0.8


def plot_raised(table: pd.DataFrame) -> NotebookFigure:
    from capaudit.plots.dots import plot_dots

    table = table.assign(study=table["study"].map(STUDY_TITLES))
    xlabel, lines = (
        "Paragraphs whose score rises (%)",
        {f"{MAX_RAISED_SHARE:.0%}": MAX_RAISED_SHARE},
    )
    return plot_dots(
        table, "rater", xlabel, panels="change", series="study", scale=100, lines=lines
    )


def plot_ranks(table: pd.DataFrame) -> NotebookFigure:
    from capaudit.plots.heatmap import plot_heatmap

    table = table.assign(
        value=table["rank"], label=table["label"] + table["n"].map(", n={}".format)
    )
    return plot_heatmap(table, "rater", "model", "Rank among systems with the same images", WHOLE)


def plot_disagreement(table: pd.DataFrame) -> NotebookFigure:
    from capaudit.plots.heatmap import plot_heatmap

    # Order the rows as the columns are, so that the empty cells form the diagonal.
    labels = dict(zip(table["rater"], table["label"], strict=True))
    row_order = [labels[target] for target in table["target"].unique()]
    legend, boxed = "Pairs of systems in opposite orders (%)", table["contradictions"] > 0
    return plot_heatmap(
        table, "rater", "target", legend, WHOLE_PERCENT, boxed=boxed, row_order=row_order
    )


SPECS = {
    **{
        f"{name}_sizes": FigureSpec(
            f"What each change costs a paragraph of {title}",
            f"Real paragraphs with one change. {SIZE_CAPTION}",
            only={"statistic": "size"},
            plot=plot_sizes,
        )
        for name, title in STUDY_TITLES.items()
    },
    "raised": FigureSpec(
        "What raises a real paragraph's score without adding to it",
        "The share of paragraphs whose score rises when a sentence with no information about the "
        "image is appended (padding), a sentence is repeated, the text is set as a Markdown list, "
        "or a sentence about another image is appended. Intervals are 95%. The dotted line is the "
        "largest share that counts as robust.",
        plot=plot_raised,
    ),
    "system_ranks": FigureSpec(
        "Each metric's order of OPERA's systems",
        "Ranks by mean score on n images; 1 is best. InstructBLIP described other images than "
        "LLaVA-1.5 and Shikra, so its three decoding methods are ranked among themselves.",
        plot=plot_ranks,
    ),
    "system_disagreement": FigureSpec(
        "How far the metrics disagree on OPERA's systems",
        "The percentage of pairs of systems with the same images that two metrics put in opposite "
        "orders. Framed: for at least one such pair, both metrics call their order significant "
        "(paired tests with Holm's correction).",
        plot=plot_disagreement,
    ),
}


def analyse_paragraphs(
    metrics: Metrics, pairs: int = 20, images: int = 20, padded: int = 40, appended: int = 200
) -> Result:
    """Probe real paragraphs, and rank OPERA's systems. Without both studies, nothing is tested.

    Args:
        pairs: How many paragraphs of each study get each false change.
        images: On how many images the systems are ranked by a metric that is not a classic one.
        padded: How many paragraphs of each study get each uninformative change.
        appended: The same count for a repeated and an unrelated sentence on ImageInWords, which
            has 200 paragraphs.
    """
    try:
        captions = {name: shuffle_study_captions(load_study(name)) for name in STUDY_TITLES}
    except UnavailableError as error:
        raise NotTestedError(f"Real paragraphs were not probed. {error}") from error
    selection = select_metrics(metrics, STUDY_TITLES)

    tables, findings = {}, []
    raised: dict[tuple[object, ...], pd.DataFrame] = {}
    for name, rows in captions.items():
        uninformative = UNINFORMATIVE | make_control_perturbations(rows)
        changed = [build_minimal_pairs(rows, pairs, FALSIFYING)]
        for change, perturbation in uninformative.items():
            is_compared = name == APPENDED_STUDY and change in APPENDED_CHANGES
            count = appended if is_compared else padded
            changed.append(build_minimal_pairs(rows, count, {change: perturbation}))
        effects = estimate_pair_effects(pd.concat(changed, ignore_index=True), selection.metrics)
        tables[f"{name}_sizes"] = effects
        raised[name,] = select_rows(
            effects[effects["change"].isin(uninformative)], statistic="higher"
        )
        description = describe_false_changes(add_labels(effects, selection.labels))
        sentences = [f"{STUDY_TITLES[name]}: {description}"]
        if unscaled := set(effects["rater"]) - set(select_rows(effects, statistic="size")["rater"]):
            names = format_list(label for key, label in selection.labels.items() if key in unscaled)
            sentences += [
                f"Not tested, as a paragraph does not clearly outscore another image's: {names}."
            ]
        if untested := [change for change in FALSIFYING if change not in set(effects["change"])]:
            sentences += [f"Too few paragraphs allow a test of {format_list(untested)}."]
        findings += [" ".join(sentences)]
    tables["raised"] = stack_tables(raised, ["study"])
    labelled = add_labels(tables["raised"], selection.labels)
    findings += [_describe_raised(labelled[labelled["change"].isin(UNINFORMATIVE)])]
    findings += [_describe_control(labelled)]

    scores = score_systems(captions[RANKED_STUDY], ["length", *selection.metrics], images)
    differences = estimate_system_differences(scores)
    tables |= {"system_ranks": rank_systems(scores), "system_gaps": differences}
    tables["system_disagreement"] = measure_disagreement(differences)
    findings += [_describe_disagreement(tables["system_disagreement"], selection.labels, images)]
    result = Result(
        join_sentences(*findings, selection.describe_skipped(), separator="\n"),
        tables,
        SPECS,
        labels={"length": "Length", **selection.labels},
    )
    return selection.annotate_result(result)


def _describe_raised(raised: pd.DataFrame) -> str:
    max_shares = raised.groupby("label", sort=False)["value"].max()
    robust = max_shares.index[max_shares <= MAX_RAISED_SHARE]
    worst = raised.loc[raised["value"].idxmax()]
    return (
        f"Among the uninformative changes, {worst['change']} raises a score most often: that of "
        f"{worst['label']}, in {worst['value']:.0%} of the paragraphs of "
        f"{STUDY_TITLES[worst['study']]}. "
        f"{format_list(robust, len(max_shares)) if len(robust) else 'No metric'} rose in at most "
        f"{MAX_RAISED_SHARE:.0%} of the sample under each of padding, repetition and Markdown."
    )


def _describe_control(raised: pd.DataFrame) -> str:
    """Compare both `APPENDED_CHANGES` under the metric that repetition raises most often."""
    rows = select_rows(raised, study=APPENDED_STUDY)
    repeated, unrelated = (
        select_rows(rows, change=change).set_index("label") for change in APPENDED_CHANGES
    )
    if repeated.empty or unrelated.empty:
        return ""
    label = repeated["value"].idxmax()
    return (
        f"On {repeated.loc[label, 'n']} paragraphs of {STUDY_TITLES[APPENDED_STUDY]}, a repeated "
        f"sentence raises {label} in {repeated.loc[label, 'value']:.1%}, and a sentence about "
        f"another image in {unrelated.loc[label, 'value']:.1%}."
    )


def _describe_disagreement(table: pd.DataFrame, labels: Mapping[str, str], images: int) -> str:
    metrics = table.query("rater < target and rater != 'length' and target != 'length'")
    if metrics.empty:
        return ""
    length = select_rows(table, target="length")
    by_brevity = [
        labels[name] for name in length.loc[length["value"] >= MIN_BREVITY_SHARE, "rater"]
    ]
    finding = (
        f"Two metrics put up to {metrics['value'].max():.0%} of the pairs of OPERA's systems in "
        f"opposite orders. The disagreement is significant for "
        f"{(metrics['contradictions'] > 0).sum()} of the {len(metrics)} pairs of metrics; the "
        f"slower metrics scored only {images} images."
    )
    if not by_brevity:
        return finding
    return (
        f"{finding} The system with shorter texts wins at least {MIN_BREVITY_SHARE:.0%} of the "
        f"pairs under {format_list(by_brevity, len(labels))}."
    )
