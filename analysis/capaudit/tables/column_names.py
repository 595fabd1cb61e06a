"""The column names by which each role is recognized."""

import re
from functools import cache

from capaudit.errors import InputError
from capaudit.tables.table import ReadOptions, format_values

# pandas' name for a first column that has none.
UNNAMED = "Unnamed: 0"

# For each role: its common aliases, then groups of names that are only guesses.
ALIASES = {
    "image": (
        "image_id file_name image_name image_file image_path coco_id img img_id file photo picture",
        "image_url img_url img_path img_name coco_url file_path video_id",
        "question_and_turn question_id id unnamed_0 doc_id index",
    ),
    "caption": (
        "candidate cand mt hypothesis hyp prediction pred generated_caption caption_text "
        "filtered_resps",
        "output response generated_text model_output",
        "text description sentence answer",
        "textarea",
    ),
    "model": ("system sys model_name system_name captioner", "model_id method generator", "key"),
    "reference": (
        "references ref refs reference_caption reference_captions ground_truth gt gts "
        "reference_strs",
        "corrected_caption edited_caption revised_caption final_caption",
        "caption captions sentences sentence text description",
        "answer answers raw comment",
        "target",
        "textarea",
    ),
    "model_a": ("model_1 system_a system_1 source_1 left_model model_left generator_1", "left xs"),
    "model_b": (
        "model_2 system_b system_2 source_2 right_model model_right generator_2",
        "right ys",
    ),
    "caption_a": (
        "caption_1 left_caption caption_left text_a response_a",
        "output_1 answer_a text_1",
    ),
    "caption_b": (
        "caption_2 right_caption caption_right text_b response_b",
        "output_2 answer_b text_2",
    ),
    "winner": (
        "winners vote verdict preference preferred choice outcome",
        "label result selected choices pairwise",
        "human",
        "votes",
    ),
    "question": ("question_id prompt_id instruction_id prompt instruction query",),
    "annotator": ("annotator_id worker worker_id voter", "rater judge user user_id"),
    "tier": ("cluster", "level difficulty"),
    "probability": ("sampling_probability",),
    "rating": (
        "human_score human_rating human_judgment human_judgement",
        "score human",
        "ratings human_scores human_ratings human_judgments human_judgements",
        "scores",
    ),
    "aspect": ("", "criterion dimension"),
    "rater": ("judge judge_model judge_name",),
    "status": ("",),
}
TEXT_ROLES = ("caption", "caption_a", "caption_b", "reference")
SIDES = ("model_a", "model_b", "caption_a", "caption_b", "winner")
VOTE_DETAILS = ("image", "reference", "question", "annotator")
# The columns that are read from each kind of table.
ROLES = {
    "captions": ("image", "caption", "model", "reference"),
    "references": ("image", "reference"),
    "battles": (*SIDES, *VOTE_DETAILS, "tier", "probability"),
    "ratings": ("caption", "model", "rating", "aspect", *VOTE_DETAILS),
    "scores": ("image", "caption", "model"),
    "verdicts": (*SIDES, "image", "rater", "status"),
}
# The roles that hold the observations of each kind of table.
VALUE_ROLES = {
    "captions": ("caption",),
    "references": ("reference",),
    "battles": ("winner",),
    "verdicts": ("winner",),
    "ratings": ("rating",),
    "votes": ("winner", "rating"),
}
# Beside one of these, a plain `caption` is the data set's own, and so a reference.
PREDICTION_NAMES = ("candidate", "hypothesis", "hyp", "prediction", "pred", "generatedcaption")
NUMBERED_REFERENCE = re.compile(r"(?:reference|ref|gt)(?:caption)?\d+")
NUMBERED_TEXT = re.compile(r"(caption|cap|sentence|text|description|answer|human)\d+")
NUMBERED_JUDGMENTS = {
    "winner": re.compile(r"(winner|vote|choice|preference)\d+"),
    "rating": re.compile(r"(rating|rater|annotator|human|humanscore|humanrating|expert)\d+"),
}
# Besides the aliases of `rating` and `winner`, these can name a human judgment or a metric.
JUDGMENT_NAMES = ("quality", "grade", "overall", "stars", "judgment", "judgement", "target", "gold")
VOTE_COUNT = re.compile(
    "n|num|cnt|counts?|freq(uency)?|times|"
    "(n|num|number|total)?(of)?(votes|wins|battles|games|matches|comparisons|judge?ments)|"
    "(vote|win|battle|game|match|comparison)s?count"
)
# A model's proposal in an annotation tool's export, such as `suggestions.winner`.
SUGGESTION = re.compile(r"(.*\.)?(suggestion|prediction)s?\.")
# Flags and statuses by which a source marks a row as not counting.
EXCLUDED_IF_TRUE = re.compile(
    "(is|was)?(rejected|precanned|cancell?ed|spam|deleted|removed|excluded?|discard(ed)?|ignored?)"
)
EXCLUDED_STATUSES = {"rejected", "discarded", "deleted", "excluded", "spam"}
# These apply only to human work, since a model's invalid or skipped caption is still its result.
ANNOTATION_KINDS = ("references", "battles", "ratings", "votes")
ANNOTATION_EXCLUDED_IF_TRUE = re.compile(
    "(is|was)?(invalid|flagged|skipped|withdrawn|retracted|undone|tainted|practice|duplicate|"
    "(failed)?attentioncheck|(models?|names?)?revealed)"
)
ANNOTATION_EXCLUDED_IF_FALSE = re.compile(
    "(is|was)?(anony(mous)?|blind(ed)?|valid|approved|included?|keep|passedattentioncheck)"
)
ANNOTATION_EXCLUDED_STATUSES = {
    *("invalid", "flagged", "cancelled", "canceled", "withdrawn", "draft"),
    *("returned", "timed-out", "survey preview", "survey test"),
}
STATUS = re.compile("(review|annotation|submission|moderation)?(status|state)")
# The time span of an event in a video, as a pair or by its start.
TIME_SPAN = re.compile("(timestamp|segment|timespan|interval)s?")
START_TIME = re.compile("(clip|segment|t)?(start|begin)(time|timestamp|frame|s|ms|secs?|seconds)?")
# These three match a column name in snake case.
HUMAN_RATING = re.compile(
    r"(.*_)?(humans?|annotators?|experts?|workers?|raters?|crowd|manual|likert|mos)(_.*|\d+)?"
    r"|((mean|avg|average|median|gold|user|overall)_)?ratings?(_?\d+|_mean|_avg|_std)?"
    r"|(gt|gold|ground_truth|mean_opinion)_(score|label|rating)|ground_truth"
)
KEY = re.compile(
    r"(.*_)?(id|idx|seed|epoch|fold|timestamp)|(row|image|sample|item|run)_(index|number|num|no)"
    r"|(global_)?step|checkpoint|ckpt|iteration|run|split|turn|tier|cluster|tstamp|temperature|year"
    r"|(img|coco|sent)id|level_\d|trial|repeat|shard|batch|version|random_state|created_at"
)
RUN_METADATA = re.compile(
    r"(latency|elapsed|runtime|duration|cost)(_.*)?|(.*_)?time(_m?s|_sec|_seconds)?"
    r"|lr|learning_rate|batch_size|top_[pk]|(max|max_new|prompt|input)_tokens"
    r"|(n|num)_(beams|refs|references|ratings|votes)|(image_)?(width|height)"
)


