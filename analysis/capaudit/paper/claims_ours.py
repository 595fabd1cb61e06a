"""Our own findings. They were worded after the results were seen."""

from capaudit.analyses.general.calibration_checks import (
    BLIND_METRICS,
    FALSE_POSITIVE_MEASURE,
    LENGTH_FALSE_POSITIVE_MEASURE,
    POWER_MEASURE,
    RANDOM_JUDGE,
)
from capaudit.evaluation.estimates import select_rows
from capaudit.paper.claim import (
    ClaimStatus,
    check_above,
    check_all,
    check_below,
    check_condition,
    register_claim,
)
from capaudit.paper.claims_caparena import GPT_4V
from capaudit.paper.claims_replications import JUDGES, read_spearman
from capaudit.paper.evidence import CLASSIC, MAIN_ASPECTS, OVERALL, Evidence, Number
from capaudit.report.numbers import HUNDREDTHS, PERCENT, POINTS, WHOLE, NumberFormat
from capaudit.report.stored import GENERAL
from capaudit.stats.intervals import ALPHA

WHOLE_PERCENT = NumberFormat(digits=0, scale=100)
WHOLE_POINTS = NumberFormat(digits=0, scale=100, signed=True)
# Against short references, CIDEr-D gives every paragraph about 0.
OVERLAP = ("bleu4", "rouge-l", "meteor")
RATED, ANSWERS = ("imageinwords", "hallucination"), ("faithscore", "answers")
PARAGRAPHS = ("opera", "imageinwords")
CONTROL = "unrelated sentence"
NULL_STUDIES = ("mllm-judge", "factvc", "thumb")
MAX_FALSE_POSITIVE_RATE = 0.07
FALSE_POSITIVE_MEASURES = [
    FALSE_POSITIVE_MEASURE.format(rater=rater, kind=kind)
    for rater in ("metric", "judge")
    for kind in (*BLIND_METRICS.values(), RANDOM_JUDGE)
]


@register_claim(
    "f01-false-alarms", "The test of favouritism seldom flags a model for a blind rater."
)
def check_false_positives(evidence: Evidence) -> ClaimStatus:
    """In simulation it does so in at most 7% of studies, and clearly more often in no scenario."""
    rows = evidence.read_rows(GENERAL, "calibration")
    rows = rows[rows["measure"].isin(FALSE_POSITIVE_MEASURES)]
    evidence.record_number(
        "runs", "runs of each scenario", rows["runs"].max(), GENERAL, "calibration", WHOLE
    )
    worst = rows.loc[rows["value"].idxmax()]
    evidence.read_number("worst", GENERAL, "calibration", **worst[["scenario", "measure"]])
    description = "false-positive rate, in all scenarios"
    mean = evidence.record_number(
        "mean", description, rows["value"].mean(), GENERAL, "calibration", PERCENT
    )
    return check_condition(
        mean.value <= MAX_FALSE_POSITIVE_RATE and rows["low"].max() <= MAX_FALSE_POSITIVE_RATE
    )


@register_claim(
    "f01-power", "The test finds a favourite among 14 models.", "metric", "even strengths"
)
@register_claim(
    "f01-power-five", "The test finds a favourite among five models.", "metric", "five models"
)
@register_claim(
    "f01-power-images",
    "The test finds a favourite with few images.",
    "metric",
    "20 battles an image",
)
@register_claim(
    "f01-power-judge",
    "From verdicts alone, the test finds a favourite among 14 models.",
    "judge",
    "even strengths",
)
@register_claim(
    "f01-power-judge-five",
    "From verdicts alone, the test finds a favourite among five models.",
    "judge",
    "five models",
)
@register_claim(
    "f01-power-judge-images",
    "From verdicts alone, the test finds a favourite with few images.",
    "judge",
    "20 battles an image",
)
def check_power(evidence: Evidence, rater: str, scenario: str) -> ClaimStatus:
    """In simulation, it flags a favourite worth 8 points in over 85% of studies."""
    table, keys = (GENERAL, "calibration"), {"measure": POWER_MEASURE.format(rater=rater)}
    return check_above(
        evidence.read_number("found", *table, WHOLE_PERCENT, scenario=scenario, **keys), 0.85
    )


