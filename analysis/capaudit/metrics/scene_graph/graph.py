"""Scene graphs, and the matching of their facts: exactly, by synonym, and by embedding."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from capaudit.metrics.classic.meteor.wordnet import get_synsets
from capaudit.metrics.compiled import Kernel, inline_function
from capaudit.metrics.workload import compute_offsets

Fact = tuple[str, ...]
"""(object,), (object, attribute) or (subject, relation, object)."""


@dataclass(frozen=True)
class SceneGraph:
    """A set of facts, sorted. Objects of the same name are one object, as in SPICE."""

    facts: tuple[Fact, ...] = ()

    @classmethod
    def from_facts(cls, facts: Iterable[Fact]) -> SceneGraph:
        """Build the graph of the distinct `facts`."""
        return cls(tuple(sorted(set(facts))))

    @property
    def objects(self) -> list[str]:
        return [fact[0] for fact in self.facts if len(fact) == 1]

    @property
    def attributes(self) -> list[Fact]:
        return [fact for fact in self.facts if len(fact) == 2]

    @property
    def relations(self) -> list[Fact]:
        return [fact for fact in self.facts if len(fact) == 3]


Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
# Concatenated rows, and the offset of each.
Ragged = tuple[Integers, Integers]
Embed = Callable[[Sequence[str]], NDArray[np.float32]]


@dataclass(frozen=True)
class Overlap:
    """Each side's fact count and matching credit, for each pair of graphs."""

    candidate_credit: Floats
    reference_credit: Floats
    candidate_facts: Integers
    reference_facts: Integers

    def __add__(self, other: Overlap) -> Overlap:
        return Overlap(
            self.candidate_credit + other.candidate_credit,
            self.reference_credit + other.reference_credit,
            self.candidate_facts + other.candidate_facts,
            self.reference_facts + other.reference_facts,
        )

    @property
    def precision(self) -> Floats:
        return self.candidate_credit / np.maximum(self.candidate_facts, 1)

    @property
    def recall(self) -> Floats:
        return self.reference_credit / np.maximum(self.reference_facts, 1)

    @property
    def f1(self) -> Floats:
        precision, recall = self.precision, self.recall
        total = precision + recall
        return 2 * precision * recall / np.where(total > 0, total, 1)


def match_graphs(
    graphs: Sequence[Sequence[Fact]], pairs: Integers, embed: Embed | None = None
) -> Overlap:
    """Match facts one to one: equal ones first, then those that are synonyms term by term.

    Args:
        graphs: Lists of facts. Where several could match, the first listed does.
        pairs: (N, 2) positions in `graphs` of a candidate and its reference.
        embed: Maps texts to unit vectors. If given, an unmatched fact is credited with its highest
            cosine to an unmatched fact of the other graph.
    """
    return FactIndex(graphs).match_pairs(pairs, embed=embed)


class FactIndex:
    """The facts of `graphs` as integer ids, for matching several subsets of them."""

    def __init__(self, graphs: Sequence[Sequence[Fact]]) -> None:
        self._facts = list(dict.fromkeys(chain.from_iterable(graphs)))
        terms = list(dict.fromkeys(chain.from_iterable(self._facts)))
        self._graphs = _encode_rows(graphs, self._facts)
        self._fact_terms = _encode_rows(self._facts, terms)
        self._synonyms = _encode_rows(_find_synonyms(terms), terms)

    def match_pairs(
        self,
        pairs: Integers,
        predicate: Callable[[Fact], bool] = bool,
        embed: Embed | None = None,
    ) -> Overlap:
        """Match the facts that satisfy `predicate`. See `match_graphs` for the other arguments."""
        fact_ids, starts = self._graphs
        is_selected = np.fromiter(map(predicate, self._facts), dtype=bool)[fact_ids]
        starts = compute_offsets(is_selected)[starts]
        vectors = np.zeros((0, 0), np.float32)
        if embed and self._facts:
            texts = [" ".join(fact) for fact in self._facts]
            vectors = np.ascontiguousarray(embed(texts), np.float32)
        graphs = fact_ids[is_selected], starts
        credits = _compute_credit(pairs, graphs, self._fact_terms, self._synonyms, vectors)
        sizes = np.diff(starts)[pairs]
        return Overlap(credits[:, 0], credits[:, 1], sizes[:, 0], sizes[:, 1])


