"""`capaudit.Scorer`: references prepared once, to score batch after batch."""

import operator
from collections.abc import Collection, Hashable, Mapping, Sequence
from itertools import islice
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from capaudit.api.metric_choice import Choice, choose_metrics
from capaudit.errors import InputError, UnavailableError
from capaudit.metrics.base import CaptionError, Scores
from capaudit.metrics.checks import check_options
from capaudit.metrics.classic import FAMILIES
from capaudit.metrics.classic.cider import Frequencies
from capaudit.metrics.classic.corpus import Corpus, FrequencySource, resolve_frequencies
from capaudit.metrics.classic.overlap import count_corpus, count_frequencies, score_prepared
from capaudit.metrics.language import (
    find_non_english_texts,
    should_split_characters,
    tokenize_texts,
)
from capaudit.metrics.markup import strip_markup
from capaudit.metrics.scoring import resolve_metrics, score_captions
from capaudit.metrics.workload import build_tables, to_string_array

Tokens = str | Sequence[int]


class Scorer:
    """One metric against fixed references, as a reward or in a validation loop.

    `scorer(captions, images)` returns each caption's score, which does not depend on the rest of
    the batch. `update` does the same, and adds the batch to the corpus score that `compute` gives.
    A scorer can be pickled, and so be used in a data loader's workers.

    Args:
        references: By image, its texts or its sequences of token ids. Captions come in the same
            form. Token ids serve BLEU, ROUGE-L, CIDEr-D and `length`.
        metric: A name, or a function, as in `score`.
        frequencies: What CIDEr counts n-grams in: `images`, for all of `references`. For raw
            text also `coco-val2014`, or a table or file of references.
        tokenized: The texts are tokens joined by spaces already, and are taken as they are.
        eos: The id that ends a sequence. It counts as a word, so that a caption earns credit for
            stopping where a reference does, and is added to references that lack it. Before
            the first word it is a start token, as in BART and BLIP-2, and is skipped.
        ignore: Ids to skip, such as padding. Negative ids are always skipped.
        images: The image directory, for the metrics that read images.
        options: Settings of the metric, by name.
    """

    def __init__(
        self,
        references: Mapping[Any, Sequence[Tokens]],
        metric: Choice = "cider",
        *,
        frequencies: FrequencySource = "images",
        tokenized: bool = False,
        eos: int | None = None,
        ignore: Collection[int] = (),
        images: str | PathLike[str] | None = None,
        options: Mapping[str, object] | None = None,
    ) -> None:
        choices, metric_sets = choose_metrics(metric, has_images=False)
        if metric_sets or len(choices) != 1:
            raise InputError(f"A Scorer has one metric, and {metric!r} is not one.")
        (definition,) = resolve_metrics(choices).values()
        self.name, self._metric = definition.name, choices[0]
        self._image_directory, self._options = images, dict(options or {})
        check_options(self._options, [definition])
        self._eos = eos
        self._words_by_id = _WordsById.fromkeys({*_to_list(ignore)} - {eos}, "")

        references_by_image = _group_references(references)
        all_references = [
            reference for texts in references_by_image.values() for reference in texts
        ]
        self._takes_ids = not isinstance(all_references[0], str)
        self._is_raw = not (self._takes_ids or tokenized)
        if self._takes_ids and (definition.english_only or definition.needs_images):
            raise InputError(f"{self.name} needs text, not token ids.")
        if not self._takes_ids and (eos is not None or self._words_by_id):
            raise InputError("`eos` and `ignore` are token ids, and the references are text.")
        if eos is not None:
            self._words_by_id[eos] = str(eos)
        reference_images = [image for image, texts in references_by_image.items() for _ in texts]
        texts = self._convert_to_texts(all_references, reference_images, "reference")
        for image, text in zip(reference_images, texts, strict=True):
            if text == str(eos) or not (_has_words(text) if self._is_raw else text.strip()):
                raise InputError(f"Image {image!r} has a reference without words. Remove it.")
        if eos is not None:
            texts = [text if text.endswith(f" {eos}") else f"{text} {eos}" for text in texts]
        if definition.english_only and (
            non_english := find_non_english_texts(to_string_array(pd.Series(texts)))
        ):
            raise InputError(
                f"Image {reference_images[min(non_english)]!r} has a reference that is not "
                f"English, and {self.name} is for English only."
            )
        self._by_character = self._is_raw and should_split_characters(texts)
        prepared = iter(self._tokenize_texts(texts))
        self._references = {
            image: tuple(islice(prepared, len(texts)))
            for image, texts in references_by_image.items()
        }
        self._frequencies = None
        if FAMILIES.get(self.name) == "cider":
            self._frequencies = self._count_frequencies(resolve_frequencies(frequencies))
        self.reset()

    def __call__(self, captions: Sequence[Tokens], images: Sequence[Any]) -> NDArray[np.float64]:
        """Score each of `captions` against the references of the image at the same index."""
        return self._score_batch(captions, images).values

    def reset(self) -> None:
        """Reset the corpus score, and `count`, the number of captions in it."""
        self.count = 0
        self._total: NDArray[np.float64] = np.zeros(1)
        self._pool: Any = None

    def update(self, captions: Sequence[Tokens], images: Sequence[Any]) -> NDArray[np.float64]:
        """Score each of `captions`, and add the batch to the running corpus score."""
        scores = self._score_batch(captions, images)
        if len(scores.values):
            summed = scores.values if scores.statistics is None else scores.statistics
            self._total = self._total + summed.sum(axis=0, keepdims=True, dtype=np.float64)
            self._pool, self.count = scores.pool, self.count + len(summed)
        return scores.values

    def compute(self) -> float:
        """Compute the corpus score of all batches of `update`. BLEU and METEOR pool counts."""
        if not self.count:
            raise InputError("There is no corpus score yet: give the batches to `update` first.")
        scores = self._pool(self._total) if self._pool else self._total / self.count
        return float(scores[0])

    def _score_batch(self, captions: Sequence[Tokens], images: Sequence[Any]) -> Scores:
        if isinstance(captions, str) or isinstance(images, str) or not np.iterable(images):
            raise InputError("Give a list of captions, and a list with the image of each.")
        captions, images = _to_list(captions), _to_list(images)
        if len(captions) != len(images):
            raise InputError(
                f"There are {len(captions):,} captions and {len(images):,} images. Give each "
                "caption's image, repeated if an image has several captions."
            )
        if not captions:
            return Scores(np.zeros(0))
        try:
            references = [self._references[image] for image in images]
        except KeyError as error:
            raise InputError(
                f"Image {error.args[0]!r} has no references. Those given are for images such as "
                f"{next(iter(self._references))!r}."
            ) from None
        texts = self._tokenize_texts(self._convert_to_texts(captions, images, "caption"))
        if self.name not in FAMILIES:
            return self._score_table(texts, references, images)
        try:
            return score_prepared(self.name, texts, references, self._frequencies)
        except CaptionError as error:
            raise InputError(f"Image {images[error.position]!r}: {error.cause}.") from error

    def _score_table(
        self, captions: list[str], references: list[tuple[str, ...]], images: list[Any]
    ) -> Scores:
        tables = build_tables(captions, references, images)
        table = score_captions(
            *tables, [self._metric], images=self._image_directory, options=self._options
        )
        if table.left_out:
            raise UnavailableError(table.left_out[self.name])
        return table.scores[self.name]

    def _convert_to_texts(self, items: list[Any], images: list[Any], role: str) -> list[str]:
        texts = []
        for item, image in zip(items, images, strict=True):
            try:
                if isinstance(item, str) == self._takes_ids:
                    raise TypeError
                texts.append(self._join_ids(item) if self._takes_ids else str.__str__(item))
            except TypeError:
                form = "a sequence of token ids" if self._takes_ids else "text"
                raise InputError(
                    f"A {role} of image {image!r} is {item!r:.60}. It must be {form}, as the "
                    "first reference is."
                ) from None
        return texts

    def _join_ids(self, ids: Any) -> str:
        """Join `ids` into a text, without padding, start tokens, or anything after `eos`."""
        words = list(filter(None, map(self._words_by_id.__getitem__, ids)))
        eos = str(self._eos)
        while len(words) > 1 and words[0] == eos:
            del words[0]
        if eos in words:
            del words[words.index(eos) + 1 :]
        return " ".join(words)

    def _tokenize_texts(self, texts: list[str]) -> list[str]:
        if self.name not in FAMILIES:
            return texts
        if self._options.get("markup") == "strip":
            texts = [*map(strip_markup, texts)]
        if not self._is_raw:
            return texts
        tokenized = tokenize_texts(texts, self._by_character)
        return [
            tokens if _has_words(text) else ""
            for text, tokens in zip(texts, tokenized, strict=True)
        ]

    def _count_frequencies(self, corpus: str | Corpus) -> Frequencies:
        if isinstance(corpus, Corpus) and self._is_raw:
            return count_corpus(corpus, self._by_character)
        if corpus != "images":
            raise InputError(
                "A Scorer counts CIDEr's frequencies in its references, each image once. Only "
                "with raw text can it count them in another corpus."
            )
        if len(self._references) < 2:
            raise InputError(
                f"{self.name} weights n-grams by inverse document frequency, so one image alone "
                'would score 0. Give more images, or frequencies="coco-val2014".'
            )
        texts = [*self._references.values()]
        _, references = build_tables([""] * len(texts), texts, range(len(texts)))
        return count_frequencies(references)


class _WordsById(dict[Any, str]):
    """A map from token id to word. Padding maps to an empty string."""

    def __missing__(self, token: Any) -> str:
        token_id = operator.index(token)
        self[token] = word = str(token_id) if token_id >= 0 else ""
        return word


def _has_words(text: str) -> bool:
    return text[:1].isalnum() or any(map(str.isalnum, text))


def _group_references(references: Any) -> dict[Hashable, list[Any]]:
    if not isinstance(references, Mapping) or not references:
        raise InputError('The references must be a dict like {image: ["a text", "another"]}.')
    references_by_image = {}
    for image, texts in references.items():
        references_by_image[image] = [texts] if isinstance(texts, str) else _to_list(texts)
        if not references_by_image[image]:
            raise InputError(f"Image {image!r} has no references.")
    return references_by_image


def _to_list(values: Any) -> list[Any]:
    """Convert an array, a tensor, or a sequence of tensors to nested lists."""
    if hasattr(values, "tolist"):
        values = values.tolist()
    if not np.iterable(values):
        return [values]
    return [value.tolist() if hasattr(value, "tolist") else value for value in values]
