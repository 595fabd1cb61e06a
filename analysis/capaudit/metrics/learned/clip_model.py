"""Text and image embeddings by a CLIP or SigLIP model, through PyTorch."""

from collections.abc import Iterator, Sequence
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capaudit.errors import InputError
from capaudit.metrics.cache import get_or_compute
from capaudit.metrics.learned.pretrained import check_vocabulary, get_device, load_pretrained
from capaudit.overwrite import compute_checksum
from capaudit.progress import progress

BATCH_SIZE = 32
CLIP = "openai/clip-vit-base-patch32"
SIGLIP2 = "google/siglip2-base-patch16-224"
REVISIONS = {
    CLIP: "3d74acf9a28c67741b2f4f2ea7635f0aaf6f0268",
    SIGLIP2: "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
}


class ClipModel:
    """Unit vectors of texts and images in one space, cached on disk."""

    def __init__(self, source: str | Path, **settings: Any) -> None:
        import torch
        from transformers import AutoModel, AutoProcessor

        model = AutoModel.from_pretrained(source, dtype=torch.float32, **settings)
        if not hasattr(model, "get_image_features") or not hasattr(model, "get_text_features"):
            raise ValueError("it is not a CLIP or SigLIP model")
        self._processor = AutoProcessor.from_pretrained(source, **settings)
        check_vocabulary(self._processor.tokenizer, model.config.text_config.vocab_size)
        # SigLIP 2 was trained on lower case, and its tokenizer declares this without applying it.
        self._lowercase = bool(self._processor.tokenizer.init_kwargs.get("do_lower_case"))
        self.version = _hash_model(model, self._processor)
        self.token_limit: int = model.config.text_config.max_position_embeddings
        self._model = model.to(get_device())

    def count_tokens(self, text: str) -> int:
        """Count the tokens of `text`, including the special tokens."""
        inputs = self._processor.tokenizer(self._normalize_case(text), verbose=False)
        return len(inputs["input_ids"])

    def embed_texts(self, texts: Sequence[str]) -> dict[str, NDArray[np.float64]]:
        """Embed `texts`, truncated to `token_limit`."""
        return get_or_compute("clip-texts", self.version, texts, self._encode_texts)

    def embed_images(self, paths: Sequence[Path]) -> dict[Path, NDArray[np.float64]]:
        """Embed the image files at `paths`, cached by their content."""
        digests = {path: compute_checksum(path) for path in paths}
        path_by_digest = {digest: path for path, digest in digests.items()}

        def encode_missing(missing_digests: list[str]) -> Iterator[NDArray[np.float64]]:
            return self._encode_images([path_by_digest[digest] for digest in missing_digests])

        vectors = get_or_compute("clip-images", self.version, path_by_digest, encode_missing)
        return {path: vectors[digest] for path, digest in digests.items()}

    def _normalize_case(self, text: str) -> str:
        return text.lower() if self._lowercase else text

    def _encode_texts(self, texts: list[str]) -> Iterator[NDArray[np.float64]]:
        for start in progress(range(0, len(texts), BATCH_SIZE), "texts"):
            # SigLIP pools its last position, so it needs the full padding that it was trained on.
            inputs = self._processor.tokenizer(
                [self._normalize_case(text) for text in texts[start : start + BATCH_SIZE]],
                padding="max_length",
                truncation=True,
                max_length=self.token_limit,
                return_tensors="pt",
            )
            yield from self._run_encoder(self._model.get_text_features, inputs)

    def _encode_images(self, paths: list[Path]) -> Iterator[NDArray[np.float64]]:
        for start in progress(range(0, len(paths), BATCH_SIZE), "images"):
            images = [_read_image(path) for path in paths[start : start + BATCH_SIZE]]
            inputs = self._processor.image_processor(images, return_tensors="pt")
            yield from self._run_encoder(self._model.get_image_features, inputs)

    def _run_encoder(self, encoder: Any, inputs: Any) -> Any:
        import torch

        with torch.inference_mode():
            output = encoder(**inputs.to(self._model.device))
        vectors = output.pooler_output.cpu().double().numpy()
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@cache
def load_clip(name: str) -> ClipModel:
    """Load the model `name` from the Hugging Face Hub, or from the directory `name`."""
    return load_pretrained(name, REVISIONS.get(name), ClipModel)


def _hash_model(model: Any, processor: Any) -> str:
    """Hash all that an embedding depends on, since the files under one name can change."""
    digest = sha256(processor.image_processor.to_json_string().encode())
    tokenizer = processor.tokenizer
    if hasattr(tokenizer, "backend_tokenizer"):
        digest.update(tokenizer.backend_tokenizer.to_str().encode())
    else:
        digest.update(tokenizer.sp_model.serialized_model_proto())
    settings = tokenizer.pad_token_id, tokenizer.padding_side, tokenizer.truncation_side
    digest.update(repr((*settings, tokenizer.init_kwargs.get("do_lower_case"))).encode())
    for weights in model.state_dict().values():
        digest.update(weights.contiguous().numpy().tobytes())
    return digest.hexdigest()[:12]


def _read_image(path: Path) -> Any:
    from PIL import Image

    try:
        with Image.open(path) as image:
            return image.convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as an image: {error}") from error
