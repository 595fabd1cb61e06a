"""The metric `embedding`: semantic similarity, aligned by sentence so that no text is truncated.

Precision is how well each caption sentence is matched by some sentence of a reference, and recall
is the reverse; both weight a sentence by its word count. The score is their harmonic mean,
averaged over the references. For single sentences that is the mean cosine.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from capaudit.metrics.base import Batch, Metric, Scores
from capaudit.metrics.learned.encoder import SEEN, load_encoder
from capaudit.metrics.scene_graph.parser import split_sentences
from capaudit.progress import progress

type Floats = NDArray[np.float64]


@dataclass(frozen=True)
class SentenceEmbeddings:
    """The distinct sentences of a batch: their `vectors`, `word_counts`, and each text's `rows`."""

    vectors: NDArray[np.float32]
    word_counts: Floats
    rows: dict[str, list[int]]


def embed_sentences(batch: Batch) -> SentenceEmbeddings:
    """Embed each distinct sentence of the captions and references of `batch`."""
    encoder = load_encoder()
    texts = set(batch.captions).union(*set(batch.references))
    sentences = {text: split_sentences(text) for text in texts}
    # The encoder batches only sentences of one token count, so similar lengths share a chunk.
    distinct = sorted(set().union(*sentences.values()), key=lambda s: (len(s.split()), s))
    row_by_sentence = {sentence: row for row, sentence in enumerate(distinct)}
    return SentenceEmbeddings(
        encoder.embed(distinct),
        np.array([len(sentence.split()) for sentence in distinct], np.float64),
        {text: [row_by_sentence[s] for s in sentences[text]] for text in texts},
    )


def align_sentences(batch: Batch, embeddings: SentenceEmbeddings) -> Scores:
    """Score `batch` from its `embeddings`. A negative cosine, or a text without words, gives 0."""
    from threadpoolctl import threadpool_limits

    caption_indices = defaultdict(list)
    for index, references in enumerate(batch.references):
        caption_indices[references].append(index)
    vectors, word_counts, rows = embeddings.vectors, embeddings.word_counts, embeddings.rows
    results = np.zeros((3, len(batch.captions)))
    # The matrices are small, so BLAS threads would only add overhead.
    with threadpool_limits(1, "blas"):
        for references, indices in progress(caption_indices.items(), "aligning"):
            rows_by_reference = [rows[text] for text in references if rows[text]]
            if not rows_by_reference:
                continue
            reference_rows = np.concatenate(rows_by_reference)
            starts = np.cumsum([0, *map(len, rows_by_reference[:-1])])
            targets = vectors[reference_rows].astype(np.float64).T
            reference_weights = word_counts[reference_rows]
            reference_totals = np.add.reduceat(reference_weights, starts)
            for index in indices:
                caption_rows = rows[batch.captions[index]]
                if not caption_rows:
                    continue
                cosines = (vectors[caption_rows] @ targets).clip(0, 1)
                weights = word_counts[caption_rows]
                precision = weights @ np.maximum.reduceat(cosines, starts, axis=1) / weights.sum()
                recall = np.add.reduceat(cosines.max(axis=0) * reference_weights, starts)
                recall /= reference_totals
                f_score = compute_harmonic_mean(precision, recall)
                results[:, index] = np.mean([f_score, precision, recall], axis=1)
    return Scores(
        results[0],
        parts={"precision": results[1], "recall": results[2]},
        signature=load_encoder().signature,
    )


def compute_harmonic_mean(first: Floats, second: Floats) -> Floats:
    """Return the harmonic mean of non-negative `first` and `second`; 0 where both are 0."""
    total = first + second
    return 2 * first * second / np.where(total > 0, total, 1)


def compute_embedding(batch: Batch) -> Scores:
    """Score each caption of `batch` against its references."""
    return align_sentences(batch, embed_sentences(batch))


EMBEDDING = Metric(
    "embedding", "Embedding (MiniLM)", compute_embedding, english_only=True, seen=SEEN
)