def normalize_name(name: object) -> str:
    """Return `name` in lower case, without spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


def get_field_name(name: str) -> str:
    """Return the normalized last part of a nested `name`: `choice` for `Answer.choice`.

    The suffix that pandas gives a duplicate name, as in `reference.1`, is not a part.
    """
    return normalize_name(re.split(r"\.(?!\d+$)", name)[-1])


@cache
def get_aliases(role: str) -> list[list[str]]:
    """Return the normalized names of `role` in groups: its own, common aliases, then guesses."""
    groups = (role, *ALIASES.get(role, ("",)))
    return [[normalize_name(name) for name in group.split()] for group in groups]


def get_role_names(role: str, options: ReadOptions | None = None) -> set[str]:
    """Return every normalized name of `role`, including those that `options` maps to it."""
    mapped_names = options.get_mapped_names(role) if options else []
    return set(map(normalize_name, mapped_names)).union(*get_aliases(role))


def get_known_names(options: ReadOptions) -> set[str]:
    """Return every normalized name that identifies a row as the header."""
    if unknown := [role for role in options.columns or {} if role not in ALIASES]:
        raise InputError(
            f"Cannot map {format_values(unknown)}: the columns are {', '.join(ALIASES)}."
        )
    return {name for role in ALIASES for name in get_role_names(role, options)}


def get_non_metric_role(name: str) -> str | None:
    """Return what the numeric column `name` holds, if its name shows that it is not a metric."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", name).strip("_").lower()
    if KEY.fullmatch(words):
        return "a key"
    if HUMAN_RATING.fullmatch(words) or normalize_name(name) in get_aliases("rating")[1]:
        return "a human rating"
    return "metadata" if RUN_METADATA.fullmatch(words) else None


def get_excluded_flag(name: str, kind: str) -> bool | None:
    """Return the value by which the flag `name` excludes a row of a `kind` of table, if any."""
    field = get_field_name(name)
    if EXCLUDED_IF_TRUE.fullmatch(field):
        return True
    if kind not in ANNOTATION_KINDS:
        return None
    if kind == "references" and field in ("accepted", "isaccepted"):
        return False
    if ANNOTATION_EXCLUDED_IF_TRUE.fullmatch(field):
        return True
    return False if ANNOTATION_EXCLUDED_IF_FALSE.fullmatch(field) else None


def get_excluded_statuses(name: str, kind: str) -> set[str]:
    """Return the values by which the column `name` excludes a row of a `kind` of table."""
    # A verdict's status is a role of its own.
    if kind == "verdicts" or not STATUS.fullmatch(get_field_name(name)):
        return set()
    return EXCLUDED_STATUSES | (ANNOTATION_EXCLUDED_STATUSES if kind in ANNOTATION_KINDS else set())
