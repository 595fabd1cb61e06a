"""CAPTURE: objects, attributes and relations, matched exactly, by synonym and then by meaning.

Dong et al. (2024), "Benchmarking and Improving Detail Image Caption". The parser, the sentence
encoder and the list of abstract nouns are not the authors'.
"""

from itertools import chain

import numpy as np

from capaudit.metrics.base import Batch, Metric, Scores
from capaudit.metrics.learned.encoder import SEEN, load_encoder
from capaudit.metrics.scene_graph import lexicon
from capaudit.metrics.scene_graph.graph import Fact, Floats, SceneGraph, match_graphs
from capaudit.metrics.scene_graph.parser import get_parser_signature, parse_captions

WEIGHTS = {"object": 5, "attribute": 5, "relation": 2}


def _extract_elements(graph: SceneGraph) -> dict[str, list[Fact]]:
    """Extract the elements of `graph` by kind. An attribute is detached from its object."""
    return {
        "object": [(name,) for name in graph.objects if name not in lexicon.ABSTRACT],
        "attribute": [(attribute,) for _, attribute in graph.attributes],
        "relation": graph.relations,
    }


def _compute_capture(batch: Batch) -> Scores:
    encoder = load_encoder()
    graphs = parse_captions(chain(batch.captions, *batch.references))
    indices = {text: index for index, text in enumerate(graphs)}
    elements = [_extract_elements(graph) for graph in graphs.values()]
    counts = np.array([len(references) for references in batch.references], np.int64)
    rows = np.repeat(np.arange(len(counts)), counts)
    candidates = np.array([indices[text] for text in batch.captions], np.int64)
    references = np.array([indices[text] for text in chain(*batch.references)], np.int64)
    pairs = np.column_stack([candidates[rows], references])

    def compute_row_means(values: Floats) -> Floats:
        return np.bincount(rows, values, len(counts)) / np.maximum(counts, 1)

    parts = {}
    for kind in WEIGHTS:
        overlap = match_graphs(
            [text_elements[kind] for text_elements in elements], pairs, encoder.embed
        )
        parts[kind] = compute_row_means(overlap.f1)
        parts[f"{kind}_precision"] = compute_row_means(overlap.precision)
        parts[f"{kind}_recall"] = compute_row_means(overlap.recall)

    def compute_weighted_mean(suffix: str) -> Floats:
        total = np.sum([weight * parts[kind + suffix] for kind, weight in WEIGHTS.items()], axis=0)
        return np.asarray(total / sum(WEIGHTS.values()))

    parts |= {
        "precision": compute_weighted_mean("_precision"),
        "recall": compute_weighted_mean("_recall"),
    }
    return Scores(
        compute_weighted_mean(""),
        parts=parts,
        signature=f"{get_parser_signature()}/{encoder.signature}",
    )


CAPTURE = Metric(
    "capture", "CAPTURE (spaCy parser, MiniLM)", _compute_capture, english_only=True, seen=SEEN
)
