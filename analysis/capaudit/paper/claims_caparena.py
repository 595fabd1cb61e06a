"""The claims of the CapArena paper."""

import re
from collections.abc import Sequence

import pandas as pd

from capaudit.evaluation.favouritism import NOT_TESTED, SIGNIFICANT_STATUSES
from capaudit.paper.claim import (
    ClaimStatus,
    check_above,
    check_all,
    check_below,
    check_condition,
    register_claim,
)
from capaudit.paper.evidence import CLASSIC, Evidence, NotCheckedError, Number
from capaudit.report.formatted_table import FormattedTable
from capaudit.report.numbers import HUNDREDTHS, PERCENT, SHARE, WHOLE
from capaudit.report.specs import TableSpec, format_table
from capaudit.report.stored import ResultStore
from capaudit.studies.published import read_human_order, read_published_table

STUDY = "caparena"
SOURCE = "Cheng et al. 2025"
JUDGE, REFERENCE_JUDGE = "GPT-4o", "GPT-4o (with ref)"
# The authors' code names `gpt`, `gpt_ref`, `qwen25vl72b` and `length`; the rest are guessed.
PATTERNS = {
    "Inter-Annotator": "people",
    "Output Length": "(output)?len(gth)?(imported)?",
    "BLEU-4": "bleu(4|4?imported)",
    "SPICE": "spice(imported)?",
    "CIDEr": "cider(d?imported)?",
    "METEOR": "meteor(imported)?",
    "Polos": "polosimported",
    "CLIPScore": "clip(score)?(imported)?",
    "LongCLIPScore": "longclip(score)?imported",
    "FLEUR": "fleurimported",
    "CAPTURE": "capture(imported)?",
    "VDC-Score": "vdc(score)?imported",
    "LLaVA-OneVision": "(llava)?(ov|onevision)imported",
    "LLaVA-Critic": "(llava)?criticimported",
    "Qwen2.5-VL": "qwen(25)?(vl)?(72b)?imported",
    JUDGE: "gpt(4o)?imported",
    REFERENCE_JUDGE: "gpt(4o)?(with)?refimported",
}

PUBLISHED = "caparena-published"
COMMERCIAL, EXCEPTION = ("GPT", "Gemini", "Claude"), "InternVL2-26B"
# This many rating points turn an even contest into one of 45 to 55.
MATCH_MARGIN = 35
# A Spearman correlation below this counts as a failure to rank the models.
MIN_SPEARMAN = 0.7
GPT_4V = ("gpt-4v-true-first-imported", "gpt-4v-true-second-imported")


def has_archive(store: ResultStore) -> bool:
    """Return whether the study is built, from votes on the paper's own models."""
    if not store.has_table(STUDY, "leaderboard"):
        return False
    return set(read_human_order()) <= set(store.read_table(STUDY, "leaderboard")["model"])


def match_rater(printed_name: str, raters: pd.Series) -> str | None:
    """Return the rater for the row `printed_name`: the archive's own, or else our metric."""
    normalized = {name: re.sub("[^a-z0-9]", "", name.lower()) for name in raters}
    matches = [
        name for name, key in normalized.items() if re.fullmatch(PATTERNS[printed_name], key)
    ]
    return max(matches, key=len, default=None)


def format_table_2(store: ResultStore) -> FormattedTable:
    """Format the printed figures, each beside the recomputed one if the study is built."""
    printed = read_published_table("table2_metrics").set_index("metric").drop(columns="needs_ref")
    printed = printed.rename(columns=lambda name: name.replace("level", "level ")).stack().dropna()
    table = printed.rename_axis(["rater", "statistic"]).reset_index(name="value")
    caption = f"Agreement with human votes, quoted from {SOURCE}; none of it is recomputed here."
    if has_archive(store) and store.has_table(STUDY, "headline"):
        recomputed = store.read_table(STUDY, "headline").query("statistic != 'mean_abs_bias'")
        recomputed = recomputed.replace({"statistic": {"agreement": "overall"}})
        quoted = table.assign(
            rater=[match_rater(name, recomputed["rater"]) for name in table["rater"]]
        )
        quoted = quoted.merge(recomputed[["rater", "label", "statistic"]])
        table = pd.concat([recomputed, quoted.assign(statistic=quoted["statistic"] + ", printed")])
        table = table[["rater", "label", "statistic", "value", "low", "high"]].sort_values(
            "statistic", kind="stable"
        )
        caption = f"Recomputed, with 95% intervals, beside the values quoted from {SOURCE}."
    headings = {statistic: statistic.capitalize() for statistic in table["statistic"]}
    spec = TableSpec("CapArena's Table 2", caption, unit=SHARE, headings=headings)
    return format_table(table, spec)


