"""`capaudit.explain`: what each caption may have invented, and what it omitted."""

from dataclasses import replace

import numpy as np

from capaudit.analyses.explain import Explanation
from capaudit.api.score import score_loaded_captions
from capaudit.metrics.base import Batch, Scores
from capaudit.metrics.learned.checking import Check, check_captions
from capaudit.metrics.learned.facts import FACTS, score_checks
from capaudit.tables.captions import load_captions
from capaudit.tables.table import Columns, ReadOptions, Source, Where


def explain(
    captions: Source,
    references: Source | None = None,
    *,
    columns: Columns = None,
    encoding: str | None = None,
    where: Where = None,
) -> Explanation:
    """Check each statement of each caption against the references, as the metric `facts` does.

    Args:
        captions: A file or DataFrame with `image, caption, [model]`.
        references: The same with `image, reference`. The captions' file may carry them instead.
        columns: Maps a canonical column name to yours, as in `{"caption": "hyp"}`.
        encoding: The encoding of text files that are neither UTF-8 nor marked by a BOM.
        where: Keep only the rows with these values, as in `{"split": "test"}`.
    """
    checks: list[Check] = []
    reference_texts: list[tuple[str, ...]] = []

    def compute_scores(batch: Batch) -> Scores:
        checks[:] = check_captions(batch.captions, batch.references)
        reference_texts[:] = batch.references
        scores = score_checks(checks)
        # Repeated rows are scored once; this sub-score maps each row to its check.
        return replace(scores, parts={**scores.parts, "index": np.arange(len(checks), dtype=float)})

    loaded = load_captions([captions], references, ReadOptions(columns, None, encoding, where))
    scored = score_loaded_captions(
        loaded, replace(FACTS, name="explain", compute=compute_scores), None
    )
    parts = scored.parts.rename(columns=lambda name: name.removeprefix("explain."))
    check_indices = parts["index"].astype(int)
    keys = loaded.frame.assign(image=loaded.frame["given_image"])[["image", "model", "caption"]]
    table = keys.dropna(axis=1, how="all").assign(
        facts=scored.table["explain"], precision=parts["precision"], recall=parts["recall"]
    )
    notes = [*loaded.notes, *scored.notes]
    if loaded.frame["model"].nunique() > 1 and not loaded.shared().all():
        notes.append("The models describe different images, and each is summarised on its own.")
    return Explanation(
        captions=table.reset_index(drop=True),
        references=tuple(reference_texts[index] for index in check_indices),
        checks=tuple(checks[index] for index in check_indices),
        signature=scored.signature.replace("|explain:", "|facts:"),
        notes=tuple(notes),
        inputs=(captions, references),
    )
