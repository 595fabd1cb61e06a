"""Helpers and independent references for the tests of the probes."""

import re

import pandas as pd
from pycocoevalcap.cider.cider import Cider


def get_row(table, **keys):
    [actual] = table[(table[list(keys)] == pd.Series(keys)).all(axis=1)].itertuples()
    return actual


def strip_punctuation(text):
    return " ".join(re.findall(r"[a-z]+", text.lower()))


def compute_reference_cider(captions, references):
    references_by_image = dict(enumerate(map(list, references)))
    return Cider().compute_score(
        references_by_image, {key: [text] for key, text in enumerate(captions)}
    )[1]


def score_brevity(caption, references):
    return -len(caption.split())
