"""The cache returns correct values whatever has happened to its file."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from capaudit.metrics import cache
from capaudit.metrics.cache import get_or_compute

EXPECTED = {f"text {index}": random.Random(index).randbytes(1536) for index in range(200)}
CORRUPTIONS = {
    "truncated": lambda data: data[: len(data) // 2],
    "truncated-header": lambda data: data[:50],
    "empty": lambda data: b"",
    "zeroed": lambda data: bytes(len(data)),
    "zeroed-tail": lambda data: data[:-20_000] + bytes(20_000),
    "other-file": lambda data: b"image,caption\n" * 1000,
    "schema": lambda data: data.replace(b"CREATE TABLE", b"CREATE \xff\xfeBLE"),
    "column-name": lambda data: data.replace(b"payload", b"paylaod"),
    "one-value": lambda data: data.replace(EXPECTED["text 7"][:40], bytes(40)),
}


@pytest.fixture(autouse=True)
def database_path(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPAUDIT_CACHE", str(tmp_path))
    return tmp_path / "vectors" / "cache.db"


def find_recomputed_texts(texts=EXPECTED, model="model"):
    """Assert that the values of `texts` are correct, and return the texts that were not cached."""
    recomputed = []

    def compute_values(chunk):
        recomputed.extend(chunk)
        return [EXPECTED[text] for text in chunk]

    actual = get_or_compute("vectors", model, texts, compute_values)
    assert actual == {text: EXPECTED[text] for text in texts}
    return recomputed


def test_cache_same_model_computes_once():
    assert find_recomputed_texts() == list(EXPECTED)
    assert find_recomputed_texts() == []
    assert find_recomputed_texts(model="other") == list(EXPECTED)


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_cache_corrupt_file_is_rebuilt(database_path, corruption):
    find_recomputed_texts()
    database_path.write_bytes(CORRUPTIONS[corruption](database_path.read_bytes()))

    assert find_recomputed_texts()
    assert find_recomputed_texts() == []


@pytest.mark.parametrize("seed", range(20))
def test_cache_random_corruption_returns_correct_values(database_path, seed):
    find_recomputed_texts()
    generator = random.Random(seed)
    data = bytearray(database_path.read_bytes())
    for _ in range(5):
        # Pages begin with their structure.
        offset = generator.randrange(0, len(data), 4096) + generator.randrange(120)
        data[offset : offset + 4] = generator.randbytes(4)
    database_path.write_bytes(data)

    find_recomputed_texts()


def test_cache_over_size_limit_evicts_oldest_entries(monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 160_000)
    texts = list(EXPECTED)
    find_recomputed_texts()

    assert find_recomputed_texts(texts[-90:]) == []
    assert find_recomputed_texts(texts[:90]) == texts[:90]


def test_cache_concurrent_writers_keep_all_entries():
    texts = list(EXPECTED)
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(find_recomputed_texts, [texts[start::4] for start in range(4)]))

    assert find_recomputed_texts() == []
