"""METEOR's beam search for the best alignment, including the jar's tie-breaking.

The search iterates over the reference. At each word, a path has one child for each free match and
one that skips the word; the best `BEAM_WIDTH` children are kept. The jar builds and sorts all
children. This implementation prunes those that cannot enter the beam.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from capaudit.metrics.classic.meteor.matches import Matches
from capaudit.metrics.compiled import inline_function
from capaudit.metrics.workload import Indices

BEAM_WIDTH = 40
NONE = -1

# Paths are ordered by cost, which is chunks minus gain times this, and then by distance.
_GAIN_WEIGHT = 1 << 32
# A child's `order` is its distance times this, plus its parent's rank, which settles ties.
_RANK_RADIX = 64
_ONE = np.uint64(1)

_PATH = np.dtype([("cost", "i8"), ("distance", "i8"), ("open_at", "i4"), ("resumes_at", "i4")])
_CHILD = np.dtype([("cost", "i8"), ("order", "i8"), ("match", "i8")])


class Beam(NamedTuple):
    """Reusable buffers for the beam search.

    Attributes:
        paths: (2, width), current and next. `open_at` is the caption word that would continue the
            path's open chunk, and `resumes_at` the reference word after its last match.
        used: (2, width * blocks) bits of the caption words that each path has matched.
        children: (width,) the best so far, in order.
        first_free: (width,) each path's first free match.
        parents, match_indices: (words, width) each step's parent and match, for backtracking.
        cover_counts: (words,) how many matches cover each caption word.
        last_match: (words + 1,) the latest match so far that starts at each caption word.
        best_gain: (matches,) the highest gain from each match to the end of its word's list.
        chosen: (words,) the result: the match that starts at each reference word, or `NONE`.
    """

    paths: NDArray[np.void]
    used: NDArray[np.uint64]
    children: NDArray[np.void]
    first_free: Indices
    parents: NDArray[np.uint8]
    match_indices: NDArray[np.int32]
    cover_counts: NDArray[np.int32]
    last_match: NDArray[np.int32]
    best_gain: NDArray[np.uint8]
    chosen: NDArray[np.int32]


def create_beam(word_count: int, match_count: int) -> Beam:
    """Allocate a beam for texts of up to `word_count` words with `match_count` matches."""
    return Beam(
        paths=np.empty((2, BEAM_WIDTH), dtype=_PATH),
        used=np.empty((2, BEAM_WIDTH * (word_count // 64 + 1) + 1), dtype=np.uint64),
        children=np.empty(BEAM_WIDTH, dtype=_CHILD),
        first_free=np.empty(BEAM_WIDTH, dtype=np.int64),
        parents=np.empty((word_count, BEAM_WIDTH), dtype=np.uint8),
        match_indices=np.empty((word_count, BEAM_WIDTH), dtype=np.int32),
        cover_counts=np.empty(word_count, dtype=np.int32),
        last_match=np.empty(word_count + 1, dtype=np.int32),
        best_gain=np.empty(match_count, dtype=np.uint8),
        chosen=np.empty(word_count, dtype=np.int32),
    )


@inline_function
def _is_better(cost: int, order: int, child: np.void) -> bool:
    return bool(cost < child["cost"] or (cost == child["cost"] and order < child["order"]))


@inline_function
def _insert_child(children: NDArray[np.void], count: int, cost: int, order: int, match: int) -> int:
    """Insert a child after its equals if it is within the beam, and return the new `count`."""
    if count == BEAM_WIDTH and not _is_better(cost, order, children[BEAM_WIDTH - 1]):
        return count
    index = min(count, BEAM_WIDTH - 1)
    while index > 0 and _is_better(cost, order, children[index - 1]):
        children[index] = children[index - 1]
        index -= 1
    child = children[index]
    child["cost"], child["order"], child["match"] = cost, order, match
    return min(count + 1, BEAM_WIDTH)


@inline_function
def _get_bit_masks(first_block: int, match: np.void) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Return the block of `match`'s first caption word, and its masks there and in the next."""
    mask = (_ONE << np.uint64(match["caption_words"])) - _ONE
    shift = np.uint64(match["caption"] & 63)
    block = np.uint64(first_block + (match["caption"] >> 6))
    return block, mask << shift, mask >> _ONE >> (np.uint64(63) - shift)


@inline_function
def _is_free(used: NDArray[np.uint64], first_block: int, match: np.void) -> bool:
    block, low, high = _get_bit_masks(first_block, match)
    return not (used[block] & low) | (used[block + _ONE] & high)


@inline_function
def _compute_cost(path: np.void, match: np.void) -> int:
    starts_chunk = (path["open_at"] != NONE) & (path["open_at"] != match["caption"])
    return int(path["cost"] + starts_chunk - int(match["gain"]) * _GAIN_WEIGHT)


@inline_function
def _is_fixed(beam: Beam, matches: Matches, position: int, covered_end: int) -> bool:
    """Return whether `position` has exactly one match, and no other match overlaps it."""
    first = matches.starts[position]
    match = matches.ordered[first]
    if matches.starts[position + 1] != first + 1 or covered_end > position:
        return False
    is_unique: bool = matches.starts[position + int(match["reference_words"])] == first + 1
    for word in range(match["caption"], match["caption"] + match["caption_words"]):
        is_unique &= beam.cover_counts[word] == 1
    return is_unique