@register_claim("f01-length-effect", "A length bias is seldom found in a blind metric.")
def check_false_length_effects(evidence: Evidence) -> ClaimStatus:
    """In simulation, the rate is below 7% in the scenario in which it is highest."""
    table = (GENERAL, "calibration")
    rows = evidence.read_rows(*table, measure=LENGTH_FALSE_POSITIVE_MEASURE)
    worst = rows.loc[rows["value"].idxmax()]
    evidence.record_number("runs", "runs of that scenario", worst["runs"], *table, WHOLE)
    rate = evidence.read_number("worst", *table, WHOLE_PERCENT, **worst[["scenario", "measure"]])
    return check_below(rate, MAX_FALSE_POSITIVE_RATE)


def _read_favouritism(evidence: Evidence, study: str, rater: str, model: str = "Human") -> Number:
    keys = {"rater": rater, "model": model}
    evidence.read_number(f"bias-{rater}", study, "bias", WHOLE_POINTS, **keys)
    return evidence.read_number(f"beyond-{rater}", study, "favouritism", WHOLE_POINTS, **keys)


@register_claim(
    "f01-worked", "On THumB, CIDEr-D overrates the weakest model with no sign of favouritism."
)
def check_overrated_not_favoured(evidence: Evidence) -> ClaimStatus:
    """Up-Down's bias is above 0, and the test does not flag it."""
    keys = {"rater": "cider", "model": "Up-Down"}
    p_value = _read_favouritism(evidence, "thumb", **keys).p
    is_named = p_value is not None and p_value < ALPHA
    return check_all(
        check_above(evidence.read_number("bias", "thumb", "bias", POINTS, **keys), 0),
        check_condition(not is_named),
    )


@register_claim(
    "f02-human-thumb", "On THumB, the classic metrics disfavour human captions.", "thumb"
)
@register_claim(
    "f02-human-pascal",
    "On PASCAL-50S, the classic metrics disfavour human captions.",
    "pascal50s",
)
def check_human_disfavoured(evidence: Evidence, study: str) -> ClaimStatus:
    """For each of the four, the test of favouritism puts Human below what noise explains."""
    golden = evidence.read_rows(study, "bias", rater="cider", model="Human")["golden"].iloc[0]
    evidence.record_number(
        "golden", "Human's golden win rate", golden, study, "bias", WHOLE_PERCENT
    )
    return check_all(
        *(check_below(_read_favouritism(evidence, study, rater), 0) for rater in CLASSIC)
    )


@register_claim("f02-factvc", "On FactVC, Embedding and SPICE favour VLTinT.")
def check_factvc_favourite(evidence: Evidence) -> ClaimStatus:
    """For both, the favouritism test puts VLTinT above what noise explains."""
    raters = ("embedding", "spice")
    excesses = [_read_favouritism(evidence, "factvc", rater, "VLTinT") for rater in raters]
    return check_all(*(check_above(excess, 0) for excess in excesses))


@register_claim("f02-ours-thumb", "On THumB, our ensemble disfavours human captions too.")
def check_ensemble_disfavours(evidence: Evidence) -> ClaimStatus:
    """The test of favouritism puts Human below what noise explains."""
    return check_below(_read_favouritism(evidence, "thumb", "ensemble"), 0)


@register_claim("f02-ours-factvc", "On FactVC, our ensemble disfavours Song.")
def check_ensemble_disfavours_song(evidence: Evidence) -> ClaimStatus:
    """The favouritism test puts Song below what noise explains."""
    return check_below(_read_favouritism(evidence, "factvc", "ensemble", "Song"), 0)


@register_claim("f02-ours-pascal", "On PASCAL-50S, our ensemble favours Machine 1.", "ensemble")
@register_claim(
    "f02-precision-pascal", "On PASCAL-50S, Facts' precision favours Machine 1.", "facts.precision"
)
def check_machine_favoured(evidence: Evidence, rater: str) -> ClaimStatus:
    """The favouritism test puts Machine 1 above what noise explains."""
    return check_above(_read_favouritism(evidence, "pascal50s", rater, "Machine 1"), 0)


