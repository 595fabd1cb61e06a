"""BLEU, ROUGE-L, METEOR and CIDEr together, so that each text is tokenized and encoded once.

A first pass over the chunks scores what needs no other captions, and counts CIDEr's document
frequencies. A second pass, over the encoded chunks, scores CIDEr.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from capaudit.metrics.base import Batch, CaptionError, Metric, Scores
from capaudit.metrics.classic import FAMILIES, bleu, cider, rouge
from capaudit.metrics.classic.cider import (
    DocumentCounts,
    Frequencies,
    FrequencyCounter,
    count_documents,
)
from capaudit.metrics.classic.corpus import Corpus, resolve_frequencies
from capaudit.metrics.classic.encoding import (
    EncodedTexts,
    Pairs,
    count_ngrams,
    count_tokenized,
    encode_raw,
    encode_tokenized,
    get_pairs,
)
from capaudit.metrics.classic.meteor import score as meteor
from capaudit.metrics.classic.meteor.paraphrase_table import load_table
from capaudit.metrics.language import find_wordless_texts
from capaudit.metrics.workers import Workers, start_workers
from capaudit.metrics.workload import Chunk, Workload, build_tables, build_workload, compute_offsets
from capaudit.progress import progress

# The function that converts each family's statistics to scores.
_SCORE_FUNCTIONS: dict[str, Callable[[Any], dict[str, Scores]]] = {
    "bleu": bleu.compute_scores,
    "rouge": rouge.compute_scores,
    "meteor": meteor.compute_scores,
    "cider": cider.compute_scores,
}


@dataclass(frozen=True)
class _Task:
    """The work for each chunk. `document_unit` is "images" or "rows" if CIDEr needs counts."""

    families: frozenset[str]
    document_unit: str | None
    encoder: Callable[[Any], EncodedTexts]


@dataclass(frozen=True)
class _ChunkResult:
    """The result of the first pass over a chunk. `encoded` is kept only for CIDEr."""

    corpus: int
    statistics: dict[str, NDArray[Any]]
    document_counts: DocumentCounts | None
    encoded: tuple[EncodedTexts, Pairs] | None


def score_tokenized(
    captions: Sequence[str],
    references: Sequence[Sequence[str]],
    names: Collection[str],
    *,
    sigma: float = cider.SIGMA,
) -> dict[str, Scores]:
    """Score tokenized `captions` as pycocoevalcap does, with one entry for each caption.

    The caller checks that there are captions, and that each has a reference.
    """
    workload = build_workload(*build_tables(captions, references, range(len(captions))))
    return score_overlap(workload, names, frequencies="rows", tokenized=True, sigma=sigma)


def score_overlap(
    workload: Workload,
    names: Collection[str],
    *,
    frequencies: str | Corpus = "images",
    cluster: str | None = None,
    tokenized: bool = False,
    sigma: float = cider.SIGMA,
) -> dict[str, Scores]:
    """Compute the metrics `names` for each input row of `workload`."""
    families = frozenset(FAMILIES[name] for name in names)
    document_unit = frequencies if "cider" in families and isinstance(frequencies, str) else None
    by_character = not tokenized and workload.by_character
    encoder = encode_tokenized if tokenized else partial(encode_raw, by_character)
    task = _Task(families, document_unit, encoder)
    # Some punctuation survives tokenizing, and would earn a caption without words a score.
    if not tokenized and (is_wordless := find_wordless_texts(workload.captions)).any():
        workload = replace(workload, captions=pc.if_else(is_wordless, "", workload.captions))
    corpus_frequencies = None
    if "cider" in families and isinstance(frequencies, Corpus):
        corpus_frequencies = count_corpus(frequencies, by_character)

    parts: dict[str, list[NDArray[Any]]] = defaultdict(list)
    counters: dict[int, FrequencyCounter] = defaultdict(FrequencyCounter)
    encoded_chunks = []
    with start_workers(cluster, small=workload.is_small) as workers:
        if "meteor" in families and cluster is None:
            # With an empty cache, the table is built while the other kernels compile.
            workers.submit(load_table)
        for result in _run_first_pass(workload, task, workers):
            for family, values in result.statistics.items():
                parts[family].append(values)
            if result.document_counts:
                counters[result.corpus].add_counts(result.document_counts)
            if result.encoded:
                encoded_chunks.append((result.corpus, result.encoded))
        if encoded_chunks:
            tables = {
                key: workers.share(counters.pop(key).build_frequencies()) for key in [*counters]
            }
            shared_frequencies = corpus_frequencies and workers.share(corpus_frequencies)
            calls = (
                (*encoded, tables.get(key, shared_frequencies), sigma)
                for key, encoded in encoded_chunks
            )
            parts["cider"] = [
                *progress(workers.map(_score_cider, calls), "CIDEr", len(encoded_chunks))
            ]

    scores: dict[str, Scores] = {}
    for family in families:
        statistics = np.concatenate(parts.pop(family))[workload.pair_of_row]
        scores |= _SCORE_FUNCTIONS[family](statistics)
    corpus_name = frequencies.name if isinstance(frequencies, Corpus) else frequencies
    signatures = {"cider": f"df={corpus_name}"}
    return {
        name: replace(scores[name], signature=signatures.get(FAMILIES[name], "")) for name in names
    }


@lru_cache(maxsize=2)
def count_corpus(corpus: Corpus, by_character: bool) -> Frequencies:
    """Count CIDEr's document frequencies in a `corpus` of raw text."""
    return count_frequencies(corpus.references, partial(encode_raw, by_character))


