"""The metrics that need no model: BLEU, ROUGE-L, METEOR, CIDEr-D and length."""

# The token-overlap metrics by family. One computation gives all the metrics of a family.
FAMILIES = {
    **dict.fromkeys(["bleu1", "bleu2", "bleu3", "bleu4"], "bleu"),
    "rouge-l": "rouge",
    "meteor": "meteor",
    **dict.fromkeys(["cider", "cider-nolp"], "cider"),
}