@inline_function
def _select_children(
    beam: Beam, matches: Matches, position: int, current: int, paths: int, blocks: int
) -> int:
    """Select the children at a `position` that is not fixed, and return their count."""
    ordered, children, used = matches.ordered, beam.children, beam.used[current]
    first, stop = matches.starts[position], matches.starts[position + 1]
    count = 0
    # A path's first child is usually its best, so inserting these first prunes the most.
    for rank in range(paths):
        path = beam.paths[current, rank]
        cost, index, match_index = path["cost"], stop, NONE
        if path["resumes_at"] <= position:
            index = first
            while index < stop and not _is_free(used, rank * blocks, ordered[index]):
                index += 1
            if index < stop:
                cost, match_index = _compute_cost(path, ordered[index]), index
            else:
                cost += path["open_at"] != NONE
        beam.first_free[rank] = index
        count = _insert_child(
            children, count, cost, path["distance"] * _RANK_RADIX + rank, match_index
        )

    for rank in range(paths if first < stop else 0):
        index = beam.first_free[rank]
        if index == stop:
            continue
        path = beam.paths[current, rank]
        is_open = path["open_at"] != NONE
        continues_until = beam.last_match[path["open_at"]] if is_open else NONE
        # The jar adds the distances of a child's preceding siblings, not its own.
        distance = path["distance"] + abs(position - ordered[index]["caption"])
        order = distance * _RANK_RADIX + rank
        for index in range(beam.first_free[rank] + 1, stop):
            starts_chunk = is_open & (index > continues_until)
            min_cost = path["cost"] + starts_chunk - int(beam.best_gain[index]) * _GAIN_WEIGHT
            if count == BEAM_WIDTH and not _is_better(min_cost, order, children[BEAM_WIDTH - 1]):
                break
            if _is_free(used, rank * blocks, ordered[index]):
                count = _insert_child(
                    children, count, _compute_cost(path, ordered[index]), order, index
                )
                order += abs(position - ordered[index]["caption"]) * _RANK_RADIX
        else:
            count = _insert_child(children, count, path["cost"] + is_open, order, NONE)
    return count


@inline_function
def _advance_beam(
    beam: Beam, matches: Matches, position: int, current: int, count: int, blocks: int
) -> None:
    """Replace the paths with the `count` selected children."""
    old, new = beam.used[current], beam.used[1 - current]
    for rank in range(count):
        child, path = beam.children[rank], beam.paths[1 - current, rank]
        parent = child["order"] & (_RANK_RADIX - 1)
        beam.parents[position, rank], beam.match_indices[position, rank] = parent, child["match"]
        for block in range(blocks):
            new[np.uint64(rank * blocks + block)] = old[np.uint64(parent * blocks + block)]
        beam.paths[1 - current, rank] = beam.paths[current, parent]
        path["cost"], path["distance"] = child["cost"], child["order"] // _RANK_RADIX
        if child["match"] != NONE:
            match = matches.ordered[child["match"]]
            path["open_at"] = match["caption"] + match["caption_words"]
            path["resumes_at"] = position + int(match["reference_words"])
            block_index, low, high = _get_bit_masks(rank * blocks, match)
            new[block_index] |= low
            new[block_index + _ONE] |= high
        elif path["resumes_at"] <= position:
            path["open_at"] = NONE


@inline_function
def align_matches(beam: Beam, matches: Matches, caption_length: int, reference_length: int) -> int:
    """Fill `beam.chosen`, and return the number of chunks."""
    ordered, blocks = matches.ordered, caption_length // 64 + 1
    for word in range(caption_length):
        beam.cover_counts[word], beam.last_match[word + 1] = 0, NONE
    for index in range(matches.starts[reference_length]):
        for word in range(ordered[index]["caption_words"]):
            beam.cover_counts[ordered[index]["caption"] + word] += 1
    for block in range(blocks):
        beam.used[0, block] = 0
    root = beam.paths[0, 0]
    root["cost"], root["distance"], root["open_at"], root["resumes_at"] = 0, 0, NONE, 0

    paths, covered_end = 1, 0
    for position in range(reference_length):
        current, first, stop = position & 1, matches.starts[position], matches.starts[position + 1]
        is_fixed = first < stop and _is_fixed(beam, matches, position, covered_end)
        gain = 0
        for index in range(stop - 1, first - 1, -1):
            match = ordered[index]
            beam.best_gain[index] = gain = max(gain, match["gain"])
            beam.last_match[match["caption"]] = max(beam.last_match[match["caption"]], index)
            covered_end = max(covered_end, position + int(match["reference_words"]))
        if is_fixed:
            for rank in range(paths):
                path = beam.paths[current, rank]
                distance = path["distance"] + abs(position - ordered[first]["caption"])
                order = distance * _RANK_RADIX + rank
                _insert_child(
                    beam.children, rank, _compute_cost(path, ordered[first]), order, first
                )
        else:
            paths = _select_children(beam, matches, position, current, paths, blocks)
        _advance_beam(beam, matches, position, current, paths, blocks)

    best, best_cost, best_distance = 0, _GAIN_WEIGHT, 0
    for rank in range(paths):
        path = beam.paths[reference_length & 1, rank]
        cost = path["cost"] + (path["open_at"] != NONE)
        if cost < best_cost or (cost == best_cost and path["distance"] < best_distance):
            best, best_cost, best_distance = rank, cost, path["distance"]
    for position in range(reference_length - 1, -1, -1):
        beam.chosen[position], best = (
            beam.match_indices[position, best],
            beam.parents[position, best],
        )
    return best_cost % _GAIN_WEIGHT
