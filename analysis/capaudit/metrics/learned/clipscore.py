"""CLIPScore and RefCLIPScore (Hessel et al. 2021).

Options:
    clip_model: A CLIP or SigLIP model's name on the Hugging Face Hub, or its directory.
    clip_long: For a text over the model's token limit, `pieces` averages the embeddings of its
        pieces, and `cut` truncates it as the paper's code does. Both count such texts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from capaudit.errors import InputError
from capaudit.metrics.base import Batch, Metric, Scores
from capaudit.metrics.learned.clip_model import CLIP, load_clip
from capaudit.metrics.learned.embedding import compute_harmonic_mean
from capaudit.metrics.scene_graph.parser import split_sentences
from capaudit.tables.images import find_images

PROMPT = "A photo depicts "
WEIGHT = 2.5
OPTIONS = ("clip_model", "clip_long")
LONG_MODES = {"pieces": "were scored in pieces", "cut": "were truncated"}
# SigLIP gives most unrelated pairs a negative cosine, which the paper's definition clips to 0.
NEGATIVE_SHARE_THRESHOLD = 0.1


def split_to_fit(text: str, fits: Callable[[str], bool]) -> list[str]:
    """Halve `text` until each piece `fits`: between sentences, else words, else characters."""
    if fits(text) or len(text) < 2:
        return [text]
    units, separator = split_sentences(text), " "
    if len(units) < 2:
        units = text.split()
    if len(units) < 2:
        units, separator = list(text), ""
    middle = len(units) // 2
    first_half = separator.join(units[:middle])
    second_half = separator.join(units[middle:])
    return split_to_fit(first_half, fits) + split_to_fit(second_half, fits)


@dataclass(frozen=True)
class ImageComparison:
    """Each caption's cosine to its image, each text's vector, and the texts over the limit."""

    cosines: list[float]
    vectors: dict[str, NDArray[np.float64]]
    too_long: set[str]
    token_limit: int
    signature: str


def compare_with_images(
    batch: Batch, name: str, mode: str, prompt: str, extra_texts: Sequence[str] = ()
) -> ImageComparison:
    """Compare captions with their images by the model `name`, and embed `extra_texts` too.

    `mode` is the value of `clip_long`, and `prompt` is prepended to each text.
    """
    if batch.image_folder is None:
        raise InputError("A metric that reads images needs `image_folder`, which is None.")
    files = find_images(batch.image_folder, batch.images, batch.image_files)
    model = load_clip(name)

    def is_within_limit(text: str) -> bool:
        return model.count_tokens(prompt + text) <= model.token_limit

    pieces_by_text = {text: [text] for text in chain(batch.captions, extra_texts)}
    too_long = {text for text in pieces_by_text if not is_within_limit(text)}
    if mode == "pieces":
        pieces_by_text |= {text: split_to_fit(text, is_within_limit) for text in too_long}
    embeddings = model.embed_texts([prompt + piece for piece in chain(*pieces_by_text.values())])
    vectors = {}
    for text, pieces in pieces_by_text.items():
        weights = [len(piece) or 1 for piece in pieces]
        # Normalizing this mean would reward a caption for having many pieces.
        vectors[text] = np.average([embeddings[prompt + piece] for piece in pieces], 0, weights)

    image_vectors = model.embed_images(list(files.values()))
    cosines = []
    for caption, image in zip(batch.captions, batch.images, strict=True):
        has_words = any(map(str.isalnum, caption))
        cosines.append(float(vectors[caption] @ image_vectors[files[image]]) if has_words else 0.0)
    signature = f"{Path(name).name}@{model.version}"
    return ImageComparison(cosines, vectors, too_long, model.token_limit, signature)


def _compute_scores(batch: Batch, *, with_references: bool) -> Scores:
    name = str(batch.options.get("clip_model", CLIP))
    mode = str(batch.options.get("clip_long", "pieces"))
    if mode not in LONG_MODES:
        raise InputError(f"The option clip_long is {mode!r}, and must be pieces or cut.")
    references = [*chain(*batch.references)] if with_references else []
    comparison = compare_with_images(batch, name, mode, PROMPT, references)
    cosines = np.array(comparison.cosines)
    values = WEIGHT * cosines.clip(min=0)
    if with_references:
        values = compute_harmonic_mean(values, _compute_reference_cosines(batch, comparison))
    is_too_long = np.array([caption in comparison.too_long for caption in batch.captions], float)
    label = (REFCLIPSCORE if with_references else CLIPSCORE).label
    return Scores(
        values,
        parts={"cosine": cosines, "too_long": is_too_long},
        signature=f"{comparison.signature},long={mode}",
        notes=_build_notes(comparison, mode),
        label=label if name == CLIP else f"{label} ({Path(name).name})",
    )


def _compute_reference_cosines(batch: Batch, comparison: ImageComparison) -> NDArray[np.float64]:
    """Compute each caption's highest cosine to a reference, or 0 if that is higher."""
    vectors = {text: vector / np.linalg.norm(vector) for text, vector in comparison.vectors.items()}
    cosines = [
        np.max([vectors[caption] @ vectors[reference] for reference in references], initial=0)
        for caption, references in zip(batch.captions, batch.references, strict=True)
    ]
    return np.array(cosines)


def _build_notes(comparison: ImageComparison, mode: str) -> tuple[str, ...]:
    notes = []
    if comparison.too_long:
        notes.append(
            f"{len(comparison.too_long):,} of {len(comparison.vectors):,} distinct texts exceed "
            f"the model's {comparison.token_limit} tokens, and {LONG_MODES[mode]}."
        )
    caption_count = len(comparison.cosines)
    negative_count = sum(cosine < 0 for cosine in comparison.cosines)
    if negative_count > NEGATIVE_SHARE_THRESHOLD * caption_count:
        notes.append(
            f"{negative_count:,} of {caption_count:,} captions have a negative cosine to their "
            "image, and tie at a CLIPScore of 0. The metric clipscore.cosine is not clipped."
        )
    return tuple(notes)


CLIPSCORE = Metric(
    "clipscore",
    "CLIPScore",
    partial(_compute_scores, with_references=False),
    needs_references=False,
    needs_images=True,
    options=OPTIONS,
)
REFCLIPSCORE = Metric(
    "refclipscore",
    "RefCLIPScore",
    partial(_compute_scores, with_references=True),
    needs_images=True,
    options=OPTIONS,
)
