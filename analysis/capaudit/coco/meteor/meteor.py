"""pycocoevalcap's `Meteor`."""

from capaudit.coco.entries import Entries, check_entries, score_entries


class Meteor:
    def compute_score(self, gts: Entries, res: Entries) -> tuple[float, list[float]]:
        """Return METEOR 1.5 of the corpus, which is not the mean, and of each image.

        Like the original, it scores any text by the rules for English, and an empty reference.
        """
        check_entries(gts, res, allow_empty=True)
        scores = score_entries(gts, res, ["meteor"])["meteor"]
        return scores.compute_corpus_score(), scores.values.tolist()

    def method(self) -> str:
        return "METEOR"