def _find_synonyms(terms: Sequence[str]) -> list[list[str]]:
    """Find, for each of `terms`, those that share a synset with it, itself included."""
    synsets_by_term = {term: get_synsets(term.replace(" ", "_")) for term in terms}
    terms_by_synset = defaultdict(list)
    for term, synset_ids in synsets_by_term.items():
        for synset_id in synset_ids:
            terms_by_synset[synset_id].append(term)
    return [
        list({term}.union(*map(terms_by_synset.__getitem__, synset_ids)))
        for term, synset_ids in synsets_by_term.items()
    ]


def _encode_rows[Item](rows: Sequence[Sequence[Item]], vocabulary: Sequence[Item]) -> Ragged:
    """Replace the items of `rows` by their indices in `vocabulary`, and concatenate the rows."""
    indices = {item: index for index, item in enumerate(vocabulary)}
    ids = np.fromiter(map(indices.__getitem__, chain.from_iterable(rows)), np.int64)
    return ids, compute_offsets(np.fromiter(map(len, rows), np.int64))


def _compute_credit(
    pairs: Integers, graphs: Ragged, facts: Ragged, synonyms: Ragged, vectors: NDArray[np.float32]
) -> NDArray[np.float64]:
    """Compute the credit of the candidate's and the reference's facts in each of `pairs`."""
    credits = np.zeros((len(pairs), 2))
    max_size = int(np.diff(graphs[1]).max(initial=0))
    unmatched, max_cosines = np.empty((2, max_size), dtype=np.int64), np.empty((2, max_size))
    _match_pairs(pairs, graphs, facts, synonyms, vectors, unmatched, max_cosines, credits)
    return credits


@Kernel
def _match_pairs(
    pairs: Integers,
    graphs: Ragged,
    facts: Ragged,
    synonyms: Ragged,
    vectors: NDArray[np.float32],
    unmatched: Integers,
    max_cosines: NDArray[np.float64],
    credits: NDArray[np.float64],
) -> None:
    """Fill `credits`. `unmatched` holds each side's fact ids, with -1 for a matched fact."""
    members, starts = graphs
    for row in range(len(pairs)):
        first, second = pairs[row, 0], pairs[row, 1]
        sizes = starts[first + 1] - starts[first], starts[second + 1] - starts[second]
        for side in range(2):
            for i in range(sizes[side]):
                unmatched[side, i] = members[starts[pairs[row, side]] + i]
                max_cosines[side, i] = 0.0
        candidate, reference = unmatched[0, : sizes[0]], unmatched[1, : sizes[1]]
        match_count = 0
        for is_exact in (True, False):
            for i in range(len(candidate)):
                for j in range(len(reference)):
                    if candidate[i] < 0:
                        break
                    if reference[j] < 0:
                        continue
                    if is_exact:
                        is_match = candidate[i] == reference[j]
                    else:
                        is_match = _is_synonymous(candidate[i], reference[j], facts, synonyms)
                    if is_match:
                        candidate[i] = reference[j] = -1
                        match_count += 1
        for i in range(len(candidate) if len(vectors) else 0):
            for j in range(len(reference) if candidate[i] >= 0 else 0):
                if reference[j] >= 0:
                    product = _compute_dot_product(vectors[candidate[i]], vectors[reference[j]])
                    cosine = min(float(product), 1.0)
                    max_cosines[0, i] = max(max_cosines[0, i], cosine)
                    max_cosines[1, j] = max(max_cosines[1, j], cosine)
        for side in range(2):
            soft_credit = 0.0
            for i in range(sizes[side]):
                soft_credit += max_cosines[side, i]
            credits[row, side] = match_count + soft_credit


@inline_function
def _is_synonymous(first: int, second: int, facts: Ragged, synonyms: Ragged) -> bool:
    terms, starts = facts
    related, related_starts = synonyms
    length = starts[first + 1] - starts[first]
    if length != starts[second + 1] - starts[second]:
        return False
    for position in range(length):
        term, other = terms[starts[first] + position], terms[starts[second] + position]
        for index in range(related_starts[term], related_starts[term + 1]):
            if related[index] == other:
                break
        else:
            return False
    return True


@partial(inline_function, fastmath={"reassoc"})  # Reordering the sum allows vector instructions.
def _compute_dot_product(first: NDArray[np.float32], second: NDArray[np.float32]) -> np.float32:
    total = np.float32(0)
    for axis in range(len(first)):
        total += first[axis] * second[axis]
    return total
