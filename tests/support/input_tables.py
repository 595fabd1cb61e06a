"""Sample tables and builders for the tests of the readers."""

import json

from capaudit.tables.captions import load_captions
from capaudit.tables.table import ReadOptions

BATTLES = """image,model_a,model_b,caption_a,caption_b,winner
1,p,Human,dog,a dog,a
1,p,Human,dog,a dog,tie
1,Human,p,a dog,dog,b
1,p,Human,puppy,a dog,b
2,p,Human,,a cat,
"""
IMAGE_BYTES = [b"\xff\xd8first", b"\xff\xd8first", b"\xff\xd8second"]
TEXTS = ["a dog runs", "a cat sits"]
REFERENCE_LISTS = [["one dog", "a puppy"], ["one cat", "a kitten"]]
EXPECTED = dict(zip(TEXTS, REFERENCE_LISTS, strict=True))
ITEMS = list(enumerate(EXPECTED.items()))
RECORDS = [{"image": n, "caption": text, "refs": refs} for n, (text, refs) in ITEMS]
CSV = 'image,model,caption,mine\n1,p,"A café, open",0.5\n2,q,“Go” sign,-1234.25\n'


def load_references_by_caption(captions, references=None, columns=None):
    """Return the references that are joined to each caption."""
    loaded = load_captions([captions], references, ReadOptions(columns))
    rows = loaded.frame.merge(loaded.references, on="image")
    return rows.groupby("caption", sort=False)["reference"].agg(list).to_dict()


def format_json_lines(records):
    return "\n".join(map(json.dumps, records))


def get_image_pairs(table, second):
    return list(zip(table.frame["image"], table.frame[second], strict=True))
