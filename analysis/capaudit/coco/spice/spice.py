"""pycocoevalcap's `Spice`. It runs the original program, since capaudit's parser scores differ."""

from capaudit.coco.entries import Entries, check_entries
from capaudit.metrics.scene_graph.spice import require_java_spice, run_java_spice


class Spice:
    def __init__(self) -> None:
        """Raise `UnavailableError` unless Java and CoreNLP are installed."""
        require_java_spice()

    def compute_score(
        self, gts: Entries, res: Entries
    ) -> tuple[float, list[dict[str, dict[str, float]]]]:
        """Return the original's mean F1, and each image's scores by category, sorted by id."""
        check_entries(gts, res)
        references = {image: list(texts) for image, texts in gts.items()}
        return run_java_spice(references, {image: list(texts) for image, texts in res.items()})

    def method(self) -> str:
        return "SPICE"
