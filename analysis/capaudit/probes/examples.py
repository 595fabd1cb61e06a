"""Textbook examples of what metrics are claimed to miss, each with its control."""

import pandas as pd

from capaudit.metrics.classic.corpus import COCO
from capaudit.probes.estimation import Metrics, score_rows

# An example's reference, and its captions by name. Each is also scored with a copy of itself.
EXAMPLES = {
    "word order": ("Dog bites man.", {"swapped": "Man bites dog."}),
    "stems": (
        "The dog jumps over the fence.",
        {"stem": "The dog jumped over the fence.", "unrelated": "The dog sleeps over the fence."},
    ),
    "synonyms": (
        "A man sits on a couch.",
        {"synonym": "A man sits on a sofa.", "unrelated": "A man sits on a horse."},
    ),
    "attributes": (
        "A white dog and a black cat.",
        {"swapped": "A black dog and a white cat.", "control": "A black cat and a white dog."},
    ),
    "invention": (
        "A man walks a dog in a park.",
        {
            "bench": "A man walks a dog in a park near a bench.",
            "horse": "A man walks a dog in a park near a horse.",
            "control": "A man walks a dog in a park in this photo.",
        },
    ),
}


def score_examples(metrics: Metrics) -> pd.DataFrame:
    """Score each caption against its one reference. CIDEr uses COCO's document frequencies.

    Returns:
        example, variant, reference, caption, rater, score, and value: the share of a copy's score.
    """
    rows = pd.DataFrame(
        {"example": example, "variant": variant, "reference": reference, "caption": caption}
        for example, (reference, captions) in EXAMPLES.items()
        for variant, caption in {"copy": reference, **captions}.items()
    )
    scores = score_rows(rows.assign(references=list(zip(rows["reference"]))), metrics, COCO)
    table = rows.join(scores).melt(list(rows.columns), var_name="rater", value_name="score")
    copy_scores = table.groupby(["example", "rater"])["score"].transform("first")
    return table.assign(value=table["score"] / copy_scores)
