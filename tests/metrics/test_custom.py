"""Users' functions as metrics, and options."""

import numpy as np
import pandas as pd
import pytest

from capaudit.errors import InputError
from capaudit.metrics.base import Metric, Scores
from capaudit.metrics.scoring import score_captions

CAPTIONS = pd.DataFrame({"image": ["car", "sky", "car"], "caption": ["a car", "blue", "a car"]})
REFERENCES = pd.DataFrame({"image": ["sky", "car", "car"], "reference": ["a sky", "red", "a van"]})


def run_scoring(metric, references=REFERENCES, **settings):
    return score_captions(CAPTIONS, references, [metric], **settings)


def get_values(metric, **settings):
    return run_scoring(metric, **settings).table.iloc[:, 0].tolist()


@pytest.mark.parametrize(
    "metric",
    [
        lambda caption, references, image: len(references) + 10 * (image == "sky"),
        lambda caption, image, refs: len(refs) + 10 * (image == "sky"),
        lambda text, references, *, image=None: len(references) + 10 * (image == "sky"),
        lambda caption, image: {"car": 2, "sky": 11}[image],
        lambda captions, references: np.array([{2: 2, 1: 11}[len(texts)] for texts in references]),
        lambda captions, images: ({"car": 2, "sky": 11}[image] for image in images),
    ],
)
def test_function_receives_arguments_by_parameter_name(metric):
    assert get_values(metric) == [2, 11, 2]


def test_batch_function_is_called_once_with_image_paths(tmp_path):
    for name in "car.jpg", "0042.png":
        (tmp_path / name).touch()
    references, calls = REFERENCES.assign(file=["0042.png", None, None]), []

    def compute_score(captions, references, images):
        calls.append((captions, references, images))
        return [1, 2]

    assert get_values(compute_score, references=references, images=tmp_path) == [1, 2, 1]
    files = [str(tmp_path / "car.jpg"), str(tmp_path / "0042.png")]
    assert calls == [(["a car", "blue"], [["red", "a van"], ["a sky"]], files)]
    run_scoring(compute_score, references)
    assert calls[1][2] == ["car", "0042.png"]


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (lambda captions, references: [1], "1 scores for 2 captions"),
        (lambda captions, references: 0.5, "a number for each"),
        (lambda captions, references: [1, None], "row 2 .* not a number"),
        (lambda captions, references: [1, np.nan], "row 2 .* not a finite number"),
        (lambda captions, references: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_invalid_batch_result_raises(metric, message):
    with pytest.raises(InputError, match=message):
        run_scoring(metric)


def test_parameters_with_defaults_are_options():
    def compute_score(caption, references, weight=1, double=False):
        return weight * (1 + double)

    assert get_values(compute_score) == [1] * 3
    assert get_values(compute_score, options={"weight": "0.25", "double": "true"}) == [0.5] * 3
    assert run_scoring(compute_score, options={"weight": "3"}).signature.endswith(
        "|compute_score:weight=3"
    )
    with pytest.raises(InputError, match="weight is 'heavy'"):
        run_scoring(compute_score, options={"weight": "heavy"})


def test_undeclared_option_raises():
    def compute_scores(batch):
        return Scores(np.full(len(batch.captions), batch.options["level"]))

    mine = Metric("mine", "Mine", compute_scores, options=("level",))
    assert get_values(mine, options={"level": 3}) == [3] * 3
    with pytest.raises(InputError, match=r"'levle'. Did you mean level\?"):
        run_scoring(mine, options={"levle": 3})
    with pytest.raises(InputError, match=r"Did you mean clip_model\?"):
        run_scoring("bleu1", options={"clip-model": "x"})
    assert "clip_model has no effect" in run_scoring("bleu1", options={"clip_model": "x"}).notes[0]
