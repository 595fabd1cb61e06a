import pandas as pd
import pytest

from capaudit.tables.build import read_study
from capaudit.tables.captions import load_captions
from support.input_tables import EXPECTED, REFERENCE_LISTS, TEXTS, load_references_by_caption


def test_unify_image_ids_merges_only_consistent_spellings():
    rows = pd.DataFrame({"image": [42, "000000000042.jpg"], "model": ["p", "q"], "caption": TEXTS})
    assert load_captions([rows], None, None).shared().all()
    distinct = pd.DataFrame({"image": ["aB", "Ab"], "caption": TEXTS, "refs": REFERENCE_LISTS})
    assert load_references_by_caption(distinct) == EXPECTED


@pytest.mark.parametrize("spelling", ["dog.", "ｄｏｇ"])
def test_unify_image_ids_typed_variant_is_same_image(spelling):
    study = read_study(pd.DataFrame({"image": ["dog", spelling], "caption": "a", "rating": 1}))
    assert study.captions["image"].tolist() == ["dog"]
