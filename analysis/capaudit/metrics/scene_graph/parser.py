"""Captions to sentences, and sentences to scene graphs with spaCy's small English model."""

import html
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib import metadata
from itertools import batched
from typing import TYPE_CHECKING, Any

from capaudit.errors import UnavailableError
from capaudit.metrics.cache import get_or_compute
from capaudit.metrics.markup import strip_markup
from capaudit.metrics.scene_graph.graph import Fact, SceneGraph
from capaudit.metrics.scene_graph.rules import extract_facts
from capaudit.metrics.scene_graph.words import Dictionary, read_words

if TYPE_CHECKING:
    from capaudit.metrics.scene_graph.network import DependencyParser

MODEL = "en_core_web_sm"
# Part of the cache key and the signature. Increment it whenever the rules' output changes.
RULES_VERSION = 1
# Text with no full stop is parsed in pieces of this many characters, so that time stays linear.
MAX_SENTENCE_LENGTH = 1000
_BATCH_SIZE = 128
_QUOTES = str.maketrans("’", "'", '"“”')
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n")
_SENTENCE_BOUNDARY = re.compile(
    r"(?<=[.!?])(?<!\b[a-z]\.[a-z]\.)(?<!\b(?:mr|ms|dr|st|mt|vs)\.)(?<!\bmrs\.)[\"'”’)]*\s+",
    re.IGNORECASE,
)
_ENTITY = re.compile(r"&#?\w{1,30};")


def get_parser_signature() -> str:
    """Return the versions that a parse depends on, without importing spaCy.

    Raises:
        UnavailableError: spaCy or its model is not installed.
    """
    try:
        spacy, model = metadata.version("spacy"), metadata.version(MODEL)
    except metadata.PackageNotFoundError as error:
        raise UnavailableError(
            f"Scene graphs need spaCy and its English model, and {error.name} is not installed. "
            'In the project directory, run: pip install ".[models]" && '
            f"python -m spacy download {MODEL}"
        ) from error
    return f"spacy-{spacy}/{MODEL}-{model}/rules-{RULES_VERSION}"


def parse_captions(captions: Iterable[str]) -> dict[str, SceneGraph]:
    """Return the scene graph of each of the distinct `captions`, using the disk cache."""
    signature = get_parser_signature()
    sentences = {caption: list(_split_caption(caption)) for caption in dict.fromkeys(captions)}
    distinct = list(dict.fromkeys(piece for pieces in sentences.values() for piece in pieces))
    facts = get_or_compute("parses", signature, distinct, parse_sentences)
    return {
        caption: SceneGraph.from_facts(fact for piece in pieces for fact in facts[piece])
        for caption, pieces in sentences.items()
    }


def scene_graph(caption: str) -> SceneGraph:
    """Return the scene graph of `caption`."""
    return parse_captions([caption])[caption]


def parse_sentences(sentences: Sequence[str]) -> Iterator[tuple[Fact, ...]]:
    """Yield the facts of each of `sentences`, without the disk cache."""
    parser, dictionary = _load_parser(), load_dictionary()
    for batch in batched(sentences, _BATCH_SIZE, strict=False):
        for document in parser.parse_batch(batch):
            words = read_words(document, dictionary)
            yield tuple(sorted(extract_facts(words, dictionary)))


@cache
def load_dictionary() -> Dictionary:
    """Load the word lists of the model's lemmatizer."""
    table = _load_pipeline().get_pipe("lemmatizer").lookups.get_table
    parts = ("noun", "verb", "adj")
    return Dictionary(
        words={part: frozenset(table("lemma_index")[part]) for part in parts},
        irregular_forms={part: table("lemma_exc")[part] for part in parts},
        suffix_rules={part: table("lemma_rules")[part] for part in parts},
    )


def split_sentences(text: str) -> list[str]:
    """Split `text` into sentences without markup. Headings and list items end a sentence."""
    plain = _ENTITY.sub(lambda entity: html.unescape(entity[0]), strip_markup(text))
    blocks = _BLANK_LINE.split(plain)
    pieces = (
        piece for block in blocks for piece in _SENTENCE_BOUNDARY.split(" ".join(block.split()))
    )
    return [piece for piece in pieces if any(map(str.isalnum, piece))]


def _split_caption(caption: str) -> Iterator[str]:
    """Yield the sentences of `caption`, normalized in case and final punctuation."""
    for sentence in split_sentences(caption):
        text = sentence.lower().translate(_QUOTES).rstrip(".!? ")
        is_short = len(text) <= MAX_SENTENCE_LENGTH
        for piece in [text] if is_short else textwrap.wrap(text, MAX_SENTENCE_LENGTH):
            yield piece + "."


@cache
def _load_parser() -> DependencyParser:
    from capaudit.metrics.scene_graph.network import DependencyParser

    return DependencyParser(_load_pipeline())


@cache
def _load_pipeline() -> Any:
    import spacy

    return spacy.load(MODEL, exclude=["ner", "senter", "attribute_ruler"])
