import numpy as np
import pandas as pd
import pytest

from capaudit.errors import InputError
from capaudit.tables.read import read_captions, read_references, read_scores
from support.input_tables import REFERENCE_LISTS, TEXTS


def test_read_captions_model_names_are_normalized():
    rows = pd.DataFrame({"image": [1, 2], "model": ["caf\u00e9", "cafe\u0301"], "caption": TEXTS})
    assert read_captions(rows).frame["model"].nunique() == 1


@pytest.mark.parametrize("separator", [" ||| ", "|", "\n"])
def test_split_lists_only_plural_column_is_split(separator):
    cells = [f"one dog{separator}a puppy"] * 3
    references = pd.DataFrame({"image": ["x", "y", "z"], "references": cells})
    assert list(read_references(references).frame["reference"]) == REFERENCE_LISTS[0] * 3
    paragraphs = references.rename(columns={"references": "reference"})
    assert list(read_references(paragraphs).frame["reference"]) == cells


@pytest.mark.parametrize("image", [42, 42.0, "42", "42.0", " 42 ", np.int32(42)])
def test_parse_ids_any_type_gives_same_id(image):
    frame = pd.DataFrame({"image": [image], "caption": ["a dog"]})
    assert read_captions(frame).frame["image"].tolist() == ["42"]


@pytest.mark.parametrize(
    ("cell", "value"),
    [("1,234", 1.234), ("1e-3", 0.001), ("1,5E+2", 150), ("12,5 %", 0.125), ("1 234,5", 1234.5)],
)
def test_parse_numbers_semicolon_file_has_decimal_commas(write_file, cell, value):
    assert read_scores(write_file(f"image;m\n1;{cell}\n")).frame["m"][0] == value


@pytest.mark.parametrize(
    "cell",
    [
        "np.str_('a café')",
        "b'a caf\\xc3\\xa9'",
        '{"text": "a café"}',
        "[['a café']]",
        "a cafe\u0301",
    ],
)
def test_read_captions_printed_object_is_unwrapped(cell):
    frame = read_captions(pd.DataFrame({"image": [1], "caption": cell})).frame
    assert frame["caption"].tolist() == ["a café"]


def test_read_captions_printed_list_of_several_raises():
    with pytest.raises(InputError, match="row 1: caption holds"):
        read_captions(pd.DataFrame({"image": [1], "caption": "('a dog', 'a cat')"}))


@pytest.mark.parametrize(
    "cell",
    [
        "u'a dog'",
        "['a dog']",
        "{'<CAPTION>': 'a dog'}",
        "CompletionOutput(index=0, text='a dog', finish_reason=stop)",
        b"a dog",
    ],
)
def test_read_captions_single_wrapped_cell_is_unwrapped(cell):
    literals = ["[sic]", "[1, 2]", "(left) a cat", "a bird", "a fish"]
    rows = pd.DataFrame({"image": range(6), "caption": [cell, *literals]})
    assert read_captions(rows).frame["caption"].tolist() == ["a dog", *literals]


@pytest.mark.parametrize(
    "cell",
    [
        "content='a dog' additional_kwargs={}",
        "<tf.Tensor: shape=(), dtype=string, numpy=b'a dog'>",
        "0    a dog\nName: caption, dtype: object",
    ],
)
def test_read_captions_printed_non_literal_raises(cell):
    with pytest.raises(InputError, match="row 1: caption holds the printed object"):
        read_captions(pd.DataFrame({"image": [1], "caption": cell}))


@pytest.mark.parametrize(
    "cell", ["[b'a dog' b'a pup']", 'c("a dog", "a pup")', "['a dog', nan, 'a pup']"]
)
def test_read_references_printed_list_gives_each_item(cell):
    table = read_references(pd.DataFrame({"image": [1], "references": cell}))
    assert table.frame["reference"].tolist() == ["a dog", "a pup"]
