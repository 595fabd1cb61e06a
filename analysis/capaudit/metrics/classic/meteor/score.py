"""METEOR's statistics and score for each caption against its best reference."""

import numpy as np
from numpy.typing import NDArray

from capaudit.metrics.base import CaptionError, Scores
from capaudit.metrics.classic.encoding import EncodedTexts, Pairs
from capaudit.metrics.classic.meteor.alignment import NONE, Beam, align_matches, create_beam
from capaudit.metrics.classic.meteor.matches import (
    CAPACITY_EXCEEDED,
    Lexicon,
    Matches,
    Units,
    build_lexicon,
    build_word_units,
    create_matches,
    find_phrase_units,
    list_matches,
)
from capaudit.metrics.classic.meteor.normalize import normalize_texts
from capaudit.metrics.compiled import Kernel
from capaudit.metrics.workload import Indices, compute_offsets, expand_ranges

ALPHA, BETA, GAMMA, DELTA = 0.85, 0.2, 0.6, 0.75
MATCHER_WEIGHTS = (1.0, 0.6, 0.8, 0.6)
# About 800 MB of matches. Two natural texts of 10,000 words have about a tenth as many.
MAX_MATCHES = 1 << 25

# The jar's 23 columns. Each but `_CHUNKS` is the caption's, and the next is the reference's.
# From `_MATCHED` on, each matcher has a pair for content words and a pair for function words.
_WORDS, _FUNCTION_WORDS, _MATCHED, _CHUNKS, _ALL_MATCHED, _COLUMNS = 0, 2, 4, 20, 21, 23


def compute_statistics(tokens: EncodedTexts, pairs: Pairs) -> NDArray[np.int32]:
    """Compute each pair's statistics against the first of its highest-scoring references."""
    texts = normalize_texts(tokens)
    lexicon = build_lexicon(texts.words)
    words, phrases = build_word_units(texts, lexicon), find_phrase_units(texts)
    counts = np.diff(pairs.reference_starts)[pairs.images]
    pair_indices = np.repeat(np.arange(len(counts)), counts)
    references = pairs.references[expand_ranges(pairs.reference_starts[pairs.images], counts)]
    comparisons = np.column_stack([pairs.captions[pair_indices], references])

    statistics = np.zeros((len(comparisons), _COLUMNS), dtype=np.int32)
    finished_count, capacity = 0, 1 << 16
    while finished_count < len(comparisons):
        if capacity > MAX_MATCHES:
            raise CaptionError(
                int(pair_indices[finished_count]),
                f"the caption and a reference have over {MAX_MATCHES:,} pairs of matching words, "
                "which is more than METEOR can align; shorten them, or leave meteor out",
            )
        matches = create_matches(words, phrases, capacity)
        beam = create_beam(int(np.diff(texts.starts).max()), capacity)
        rows = slice(finished_count, None)
        finished_count += _align_pairs(
            comparisons[rows], words, phrases, lexicon, matches, beam, statistics[rows]
        )
        capacity *= 8
    order = np.lexsort((-_compute_meteor(statistics), pair_indices))
    best: NDArray[np.int32] = statistics[order[compute_offsets(counts)[:-1]]]
    return best


def compute_scores(statistics: NDArray[np.int32]) -> dict[str, Scores]:
    """Compute METEOR from `statistics`. The corpus score pools them, and is not the mean."""
    summable = statistics.copy()
    # The jar counts no chunk for a caption that matches its reference whole.
    summable[:, _CHUNKS] -= _is_complete(statistics)
    return {
        "meteor": Scores(_compute_meteor(statistics), statistics=summable, pool=_compute_meteor)
    }


def _is_complete(counts: NDArray[np.integer]) -> NDArray[np.bool_]:
    all_matched = counts[:, _ALL_MATCHED : _ALL_MATCHED + 2] == counts[:, _WORDS : _WORDS + 2]
    complete: NDArray[np.bool_] = all_matched.all(axis=1) & (counts[:, _CHUNKS] == 1)
    return complete


def _compute_meteor(counts: NDArray[np.integer]) -> NDArray[np.float64]:
    """Score each row of `counts` in the jar's order of operations, since rounding breaks ties."""

    def compute_matched_share(side: int) -> NDArray[np.float64]:
        matched = np.zeros(len(counts))
        for kind, word_weight in enumerate((DELTA, 1 - DELTA)):
            for matcher, weight in enumerate(MATCHER_WEIGHTS):
                column = _MATCHED + 4 * matcher + 2 * kind + side
                matched += counts[:, column] * weight * word_weight
        words, function_words = counts[:, _WORDS + side], counts[:, _FUNCTION_WORDS + side]
        return matched / (DELTA * (words - function_words) + (1 - DELTA) * function_words)

    with np.errstate(divide="ignore", invalid="ignore"):
        mean = 1 / ((1 - ALPHA) / compute_matched_share(0) + ALPHA / compute_matched_share(1))
        matched = (counts[:, _ALL_MATCHED] + counts[:, _ALL_MATCHED + 1]) / 2
        fragmentation = np.where(_is_complete(counts), 0, counts[:, _CHUNKS] / matched)
        return np.where(matched > 0, mean * (1 - GAMMA * fragmentation**BETA), 0.0)


@Kernel
def _align_pairs(
    comparisons: Indices,
    words: Units,
    phrases: Units,
    lexicon: Lexicon,
    matches: Matches,
    beam: Beam,
    statistics: NDArray[np.int32],
) -> int:
    """Fill `statistics` until a pair exceeds `matches`, and return the number of rows filled."""
    for row in range(len(comparisons)):
        caption, reference = comparisons[row, 0], comparisons[row, 1]
        caption_ids = words.ids[words.starts[caption] : words.starts[caption + 1]]
        reference_ids = words.ids[words.starts[reference] : words.starts[reference + 1]]
        is_identical = len(caption_ids) == len(reference_ids)
        for index in range(len(caption_ids) if is_identical else 0):
            is_identical &= (
                lexicon.identity[caption_ids[index]] == lexicon.identity[reference_ids[index]]
            )
        if (
            list_matches(matches, words, phrases, caption, reference, is_identical)
            == CAPACITY_EXCEEDED
        ):
            return row
        statistics[row, _CHUNKS] = align_matches(
            beam, matches, len(caption_ids), len(reference_ids)
        )

        for side in range(2):
            text = reference_ids if side else caption_ids
            statistics[row, _WORDS + side] = len(text)
            for index in range(len(text)):
                statistics[row, _FUNCTION_WORDS + side] += lexicon.is_function[text[index]]
            for position in range(len(reference_ids)):
                if beam.chosen[position] == NONE:
                    continue
                match = matches.ordered[beam.chosen[position]]
                first = match["reference"] if side else match["caption"]
                size = match["reference_words"] if side else match["caption_words"]
                statistics[row, _ALL_MATCHED + side] += size
                for index in range(first, first + size):
                    kind = lexicon.is_function[text[index]]
                    statistics[row, _MATCHED + 4 * match["matcher"] + 2 * kind + side] += 1
    return len(comparisons)
