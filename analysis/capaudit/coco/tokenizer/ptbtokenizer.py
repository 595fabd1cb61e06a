"""pycocoevalcap's `PTBTokenizer`."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from capaudit.errors import InputError
from capaudit.metrics.language import is_segmented, should_split_characters, tokenize_texts


class PTBTokenizer:
    def tokenize(
        self, captions_for_image: Mapping[Any, Sequence[Mapping[str, Any]]]
    ) -> dict[Any, list[str]]:
        """Convert `{image: [{"caption": text}]}` to `{image: [tokens joined by spaces]}`."""
        texts = [
            _get_caption(image, annotation)
            for image, annotations in captions_for_image.items()
            for annotation in annotations
        ]
        tokenized = iter(tokenize_texts(texts, by_character=False))
        if should_split_characters(texts):
            # The other side is tokenized in another call, so text with spaces keeps its words.
            tokenized = (tokenize_texts([text], not is_segmented(text))[0] for text in texts)
        return {
            image: list(islice(tokenized, len(annotations)))
            for image, annotations in captions_for_image.items()
            if len(annotations)
        }


def _get_caption(image: object, annotation: Any) -> str:
    text = annotation.get("caption") if hasattr(annotation, "get") else None
    if not isinstance(text, str):
        raise InputError(f'Image {image!r}: each entry must be like {{"caption": "some text"}}.')
    return text
