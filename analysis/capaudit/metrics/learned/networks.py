"""The two networks of `facts`. Each is defined once, for NumPy inference and PyTorch training.

The describer predicts which word another annotator would use, from the references, from the
surrounding words, or from both. The verifier classifies a word from its evidence.
"""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

type Weights = Mapping[str, Any]
# Applies the named linear layer to the last axis of its inputs.
type Layers = Callable[[str, Any], Any]

WEIGHTS_FILE = Path(__file__).with_name("facts_weights.npz")
# The describer sees the tokens at these offsets from a word.
WINDOW = (-2, -1, 1, 2)
PADDING_ID, UNKNOWN_ID = 0, 1
# The verifier's classes. A false word either adds to the references, or replaces one of theirs.
TRUE, ADDED, REPLACED = range(3)
# This many rows of the describer's logits fit in the CPU's cache.
BLOCK_SIZE = 128
# Integer vectors of about this norm have a dot product below 2 ** 24, which is exact in float32.
QUANTIZED_NORM = 4000


@cache
def load_weights() -> Weights:
    """Load the networks' weights and the vocabulary's statistics, with floats as float32."""
    with np.load(WEIGHTS_FILE) as file:
        return {
            name: array.astype(np.float32) if array.dtype.kind == "f" else array
            for name, array in file.items()
        }


def run_describer(apply_layer: Layers, inputs: Any) -> Any:
    """Return (N, vocabulary) logits for (N, 6 × width) `inputs`: topic, sentence and window."""
    hidden = apply_layer("describer1", inputs).clip(min=0)
    return apply_layer("describer3", apply_layer("describer2", hidden))


def run_verifier(apply_layer: Layers, words: Any, pairs: Any, xp: Any = np) -> Any:
    """Return (N, 3) logits for (N, W) `words` and (N, K, P) `pairs`; `xp` is numpy or torch."""
    hidden = apply_layer("pair1", pairs) + apply_layer("word", words)[:, None]
    hidden = apply_layer("pair2", hidden.clip(min=0)).clip(min=0)
    pooled = xp.concatenate([words, xp.amax(hidden, 1), hidden.mean(1)], -1)
    return apply_layer("verdict2", apply_layer("verdict1", pooled).clip(min=0))


def bind_layers(weights: Weights) -> Layers:
    """Return the layers of `weights` in floating point, for training."""
    return lambda name, inputs: inputs @ weights[name] + weights[name + "_bias"]


def bind_quantized_layers(weights: Weights) -> Layers:
    """Return the layers of `weights` with exact integer products, for inference.

    In floating point, BLAS rounds a row differently according to its index in the batch.
    """

    @cache
    def quantize_weights(name: str) -> tuple[Any, Any]:
        step = np.linalg.norm(weights[name], axis=0).max() / QUANTIZED_NORM
        return np.rint(weights[name] / step), step

    def apply_layer(name: str, inputs: Any) -> Any:
        matrix, matrix_step = quantize_weights(name)
        rows = inputs.reshape(-1, inputs.shape[-1])
        row_steps = np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-6) / QUANTIZED_NORM
        outputs = np.rint(rows / row_steps) @ matrix
        outputs *= row_steps * matrix_step
        outputs += weights[name + "_bias"]
        return outputs.reshape(*inputs.shape[:-1], -1)

    return apply_layer


def map_blocks(function: Callable[..., Any], *arrays: Any) -> Any:
    """Apply `function` to blocks of BLOCK_SIZE rows of `arrays`, and concatenate the results."""
    blocks = (slice(start, start + BLOCK_SIZE) for start in range(0, len(arrays[0]), BLOCK_SIZE))
    return np.concatenate([function(*(array[block] for array in arrays)) for block in blocks])
