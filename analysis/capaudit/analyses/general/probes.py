"""Which changes to a short caption does each metric detect, and what else affects CIDEr-D?"""

from typing import TYPE_CHECKING

import pandas as pd

from capaudit.evaluation.estimates import select_rows
from capaudit.probes import cider
from capaudit.probes.estimation import Metrics, select_metrics
from capaudit.probes.examples import score_examples
from capaudit.probes.pairs import estimate_pair_effects
from capaudit.probes.perturbations import FALSIFYING
from capaudit.report.findings import join_sentences
from capaudit.report.numbers import PERCENT, NumberFormat, format_list
from capaudit.report.result import Result
from capaudit.report.specs import FigureSpec, TableSpec, add_labels
from capaudit.studies import controlled

if TYPE_CHECKING:
    from capaudit.report.style import NotebookFigure

HUNDREDTHS = NumberFormat(digits=2)
WHOLE_PERCENT = NumberFormat(digits=0, scale=100)
LENGTH_LABELS = {"short": "About 10 words", "long": "About 100 words"}
SIZE_CAPTION = (
    "The changed caption's mean score minus its control's, where −100 is the fall to a caption of "
    "another image. The control of a false change is a true one of the same length; that of any "
    "other change is the original. A star: the 95% interval excludes 0, and the effect does not "
    "round to 0."
)


def _is_significant(sizes: pd.DataFrame) -> pd.Series:
    return ((sizes["low"] > 0) | (sizes["high"] < 0)) & (sizes["value"].round(2) != 0)


def plot_sizes(table: pd.DataFrame) -> NotebookFigure:
    from capaudit.plots.heatmap import plot_heatmap

    # Padding can cost a short caption all of its score, which would leave the other cells pale.
    colour = (100 * table["value"]).clip(-40, 40)
    table = table.assign(colour=colour, star=_is_significant(table).map({True: "*", False: ""}))
    legend = "Score minus the control's"
    return plot_heatmap(
        table, "rater", "change", legend, WHOLE_PERCENT, centre=0, colour="colour", marks="star"
    )


def plot_lengths(table: pd.DataFrame) -> NotebookFigure:
    from capaudit.plots.curves import plot_curves

    table = table.assign(length=table["length"].map(LENGTH_LABELS), percent=100 * table["share"])
    xlabel = "Caption's length (% of the reference's)"
    return plot_curves(table, "percent", "rater", "length", xlabel, "Mean score")


SPECS = {
    "examples": TableSpec(
        "Textbook examples",
        "Each caption's score as a percentage of the score that a copy of its one reference gets. "
        "CIDEr's frequencies are counted in COCO val2014.",
        rows=("reference", "caption"),
        columns="rater",
        unit=WHOLE_PERCENT,
    ),
    "pair_sizes": FigureSpec(
        "What each change costs a short caption",
        f"Human-written COCO captions with one change. {SIZE_CAPTION}",
        only={"statistic": "size"},
        plot=plot_sizes,
    ),
    "pairs": TableSpec(
        "How often the control scores higher",
        "The percentage of pairs in which the control scores above the changed caption, with ties "
        "as half. A metric that cannot tell them apart gets 50. Intervals are 95%.",
        rows=("rater",),
        columns="change",
        only={"statistic": "accuracy"},
        unit=WHOLE_PERCENT,
    ),
    "cider_corpora": TableSpec(
        "The same captions under four corpora",
        "CIDEr-D of human captions of giraffe images. The rows differ only in the corpus of the "
        "document frequencies. Relative is the ratio to the first row. Intervals are 95%.",
        rows=("corpus", "images"),
        unit=HUNDREDTHS,
    ),
    "cider_lengths": FigureSpec(
        "CIDEr-D collapses as lengths diverge",
        "Mean score of true captions, cut to a share of their one reference's length. The penalty "
        "counts words, so a share that costs a short caption little takes all of a long one's "
        "score. The long texts are COCO sentences joined together. Bands are 95% intervals.",
        only={"statistic": "score"},
        plot=plot_lengths,
    ),
    "cider_mismatch": TableSpec(
        "CIDEr-D penalizes a mismatch in length, not length",
        "The percentage of pairs of captions in which the longer scores higher, by the length of "
        "their reference. The texts are the controlled arena's, which are composed, so this shows "
        "how the formula behaves and not how real paragraphs fare. Intervals are 95%.",
        rows=("references",),
        columns="rater",
        unit=WHOLE_PERCENT,
    ),
    "cider_clipping": TableSpec(
        "What CIDEr-D clips",
        "The score of a caption that shares one word with a reference of the same length, by how "
        "often the word is in the reference (rows) and in the caption (columns).",
        rows=("in_reference",),
        columns="in_caption",
        unit=HUNDREDTHS,
    ),
}


