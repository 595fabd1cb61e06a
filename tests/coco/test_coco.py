"""One script, run with pycocoevalcap's imports and with ours."""

import json
import shutil
from itertools import islice

import numpy as np
import pycocoevalcap.eval
import pycocoevalcap.spice.spice
import pytest
from pycocoevalcap.spice import get_stanford_models as corenlp

from capaudit.coco import Bleu, Cider, Meteor, PTBTokenizer, Rouge, Spice
from capaudit.errors import InputError, UnavailableError
from capaudit.studies.coco_sentences import load_coco_sentences

needs_java = pytest.mark.skipif(not shutil.which("java"), reason="the reference needs Java")

EVALUATE = """
from pycocotools.coco import COCO
from pycocoevalcap.eval import COCOEvalCap

coco = COCO(annotation_file)
result = coco.loadRes(results_file)
print("loaded")
evaluation = COCOEvalCap(coco, result)
evaluation.params["image_id"] = sorted(result.getImgIds(), reverse=backwards)
evaluation.evaluate()
results = [evaluation.eval, evaluation.imgToEval, evaluation.evalImgs]
"""

WITH_JAVA = """
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

gts = PTBTokenizer().tokenize({**coco.imgToAnns, "none": []})
res = PTBTokenizer().tokenize(result.imgToAnns)
results += [gts, res, Meteor().compute_score(gts, res)]
"""

WITHOUT_JAVA = """
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

print("loaded")
scorers = [Bleu(), Bleu(2), Bleu(n=1), Rouge(), Cider(), Cider(n=4, sigma=2.5)]
results = [(scorer.method(), scorer.compute_score(gts, res)) for scorer in scorers]
results += [Bleu(4).compute_score(gts, res, verbose=0), Rouge().beta]
results += [Rouge().calc_score(["a dog runs"], ["a dog sleeps", "the dog runs fast"])]
"""

GTS = {"x": ["a dog runs"], "y": ["a cat sleeps"]}
RES = {"x": ["a dog"], "y": ["a cat"]}


class FakeJavaSpice:
    """A stub for the Java program, so that tests never download CoreNLP."""

    def compute_score(self, gts, res):
        rows = [{"All": {"f": len(res[image][0]) / 100}} for image in sorted(gts)]
        return np.mean([row["All"]["f"] for row in rows]), rows

    def method(self):
        return "SPICE"


@pytest.fixture
def no_corenlp(monkeypatch, tmp_path):
    monkeypatch.setattr(corenlp, "SPICEDIR", str(tmp_path))


@pytest.fixture
def fake_spice(monkeypatch):
    monkeypatch.setattr(pycocoevalcap.eval, "Spice", FakeJavaSpice)
    monkeypatch.setattr(pycocoevalcap.spice.spice, "Spice", FakeJavaSpice)
    monkeypatch.setattr("capaudit.coco.spice.spice.require_java_spice", lambda: None)
    monkeypatch.setattr("capaudit.metrics.scene_graph.spice.require_java_spice", lambda: None)


@pytest.fixture(scope="module")
def sentences():
    return {int(image): texts for image, texts in islice(load_coco_sentences().items(), 200)}


@pytest.fixture
def files(sentences, tmp_path):
    references = [(image, text) for image, texts in sentences.items() for text in texts[1:]]
    contents = {
        "annotation_file": {
            "info": {},
            "images": [{"id": image} for image in sentences],
            "annotations": [
                {"id": number, "image_id": image, "caption": text}
                for number, (image, text) in enumerate(references)
            ],
        },
        "results_file": [{"image_id": i, "caption": texts[0]} for i, texts in sentences.items()],
    }
    for name, content in contents.items():
        (tmp_path / name).write_text(json.dumps(content), encoding="utf-8")
    return {name: str(tmp_path / name) for name in contents}


def run_script(script, package, capsys, **names):
    """Run `script` with `package`, and return its results, standard output and standard error."""
    exec(script.replace("pycocoevalcap", package), names)
    printed = capsys.readouterr()
    return names["results"], printed.out.partition("loaded\n")[2], printed.err


def assert_equivalent(actual, expected):
    """Assert equal types, equal order, and values equal to within 1e-9."""
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        assert_equivalent(list(actual.items()), list(expected.items()))
    elif isinstance(expected, list | tuple | np.ndarray):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_equivalent(actual_item, expected_item)
    else:
        assert actual == pytest.approx(expected, abs=1e-9)


@needs_java
@pytest.mark.slow
def test_evaluate_all_metrics_equal_pycocoevalcap(files, fake_spice, capsys):
    actual, expected = (
        run_script(EVALUATE + WITH_JAVA, package, capsys, backwards=False, **files)
        for package in ("capaudit.coco", "pycocoevalcap")
    )
    assert list(expected[0][0])[3:] == ["Bleu_4", "METEOR", "ROUGE_L", "CIDEr", "SPICE"]
    assert_equivalent(actual[:2], expected[:2])


