"""Common beliefs about the classic metrics."""

from capaudit.paper.claim import (
    ClaimStatus,
    check_above,
    check_all,
    check_below,
    check_condition,
    register_claim,
)
from capaudit.paper.evidence import CLASSIC, MAIN_ASPECTS, Evidence, Number
from capaudit.report.numbers import HUNDREDTHS, POINTS, SHARE
from capaudit.report.stored import GENERAL


def _read_meteor_score(evidence: Evidence, name: str, variant: str) -> Number:
    row = evidence.read_rows(
        GENERAL, "examples", example=name, variant=variant, rater="meteor"
    ).iloc[0]
    description = f"METEOR of “{row['caption']}” against “{row['reference']}”"
    return evidence.record_number(
        f"{name}-{variant}", description, row["score"], GENERAL, "examples", SHARE
    )


@register_claim("c10-meteor-order", "METEOR ignores word order.")
def check_meteor_order(evidence: Evidence) -> ClaimStatus:
    """“Man bites dog” gets at least 0.95 against “Dog bites man”."""
    return check_above(_read_meteor_score(evidence, "word order", "swapped"), 0.95)


@register_claim("c10-meteor-synonyms", "METEOR credits stems and synonyms.")
def check_meteor_synonyms(evidence: Evidence) -> ClaimStatus:
    """Each earns more than an unrelated word."""
    kinds = (("stems", "stem"), ("synonyms", "synonym"))
    statuses = []
    for example, variant in kinds:
        score = _read_meteor_score(evidence, example, variant)
        statuses.append(check_above(score, _read_meteor_score(evidence, example, "unrelated")))
    return check_all(*statuses)


@register_claim("c11-cider-clips", "CIDEr-D clips term counts to 1.")
def check_cider_clipping(evidence: Evidence) -> ClaimStatus:
    """A word that the reference says thrice earns no more thrice than once."""
    once, thrice = (
        evidence.read_number(
            key, GENERAL, "cider_clipping", SHARE, in_reference=3, in_caption=count
        )
        for key, count in (("once", 1), ("thrice", 3))
    )
    return check_condition(thrice.value <= once.value)


@register_claim("c11-cider-short", "CIDEr-D's length penalty punishes short captions.")
def check_cider_penalty(evidence: Evidence) -> ClaimStatus:
    """A caption half as long as its reference keeps under 95% of its score."""
    keys = {"length": "short", "share": 0.5, "statistic": "kept"}
    return check_below(evidence.read_number("kept", GENERAL, "cider_lengths", **keys), 0.95)


def _read_sugarcrepe_agreement(evidence: Evidence, rater: str, tier: str) -> Number:
    keys = {"rater": rater, "tier": tier, "statistic": "agreement"}
    return evidence.read_number(f"{tier}-{rater}", "sugarcrepe", "agreement", **keys)


def _check_sensitivity(evidence: Evidence, rater: str, change: str) -> list[ClaimStatus]:
    """SugarCrepe's added objects have no control for length, so only its swaps count."""
    keys = {"rater": rater, "change": change, "statistic": "size"}
    statuses = [
        check_below(evidence.read_number(rater, GENERAL, "pair_sizes", POINTS, **keys), -0.1)
    ]
    if change == "swapped attributes":
        statuses.append(
            check_above(_read_sugarcrepe_agreement(evidence, rater, "swap attributes"), 0.6)
        )
    return statuses


@register_claim("c12-spice-swaps", "SPICE notices swapped attributes.", "swapped attributes")
@register_claim("c12-spice-inventions", "SPICE notices invented objects.", "invented object")
def check_spice_sensitivity(evidence: Evidence, change: str) -> ClaimStatus:
    """With our parser. Beside a true change of the same length, it costs over a tenth of what
    another image's caption would. For swaps, over 60% of SugarCrepe's are also told apart."""
    return check_all(*_check_sensitivity(evidence, "spice", change))


@register_claim("c12-word-swaps", "METEOR and CIDEr-D barely notice swaps.", "swapped attributes")
@register_claim(
    "c12-word-inventions", "METEOR and CIDEr-D barely notice inventions.", "invented object"
)
def check_overlap_insensitivity(evidence: Evidence, change: str) -> ClaimStatus:
    """Both stay under the thresholds that SPICE has to pass."""
    statuses = {
        status
        for rater in ("meteor", "cider")
        for status in _check_sensitivity(evidence, rater, change)
    }
    if ClaimStatus.SUPPORTED in statuses:
        return ClaimStatus.CONTRADICTED
    return (
        ClaimStatus.SUPPORTED
        if statuses == {ClaimStatus.CONTRADICTED}
        else ClaimStatus.INCONCLUSIVE
    )


def _read_coco_correlation(evidence: Evidence, rater: str) -> Number:
    keys = {"target": "q1", "rater": f"{rater}-imported", "statistic": "spearman"}
    return evidence.read_number(rater, "coco2015", "model_scores", HUNDREDTHS, **keys)


