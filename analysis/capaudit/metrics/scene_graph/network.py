"""Fast inference for spaCy's tagger and parser, with the model's own weights.

spaCy spends most of its time in the token encoder's matrix products. NumPy's BLAS computes them
about three times as fast as the BLIS build that spaCy ships.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from thinc.api import NumpyOps
from threadpoolctl import ThreadpoolController

type Matrix = NDArray[np.float32]

# BLAS rounds differently for different shapes. Products of a fixed number of rows, which is a
# multiple of its kernels' tile sizes, keep a sentence's parse independent of its batch.
_BLOCK_ROWS = 96
_LAYER_NORM_EPSILON = 1e-8


class DependencyParser:
    """The tokenizer, token encoder, tagger and parser of a spaCy `pipeline`."""

    def __init__(self, pipeline: Any) -> None:
        self._tokenize = pipeline.tokenizer
        self._tagger = pipeline.get_pipe("tagger")
        self._parser = pipeline.get_pipe("parser")
        self._parser.model.get_ref("lower").ops = _BlasOps()
        self._thread_pools = ThreadpoolController()

        encoder = pipeline.get_pipe("tok2vec").model
        extractor, _, hash_embedding, *_ = encoder.get_ref("embed").layers
        self._feature_names = extractor.attrs["columns"]
        self._embed_features = hash_embedding.layers[0].predict
        nodes = list(encoder.walk(order="dfs_pre"))
        maxouts = [node for node in nodes if node.name == "maxout"]
        norms = [node for node in nodes if node.name == "layernorm"]
        layers = map(_MaxoutLayer.from_nodes, maxouts, norms, strict=True)
        self._projection, *self._convolutions = layers

    def parse_batch(self, sentences: Sequence[str]) -> list[Any]:
        """Return a tagged and parsed spaCy document for each of the non-empty `sentences`."""
        documents = list(map(self._tokenize, sentences))
        # The thread count would change the rounding too.
        with self._thread_pools.limit(limits=1, user_api="blas"):
            self._set_tensors(documents)
            tagged = self._tagger.pipe(documents, batch_size=len(documents))
            return list(self._parser.pipe(tagged, batch_size=len(documents)))

    def _set_tensors(self, documents: Sequence[Any]) -> None:
        """Set each document's `tensor`, as spaCy's `tok2vec` component does."""
        features = np.vstack([document.to_array(self._feature_names) for document in documents])
        feature_rows = features.view(f"V{features.strides[0]}").ravel()
        _, first_rows, type_ids = np.unique(feature_rows, return_index=True, return_inverse=True)
        type_vectors = self._projection.transform_rows(self._embed_features(features[first_rows]))

        # Zero rows separate the documents by the convolutions' receptive field.
        padding = len(self._convolutions)
        lengths = np.array([len(document) for document in documents])
        offsets = np.repeat(padding * np.arange(1, len(documents) + 1), lengths)
        token_rows = np.arange(len(features)) + offsets
        vectors = np.zeros((token_rows[-1] + 1 + padding, type_vectors.shape[1]), np.float32)
        vectors[token_rows] = type_vectors[type_ids]
        for convolution in self._convolutions:
            # The outermost rows are too far from any token to affect it.
            windows = np.hstack([vectors[:-2], vectors[1:-1], vectors[2:]])
            vectors[1:-1] += convolution.transform_rows(windows)

        tensors = np.split(vectors[token_rows], np.cumsum(lengths)[:-1])
        for document, tensor in zip(documents, tensors, strict=True):
            document.tensor = tensor


@dataclass(frozen=True)
class _MaxoutLayer:
    """A maxout layer followed by layer normalization. The parameters are indexed by piece."""

    weights: Matrix
    biases: Matrix
    scale: Matrix
    shift: Matrix

    @classmethod
    def from_nodes(cls, maxout: Any, norm: Any) -> _MaxoutLayer:
        """Copy the parameters of Thinc's `maxout` and `norm` layers."""
        weights = np.ascontiguousarray(maxout.get_param("W").transpose(1, 2, 0))
        biases = np.ascontiguousarray(maxout.get_param("b").T)
        return cls(weights, biases, norm.get_param("G"), norm.get_param("b"))

    def transform_rows(self, inputs: Matrix) -> Matrix:
        blocks = _split_into_blocks(inputs)
        outputs: Matrix = blocks @ self.weights[0] + self.biases[0]
        for weights, bias in zip(self.weights[1:], self.biases[1:], strict=True):
            piece = blocks @ weights
            piece += bias
            np.maximum(outputs, piece, out=outputs)
        outputs = outputs.reshape(-1, len(self.scale))[: len(inputs)]
        outputs -= outputs.mean(axis=1, keepdims=True)
        variances = np.vecdot(outputs, outputs)[:, None] / len(self.scale)
        outputs *= (variances + _LAYER_NORM_EPSILON) ** -0.5
        outputs *= self.scale
        outputs += self.shift
        return outputs


class _BlasOps(NumpyOps):  # type: ignore[misc]
    """Thinc's CPU backend, with NumPy's matrix product."""

    def gemm(
        self,
        x: Matrix,
        y: Matrix,
        out: Matrix | None = None,
        trans1: bool = False,
        trans2: bool = False,
    ) -> Matrix:
        left = x.T if trans1 else x
        right = np.ascontiguousarray(y.T if trans2 else y)
        product: Matrix = (_split_into_blocks(left) @ right).reshape(-1, right.shape[1])
        if out is None:
            return product[: len(left)]
        out[:] = product[: len(left)]
        return out


def _split_into_blocks(matrix: Matrix) -> Matrix:
    """Pad `matrix` with zero rows, and reshape it to (blocks, `_BLOCK_ROWS`, columns)."""
    padding = np.zeros((-len(matrix) % _BLOCK_ROWS, matrix.shape[1]), np.float32)
    return np.vstack([matrix, padding]).reshape(-1, _BLOCK_ROWS, matrix.shape[1])
