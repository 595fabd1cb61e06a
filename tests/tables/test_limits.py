import gzip
import json
import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from capaudit.errors import InputError
from capaudit.tables import cells, files, table
from capaudit.tables.read import read_battles, read_captions, read_ratings, read_references


def test_read_captions_within_limits_succeeds():
    models = [f"m{number}" for number in range(200)]
    frame = pd.DataFrame({"image": 1, "model": models, "caption": "photograph " * 2000})
    assert len(read_captions(frame).frame) == 200


def test_read_captions_past_limits_raises(write_file, monkeypatch):
    with pytest.raises(InputError, match=r"row 3: caption is longer than the limit of 50,000"):
        read_captions(
            write_file(f"image,caption\n1,a\n2,{'a' * (cells.MAX_CAPTION_CHARACTERS * 3)}\n")
        )
    with pytest.raises(InputError, match="1,001 models; the limit is 1,000"):
        read_battles(pd.DataFrame({"model_a": range(1000), "model_b": "x", "winner": "a"}))
    monkeypatch.setattr(table, "MAX_ROWS", 2)
    for content in ("image,caption\n" + '1,"a"\n' * 3, {"1": "a", "2": "b", "3": "c"}):
        with pytest.raises(InputError, match="more than 2 rows"):
            read_captions(write_file(content))
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="larger than the limit"):
        read_captions(write_file("image,caption\n1,a\n"))


def test_read_captions_expanding_archives_raise(write_file, tmp_path):
    block = b"1,a dog\n" * 1_000_000
    with pytest.raises(InputError, match="expands to more than 20 MB"):
        read_captions(write_file(gzip.compress(block) * 700, "c.csv.gz"))
    with zipfile.ZipFile(tmp_path / "c.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", f"<sst><si><t>{'a' * 30_000}</t></si></sst>")
        cells = "".join(f'<c r="A{row}" t="s"><v>0</v></c>' for row in range(1, 5000))
        archive.writestr("xl/worksheets/sheet1.xml", cells)
    with pytest.raises(InputError, match="expands to more than 100 MB"):
        read_captions(tmp_path / "c.xlsx")


def test_read_captions_sparse_tables_raise(write_file):
    records = json.dumps([{"image": 1, f"field {index}": 1} for index in range(2000)])
    for content in (records, "image,caption" + "," * 5000 + "\n" + "1,a\n" * 5000):
        with pytest.raises(InputError, match="cells outside the table"):
            read_captions(write_file(content))


@pytest.mark.parametrize("is_list", [False, True])
def test_read_references_expanding_parquet_raises(tmp_path, is_list):
    texts = pa.DictionaryArray.from_arrays([0] * 50_000, ["a dog " * 8000])
    column = pa.ListArray.from_arrays(range(50_001), texts) if is_list else texts
    rows = pa.table({"image": range(50_000), "reference": column})
    pq.write_table(rows, tmp_path / "r.parquet", store_schema=False)
    with pytest.raises(InputError, match="expands to more than 250 MB"):
        read_references(tmp_path / "r.parquet")


def test_read_captions_repeated_ods_cells_raise(tmp_path):
    content = (
        '<table:table table:name="S"><table:table-row table:number-rows-repeated="1000000">'
        '<table:table-cell table:number-columns-repeated="90" office:value-type="string"/>'
    )
    with zipfile.ZipFile(tmp_path / "c.ods", "w") as archive:
        archive.writestr("content.xml", content)
    with pytest.raises(InputError, match="1,000,000 rows and 90 columns"):
        read_captions(tmp_path / "c.ods")


def test_read_ratings_expanding_list_raises(write_file):
    record = {"image": 1, "caption": "a dog " * 8000, "ratings": [1] * 30_000}
    with pytest.raises(InputError, match="expands to more than 250,000,000 characters"):
        read_ratings(write_file([record]))
