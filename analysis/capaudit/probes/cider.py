"""Isolate the effects of CIDEr-D's document frequencies, length penalty and clipping."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from capaudit.metrics.ptb import tokenize
from capaudit.probes.captions import (
    CaptionedImage,
    hold_out_captions,
    load_shuffled_images,
    select_by_word,
    shuffle_study_captions,
    to_corpus,
)
from capaudit.probes.estimation import estimate_means, estimate_ratios, score_rows, stack_tables
from capaudit.study import Study

TOPIC = "giraffe"
# A long caption joins sentences on this many images: about 100 words.
IMAGES_PER_LONG_CAPTION = 10
LENGTH_SHARES = tuple(tenths / 10 for tenths in range(5, 16))


def estimate_corpus_effects(count: int = 200, seed: int = 0) -> pd.DataFrame:
    """Score human captions of `count` images on one topic, with several corpora's frequencies.

    Captions and references stay the same, and every corpus holds the scored images' references.

    Returns:
        corpus, images, statistic, rater, value, low, high, n, note. The statistics: `score`, and
        `relative`, the score divided by that under the first corpus.
    """
    images = load_shuffled_images(seed)
    topic_images = select_by_word(TOPIC, images)
    scored = topic_images[:count]
    scored_set = set(scored)
    other_images = [image for image in images if image not in scored_set]
    corpora = {
        "All of COCO": scored + other_images,
        "With any other images": scored + other_images[: len(topic_images) - count],
        f"With more {TOPIC}s": topic_images,
        "The scored images alone": scored,
    }
    rows = hold_out_captions(scored)
    scores = {
        name: score_rows(rows, ["cider"], to_corpus(corpus)) for name, corpus in corpora.items()
    }
    baseline_scores = next(iter(scores.values()))
    tables: dict[tuple[object, ...], pd.DataFrame] = {}
    for name, corpus in corpora.items():
        tables[name, len(corpus), "score"] = estimate_means(scores[name])
        tables[name, len(corpus), "relative"] = estimate_ratios(scores[name], baseline_scores)
    return stack_tables(tables, ["corpus", "images", "statistic"])


def estimate_length_effects(count: int = 200, seed: int = 0) -> pd.DataFrame:
    """Score true captions that are truncated to 0.5 to 1.5 times their reference's length.

    Returns:
        length (short or long), share (of the reference's length), extra_words (the mean
        difference), statistic, rater, value, low, high, n, note. The statistics: `score`, with
        and without the penalty, and `kept`, their ratio.
    """
    images = load_shuffled_images(seed)
    tables: dict[tuple[object, ...], pd.DataFrame] = {}
    for length, image_count in {"short": 1, "long": IMAGES_PER_LONG_CAPTION}.items():
        image_groups = [
            images[index * image_count : (index + 1) * image_count] for index in range(count)
        ]
        rows = pd.DataFrame(
            row for image_group in image_groups for row in _truncate_to_shares(image_group)
        )
        scores = score_rows(rows, ["cider", "cider-nolp"])
        for share, group in rows.groupby("share"):
            part = scores.loc[group.index]
            key = (length, share, group["extra_words"].mean())
            tables[*key, "score"] = estimate_means(part)
            tables[*key, "kept"] = estimate_ratios(part[["cider"]], part[["cider-nolp"]])
    return stack_tables(tables, ["length", "share", "extra_words", "statistic"])


def _truncate_to_shares(image_group: Sequence[CaptionedImage]) -> list[dict[str, object]]:
    """Use the first annotator's words as the reference, and the others' words as captions."""
    sentences_by_annotator = zip(*(image.sentences for image in image_group), strict=True)
    reference, *other_texts = tokenize(
        [" ".join(sentences) for sentences in sentences_by_annotator]
    )
    reference_length, words = len(reference.split()), " ".join(other_texts).split()
    rows: list[dict[str, object]] = []
    for share in LENGTH_SHARES:
        extra_word_count = round(round(share - 1, 1) * reference_length)
        caption = words[: reference_length + extra_word_count]
        row = {
            "share": share,
            "extra_words": len(caption) - reference_length,
            "caption": " ".join(caption),
        }
        rows.append({**row, "references": (reference,)})
    return rows


def estimate_mismatch_effects(study: Study) -> pd.DataFrame:
    """Estimate how often CIDEr-D prefers the longer of two captions, by reference length.

    A metric that penalised length would always prefer the shorter. One that penalises a length
    mismatch changes its preference with the references.

    Returns:
        references (shorter than both, between, longer than both), rater, value, low, high, n,
        note. The value is the longer caption's share of wins, ties as half, over all pairs of an
        image's captions. `n` counts the images, which the intervals resample.
    """
    metrics = ["cider", "cider-nolp"]
    rows = shuffle_study_captions(study).assign(
        words=lambda rows: rows["caption"].map(_count_words),
        reference=lambda rows: [
            np.mean(list(map(_count_words, texts))) for texts in rows["references"]
        ],
    )
    rows = rows[["image", "words", "reference"]].join(score_rows(rows, metrics))
    pairs = rows.merge(rows, on=["image", "reference"], suffixes=("", "_shorter"))
    pairs = pairs[pairs["words"] > pairs["words_shorter"]]
    differences = pairs[metrics] - pairs[[f"{name}_shorter" for name in metrics]].to_numpy()
    wins = (np.sign(differences) + 1) / 2
    groups = {
        "shorter than both": pairs["reference"] < pairs["words_shorter"],
        "between": pairs["reference"].between(pairs["words_shorter"], pairs["words"]),
        "longer than both": pairs["reference"] > pairs["words"],
    }
    tables: dict[tuple[object, ...], pd.DataFrame] = {}
    for name, mask in groups.items():
        if mask.any():
            by_image = wins[mask].groupby(pairs["image"])
            tables[name,] = estimate_ratios(by_image.sum(), by_image.count())
    return stack_tables(tables, ["references"])


def _count_words(text: str) -> int:
    return len(text.split())


def compute_clipping_effects(max_mentions: int = 5) -> pd.DataFrame:
    """Compute CIDEr-D when a caption and its reference share one word, and each repeats it.

    The other words are fillers that never match and keep the lengths equal. If counts were
    clipped to 1, a second mention could not raise the score.

    Returns:
        in_reference, in_caption, value.
    """

    def build_text(mentions: int, filler: str) -> str:
        return " ".join(
            f"{'zebra' if index < mentions else f'{filler}{index}x'} {filler}{index}y"
            for index in range(max_mentions)
        )

    rows = pd.DataFrame(
        {
            "in_reference": in_reference,
            "in_caption": in_caption,
            "caption": build_text(in_caption, "c"),
            "references": (build_text(in_reference, "r"),),
        }
        for in_reference in range(1, 4)
        for in_caption in range(1, max_mentions + 1)
    )
    # No word of the texts is in this corpus, so all weigh the same.
    corpus = pd.DataFrame({"image": ["1", "2"], "reference": ["one", "two"]})
    values = score_rows(rows, ["cider"], corpus)["cider"]
    return rows[["in_reference", "in_caption"]].assign(value=values)