def _read_published_value(evidence: Evidence, key: str, metric: str, column: str) -> Number:
    value = evidence.read_published("table2_metrics").set_index("metric").at[metric, column]
    return evidence.record_quote(
        f"printed-{key}", f"{metric}: {column}", value, f"{SOURCE}, Table 2"
    )


def _find_archive_raters(evidence: Evidence, *names: str) -> list[str]:
    if not has_archive(evidence.store):
        raise NotCheckedError("CapArena's annotation archive, in data/raw/caparena/")
    raters = [match_rater(name, evidence.read_rows(STUDY, "agreement")["rater"]) for name in names]
    if None in raters:
        raise NotCheckedError(f"the verdicts of {names[raters.index(None)]} on CapArena's battles")
    return [str(rater) for rater in raters]


def _list_ranked_models(evidence: Evidence) -> list[str]:
    return list(evidence.read_rows(PUBLISHED, "leaderboard")["model"].unique())


@register_claim("c01-matches-human", "The best model matches human captions.", -MATCH_MARGIN)
@register_claim("c01-surpasses-human", "The best model surpasses human captions.", 0)
def check_best_model(evidence: Evidence, threshold: float) -> ClaimStatus:
    """It surpasses the human captions if its rating is higher, and matches them if it is at most
    35 points lower (a win rate of 45%)."""
    best = next(model for model in _list_ranked_models(evidence) if model != "human")
    return check_above(
        evidence.read_difference("gap", PUBLISHED, "gaps", (best, "human"), WHOLE), threshold
    )


def _find_weakest_commercial(evidence: Evidence) -> str:
    return [model for model in _list_ranked_models(evidence) if model.startswith(COMMERCIAL)][-1]


@register_claim("c02-open-trail", "Open models other than InternVL2-26B trail commercial ones.")
def check_open_models_trail(evidence: Evidence) -> ClaimStatus:
    """The weakest commercial model is above the best of them."""
    excluded = (*COMMERCIAL, EXCEPTION, "human")
    rival = next(model for model in _list_ranked_models(evidence) if not model.startswith(excluded))
    return check_above(
        evidence.read_difference(
            "gap", PUBLISHED, "gaps", (_find_weakest_commercial(evidence), rival), WHOLE
        ),
        0,
    )


@register_claim("c02-the-exception", "InternVL2-26B does not trail all commercial models.")
def check_open_exception(evidence: Evidence) -> ClaimStatus:
    """It is at most 35 points below the weakest of them."""
    gap = evidence.read_difference(
        "gap", PUBLISHED, "gaps", (EXCEPTION, _find_weakest_commercial(evidence)), WHOLE
    )
    return check_above(gap, -MATCH_MARGIN)


def _read_human_correlation(evidence: Evidence, rater: str) -> Number:
    keys = {"target": "Printed human order", "rater": rater, "statistic": "spearman"}
    return evidence.read_number("spearman", PUBLISHED, "model_scores", SHARE, **keys)


@register_claim("c03-mmmu", "MMMU says little about captioning rank.", "mmmu")
@register_claim("c03-pope", "POPE says little about captioning rank.", "pope")
def check_general_benchmark(evidence: Evidence, rater: str) -> ClaimStatus:
    """Its Spearman correlation with the human order is below 0.7."""
    return check_below(_read_human_correlation(evidence, rater), MIN_SPEARMAN)


