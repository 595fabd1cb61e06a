"""Load the real captions that the probes perturb, each with its references."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from random import Random

import pandas as pd

from capaudit.studies.coco_sentences import load_coco_sentences
from capaudit.study import Study

SENTENCES_PER_IMAGE = 5


@dataclass(frozen=True)
class CaptionedImage:
    """An image's id, and one sentence by each of five annotators."""

    id: str
    sentences: tuple[str, ...]


def _normalize_sentence(raw_text: str) -> str:
    text = " ".join(raw_text.split()).rstrip(". ")
    return f"{text[:1].upper()}{text[1:]}."


@cache
def load_shuffled_images(seed: int = 0) -> tuple[CaptionedImage, ...]:
    """Return the images with five different captions of one sentence each, in random order."""
    images = []
    for image, raw_texts in load_coco_sentences().items():
        sentences = tuple(map(_normalize_sentence, raw_texts[:SENTENCES_PER_IMAGE]))
        distinct = {text.lower() for text in sentences if text.count(".") == 1}
        if len(distinct) == SENTENCES_PER_IMAGE:
            images.append(CaptionedImage(image, sentences))
    Random(seed).shuffle(images)
    return tuple(images)


def select_by_word(word: str, images: Sequence[CaptionedImage]) -> list[CaptionedImage]:
    """Select the `images` whose last sentence contains `word` or its plural."""
    pattern = re.compile(rf"\b{word}(?:e?s)?\b")
    return [image for image in images if pattern.search(image.sentences[-1])]


def hold_out_captions(images: Sequence[CaptionedImage], annotator_count: int = 1) -> pd.DataFrame:
    """Return image, caption, references for the first `annotator_count` sentences of each image.

    Each sentence's references are the other four.
    """
    rows = [
        (image.id, image.sentences[index], image.sentences[:index] + image.sentences[index + 1 :])
        for image in images
        for index in range(annotator_count)
    ]
    return pd.DataFrame(rows, columns=["image", "caption", "references"])


def load_coco_captions() -> pd.DataFrame:
    """Return every sentence of each COCO image, in the format of `hold_out_captions`."""
    return hold_out_captions(load_shuffled_images(), SENTENCES_PER_IMAGE)


def shuffle_study_captions(study: Study, seed: int = 0) -> pd.DataFrame:
    """Return image, model, caption, references for the non-empty captions, in random order."""
    references = study.references.groupby("image")["reference"].agg(tuple).rename("references")
    rows = study.captions[["image", "model", "caption"]].join(references, on="image", how="inner")
    rows = rows[rows["caption"].str.contains(r"\w")]
    return rows.sample(frac=1, random_state=seed, ignore_index=True)


def to_corpus(images: Sequence[CaptionedImage]) -> pd.DataFrame:
    """Return the references of `hold_out_captions`, as a corpus for CIDEr's frequencies."""
    rows = [(image.id, text) for image in images for text in image.sentences[1:]]
    return pd.DataFrame(rows, columns=["image", "reference"])
