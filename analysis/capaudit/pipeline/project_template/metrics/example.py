"""An example metric. To score every study with it, list it under `metrics` in params.yaml."""


def word_f1(caption: str, references: list[str]) -> float:
    """Compute the F1 score of the distinct words of `caption` against those of `references`."""
    caption_words = set(caption.lower().split())
    reference_words = set(" ".join(references).lower().split())
    word_count = len(caption_words) + len(reference_words)
    return 2 * len(caption_words & reference_words) / max(word_count, 1)