def _read_spearman_difference(evidence: Evidence, first: str, second: str) -> Number:
    table, pair = "model_agreement_tests", (first, second)
    return evidence.read_difference(
        f"spearman-{second}", STUDY, table, pair, HUNDREDTHS, statistic="spearman"
    )


@register_claim("c04-bleu", "BLEU-4 fails to rank CapArena's models.", "BLEU-4")
@register_claim("c04-cider", "CIDEr fails to rank CapArena's models.", "CIDEr")
@register_claim("c04-clipscore", "CLIPScore fails to rank CapArena's models.", "CLIPScore")
def check_ranking_fails(evidence: Evidence, name: str) -> ClaimStatus:
    """Its Spearman correlation is below 0.7."""
    _read_published_value(evidence, "spearman", name, "spearman")
    keys = {"rater": _find_archive_raters(evidence, name)[0], "statistic": "spearman"}
    return check_below(
        evidence.read_number("spearman", STUDY, "model_agreement", HUNDREDTHS, **keys), MIN_SPEARMAN
    )


@register_claim("c05-by-caption", "Length and METEOR do well on single long captions.")
def check_leads_over_bleu(evidence: Evidence) -> ClaimStatus:
    """On CapArena, both agree with more votes than BLEU-4."""
    bleu, *metrics = _find_archive_raters(evidence, "BLEU-4", "Output Length", "METEOR")
    return check_all(
        *(check_above(evidence.read_lead(STUDY, metric, bleu), 0) for metric in metrics)
    )


@register_claim("c05-by-model", "Length and METEOR rank models less well.")
def check_ranks_worse(evidence: Evidence) -> ClaimStatus:
    """On CapArena, both have a lower Spearman correlation than the judge."""
    judge, *metrics = _find_archive_raters(evidence, REFERENCE_JUDGE, "Output Length", "METEOR")
    return check_all(
        *(check_above(_read_spearman_difference(evidence, judge, metric), 0) for metric in metrics)
    )


def check_models_named(evidence: Evidence, study: str, raters: Sequence[str]) -> ClaimStatus:
    """Check that the favouritism test flags a model of `study` for each of `raters`."""
    tested_counts, named_counts = [], []
    for rater in raters:
        evidence.read_rows(study, "bias", rater=rater)
        table = evidence.store.read_table(study, "favouritism")
        statuses = table.loc[table["rater"] == rater, "status"]
        label = evidence.get_label(study, rater)
        tested_count = (statuses != NOT_TESTED).sum()
        named_count = statuses.isin(SIGNIFICANT_STATUSES).sum()
        for kind, count in (("tested", tested_count), ("named", named_count)):
            description = f"models {kind} for {label}"
            evidence.record_number(
                f"{kind}-{rater}", description, count, study, "favouritism", WHOLE
            )
        tested_counts.append(tested_count)
        named_counts.append(named_count)
    if not any(tested_counts):
        return ClaimStatus.NOT_TESTED
    return ClaimStatus.SUPPORTED if all(named_counts) else ClaimStatus.INCONCLUSIVE


@register_claim("c05-favouritism", "Length and METEOR are biased beyond their noise.")
def check_favouritism(evidence: Evidence) -> ClaimStatus:
    """On CapArena, the test of favouritism flags a model for each."""
    raters = _find_archive_raters(evidence, "Output Length", "METEOR")
    return check_models_named(evidence, STUDY, raters)


@register_claim("c06-judge-agrees", "A vision judge agrees best with human votes on long captions.")
def check_judge_agrees(evidence: Evidence) -> ClaimStatus:
    """On CapArena, it agrees with more votes than METEOR and length."""
    judge, *metrics = _find_archive_raters(evidence, REFERENCE_JUDGE, "METEOR", "Output Length")
    return check_all(
        *(check_above(evidence.read_lead(STUDY, judge, metric), 0) for metric in metrics)
    )