@register_claim("c13-cider-leads", "CIDEr-D beats METEOR on PASCAL-50S.")
def check_cider_lead(evidence: Evidence) -> ClaimStatus:
    """It agrees with more votes."""
    return check_above(evidence.read_lead("pascal50s", "cider", "meteor"), 0)


@register_claim("c13-coco-tie", "SPICE and CIDEr tie on the COCO 2015 challenge.")
def check_coco_tie(evidence: Evidence) -> ClaimStatus:
    """Their intervals put the two Spearman correlations within 0.1."""
    spice, cider = (
        _read_coco_correlation(evidence, "spice"),
        _read_coco_correlation(evidence, "cider-d"),
    )
    gap = Number(spice.value - cider.value, spice.low - cider.high, spice.high - cider.low)
    return check_all(check_above(gap, -0.1), check_below(gap, 0.1))


@register_claim("c13-spice-details", "SPICE leads CIDEr on attributes and relations.")
def check_spice_lead(evidence: Evidence) -> ClaimStatus:
    """With our parser, on SugarCrepe's replaced and swapped attributes and replaced relations."""
    tiers = ("replace attribute", "swap attributes", "replace relation")
    statuses = []
    for tier in tiers:
        spice = _read_sugarcrepe_agreement(evidence, "spice", tier)
        statuses.append(check_above(spice, _read_sugarcrepe_agreement(evidence, "cider", tier)))
    return check_all(*statuses)


@register_claim("c14-best-changes", "The best classic metric changes with the data set.")
def check_best_metric_changes(evidence: Evidence) -> ClaimStatus:
    """METEOR leads CIDEr-D on one of the nine studies of judged captions, and trails on another."""
    leads = [evidence.read_lead(study, "meteor", "cider") for study in MAIN_ASPECTS]
    changes = {check_above(gap, 0) for gap in leads} >= {
        ClaimStatus.SUPPORTED,
        ClaimStatus.CONTRADICTED,
    }
    return ClaimStatus.SUPPORTED if changes else ClaimStatus.INCONCLUSIVE


@register_claim("c14-meteor-steady", "METEOR is among the steadiest on Flickr8k.")
def check_meteor_leads(evidence: Evidence) -> ClaimStatus:
    """It leads BLEU-4 and ROUGE-L on both Flickr8k studies."""
    studies, rivals = ("flickr8k-expert", "flickr8k-cf"), ("bleu4", "rouge-l")
    leads = [evidence.read_lead(study, "meteor", rival) for study in studies for rival in rivals]
    return check_all(*(check_above(lead, 0) for lead in leads))


@register_claim(
    "c14-ngrams-on-coco", "On the COCO 2015 challenge, n-gram metrics correlate under 0.3."
)
def check_coco_ngrams(evidence: Evidence) -> ClaimStatus:
    """The Spearman correlations of BLEU-4 and ROUGE-L do."""
    return check_all(
        *(
            check_below(_read_coco_correlation(evidence, rater), 0.3)
            for rater in ("bleu-4", "rouge-l")
        )
    )


@register_claim("c15-bleu-worst", "BLEU is the worst of the classic metrics.")
def check_bleu_worst(evidence: Evidence) -> ClaimStatus:
    """ROUGE-L, METEOR and CIDEr-D each lead BLEU-4 on each of the nine studies."""
    rivals = [rater for rater in CLASSIC if rater != "bleu4"]
    leads = [
        evidence.read_lead(study, rival, "bleu4") for study in MAIN_ASPECTS for rival in rivals
    ]
    return check_all(*(check_above(lead, 0) for lead in leads))


@register_claim("c16-cider-corpus", "CIDEr scores cannot be compared across corpora.")
def check_cider_corpus_effect(evidence: Evidence) -> ClaimStatus:
    """The same captions lose over a tenth of their score in a corpus of their own topic."""
    keys = {"corpus": "With more giraffes", "statistic": "relative"}
    return check_below(evidence.read_number("kept", GENERAL, "cider_corpora", **keys), 0.9)


@register_claim("c17-cider-generic", "Optimising CIDEr makes captions generic.")
def check_training_overlap(evidence: Evidence) -> ClaimStatus:
    """Trained on CIDEr-D, a toy captioner scores higher, and its captions of different images
    share more words than after any run on random rewards."""
    score, overlap, chance = (
        evidence.read_number(
            key, GENERAL, "training_summary", POINTS, target=target, measure=measure
        )
        for key, target, measure in (
            ("score", "cider", "Rewarded score"),
            ("overlap", "cider", "Overlap between captions"),
            ("chance", "random", "Overlap between captions"),
        )
    )
    return check_all(check_above(score, 0), check_above(overlap, 0), check_above(overlap, chance))


@register_claim("c17-spice-hardest", "SPICE is the hardest to game.")
def check_spice_gaming(evidence: Evidence) -> ClaimStatus:
    """As the toy captioner's reward, SPICE (our parser) outruns the other metrics by less than
    CIDEr-D does."""
    keys = {"target": "spice", "rater": "cider"}
    return check_above(evidence.read_number("cider", GENERAL, "training_gaming", POINTS, **keys), 0)
