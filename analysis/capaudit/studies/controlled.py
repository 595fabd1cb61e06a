"""A simulated arena with known ground truth. It validates methods, not metrics on real text.

A scene joins several COCO images, its parts. The reference uses three of each part's five human
sentences, and systems the other two. A system omits parts, invents parts from outside the
scene, and pads. Votes depend only on true quality and noise, not on wording or length.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice
from random import Random
from typing import NamedTuple

import pandas as pd

from capaudit.studies.coco_sentences import load_coco_sentences
from capaudit.study import Study
from capaudit.tables.build import build_study

Part = tuple[str, ...]

IMAGES_PER_SEED = 2000
IMAGES_PER_SCENE = 3  # Scenes share their parts, which keeps parsing and embedding short.
PART_COUNT_RANGE = (8, 15)
BASE_SENTENCE_COUNT = 16  # The mean without omission, invention or padding, for any scene size.
WORD_COUNT_RANGE = (100, 300)
# References run from shorter than most captions to longer. If all were shorter, a metric that
# penalises a length mismatch would appear to penalise length itself.
REFERENCE_SENTENCE_RANGE = (10, 24)
REFERENCE_WRITERS = 3
SYSTEMS_PER_SCENE = 5  # Every two of them battle.
VOTER_COUNT = 12
INVENTION_COST = 1.5  # An invented part costs this many omitted ones.
VOTER_NOISE = 0.2
TIE_MARGIN = 0.06

PADDING = tuple(
    f"{opening} {ending}."
    for opening in (
        "Taken as a whole, the picture",
        "The way it is framed",
        "All in all, the composition",
        "On a closer look, the scene",
        "The general arrangement",
        "In its own way, this photograph",
    )
    for ending in (
        "leaves a lasting impression",
        "has a mood of its own",
        "gives the viewer much to take in",
        "captures a moment in time",
        "invites a second look",
        "tells a story of sorts",
    )
)


@dataclass(frozen=True)
class System:
    """Rates in percent: omissions and inventions per part, and padding per sentence."""

    omission: int
    invention: int
    padding: int

    @property
    def name(self) -> str:
        return f"omit{self.omission:02} invent{self.invention:02} pad{self.padding:02}"


class Caption(NamedTuple):
    """A system's text, with its realised rates and its true quality."""

    model: str
    caption: str
    omission: float
    invention: float
    padding: float
    quality: float


# Both ends of the ranking have long and short systems, so length does not predict rank.
SYSTEMS = (
    *(System(5, 0, 0), System(5, 5, 40), System(20, 0, 10), System(10, 10, 0)),
    *(System(30, 0, 50), System(5, 20, 20), System(25, 10, 0), System(20, 15, 45)),
    *(System(40, 5, 15), System(10, 30, 0), System(35, 15, 55), System(20, 30, 30)),
    *(System(40, 25, 5), System(40, 35, 20)),
)


def build_controlled(seed: int = 0, scenes: int = 120) -> Study:
    """Build the arena with ten battles per scene. Each `seed` from 0 to 15 has disjoint images."""
    random = Random(seed)
    pool_size = min(IMAGES_PER_SEED, max(PART_COUNT_RANGE) + IMAGES_PER_SCENE * scenes)
    pool_offset = seed * IMAGES_PER_SEED
    pool = list(islice(_iter_usable_images(), pool_offset, pool_offset + pool_size))
    references, battles = [], []
    captions: list[Caption] = []
    for scene_index in range(scenes):
        image = f"scene-{scene_index:03}"
        parts = random.sample(pool, random.randint(*PART_COUNT_RANGE))
        references.append({"image": image, "reference": _generate_reference(parts, random)})
        systems = random.sample(SYSTEMS, SYSTEMS_PER_SCENE)
        scene_captions = [_generate_caption(system, parts, pool, random) for system in systems]
        captions += scene_captions
        for index, pair in enumerate(combinations(scene_captions, 2)):
            a, b = random.sample(pair, 2)
            # Some battles get a second vote, so that agreement among voters can be measured.
            vote_count = 2 if index == 0 else 1
            for voter in random.sample(range(VOTER_COUNT), vote_count):
                battles.append({"image": image, **_simulate_vote(a, b, voter, random)})
    truth = pd.DataFrame(captions).drop(columns="caption").groupby("model").mean()
    truth = truth.sort_values("quality", ascending=False).reset_index()
    return build_study(
        "controlled",
        references=pd.DataFrame(references),
        battles=pd.DataFrame(battles),
        title="Controlled arena (simulated votes)",
        credit="Composed from COCO's captions (Chen et al. 2015; CC BY 4.0)",
        simulated=True,
        model_scores=pd.DataFrame(
            {"model": truth["model"], "rater": "true-quality", "score": truth["quality"]}
        ).assign(by_human=False),
        labels={"true-quality": "True quality (simulated)"},
        quoted={"truth": truth},
        notes=(
            "This arena checks methods against a known truth. Its captions are unrelated "
            "sentences joined together, so it is no evidence about real paragraphs.",
            "The votes are simulated. True quality is the share of a scene's parts described, "
            f"less {INVENTION_COST} times the inventions per part; padding costs nothing.",
            "A system's name gives its set rates in percent. A caption is drawn again unless it "
            f"has {WORD_COUNT_RANGE[0]} to {WORD_COUNT_RANGE[1]} words, so the realised rates "
            "differ a little.",
        ),
    )


