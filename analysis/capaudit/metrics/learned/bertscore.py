"""BERTScore (Zhang et al. 2020): greedy matching of RoBERTa-large's token embeddings.

The settings are the `bert-score` package's defaults for English: layer 17, no IDF weights and no
baseline rescaling. Precision, recall and F1 are each the maximum over the references.

Options:
    bertscore_prefix_space: `true` puts a space before each text, as the package does under
        transformers 4. Under transformers 5 the package's request for that space is ignored.
"""

import json
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import batched, chain, groupby
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capaudit.errors import InputError
from capaudit.metrics.base import Batch, Metric, Scores
from capaudit.metrics.cache import get_or_compute
from capaudit.metrics.learned.pretrained import check_vocabulary, get_device, load_pretrained
from capaudit.progress import progress

MODEL = "FacebookAI/roberta-large"
REVISION = "722cf37b1afa9454edce342e7895e588b6ff1d59"
LAYER_COUNT = 17
# Embeddings take 4 kB a token, and are held for this many captions and their references.
CAPTIONS_PER_CHUNK = 256
TOKENS_PER_BATCH = 1024

TokenIds = tuple[int, ...]


class TokenEncoder:
    """The first `layer_count` layers of a RoBERTa model, run without padding."""

    def __init__(self, source: str | Path, layer_count: int, **settings: Any) -> None:
        import torch
        from transformers import AutoModel, AutoTokenizer
        from transformers.utils import logging

        self._tokenizer = AutoTokenizer.from_pretrained(source, **settings)
        verbosity = logging.get_verbosity()
        # Otherwise it reports each weight of the layers that are deliberately not loaded.
        logging.set_verbosity_error()
        try:
            model = AutoModel.from_pretrained(
                source,
                num_hidden_layers=layer_count,
                add_pooling_layer=False,
                dtype=torch.float32,
                **settings,
            )
        finally:
            logging.set_verbosity(verbosity)
        check_vocabulary(self._tokenizer, model.config.vocab_size)
        self._model = model.to(get_device())
        # RoBERTa's position ids start at 2.
        self.token_limit: int = model.config.max_position_embeddings - 2

    def tokenize_text(self, text: str) -> list[TokenIds]:
        """Tokenize `text` into equal windows of at most `token_limit` tokens, dropping none."""
        start_id, *token_ids, end_id = self._tokenizer.encode(text, verbose=False)
        window_count = max(1, ceil(len(token_ids) / (self.token_limit - 2)))
        windows = np.array_split(np.array(token_ids, dtype=np.int64), window_count)
        return [(start_id, *window.tolist(), end_id) for window in windows]

    def select_content(self, windows: Sequence[TokenIds]) -> NDArray[np.bool_]:
        """Return a mask of the tokens in `windows` that are not start or end tokens."""
        special_ids = self._tokenizer.cls_token_id, self._tokenizer.sep_token_id
        return ~np.isin([*chain(*windows)], special_ids)

    def embed_windows(self, windows: set[TokenIds]) -> dict[TokenIds, NDArray[np.float32]]:
        """Return a unit vector for each token of each window."""
        batches: list[list[TokenIds]] = []
        token_count = TOKENS_PER_BATCH
        for window in sorted(windows, key=lambda window: (len(window), window)):
            if token_count >= TOKENS_PER_BATCH:
                batches.append([])
                token_count = 0
            batches[-1].append(window)
            token_count += len(window)
        embeddings: dict[tuple[int, ...], Any] = {}
        for batch in progress(batches, "BERTScore"):
            boundaries = np.cumsum([len(window) for window in batch])[:-1]
            vectors = np.split(self._run_layers(batch), boundaries)
            embeddings.update(zip(batch, vectors, strict=True))
        return embeddings

    def _run_layers(self, windows: list[TokenIds]) -> Any:
        """Run `windows`, sorted by length, as one matrix of tokens.

        Only attention needs to know the windows' boundaries; it runs on each group of equal
        length. The linear layers, which take nearly all the time, see no padding.
        """
        import torch
        from torch.nn.functional import normalize, scaled_dot_product_attention

        model = self._model
        head_count = model.config.num_attention_heads
        groups = [torch.tensor([*group], device=model.device) for _, group in groupby(windows, len)]
        token_counts = [group.numel() for group in groups]
        with torch.inference_mode():
            hidden = torch.cat([model.embeddings(group).flatten(0, 1) for group in groups])
            for layer in model.encoder.layer:
                attention = layer.attention.self
                projections = [attention.query, attention.key, attention.value]
                inputs = [projection(hidden).split(token_counts) for projection in projections]
                contexts = []
                for group, *tensors in zip(groups, *inputs, strict=True):
                    shape = (*group.shape, head_count, -1)
                    heads = [tensor.view(shape).transpose(1, 2) for tensor in tensors]
                    context = scaled_dot_product_attention(*heads).transpose(1, 2)
                    contexts.append(context.reshape(group.numel(), -1))
                hidden = layer.attention.output(torch.cat(contexts), hidden)
                hidden = layer.output(layer.intermediate(hidden), hidden)
            return normalize(hidden).cpu().numpy()