@register_claim("f03-invention", "An invented object costs a real paragraph little word overlap.")
def check_invention_cost(evidence: Evidence) -> ClaimStatus:
    """Beside a true change, it costs BLEU-4, ROUGE-L and METEOR under a tenth of what another
    image's paragraph would, on both sets of paragraphs."""

    def read_size(study: str, change: str, rater: str) -> Number:
        keys = {"change": change, "rater": rater, "statistic": "size"}
        return evidence.read_number(
            f"{study}-{change}-{rater}", GENERAL, f"{study}_sizes", WHOLE_POINTS, **keys
        )

    read_size("opera", "repetition", "meteor")
    sizes = [
        read_size(study, "invented object", rater) for study in PARAGRAPHS for rater in OVERLAP
    ]
    return check_all(*(check_above(size, -0.1) for size in sizes))


@register_claim(
    "f03-brevity", "Against short references, word overlap ranks paragraphs by brevity."
)
def check_brevity_ranking(evidence: Evidence) -> ClaimStatus:
    """BLEU-4, ROUGE-L and METEOR each prefer the shorter of two OPERA systems in over 75% of
    pairs."""
    table = (GENERAL, "system_disagreement")
    evidence.record_number(
        "pairs", "pairs of systems", evidence.read_rows(*table)["n"].max(), *table, WHOLE
    )
    shares = (
        evidence.read_number(rater, *table, WHOLE_PERCENT, rater=rater, target="length")
        for rater in OVERLAP
    )
    return check_all(*(check_above(share, 0.75) for share in shares))


def read_raised_share(evidence: Evidence, study: str, change: str, rater: str) -> Number:
    keys = {"study": study, "change": change, "rater": rater}
    return evidence.read_number("-".join(keys.values()), GENERAL, "raised", WHOLE_PERCENT, **keys)


@register_claim("f03-repetition", "Repetition raises METEOR more often than any added sentence.")
def check_repetition_effect(evidence: Evidence) -> ClaimStatus:
    """On ImageInWords, the interval of the share of paragraphs that a repeated sentence raises lies
    above that for a sentence about another image."""
    repetition = read_raised_share(evidence, "imageinwords", "repetition", "meteor")
    return check_above(repetition, read_raised_share(evidence, "imageinwords", CONTROL, "meteor"))


@register_claim(
    "f03-added-length", "Against a long reference, an unrelated sentence raises METEOR."
)
def check_added_length_effect(evidence: Evidence) -> ClaimStatus:
    """A sentence about another image raises it in over half of ImageInWords' paragraphs."""
    rows = evidence.read_rows(GENERAL, "raised", study="imageinwords", change=CONTROL)
    evidence.record_number("count", "paragraphs", rows["n"].max(), GENERAL, "raised", WHOLE)
    read_raised_share(evidence, "opera", CONTROL, "meteor")
    return check_above(read_raised_share(evidence, "imageinwords", CONTROL, "meteor"), 0.5)


@register_claim("f03-repetition-embedding", "Repetition raises Embedding too.")
def check_embedding_repetition(evidence: Evidence) -> ClaimStatus:
    """It does so in over half of OPERA's paragraphs."""
    return check_above(read_raised_share(evidence, "opera", "repetition", "embedding"), 0.5)


@register_claim("f03-penalty", "CIDEr-D's length penalty erases a paragraph's score.")
def check_cider_collapse(evidence: Evidence) -> ClaimStatus:
    """A composed paragraph a fifth longer than its reference keeps under a tenth of it."""
    keys = {"share": 1.2, "statistic": "kept"}
    evidence.read_number("short", GENERAL, "cider_lengths", WHOLE_PERCENT, length="short", **keys)
    return check_below(
        evidence.read_number("long", GENERAL, "cider_lengths", length="long", **keys), 0.1
    )


@register_claim(
    "f03-specificity", "CIDEr-D follows the specificity of paragraphs through that penalty."
)
def check_specificity_penalty(evidence: Evidence) -> ClaimStatus:
    """On ImageInWords, it does better with the penalty than without."""
    for rater in ("cider", "cider-nolp"):
        evidence.read_agreement("imageinwords", rater, "specificity")
    return check_above(evidence.read_lead("imageinwords", "cider", "cider-nolp", "specificity"), 0)