def _iter_usable_images() -> Iterator[Part]:
    """Yield images with five unique one-sentence captions, so no system repeats a reference."""
    seen_sentences: set[str] = set()
    for raw_sentences in load_coco_sentences().values():
        stripped_sentences = [" ".join(text.split()).rstrip(". ") for text in raw_sentences[:5]]
        new_sentences = {
            text.lower() for text in stripped_sentences if "." not in text
        } - seen_sentences
        if len(new_sentences) == 5:
            seen_sentences |= new_sentences
            yield tuple(f"{text[0].upper()}{text[1:]}." for text in stripped_sentences)


def _generate_reference(parts: list[Part], random: Random) -> str:
    """Join at least one sentence on each of `parts`."""
    sentence_count = max(len(parts), random.randint(*REFERENCE_SENTENCE_RANGE))
    base_count, remainder = divmod(sentence_count, len(parts))
    sentences: list[str] = []
    for index, part in enumerate(parts):
        sentences += part[: base_count + (index < remainder)]
    return " ".join(sentences)


def _generate_caption(
    system: System, parts: list[Part], pool: list[Part], random: Random
) -> Caption:
    def draw_event(percent: float) -> bool:
        return 100 * random.random() < percent

    def draw_sentences(part: Part) -> list[str]:
        sentence_count = 1 + draw_event(100 * (BASE_SENTENCE_COUNT / len(parts) - 1))
        return random.sample(part[REFERENCE_WRITERS:], sentence_count)

    while True:
        described_parts = [part for part in parts if not draw_event(system.omission)]
        invention_count = sum(draw_event(system.invention) for _ in parts)
        sampled_parts = random.sample(pool, invention_count)
        invented_parts = [part for part in sampled_parts if part not in parts]
        padding_count = sum(draw_event(system.padding) for _ in range(BASE_SENTENCE_COUNT))
        padding = random.sample(PADDING, padding_count)
        passages = [
            " ".join(draw_sentences(part)) for part in described_parts + invented_parts
        ] + padding
        random.shuffle(passages)
        text = " ".join(passages)
        if WORD_COUNT_RANGE[0] <= text.count(" ") + 1 <= WORD_COUNT_RANGE[1]:
            omission = 1 - len(described_parts) / len(parts)
            invention = len(invented_parts) / len(parts)
            quality = 1 - omission - INVENTION_COST * invention
            return Caption(
                system.name, text, omission, invention, len(padding) / BASE_SENTENCE_COUNT, quality
            )


def _simulate_vote(a: Caption, b: Caption, voter: int, random: Random) -> dict[str, str]:
    margin = a.quality - b.quality + random.gauss(0, VOTER_NOISE)
    return {
        "model_a": a.model,
        "model_b": b.model,
        "caption_a": a.caption,
        "caption_b": b.caption,
        "winner": "tie" if abs(margin) < TIE_MARGIN else "a" if margin > 0 else "b",
        "annotator": f"simulated-{voter:02}",
    }