def count_frequencies(
    references: Any, encoder: Callable[[Any], EncodedTexts] = encode_tokenized
) -> Frequencies:
    """Count CIDEr's document frequencies in `references`, with one document for each image."""
    captions = references[["image"]].drop_duplicates().assign(caption="")
    workload = build_workload(captions, references)
    task = _Task(frozenset(), "images", encoder)
    counter = FrequencyCounter()
    with start_workers() as workers:
        for result in _run_first_pass(workload, task, workers):
            if result.document_counts:
                counter.add_counts(result.document_counts)
    return counter.build_frequencies()


def _score_cider(
    texts: EncodedTexts, pairs: Pairs, frequencies: Frequencies, sigma: float
) -> NDArray[np.float64]:
    return cider.compute_statistics(count_ngrams(texts), pairs, frequencies, sigma)


def _run_first_pass(workload: Workload, task: _Task, workers: Workers) -> Iterable[_ChunkResult]:
    results = workers.map(_score_chunk, ((chunk, task) for chunk in workload.iter_chunks()))
    return progress(results, "Scoring", len(workload.chunk_starts) - 1)


def _score_chunk(chunk: Chunk, task: _Task) -> _ChunkResult:
    texts, pairs = task.encoder(chunk.texts), get_pairs(chunk)
    statistics: dict[str, NDArray[Any]] = {}
    document_counts = None
    if "bleu" in task.families or task.document_unit:
        bags = count_ngrams(texts)
        if "bleu" in task.families:
            statistics["bleu"] = bleu.compute_statistics(bags, pairs)
        if task.document_unit:
            documents = chunk.rows if task.document_unit == "rows" else chunk.is_new
            document_counts = count_documents(bags, pairs, documents)
    if "rouge" in task.families:
        statistics["rouge"] = rouge.compute_statistics(texts, pairs)
    if "meteor" in task.families:
        try:
            statistics["meteor"] = meteor.compute_statistics(texts, pairs)
        except CaptionError as error:
            raise CaptionError(chunk.first_pair + error.position, error.cause) from None
    encoded = (texts, pairs) if "cider" in task.families else None
    return _ChunkResult(chunk.corpus, statistics, document_counts, encoded)


def _compute_metric(name: str, batch: Batch) -> Scores:
    workload = build_workload(*build_tables(batch.captions, batch.references, batch.images))
    frequencies: Any = batch.options.get("frequencies", "images")
    return score_overlap(workload, [name], frequencies=resolve_frequencies(frequencies))[name]


BLEU1, BLEU2, BLEU3, BLEU4 = (
    Metric(f"bleu{n}", f"BLEU-{n}", partial(_compute_metric, f"bleu{n}")) for n in (1, 2, 3, 4)
)
ROUGE_L = Metric("rouge-l", "ROUGE-L", partial(_compute_metric, "rouge-l"))
METEOR = Metric("meteor", "METEOR", partial(_compute_metric, "meteor"), english_only=True)
CIDER = Metric("cider", "CIDEr-D", partial(_compute_metric, "cider"))
CIDER_NOLP = Metric(
    "cider-nolp", "CIDEr-D (no length penalty)", partial(_compute_metric, "cider-nolp")
)


def score_prepared(
    name: str,
    captions: Sequence[str],
    references: Sequence[tuple[str, ...]],
    frequencies: Frequencies | None,
    sigma: float = cider.SIGMA,
) -> Scores:
    """Compute the metric `name` for a small batch of tokenized `captions`, in this thread.

    `references` holds each caption's references. If `frequencies` is None, CIDEr counts them in
    this batch, with one document for each caption.
    """
    images = {texts: image for image, texts in enumerate(dict.fromkeys(references))}
    texts = [*captions, *chain.from_iterable(images)]
    pairs = Pairs(
        captions=np.arange(len(captions)),
        images=np.array([images[image_references] for image_references in references]),
        references=np.arange(len(captions), len(texts)),
        reference_starts=compute_offsets(np.array([*map(len, images)])),
    )
    family = FAMILIES[name]
    if family == "cider":
        bags = count_tokenized(texts)
        if frequencies is None:
            counter = FrequencyCounter()
            counter.add_counts(count_documents(bags, pairs, np.bincount(pairs.images)))
            frequencies = counter.build_frequencies()
        return cider.compute_scores(cider.compute_statistics(bags, pairs, frequencies, sigma))[name]
    if family == "bleu":
        return bleu.compute_scores(bleu.compute_statistics(count_tokenized(texts), pairs))[name]
    if family == "rouge":
        return rouge.compute_scores(rouge.compute_statistics(encode_tokenized(texts), pairs))[name]
    return meteor.compute_scores(meteor.compute_statistics(encode_tokenized(texts), pairs))[name]
