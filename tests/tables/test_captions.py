import pandas as pd
import pytest

from capaudit.errors import InputError
from capaudit.tables.captions import load_captions
from support.input_tables import TEXTS, load_references_by_caption


def test_load_captions_caption_column_of_references_raises():
    references = pd.DataFrame({"image": ["x", "y"], "reference": ["one big dog", "one big cat"]})
    rows = references.rename(columns={"reference": "caption"}).assign(blip=TEXTS)
    with pytest.raises(InputError, match="--column caption=blip"):
        load_references_by_caption(rows, references)
    assert list(load_references_by_caption(rows, references, {"caption": "blip"})) == TEXTS
    assert list(load_references_by_caption(rows, references, {"caption": "caption"})) == list(
        references["reference"]
    )


def test_load_captions_agreeing_carried_references_count_once():
    first = pd.DataFrame({"image": ["x"], "caption": "a", "reference": "r"})
    second = pd.DataFrame({"image": ["x.jpg", "y"], "caption": "b", "reference": ["r", "s"]})
    references = load_captions([first, second], None).references
    assert references.to_numpy().tolist() == [["x", "r"], ["y", "s"]]
