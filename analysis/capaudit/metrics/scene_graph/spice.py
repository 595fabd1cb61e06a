"""SPICE: the F1 of a caption's scene graph against the union of its references' graphs.

Anderson, Fernando, Johnson and Gould (2016), "SPICE: Semantic Propositional Image Caption
Evaluation". `SPICE` uses our parser; `SPICE_JAVA` is the authors' program.
"""

import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from pycocoevalcap.spice import get_stanford_models as corenlp

from capaudit.errors import UnavailableError
from capaudit.metrics.base import Batch, Metric, Scores
from capaudit.metrics.ptb import tokenize
from capaudit.metrics.scene_graph import lexicon
from capaudit.metrics.scene_graph.graph import Fact, FactIndex, SceneGraph
from capaudit.metrics.scene_graph.parser import get_parser_signature, parse_captions

KINDS: dict[str, Callable[[Fact], bool]] = {
    "object": lambda fact: len(fact) == 1,
    "attribute": lambda fact: len(fact) == 2,
    "relation": lambda fact: len(fact) == 3,
    "colour": lambda fact: len(fact) == 2 and fact[1].rpartition(" ")[2] in lexicon.COLOURS,
    "count": lambda fact: len(fact) == 2 and fact[1].isdecimal(),
    "size": lambda fact: len(fact) == 2 and fact[1] in lexicon.SIZES,
}


def split_compounds(graph: SceneGraph) -> SceneGraph:
    """Split the compounds of `graph`: "tennis ball" gives the objects tennis and ball."""
    return SceneGraph.from_facts(chain.from_iterable(map(_split_fact, graph.facts)))


def _split_fact(fact: Fact) -> Iterator[Fact]:
    *modifiers, noun = fact[0].split()
    for modifier in modifiers:
        yield (noun, modifier) if modifier in lexicon.SIDES else (modifier,)
    if len(fact) == 2 and fact[1] in lexicon.MATERIALS:
        yield (fact[1],)
    yield (noun, fact[1], fact[2].split()[-1]) if len(fact) == 3 else (noun, *fact[1:])


def _compute_spice(batch: Batch) -> Scores:
    # A caption is a group of one text, and its references are another group.
    rows = list(zip(zip(batch.captions, strict=True), batch.references, strict=True))
    groups = {group: index for index, group in enumerate(dict.fromkeys(chain(*rows)))}
    pairs = np.array([groups[group] for group in chain(*rows)], np.int64).reshape(-1, 2)
    parses = parse_captions(chain(*groups))
    distinct_facts = {fact for graph in parses.values() for fact in graph.facts}
    split_facts = {fact: tuple(_split_fact(fact)) for fact in distinct_facts}
    graphs = []
    for group in groups:
        facts = (split_facts[fact] for text in group for fact in parses[text].facts)
        graphs.append(SceneGraph.from_facts(chain.from_iterable(facts)).facts)
    index = FactIndex(graphs)
    kinds = {kind: index.match_pairs(pairs, predicate) for kind, predicate in KINDS.items()}
    total = kinds["object"] + kinds["attribute"] + kinds["relation"]
    parts = {"precision": total.precision, "recall": total.recall}
    for kind, overlap in kinds.items():
        is_defined = overlap.candidate_facts + overlap.reference_facts > 0
        parts[kind] = np.where(is_defined, overlap.f1, np.nan)
        parts[f"{kind}_precision"] = np.where(
            overlap.candidate_facts > 0, overlap.precision, np.nan
        )
        parts[f"{kind}_recall"] = np.where(overlap.reference_facts > 0, overlap.recall, np.nan)
    notes: tuple[str, ...] = ()
    if empty_count := int((total.candidate_facts * total.reference_facts == 0).sum()):
        notes = (
            f"SPICE is 0 for {empty_count:,} captions: they or their references have no object.",
        )
    return Scores(total.f1, parts=parts, signature=get_parser_signature(), notes=notes)


def require_java_spice() -> None:
    """Raise `UnavailableError` unless pycocoevalcap's SPICE can run without a download."""
    directory = Path(corenlp.SPICEDIR, corenlp.SPICELIB)
    if not all((directory / f"{corenlp.JAR}{suffix}.jar").is_file() for suffix in ("", "-models")):
        raise UnavailableError(
            "The original SPICE needs Stanford CoreNLP, which pycocoevalcap has not downloaded. "
            "Run: python -m pycocoevalcap.spice.get_stanford_models"
        )
    if not shutil.which("java"):
        raise UnavailableError("The original SPICE needs Java 8, and `java` is not on the PATH.")


def run_java_spice(
    references: Mapping[Any, list[str]], candidates: Mapping[Any, list[str]]
) -> tuple[float, list[dict[str, dict[str, float]]]]:
    """Run pycocoevalcap's `Spice().compute_score`, without letting it start a download."""
    from pycocoevalcap.spice.spice import Spice

    require_java_spice()
    try:
        mean, rows = Spice().compute_score(references, candidates)
    except (subprocess.CalledProcessError, OSError) as error:
        raise UnavailableError(
            f"The original SPICE failed ({error}). It needs Java 8, 8 GB of memory, and write "
            f"access to {corenlp.SPICEDIR}."
        ) from error
    return mean, rows


def _compute_java_spice(batch: Batch) -> Scores:
    require_java_spice()
    candidates = {row: [text] for row, text in enumerate(tokenize(batch.captions))}
    references = {row: tokenize(texts) for row, texts in enumerate(batch.references)}
    _, rows = run_java_spice(references, candidates)
    names = {"Object": "object", "Attribute": "attribute", "Relation": "relation"}
    parts = {part: np.array([row[name]["f"] for row in rows]) for name, part in names.items()}
    total = {key: np.array([row["All"][key] for row in rows]) for key in ("f", "pr", "re")}
    parts |= {"precision": total["pr"], "recall": total["re"]}
    return Scores(total["f"], parts=parts, signature="spice-1.0")


SPICE = Metric("spice", "SPICE (spaCy parser)", _compute_spice, english_only=True)
SPICE_JAVA = Metric("spice-java", "SPICE", _compute_java_spice, english_only=True)
