"""The tracked scores of the slow metrics on the public studies.

For each study, data/scores/ has a Parquet file with a `key` column, which is a hash of a caption
and its references, and a column for each metric. A JSON file has each column's `Provenance`.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from capaudit.errors import InputError, UnavailableError
from capaudit.filesystem import get_packaged_path, write_atomically
from capaudit.metrics.base import Batch, Scores
from capaudit.metrics.registry import load_metric
from capaudit.metrics.workload import build_workload

STORED_METRICS = ("spice", "capture", "embedding", "facts", "facts.precision", "ensemble")
# Another processor can change a score by about 1e-7.
TOLERANCE = 1e-5
SAMPLE_SIZE = 50


@dataclass(frozen=True)
class Provenance:
    """A column's metric `signature` and `notes`, and the code and parser known to reproduce it."""

    signature: str
    notes: list[str]
    source_digest: str
    parser: str


class ScoreStore:
    """The stored scores of the study `study_name`, matched to its `captions` and `references`."""

    def __init__(self, study_name: str, captions: pd.DataFrame, references: pd.DataFrame) -> None:
        workload = build_workload(captions, references)
        self._captions = workload.captions.to_pylist()
        self._references = workload.get_reference_tuples()
        self._pair_of_row = workload.pair_of_row
        self._keys = _compute_keys(self._captions, self._references)
        self._path = get_store_directory() / f"{study_name}.parquet"
        self._table, self.provenance = _read_files(self._path)
        self._positions = self._table.index.get_indexer(pd.Index(self._keys))

    @property
    def pair_count(self) -> int:
        """The number of distinct pairs of an image and a caption."""
        return len(self._keys)

    def get_scores(self, metric_names: Iterable[str]) -> dict[str, Scores]:
        """Return the scores, by row of `captions`, of each metric that is complete and current."""
        if (self._positions < 0).any():
            return {}
        positions = self._positions[self._pair_of_row]
        prefix = "" if self._has_same_keys() else "In the full study: "
        scores = {}
        for name in metric_names:
            if name in self.provenance and self._is_current(name):
                scores[name] = Scores(
                    self._table[name].to_numpy()[positions],
                    signature=self.provenance[name].signature,
                    notes=tuple(prefix + note for note in self.provenance[name].notes),
                )
        return scores

    def count_mismatches(self, metric_name: str, indices: NDArray[np.intp]) -> int:
        """Recompute the pairs at `indices`, and count those whose stored score differs.

        A missing score, or one with another signature, counts as different.

        Raises:
            UnavailableError: The metric's model is not installed.
        """
        batch = Batch(
            captions=[self._captions[index] for index in indices],
            references=[self._references[index] for index in indices],
            images=[""] * len(indices),
        )
        computed = load_metric(metric_name).compute(batch)
        if computed.signature != self.provenance[metric_name].signature:
            return len(indices)
        stored_values = self._table[metric_name].reindex(self._keys[indices])
        is_equal = np.isclose(computed.values, stored_values, rtol=0, atol=TOLERANCE)
        return int((~is_equal).sum())

    def update(self, scores: Mapping[str, Scores]) -> None:
        """Store the `STORED_METRICS` among `scores`, which has a value for each row of `captions`.

        Other columns are kept if their keys are unchanged. An unchanged file is not rewritten.
        """
        names = [name for name in STORED_METRICS if name in scores]
        if not names:
            return
        keys, rows = np.unique(self._keys[self._pair_of_row], return_index=True)
        table, provenance = pd.DataFrame(index=keys), {}
        if self._has_same_keys():
            table, provenance = self._table.copy(), dict(self.provenance)
        for name in names:
            table[name] = scores[name].values[rows]
            parser = _get_parser_version() or getattr(provenance.get(name), "parser", "")
            notes = list(scores[name].notes)
            provenance[name] = Provenance(scores[name].signature, notes, _hash_source(), parser)
        table = table.filter(STORED_METRICS)
        if not table.equals(self._table):
            _write_table(table, self._path)
        if provenance != self.provenance:
            records = {name: asdict(provenance[name]) for name in table.columns}
            with write_atomically(self._path.with_suffix(".json")) as temporary_path:
                temporary_path.write_text(json.dumps(records, indent=1) + "\n", "utf-8")

    def _has_same_keys(self) -> bool:
        return np.array_equal(np.unique(self._keys), self._table.index)

    def _is_current(self, metric_name: str) -> bool:
        """Trust a column from this code and parser; otherwise recompute a sample of it.

        The code pins the encoder and the weights, so a match needs no installed model.
        """
        provenance = self.provenance[metric_name]
        is_same_parser = _get_parser_version() in ("", provenance.parser)
        if is_same_parser and provenance.source_digest == _hash_source():
            return True
        # The keys are hashes, so the smallest ones are a fixed pseudorandom sample.
        indices = np.argsort(self._keys)[:SAMPLE_SIZE]
        try:
            return self.count_mismatches(metric_name, indices) == 0
        except UnavailableError:
            return False


def get_store_directory() -> Path:
    """Return data/scores/ of the clone, or its copy in the wheel."""
    return get_packaged_path("data/scores")


def list_stored_studies() -> list[str]:
    """List the names of the studies that have stored scores."""
    return sorted(path.stem for path in get_store_directory().glob("*.parquet"))


def count_stored_scores(study_name: str) -> int:
    """Count the stored scores of the study `study_name`, over all metrics."""
    table, _ = _read_files(get_store_directory() / f"{study_name}.parquet")
    return int(table.size)


def _compute_keys(captions: list[str], references: list[tuple[str, ...]]) -> NDArray[np.uint64]:
    prefixes = {texts: json.dumps(texts).encode() for texts in set(references)}
    digests = (
        hashlib.blake2b(prefixes[texts] + caption.encode(), digest_size=8).digest()
        for caption, texts in zip(captions, references, strict=True)
    )
    return np.frombuffer(b"".join(digests), "<u8")


@cache
def _hash_source() -> str:
    """Hash the code and data files of the `STORED_METRICS`."""
    digest = hashlib.sha256()
    for package in ("learned", "scene_graph"):
        for path in sorted(Path(__file__).with_name(package).glob("[!.]*.*")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _get_parser_version() -> str:
    """Return the installed parser's signature, or an empty string if it is not installed."""
    from capaudit.metrics.scene_graph.parser import get_parser_signature

    try:
        return get_parser_signature()
    except UnavailableError:
        return ""


def _read_files(path: Path) -> tuple[pd.DataFrame, dict[str, Provenance]]:
    if not path.is_file():
        return pd.DataFrame(index=np.array([], np.uint64)), {}
    try:
        records = json.loads(path.with_suffix(".json").read_bytes())
        provenance = {name: Provenance(**record) for name, record in records.items()}
        table = pd.read_parquet(path, columns=["key", *provenance]).set_index("key")
    except (OSError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} or its JSON file is corrupt ({type(error).__name__}). Restore both, or "
            "delete both to recompute the scores."
        ) from error
    return table, provenance


def _write_table(table: pd.DataFrame, path: Path) -> None:
    from pyarrow import parquet

    columns = {"key": table.index.to_numpy(), **{name: table[name].to_numpy() for name in table}}
    # The keys are sorted, and SPICE has few distinct values.
    encodings = {name: "BYTE_STREAM_SPLIT" for name in columns if name != "spice"}
    with write_atomically(path) as temporary_path:
        parquet.write_table(
            pa.table(columns),
            temporary_path,
            compression="zstd",
            use_dictionary=["spice"],
            column_encoding=encodings,
        )
