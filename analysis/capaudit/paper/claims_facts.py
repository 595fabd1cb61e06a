"""Our findings on our own metrics, `facts` and `ensemble`."""

from capaudit.paper.claim import (
    ClaimStatus,
    check_above,
    check_all,
    check_below,
    check_condition,
    register_claim,
)
from capaudit.paper.claims_ours import (
    ANSWERS,
    CONTROL,
    PARAGRAPHS,
    RATED,
    WHOLE_PERCENT,
    read_raised_share,
)
from capaudit.paper.evidence import CLASSIC, MAIN_ASPECTS, Evidence
from capaudit.probes.perturbations import UNINFORMATIVE
from capaudit.report.numbers import PERCENT
from capaudit.report.stored import GENERAL

# Our metrics were tuned on THumB, and on half of FactVC, which `MAIN_ASPECTS` does not list.
HELD_OUT_STUDIES = tuple(study for study in MAIN_ASPECTS if study != "thumb")


@register_claim("f05-facts-hat", "Facts beats the classic metrics on HAT.", "hat")
@register_claim(
    "f05-facts-faithscore", "Facts beats the classic metrics on FaithScore's facts.", "faithscore"
)
@register_claim(
    "f05-facts-sugarcrepe", "Facts beats the classic metrics on SugarCrepe.", "sugarcrepe"
)
@register_claim(
    "f05-facts-imageinwords",
    "Facts beats the classic metrics on hallucination in ImageInWords.",
    *RATED,
)
@register_claim(
    "f05-facts-answers", "Facts beats the classic metrics on FaithScore's answers.", *ANSWERS
)
def check_facts_lead(evidence: Evidence, study: str, aspect: str = "") -> ClaimStatus:
    """It leads each of the four."""
    evidence.read_agreement(study, "facts", aspect)
    return check_all(
        *(check_above(evidence.read_lead(study, "facts", rater, aspect), 0) for rater in CLASSIC)
    )


@register_claim("f05-not-gamed", "Uninformative changes seldom raise Facts.", "facts")
@register_claim(
    "f05-not-gamed-ensemble", "Uninformative changes seldom raise the ensemble.", "ensemble"
)
def check_gaming_resistance(evidence: Evidence, rater: str) -> ClaimStatus:
    """Padding, repetition and Markdown each raise it in at most 5% of each study's sample."""
    shares = [
        read_raised_share(evidence, study, change, rater)
        for study in PARAGRAPHS
        for change in UNINFORMATIVE
    ]
    read_raised_share(evidence, "imageinwords", CONTROL, rater)
    worst = max(shares, key=lambda share: share.value)
    evidence.record_number("worst", "the highest", worst, GENERAL, "raised", WHOLE_PERCENT)
    return check_condition(worst.value <= 0.05)


@register_claim("f05-ensemble", "The ensemble beats the classic metrics on every study.", *CLASSIC)
@register_claim(
    "f05-ensemble-embedding", "The ensemble beats Embedding on every study.", "embedding"
)
def check_ensemble_lead(evidence: Evidence, *rivals: str) -> ClaimStatus:
    """It leads on each study of judged captions other than THumB and FactVC."""
    statuses = []
    for study in HELD_OUT_STUDIES:
        leads = [evidence.read_lead(study, "ensemble", rival) for rival in rivals]
        statuses.append(check_all(*(check_above(lead, 0) for lead in leads)))
    counts = {
        "studies": ("Studies", len(statuses)),
        "ahead": ("Studies on which it leads", statuses.count(ClaimStatus.SUPPORTED)),
        "behind": ("Studies on which it trails", statuses.count(ClaimStatus.CONTRADICTED)),
    }
    for key, (description, count) in counts.items():
        evidence.record_count(key, description, count, check_ensemble_lead)
    return check_all(*statuses)


@register_claim("f05-ensemble-specificity", "The ensemble trails CIDEr-D on specificity.")
def check_specificity_deficit(evidence: Evidence) -> ClaimStatus:
    """On ImageInWords, its Spearman correlation with the ratings of specificity is the lower."""
    pair = ("ensemble", "cider")
    for rater in pair:
        evidence.read_agreement("imageinwords", rater, "specificity")
    evidence.read_agreement("imageinwords", "ensemble", "summary")
    return check_below(evidence.read_lead("imageinwords", *pair, "specificity"), 0)


@register_claim("f05-ensemble-expert", "The ensemble trails EXPERT on Flickr8k-Expert.")
def check_ensemble_trails(evidence: Evidence) -> ClaimStatus:
    """Its Kendall correlation is below the one quoted for EXPERT, which sees the image."""
    study = "flickr8k-expert"
    published = evidence.read_published("metric_correlations").set_index(["metric", "study"])
    row = published.loc["EXPERT", study]
    expert = evidence.record_quote(
        "expert", "EXPERT, tau-c", row["value"] / 100, row["source"], PERCENT
    )
    return check_below(evidence.read_agreement(study, "ensemble"), expert)
