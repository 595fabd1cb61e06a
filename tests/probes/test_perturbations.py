from random import Random

import pandas as pd
import pytest

from capaudit.probes.pairs import build_minimal_pairs
from capaudit.probes.perturbations import OBJECTS, PERTURBATIONS, make_control_perturbations


def apply_perturbation(name, caption, reference=None):
    return PERTURBATIONS[name](caption, [reference or caption], Random(0))


@pytest.mark.parametrize(
    ("name", "caption", "false", "control"),
    [
        ("swapped order", "A cat is on a bed.", "A bed is on a cat.", "On a bed is a cat."),
        (
            "swapped order",
            "Dusk falls. A girl riding a cow in a lane.",
            "Dusk falls. A cow riding a girl in a lane.",
            "Dusk falls. Riding a cow in a lane, a girl.",
        ),
        (
            "swapped attributes",
            "An orange hat and a pink yak.",
            "A pink hat and an orange yak.",
            "A pink yak and an orange hat.",
        ),
        ("wrong colour", "A blue hut.", "An orange hut.", "A bluish hut."),
        ("wrong count", "Two yaks doze.", "Five yaks doze.", "Multiple yaks doze."),
        ("negation", "A yak is dozing.", "A yak is not dozing.", "A yak is now dozing."),
    ],
)
def test_false_perturbation_returns_expected_pair(name, caption, false, control):
    assert apply_perturbation(name, caption) == (false, control)
    assert apply_perturbation(name, caption, "Nothing of the kind.") is None


@pytest.mark.parametrize(
    ("name", "caption"),
    [
        ("swapped order", "A girl next to a cow."),
        ("swapped order", "A cat on a pizza box."),
        ("swapped attributes", "A black and white yak and a red hut."),
        ("swapped attributes", "A red yak and a blue yak."),
        ("swapped attributes", "A red shirt and black pants."),
        ("wrong colour", "A black and white yak."),
        ("wrong count", "There are at least two yaks."),
    ],
)
def test_false_perturbation_ambiguous_caption_returns_none(name, caption):
    assert apply_perturbation(name, caption) is None


def test_object_perturbations_use_only_absent_objects():
    reference = f"airplane {' '.join(OBJECTS[1:])}"
    assert apply_perturbation("invented object", "A yak.", reference) == (
        "A yak near a bench.",
        "A yak in this photo.",
    )
    assert apply_perturbation("wrong object", "In an airplane.", reference) == (
        "In a bench.",
        "In a plane.",
    )
    assert apply_perturbation("invented object", "A yak.", " ".join(OBJECTS)) is None


def test_repetition_and_markdown_return_expected_paragraphs():
    text = "Clouds gather. A brown cow grazes."
    assert apply_perturbation("repetition", text, "The cow grazes.") == (
        f"{text} A brown cow grazes.",
        text,
    )
    assert apply_perturbation("markdown", text) == (
        "- Clouds gather.\n- A brown **cow** grazes.",
        text,
    )


@pytest.mark.parametrize("seed", range(5))
def test_unrelated_sentence_comes_from_other_image(seed):
    rows = [
        ("cow", "Clouds gather. A brown cow grazes.", ("The cow grazes.",)),
        ("cow", "One cow grazes.", ("The cow grazes.",)),
        ("boat", "Night falls. A small boat drifts.", ("The boat drifts.",)),
    ]
    captions = pd.DataFrame(rows, columns=["image", "caption", "references"])
    pairs = build_minimal_pairs(captions, 2, make_control_perturbations(captions), seed)
    assert pairs["control"].equals(pairs["original"])
    cow_caption, boat_caption = pairs["changed"]
    assert cow_caption == f"{rows[0][1]} A small boat drifts."
    assert boat_caption.removeprefix(rows[2][1]) in (" A brown cow grazes.", " One cow grazes.")


def test_unrelated_sentence_single_image_gives_no_pair():
    captions = pd.DataFrame(
        [("cow", "A cow.", ("The cow.",))], columns=["image", "caption", "references"]
    )
    assert build_minimal_pairs(captions, 1, make_control_perturbations(captions)).empty
