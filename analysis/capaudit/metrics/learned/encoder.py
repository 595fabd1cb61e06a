"""Sentence embeddings by all-MiniLM-L6-v2 (Reimers and Gurevych 2019), through ONNX Runtime."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property, partial
from importlib.util import find_spec
from itertools import batched, chain
from math import ceil
from os import cpu_count, environ
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capaudit.errors import UnavailableError
from capaudit.metrics.cache import get_or_compute

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
FILES = ("tokenizer.json", "onnx/model.onnx")
LIBRARIES = ("huggingface_hub", "onnxruntime", "threadpoolctl", "tokenizers")
WIDTH = 384
MAX_WINDOW_TOKENS = 254  # The model's 256 tokens, less the two markers.
TOKENS_PER_BATCH = 512
# The model was trained on COCO's and Flickr30k's captions. These studies hold some of them, or
# captions of the same images.
SEEN = (
    *("controlled", "thumb", "flickr8k-expert", "flickr8k-cf", "nebula", "sugarcrepe", "hat"),
    *("faithscore", "opera", "polaris", "composite"),
)


def is_offline() -> bool:
    return environ.get("CAPAUDIT_OFFLINE", "0") not in ("", "0")


@dataclass(frozen=True)
class Encoder:
    """The model's files. They are opened only if a text is not in the cache."""

    tokenizer_file: str
    model_file: str
    signature: str = f"all-MiniLM-L6-v2@{REVISION[:7]}"

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return the (N, WIDTH) unit vectors of `texts`, each independent of the other texts."""
        vectors = get_or_compute("embeddings", self.signature, texts, self._compute_vectors)
        packed = b"".join(vectors[text] for text in texts)
        return np.frombuffer(packed, np.float32).reshape(-1, WIDTH)

    def _compute_vectors(self, texts: list[str]) -> list[bytes]:
        windows_by_text = [self._split_windows(text) for text in texts]
        # A batch holds windows of one length, since padding would change the last digits.
        windows_by_length = defaultdict(list)
        for window in dict.fromkeys(chain.from_iterable(windows_by_text)):
            windows_by_length[len(window)].append(window)
        batches = [
            batch
            for length, windows in windows_by_length.items()
            for batch in batched(windows, TOKENS_PER_BATCH // length, strict=False)
        ]
        sums: dict[tuple[int, ...], Any] = {}
        with ThreadPoolExecutor(cpu_count()) as pool:
            outputs = pool.map(partial(_sum_token_vectors, self._session), batches)
            for batch, rows in zip(batches, outputs, strict=True):
                sums.update(zip(batch, rows, strict=True))
        totals = (np.sum([sums[w] for w in windows], axis=0) for windows in windows_by_text)
        return [(total / np.linalg.norm(total)).astype(np.float32).tobytes() for total in totals]

    def _split_windows(self, text: str) -> list[tuple[int, ...]]:
        """Split the token ids of `text` into equal windows of at most MAX_WINDOW_TOKENS."""
        start_marker, *token_ids, end_marker = self._tokenize(text).ids
        window_count = max(1, ceil(len(token_ids) / MAX_WINDOW_TOKENS))
        windows = np.array_split(token_ids, window_count)
        return [(start_marker, *window.tolist(), end_marker) for window in windows]

    @cached_property
    def _tokenize(self) -> Any:
        """A tokenizer that neither pads nor truncates, and reads "[SEP]" as plain text."""
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(self.tokenizer_file)
        if hasattr(tokenizer, "compile"):
            encode = tokenizer.compile().encode
            return partial(encode, encode_special_tokens=True, padding=None, truncation=None)
        # The releases before 1.0, which transformers needs for the clip extra.
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True
        return tokenizer.encode

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # Batches run in parallel on one thread each, so the core count changes no digit.
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(self.model_file, options, ["CPUExecutionProvider"])


def _sum_token_vectors(session: Any, windows: Sequence[tuple[int, ...]]) -> Any:
    """Return the sum of the token vectors of each of `windows`."""
    ids = np.array(windows, dtype=np.int64)
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    return session.run(None, inputs)[0].sum(axis=1, dtype=np.float64)


@cache
def load_encoder(*, even_offline: bool = False) -> Encoder:
    """Load the encoder, or raise `UnavailableError`. Cached files are used without a request.

    Under CAPAUDIT_OFFLINE it is downloaded only if `even_offline`, which is for `capaudit fetch`.
    """
    if sys.version_info >= (3, 15) and not find_spec("onnxruntime"):
        raise UnavailableError(
            "The sentence encoder needs onnxruntime, which has no build for Python 3.15 or later. "
            'Run pip install ".[models]" in Python 3.14.'
        )
    if not all(map(find_spec, LIBRARIES)):
        raise UnavailableError(
            'The encoder needs an extra: in the project directory, run pip install ".[models]"'
        )
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    def build_error(cause: str) -> UnavailableError:
        return UnavailableError(
            f"The sentence encoder is not downloaded ({cause}). Get it with: "
            f"hf download {REPOSITORY} {' '.join(FILES)} --revision {REVISION}"
        )

    paths = []
    for file in FILES:
        # hf_hub_download contacts the Hub even when told to use local files only.
        path = try_to_load_from_cache(REPOSITORY, file, revision=REVISION)
        if not isinstance(path, str):
            if is_offline() and not even_offline:
                raise build_error("CAPAUDIT_OFFLINE is set")
            try:
                path = hf_hub_download(REPOSITORY, file, revision=REVISION)
            except Exception as error:  # The hub passes on its HTTP library's errors as they are.
                raise build_error(type(error).__name__) from error
        paths.append(path)
    return Encoder(*paths)
