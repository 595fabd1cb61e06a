"""pycocoevalcap's `COCOEvalCap`. The names in camel case are the original's."""

import sys
from collections.abc import Iterable
from typing import Any

from capaudit.coco.bleu.bleu import Bleu
from capaudit.coco.cider.cider import Cider
from capaudit.coco.meteor.meteor import Meteor
from capaudit.coco.rouge.rouge import Rouge
from capaudit.coco.spice.spice import Spice
from capaudit.coco.tokenizer.ptbtokenizer import PTBTokenizer
from capaudit.errors import UnavailableError


class COCOEvalCap:
    """Scores `cocoRes` against `coco`, two `pycocotools.coco.COCO` objects.

    Attributes:
        params: `params["image_id"]` lists the images to score.
        eval: Each metric's corpus score. `SPICE` is absent unless the original can run.
        imgToEval: Each image's scores, by its id.
        evalImgs: The same, as a list.
    """

    def __init__(self, coco: Any, cocoRes: Any) -> None:
        self.coco = coco
        self.cocoRes = cocoRes
        self.params = {"image_id": coco.getImgIds()}
        self.eval: dict[str, float] = {}
        self.imgToEval: dict[Any, dict[str, Any]] = {}
        self.evalImgs: list[dict[str, Any]] = []

    def evaluate(self) -> None:
        print("tokenization...")
        gts, res = self._tokenize_annotations(self.coco), self._tokenize_annotations(self.cocoRes)

        print("setting up scorers...")
        scorers: dict[str, Any] = {"METEOR": Meteor(), "ROUGE_L": Rouge(), "CIDEr": Cider()}
        try:
            scorers["SPICE"] = Spice()
        except UnavailableError as error:
            print(f"SPICE is skipped. {error}", file=sys.stderr)

        print("computing Bleu score...")
        for order, (score, scores) in enumerate(zip(*Bleu().compute_score(gts, res), strict=True)):
            self._record_scores(f"Bleu_{order + 1}", score, scores, gts)
        for name, scorer in scorers.items():
            print(f"computing {scorer.method()} score...")
            score, scores = scorer.compute_score(gts, res)
            # SPICE alone returns its scores in order of image id.
            self._record_scores(name, score, scores, sorted(gts) if name == "SPICE" else gts)
        self.setEvalImgs()

    def setEval(self, score: float, method: str) -> None:
        self.eval[method] = score

    def setImgToEvalImgs(self, scores: Iterable[Any], imgIds: Iterable[Any], method: str) -> None:
        for image, score in zip(imgIds, scores, strict=True):
            self.imgToEval.setdefault(image, {"image_id": image})[method] = score

    def setEvalImgs(self) -> None:
        self.evalImgs = list(self.imgToEval.values())

    def _tokenize_annotations(self, coco: Any) -> dict[Any, list[str]]:
        annotations = {image: coco.imgToAnns[image] for image in self.params["image_id"]}
        return PTBTokenizer().tokenize(annotations)

    def _record_scores(
        self, name: str, score: float, scores: Iterable[Any], images: Iterable[Any]
    ) -> None:
        self.setEval(score, name)
        self.setImgToEvalImgs(scores, images, name)
        print(f"{name}: {score:0.3f}")