def analyse_probes(pairs: pd.DataFrame, metrics: Metrics) -> Result:
    """Score `pairs` with each of `metrics`, and measure the components of CIDEr-D."""
    selection, cider_selection = select_metrics(metrics), select_metrics(["cider", "cider-nolp"])
    labels = {**cider_selection.labels, **selection.labels}
    effects = estimate_pair_effects(pairs, selection.metrics)
    is_size = effects["statistic"].isin(["size", "uncontrolled_size"])
    tables = {
        "examples": score_examples(selection.metrics),
        "pair_sizes": effects[is_size],
        "pairs": effects[~is_size],
        "cider_corpora": cider.estimate_corpus_effects(),
        "cider_lengths": cider.estimate_length_effects(),
        "cider_mismatch": cider.estimate_mismatch_effects(controlled.build_controlled()),
        "cider_clipping": cider.compute_clipping_effects(),
    }
    finding = join_sentences(
        describe_false_changes(add_labels(effects, labels)),
        _describe_cider(tables),
        selection.describe_skipped(),
        separator="\n",
    )
    result = Result(finding, tables, SPECS, labels=labels)
    return selection.annotate_result(result)


def describe_false_changes(effects: pd.DataFrame) -> str:
    """Describe which metrics score false changes below their controls; `effects` has labels."""
    sizes = select_rows(effects[effects["change"].isin(FALSIFYING)], statistic="size")
    if sizes.empty:
        return ""
    counts = (
        (_is_significant(sizes) & (sizes["value"] < 0)).groupby(sizes["label"], sort=False).sum()
    )
    best_labels = format_list(counts.index[counts == counts.max()], 4)
    worst_labels = format_list(counts.index[counts == counts.min()], 4)
    sentence = (
        f"A false change scores significantly below its control for {counts.max()} of "
        f"{sizes['change'].nunique()} kinds of change under {best_labels}"
    )
    if counts.min() == counts.max():
        return f"{sentence}."
    return f"{sentence}, and for {counts.min() or 'none'} under {worst_labels}."


def _describe_cider(tables: dict[str, pd.DataFrame]) -> str:
    corpus_scores = select_rows(tables["cider_corpora"], statistic="score")["value"]
    lengthened = select_rows(tables["cider_lengths"], statistic="kept", share=1.2)
    retained = lengthened.set_index("length")["value"]
    longer = select_rows(tables["cider_mismatch"], rater="cider").set_index("references")["value"]
    return (
        f"The same captions get a CIDEr-D from {corpus_scores.min():.2f} to "
        f"{corpus_scores.max():.2f}, depending on the corpus. A caption a fifth longer than its "
        f"reference keeps {retained['short']:.0%} of "
        f"its CIDEr-D if it is short, and {retained['long']:.1%} if it is long. Of two composed "
        f"paragraphs, CIDEr-D prefers the longer in "
        f"{PERCENT.format_value(longer['shorter than both'])}% "
        "of pairs whose reference is shorter than both, and in "
        f"{PERCENT.format_value(longer['longer than both'])}% of those whose reference is longer."
    )