@cache
def load_token_encoder() -> TokenEncoder:
    """Load the pinned model, or raise `UnavailableError`."""
    return load_pretrained(MODEL, REVISION, partial(TokenEncoder, layer_count=LAYER_COUNT))


def _score_items(keys: list[str]) -> Iterator[tuple[float, float, float, bool]]:
    """Yield F1, precision, recall and whether a text was split, for each `[caption, *refs]` key."""
    encoder = load_token_encoder()
    for items in batched(map(json.loads, keys), CAPTIONS_PER_CHUNK, strict=False):
        windows = {text: encoder.tokenize_text(text) for text in set(chain(*items))}
        embeddings = encoder.embed_windows(set(chain(*windows.values())))
        masks = {text: encoder.select_content(windows[text]) for text in windows}
        vectors = {
            text: np.concatenate([embeddings[window] for window in windows[text]])
            for text in windows
        }
        for caption, *references in items:
            is_split = any(len(windows[text]) > 1 for text in (caption, *references))
            results = [(0.0, 0.0, 0.0)]
            for reference in references:
                if not masks[caption].any() or not masks[reference].any():
                    continue
                # As in the original, a start or end token can be a match but has no weight.
                similarities = vectors[caption] @ vectors[reference].T
                precision = float(similarities.max(axis=1)[masks[caption]].mean())
                recall = float(similarities.max(axis=0)[masks[reference]].mean())
                results.append((2 * precision * recall / (precision + recall), precision, recall))
            f1, precision, recall = np.max(results, axis=0).tolist()
            yield f1, precision, recall, is_split


def _compute_scores(batch: Batch) -> Scores:
    prefix_space = str(batch.options.get("bertscore_prefix_space", "false")).lower()
    if prefix_space not in ("true", "false"):
        raise InputError(
            f"The option bertscore_prefix_space is {prefix_space!r}, and must be true or false."
        )
    prefix = " " if prefix_space == "true" else ""
    signature = f"{Path(MODEL).name}@{REVISION[:7]},layer={LAYER_COUNT},prefix_space={prefix_space}"
    keys = [
        json.dumps([prefix + text.strip() for text in (caption, *references)])
        for caption, references in zip(batch.captions, batch.references, strict=True)
    ]
    results = get_or_compute("bertscore", signature, keys, _score_items)
    f1, precision, recall, is_split = np.array([results[key] for key in keys]).reshape(-1, 4).T
    has_words = np.array([any(map(str.isalnum, caption)) for caption in batch.captions])
    notes: tuple[str, ...] = ()
    if is_split.any():
        notes = (
            f"For {int(is_split.sum()):,} of {len(keys):,} distinct captions, the caption or a "
            "reference exceeds the model's token limit. BERTScore encoded it in windows, whereas "
            "the bert-score package truncates it.",
        )
    return Scores(
        f1 * has_words,
        parts={"precision": precision * has_words, "recall": recall * has_words},
        signature=signature,
        notes=notes,
    )


BERTSCORE = Metric(
    "bertscore",
    "BERTScore",
    _compute_scores,
    english_only=True,
    options=("bertscore_prefix_space",),
)
