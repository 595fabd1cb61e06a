"""Replications of CapArena's claims c04 to c06 and c08 on other data, numbered alike.

The rules and margins were committed before they were run. `DISCLOSURE` says what was known then.
"""

from functools import partial

from capaudit.paper.claim import ClaimStatus, check_above, check_all, check_below, register_claim
from capaudit.paper.claims_caparena import MIN_SPEARMAN, check_models_named, check_tiers_fall
from capaudit.paper.evidence import OVERALL, Evidence, Number
from capaudit.report.numbers import HUNDREDTHS, POINTS

ANSWERS, VIDEOS = "mllm-judge", "factvc"
JUDGES = ("gemini-2.5-flash-imported", "llava-critic-imported", "phi-4-imported")
GEMINI, LLAVA_CRITIC, PHI = JUDGES
# The largest lead over chance that counts as failing, and the largest deficit that is a match.
CHANCE_MARGIN = 0.05
MATCH_MARGIN = 0.03
DISCLOSURE = (
    "A replication on other data. The rule was fixed before it was run, but after a first look "
    "at both studies: on MLLM-as-a-Judge, each rater's agreement and mean absolute bias, and "
    "Length's bias on two models; on FactVC, the metrics' agreement against chance and their "
    "correlation with the ratings."
)

register_replication = partial(register_claim, disclosure=DISCLOSURE)


def read_spearman(evidence: Evidence, study: str, rater: str) -> Number:
    keys = {"rater": rater, "statistic": "spearman"}
    return evidence.read_number(f"spearman-{rater}", study, "model_agreement", HUNDREDTHS, **keys)


def _read_lead_over_chance(evidence: Evidence, study: str, rater: str) -> Number:
    evidence.read_agreement(study, rater)
    evidence.read_agreement(study, "chance")
    return evidence.read_number("lead", study, "chance_tests", POINTS, rater=rater, **OVERALL)


@register_replication("r04-bleu", "BLEU-4 fails to rank FactVC's models.", "bleu4")
@register_replication("r04-cider", "CIDEr-D fails to rank FactVC's models.", "cider")
def check_ranking_fails(evidence: Evidence, rater: str) -> ClaimStatus:
    """Its Spearman correlation with the human ranking of these six models is below 0.7."""
    return check_below(read_spearman(evidence, VIDEOS, rater), MIN_SPEARMAN)


@register_replication("r04-bleu-battles", "BLEU-4 fails on FactVC's battles.", "bleu4")
@register_replication("r04-cider-battles", "CIDEr-D fails on FactVC's battles.", "cider")
def check_battles_fail(evidence: Evidence, rater: str) -> ClaimStatus:
    """Its agreement is less than 5 points above the chance baseline."""
    return check_below(_read_lead_over_chance(evidence, VIDEOS, rater), CHANCE_MARGIN)


@register_replication("r05-by-caption", "On MLLM-as-a-Judge, Length does well per battle.")
def check_length_beats_chance(evidence: Evidence) -> ClaimStatus:
    """Its agreement is above the chance baseline."""
    return check_above(_read_lead_over_chance(evidence, ANSWERS, "length"), 0)


@register_replication("r05-matches-judge", "Per battle, Length matches the judge Phi-4.")
def check_length_matches_judge(evidence: Evidence) -> ClaimStatus:
    """On MLLM-as-a-Judge, its agreement is at most 3 points lower."""
    return check_above(evidence.read_lead(ANSWERS, "length", PHI), -MATCH_MARGIN)


@register_replication(
    "r05-by-caption-factvc", "On FactVC, Length and METEOR both beat BLEU-4 per battle."
)
def check_leads_over_bleu(evidence: Evidence) -> ClaimStatus:
    """Both agree with more votes than BLEU-4."""
    leads = [evidence.read_lead(VIDEOS, rater, "bleu4") for rater in ("length", "meteor")]
    return check_all(*(check_above(lead, 0) for lead in leads))


@register_replication("r05-by-model", "Length ranks models less well than the judges.")
def check_length_ranks_worse(evidence: Evidence) -> ClaimStatus:
    """On MLLM-as-a-Judge, the interval of its Spearman correlation lies below each judge's."""
    length = read_spearman(evidence, ANSWERS, "length")
    judges = [read_spearman(evidence, ANSWERS, judge) for judge in JUDGES]
    return check_all(*(check_below(length, judge) for judge in judges))


@register_replication(
    "r05-favouritism", "On MLLM-as-a-Judge, Length is biased beyond its noise.", ANSWERS, "length"
)
@register_replication(
    "r05-favouritism-factvc",
    "On FactVC, Length and METEOR are biased beyond their noise.",
    *(VIDEOS, "length", "meteor"),
)
def check_favouritism(evidence: Evidence, study: str, *raters: str) -> ClaimStatus:
    """The favouritism test flags a model for each rater."""
    return check_models_named(evidence, study, raters)


@register_replication("r06-agrees-gemini", "Gemini 2.5 Flash beats Length per battle.", GEMINI)
@register_replication("r06-agrees-critic", "LLaVA-Critic beats Length per battle.", LLAVA_CRITIC)
@register_replication("r06-agrees-phi", "Phi-4 beats Length per battle.", PHI)
def check_judge_agrees(evidence: Evidence, judge: str) -> ClaimStatus:
    """On MLLM-as-a-Judge, it agrees with more of the votes that both cover."""
    evidence.read_agreement(ANSWERS, judge)
    return check_above(evidence.read_lead(ANSWERS, judge, "length"), 0)


@register_replication("r06-less-biased", "Vision judges are less biased than Length.")
def check_judges_less_biased(evidence: Evidence) -> ClaimStatus:
    """On MLLM-as-a-Judge, the interval of each judge's mean absolute bias lies below Length's."""
    length, *judges = (
        evidence.read_number(rater, ANSWERS, "mean_abs_bias", rater=rater)
        for rater in ("length", *JUDGES)
    )
    return check_all(*(check_below(judge, length) for judge in judges))


@register_replication(
    "r08-tiers", "On MLLM-as-a-Judge, the judges' agreement falls with the tier.", ANSWERS, *JUDGES
)
@register_replication(
    "r08-tiers-factvc", "On FactVC, METEOR's agreement falls with the tier.", VIDEOS, "meteor"
)
def check_tiers(evidence: Evidence, study: str, *raters: str) -> ClaimStatus:
    """Each rater's interval in the first tier lies above that in the last."""
    return check_all(*(check_tiers_fall(evidence, study, rater) for rater in raters))