@register_claim("f04-hat", "CIDEr-D detects hallucinated sentences in HAT.", "hat")
@register_claim("f04-faithscore", "CIDEr-D detects false facts in FaithScore.", "faithscore")
@register_claim("f04-sugarcrepe", "CIDEr-D detects hard negatives in SugarCrepe.", "sugarcrepe")
def check_lead_over_length(evidence: Evidence, study: str) -> ClaimStatus:
    """It leads a word count in its better direction: longer wins, or shorter wins."""
    evidence.read_agreement(study, "cider")
    table_name = "ratings" if MAIN_ASPECTS[study] else "agreement"
    raters = set(evidence.read_rows(study, table_name)["rater"])
    # A study has `shorter` wherever that direction is the better one.
    directions = ("length", "shorter") if "shorter" in raters else ("length",)
    baselines = {rater: evidence.read_agreement(study, rater) for rater in directions}
    baseline = max(baselines, key=lambda rater: baselines[rater].value)
    return check_above(evidence.read_lead(study, "cider", baseline), 0)


@register_claim(
    "f04-long-imageinwords", "The classic metrics miss hallucination in ImageInWords.", *RATED
)
@register_claim(
    "f04-long-faithscore",
    "The classic metrics miss hallucination in FaithScore's answers.",
    *ANSWERS,
)
def check_paragraph_correlations(evidence: Evidence, study: str, aspect: str) -> ClaimStatus:
    """Each of the four has a Spearman correlation under 0.2."""
    numbers = [evidence.read_agreement(study, rater, aspect) for rater in CLASSIC]
    best = max(numbers, key=lambda number: number.value)
    evidence.record_number("best", "the highest of the four", best, study, "ratings", PERCENT)
    return check_all(*(check_below(number, 0.2) for number in numbers))


@register_claim("f04-position", "A vision judge's accuracy depends on the order of the captions.")
def check_judge_position(evidence: Evidence) -> ClaimStatus:
    """On SugarCrepe, GPT-4V is right more often when the true caption comes second."""
    first, second = GPT_4V
    for key, rater in (("first", first), ("second", second)):
        evidence.read_number(key, "sugarcrepe", "agreement", rater=rater, **OVERALL)
    return check_above(evidence.read_lead("sugarcrepe", second, first), 0)


@register_claim("f06-guessing", "On THumB, BLEU-4 agrees with human votes more often than chance.")
def check_lead_over_chance(evidence: Evidence) -> ClaimStatus:
    """It leads the best rule that knows nothing of the image."""
    for rater in ("bleu4", "meteor", "chance"):
        evidence.read_agreement("thumb", rater)
    return check_above(
        evidence.read_number("lead", "thumb", "chance_tests", POINTS, rater="bleu4", **OVERALL), 0
    )


@register_claim(
    "f06-tiers", "On THumB, CIDEr-D agrees more often between close models, as chance does."
)
def check_tiers_rise(evidence: Evidence) -> ClaimStatus:
    """For both, the interval in tier 4 lies above that in tier 1."""

    def read_share(rater: str, tier: str) -> Number:
        keys = {"rater": rater, "tier": tier, "statistic": "agreement"}
        return evidence.read_number(f"{rater}-{tier}", "thumb", "agreement", **keys)

    return check_all(
        *(
            check_above(read_share(rater, "4"), read_share(rater, "1"))
            for rater in ("cider", "chance")
        )
    )


@register_claim("f06-one-model", "On THumB, one model decides CIDEr-D's rank correlation.")
def check_single_model_effect(evidence: Evidence) -> ClaimStatus:
    """Leaving out Human moves its Spearman correlation by over 0.5."""
    keys = {"rater": "cider", "statistic": "spearman"}
    everyone = evidence.read_number("all", "thumb", "model_agreement", HUNDREDTHS, **keys)
    without = evidence.read_number(
        "without", "thumb", "leave_one_out", HUNDREDTHS, left_out="Human", **keys
    )
    return check_condition(abs(without.value - everyone.value) > 0.5)