def test_bleu_rouge_cider_equal_pycocoevalcap(sentences, capsys):
    gts = {image: list(texts[1:]) for image, texts in sentences.items()}
    res = {image: [texts[0] if image % 9 else ""] for image, texts in reversed(sentences.items())}
    actual, expected = (
        run_script(WITHOUT_JAVA, package, capsys, gts=gts, res=res)
        for package in ("capaudit.coco", "pycocoevalcap")
    )
    assert expected[1].count("ratio:") == 3
    assert_equivalent(actual[:2], expected[:2])


def test_evaluate_without_corenlp_skips_spice(files, no_corenlp, capsys):
    (corpus, by_image, _), out, err = run_script(
        EVALUATE, "capaudit.coco", capsys, backwards=False, **files
    )
    assert list(corpus)[-1] == "CIDEr"
    assert not any("SPICE" in scores for scores in by_image.values())
    assert "SPICE" not in out
    assert "SPICE is skipped" in err
    with pytest.raises(UnavailableError, match="get_stanford_models"):
        Spice()


def test_evaluate_unsorted_ids_keep_spice_scores_aligned(files, fake_spice, capsys):
    forwards, backwards = (
        run_script(EVALUATE, "capaudit.coco", capsys, backwards=order, **files)[0][1]
        for order in (False, True)
    )
    assert list(forwards) != list(backwards)
    assert all(forwards[image]["SPICE"] == backwards[image]["SPICE"] for image in forwards)


def test_tokenizer_carriage_return_keeps_alignment():
    texts = ["red\rcar", "blue sky", "一只狗。"]
    captions = {image: [{"caption": text}] for image, text in enumerate(texts)}
    assert PTBTokenizer().tokenize(captions) == {0: ["red car"], 1: ["blue sky"], 2: ["一 只 狗"]}


@pytest.mark.parametrize("entry", ["a dog", {"caption": None}, {"text": "a dog"}])
def test_tokenizer_invalid_entry_names_image(entry):
    with pytest.raises(InputError, match="Image 7"):
        PTBTokenizer().tokenize({7: [entry]})


@pytest.mark.parametrize("scorer", [Bleu, Cider, Meteor, Rouge])
@pytest.mark.parametrize(
    ("gts", "res", "message"),
    [
        ({}, {}, "no captions"),
        (GTS, {"x": ["a dog"]}, "'y' has references"),
        ({"x": ["a dog"]}, RES, "'y' has a caption"),
        (GTS, {**RES, "y": ["a", "b"]}, r"res\['y'\]"),
        (GTS, {**RES, "y": "a"}, r"res\['y'\]"),
        ({**GTS, "y": []}, RES, r"gts\['y'\]"),
        ({**GTS, "y": [{"caption": "a cat"}]}, RES, r"gts\['y'\]"),
    ],
)
def test_compute_score_invalid_entry_names_image(scorer, gts, res, message):
    with pytest.raises(InputError, match=message):
        scorer().compute_score(gts, res)


def test_cider_single_image_raises():
    with pytest.raises(InputError, match="one image alone"):
        Cider().compute_score({"x": GTS["x"]}, {"x": RES["x"]})


@pytest.mark.parametrize("scorer", [Bleu, Cider, Rouge])
def test_compute_score_empty_reference_names_image(scorer):
    with pytest.raises(InputError, match=r"gts\['y'\] holds an empty"):
        scorer().compute_score({**GTS, "y": ["a cat", " "]}, RES)


@needs_java
def test_tokenizer_korean_and_segmented_chinese_equal_pycocoevalcap():
    from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer as Original

    texts = [
        "염소 한 마리가 돌담 위에 서 있다.",
        "고양이",
        "一只 山羊 站 在 石墙 上 。",
        "山羊",
        "犬 が 走る",
    ]
    captions = {image: [{"caption": text}] for image, text in enumerate(texts)}
    assert PTBTokenizer().tokenize(captions) == Original().tokenize(captions)


def test_tokenizer_mixed_segmentation_keeps_segmented_words():
    captions = {1: [{"caption": "山羊 站 着"}, {"caption": "一只山羊站着"}]}
    assert PTBTokenizer().tokenize(captions) == {1: ["山羊 站 着", "一 只 山 羊 站 着"]}


@pytest.mark.parametrize(("scorer", "n"), [(Bleu, 0), (Bleu, 5), (Cider, 3)])
def test_scorer_unsupported_order_raises(scorer, n):
    with pytest.raises(InputError, match="n must be"):
        scorer(n=n)