@register_claim("c06-judge-best", "A vision judge is less biased than METEOR.")
def check_judge_less_biased(evidence: Evidence) -> ClaimStatus:
    """On CapArena, its mean absolute bias is the lower."""
    evidence.record_quote("printed-judge", "Judge: mean absolute bias", 0.044, SOURCE, PERCENT)
    evidence.record_quote("printed-meteor", "METEOR: mean absolute bias", 0.082, SOURCE, PERCENT)
    judge, meteor = _find_archive_raters(evidence, REFERENCE_JUDGE, "METEOR")
    bias = evidence.read_number("bias-judge", STUDY, "mean_abs_bias", rater=judge)
    return check_below(
        bias, evidence.read_number("bias-meteor", STUDY, "mean_abs_bias", rater=meteor)
    )


@register_claim(
    "c06-short-captions", "A vision judge beats the classic metrics on short captions too."
)
def check_short_caption_judges(evidence: Evidence) -> ClaimStatus:
    """It leads all four: FLEUR on PASCAL-50S and Flickr8k-Expert, and GPT-4V on SugarCrepe."""
    judges = [("pascal50s", "fleur-imported"), ("flickr8k-expert", "fleur-imported")]
    judges += [("sugarcrepe", judge) for judge in GPT_4V]
    leads = [
        evidence.read_lead(study, judge, rater) for study, judge in judges for rater in CLASSIC
    ]
    return check_all(*(check_above(lead, 0) for lead in leads))


@register_claim("c07-reference-helps", "A reference improves the judge.")
def check_reference_helps(evidence: Evidence) -> ClaimStatus:
    """On CapArena, its Spearman correlation is higher with a reference than without."""
    for key, name in (("without", JUDGE), ("with", REFERENCE_JUDGE)):
        _read_published_value(evidence, key, name, "spearman")
    return check_above(
        _read_spearman_difference(
            evidence, *_find_archive_raters(evidence, REFERENCE_JUDGE, JUDGE)
        ),
        0,
    )


def check_tiers_fall(evidence: Evidence, study: str, rater: str) -> ClaimStatus:
    """Check that `rater`'s interval in the first tier of `study` lies above that in the last."""
    keys = {"rater": rater, "statistic": "agreement"}
    tiers = evidence.read_rows(study, "tier_agreement", **keys)["tier"]
    first, last = (
        evidence.read_number(f"{key}-{rater}", study, "tier_agreement", tier=tier, **keys)
        for key, tier in (("first", tiers.min()), ("last", tiers.max()))
    )
    return check_above(first, last)


@register_claim("c08-tiers", "On CapArena, the judge's agreement falls from tier 1 to tier 4.")
def check_tiers(evidence: Evidence) -> ClaimStatus:
    """Its interval in the first tier lies above that in the last."""
    return check_tiers_fall(evidence, STUDY, *_find_archive_raters(evidence, JUDGE))


@register_claim("c08-below-people", "On CapArena, the judge stays below human agreement.")
def check_below_humans(evidence: Evidence) -> ClaimStatus:
    """It agrees less with people than they are quoted to agree with each other."""
    human_agreement = _read_published_value(evidence, "people", "Inter-Annotator", "overall")
    (judge,) = _find_archive_raters(evidence, JUDGE)
    return check_below(evidence.read_agreement(STUDY, judge), human_agreement)


@register_claim("c09-auto", "CapArena-Auto reaches a Spearman correlation of 0.943.")
def check_auto_correlation(evidence: Evidence) -> ClaimStatus:
    """Its leaderboard against the human order gives that figure."""
    return check_condition(
        round(_read_human_correlation(evidence, "caparena-auto").value, 3) == 0.943
    )


@register_claim("c09-auto-leads", "CapArena-Auto beats the other benchmarks.")
def check_auto_lead(evidence: Evidence) -> ClaimStatus:
    """Its correlation is above the best rival's, as quoted."""
    table = evidence.read_published("table3_benchmarks").set_index("benchmark")["spearman"]
    rival = table.drop("CapArena-Auto").idxmax()
    best_other = evidence.record_quote(
        "rival", f"{rival}: spearman", table[rival], f"{SOURCE}, Table 3"
    )
    return check_above(_read_human_correlation(evidence, "caparena-auto"), best_other)