@register_claim("f06-many-models", "On LLMFAO, GPT-4 ranks models better than Length does.")
def check_llmfao_ranking(evidence: Evidence) -> ClaimStatus:
    """Its Spearman correlation is the higher. This is a description: the study has too few prompts
    for a test."""
    judge = "gpt-4-imported"
    rows = evidence.read_rows("llmfao", "agreement", rater=judge, **OVERALL)
    prompt_count = rows["cluster_count"].max()
    evidence.record_number("prompts", "prompts", prompt_count, "llmfao", "agreement", WHOLE)
    for rater in (judge, "chance"):
        evidence.read_agreement("llmfao", rater)
    judge_rho, length_rho = (
        read_spearman(evidence, "llmfao", rater) for rater in (judge, "length")
    )
    return check_condition(judge_rho.value > length_rho.value)


@register_claim("f07-inversion", "On THumB, Embedding beats Length per battle, yet is more biased.")
def check_inversion(evidence: Evidence) -> ClaimStatus:
    """It leads in agreement, and also in mean absolute bias."""
    pair = ("embedding", "length")
    for rater in pair:
        evidence.read_agreement("thumb", rater)
        evidence.read_number(f"bias-{rater}", "thumb", "mean_abs_bias", rater=rater)
        read_spearman(evidence, "thumb", rater)
    excess_bias = evidence.read_difference("excess", "thumb", "mean_abs_bias_tests", pair)
    return check_all(
        check_above(evidence.read_lead("thumb", *pair), 0), check_above(excess_bias, 0)
    )


@register_claim("f07-judges", "On MLLM-as-a-Judge, no vision judge reverses a pair of models.")
def check_no_reversals(evidence: Evidence) -> ClaimStatus:
    """The reversal test finds none for any of the three."""
    counts = [
        evidence.read_number(judge, "mllm-judge", "reversal_counts", WHOLE, rater=judge)
        for judge in JUDGES
    ]
    return check_condition(not any(count.value for count in counts))


@register_claim(
    "f07-length",
    "On MLLM-as-a-Judge, Length reverses CogVLM and LLaVA.",
    *("mllm-judge", "CogVLM", "LLaVA", "length"),
)
@register_claim(
    "f07-classic",
    "On THumB, the classic metrics reverse Human and VinVL-large.",
    *("thumb", "Human", "VinVL-large", *CLASSIC),
)
@register_claim(
    "f07-factvc",
    "On FactVC, ROUGE-L reverses PDVC_gt and MART.",
    *("factvc", "PDVC_gt", "MART", "rouge-l"),
)
@register_claim(
    "f07-ours",
    "On THumB, our ensemble reverses Human and VinVL-large.",
    *("thumb", "Human", "VinVL-large", "ensemble"),
)
def check_reversal(
    evidence: Evidence, study: str, human_winner: str, rater_winner: str, *raters: str
) -> ClaimStatus:
    """Annotators significantly prefer the first model, and each rater the second."""
    statuses = []
    for rater in raters:
        evidence.read_number(f"count-{rater}", study, "reversal_counts", WHOLE, rater=rater)
        keys = {"rater": rater, "human_winner": human_winner, "rater_winner": rater_winner}
        rows = select_rows(evidence.store.read_table(study, "reversals"), **keys)
        if rows.empty:
            statuses.append(ClaimStatus.INCONCLUSIVE)
            continue
        human_lead = Number(*rows[["human_value", "human_low", "human_high"]].to_numpy(float)[0])
        description = f"human lead of {human_winner} over {rater_winner}"
        evidence.record_number("human", description, human_lead, study, "reversals", PERCENT)
        statuses.append(check_above(evidence.read_number(rater, study, "reversals", **keys), 0))
    return check_all(*statuses)


@register_claim("f08-permutation", "On real residuals, the favouritism test keeps its level.")
def check_permutation_null(evidence: Evidence) -> ClaimStatus:
    """Under the permutation null, it flags a model in at most 7% of runs on each main study."""
    rates = []
    for study in NULL_STUDIES:
        for statistic in ("power", "false_reversal", "false_favouritism"):
            key = f"{study}-{statistic}"
            rate = evidence.read_number(key, study, "permutation_null", statistic=statistic)
        rates.append(rate.value)
    return check_condition(max(rates) <= MAX_FALSE_POSITIVE_RATE)
