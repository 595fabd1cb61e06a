"""The metrics `ensemble` and `ensemble-image`: semantic similarity and `facts` in one score."""

from dataclasses import replace

import numpy as np

from capaudit.metrics.base import Batch, Metric, Scores
from capaudit.metrics.learned import clipscore
from capaudit.metrics.learned.clip_model import SIGLIP2
from capaudit.metrics.learned.embedding import Floats, align_sentences, embed_sentences
from capaudit.metrics.learned.facts import FACTS
from capaudit.metrics.scene_graph.parser import split_sentences

WEIGHTS = {"meaning": 0.4, "precision": 0.4, "recall": 0.2}
# SigLIP 2's cosines of an unrelated text and of a very apt one, which are mapped to 0 and 1.
COSINE_RANGE = (-0.06, 0.23)


def compute_ensemble(batch: Batch) -> Scores:
    """Compute the weighted mean of `meaning` and the parts of `facts` for `batch`."""
    facts = FACTS.compute(batch)
    parts = {"meaning": _compute_meaning(batch), **facts.parts}
    values = np.sum([weight * parts[name] for name, weight in WEIGHTS.items()], axis=0)
    return Scores(values, parts=parts, signature=facts.signature)


def compute_ensemble_with_image(batch: Batch) -> Scores:
    """Average `ensemble` and the rescaled cosine of each caption of `batch` to its image."""
    # Repeating its best sentence would otherwise raise a caption's mean cosine.
    deduplicated = replace(batch, captions=list(map(_drop_repeated_sentences, batch.captions)))
    comparison = clipscore.compare_with_images(deduplicated, SIGLIP2, "pieces", prompt="")
    text = compute_ensemble(batch)
    image = np.interp(comparison.cosines, COSINE_RANGE, (0, 1)) * (text.values > 0)
    return Scores(
        (text.values + image) / 2,
        parts={**text.parts, "image": image},
        signature=f"{text.signature}/{comparison.signature}",
    )


def _compute_meaning(batch: Batch) -> Floats:
    """Return `embedding.recall` as a share of the maximum that one sentence could reach.

    That maximum is the norm of the references' mean vector, which is small if they disagree.
    `embedding.precision` is not used, since repeating a good sentence raises it.
    """
    embeddings = embed_sentences(batch)
    maxima = {}
    for references in set(batch.references):
        rows = [embeddings.rows[text] for text in references if embeddings.rows[text]]
        if rows:
            sums = np.array([embeddings.vectors[r].sum(axis=0, dtype=np.float64) for r in rows])
            unit_vectors = sums / np.linalg.norm(sums, axis=1, keepdims=True)
            maxima[references] = np.linalg.norm(unit_vectors.mean(axis=0))
    recall = align_sentences(batch, embeddings).parts["recall"]
    shares: Floats = np.minimum(recall / [maxima.get(texts, 1) for texts in batch.references], 1)
    # A repeated sentence can change the last digit of a matrix product.
    return shares.round(10)


def _drop_repeated_sentences(caption: str) -> str:
    first_occurrences: dict[str, str] = {}
    for sentence in split_sentences(caption):
        first_occurrences.setdefault("".join(filter(str.isalnum, sentence.lower())), sentence)
    return "\n\n".join(first_occurrences.values())


ENSEMBLE = Metric("ensemble", "Ensemble", compute_ensemble, english_only=True, seen=FACTS.seen)
ENSEMBLE_IMAGE = replace(
    ENSEMBLE,
    name="ensemble-image",
    label="Ensemble with image (SigLIP 2)",
    compute=compute_ensemble_with_image,
    needs_images=True,
)
