import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from capaudit.metrics.base import Batch
from capaudit.metrics.cache import CHUNK_SIZE, get_or_compute
from capaudit.metrics.learned.embedding import EMBEDDING
from capaudit.metrics.learned.encoder import Encoder
from capaudit.studies.coco_sentences import load_coco_sentences

DOG, BUS = "A brown dog runs on grass.", "Two buses wait outside the station at night."


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPAUDIT_CACHE", str(tmp_path / "a cache"))


def score_text(caption, *references):
    return EMBEDDING.compute(Batch([caption], [references], ["1"]))


def test_cache_computes_each_text_once_per_model():
    computed_texts = []

    def compute_lengths(texts):
        computed_texts.extend(texts)
        return map(len, texts)

    assert get_or_compute("lengths", "one", ["", "ab", ""], compute_lengths) == {"": 0, "ab": 2}
    assert get_or_compute("lengths", "one", ["c", "ab", ""], compute_lengths) == {
        "c": 1,
        "ab": 2,
        "": 0,
    }
    get_or_compute("lengths", "two", ["ab"], compute_lengths)
    assert computed_texts == ["", "ab", "c", "ab"]


def test_cache_after_interrupt_keeps_finished_chunks():
    texts = [str(number) for number in range(CHUNK_SIZE + 1)]

    def interrupt_last_chunk(chunk):
        if len(chunk) < CHUNK_SIZE:
            raise KeyboardInterrupt
        return chunk

    with pytest.raises(KeyboardInterrupt):
        get_or_compute("texts", "model", texts, interrupt_last_chunk)
    values = get_or_compute("texts", "model", texts, lambda chunk: ["late"] * len(chunk))
    assert list(values.values()) == [*texts[:-1], "late"]


def test_embed_cosines_match_sentence_transformers(encoder):
    texts = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
    vectors = encoder.embed(texts)
    cosines = (vectors @ vectors.T)[np.triu_indices(3, 1)]
    assert cosines == pytest.approx([0.6660, 0.1046, 0.1411], abs=1e-4)


def test_embed_is_independent_of_batch_and_cache(encoder, tmp_path, monkeypatch):
    texts = [sentences[0] for sentences in list(load_coco_sentences().values())[:60]]
    batched = encoder.embed(texts)
    monkeypatch.setenv("CAPAUDIT_CACHE", str(tmp_path / "another"))
    assert np.array_equal(batched, [encoder.embed([text])[0] for text in texts])
    without_files = Encoder("absent", "absent")
    assert np.array_equal(batched[::-1], without_files.embed(texts[::-1]))


def test_embedding_single_sentences_score_mean_cosine(encoder):
    references = "A puppy plays on the lawn.", "A dog is outside."
    caption, *others = encoder.embed([DOG, *references])
    assert score_text(DOG, *references).values[0] == pytest.approx(np.mean(others @ caption))


def test_embedding_omission_lowers_recall_and_invention_lowers_precision(encoder):
    unrelated = max(0, encoder.embed([DOG])[0] @ encoder.embed([BUS])[0])
    partial = pytest.approx((6 + 8 * unrelated) / 14, abs=1e-6)
    omits, invents = score_text(DOG, f"{BUS} {DOG}").parts, score_text(f"{BUS} {DOG}", DOG).parts
    assert (omits["precision"][0], omits["recall"][0]) == (pytest.approx(1), partial)
    assert (invents["precision"][0], invents["recall"][0]) == (partial, pytest.approx(1))


@pytest.mark.parametrize("filler", ["It is a day. " * 200, "and so on " * 200], ids=["many", "one"])
def test_embedding_long_caption_is_not_truncated(encoder, filler):
    assert score_text(filler + DOG, DOG).values[0] > score_text(filler + BUS, DOG).values[0] + 0.005


def test_embedding_ignores_markdown_and_scores_empty_text_zero(encoder):
    assert score_text(f"- **{DOG}**\n- {BUS}", f"{DOG} {BUS}").values[0] == pytest.approx(1)
    assert score_text("", DOG).values[0] == score_text("?!", DOG).values[0] == 0


def test_load_encoder_without_model_names_download_command(tmp_path):
    pytest.importorskip("onnxruntime")
    pytest.importorskip("huggingface_hub")
    environment = {**os.environ, "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    code = "from capaudit.metrics.learned.encoder import load_encoder; load_encoder()"
    run = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert b"UnavailableError" in run.stderr
    assert b"hf download Xenova/all-MiniLM-L6-v2" in run.stderr


@pytest.mark.skipif(find_spec("onnxruntime") is not None, reason="onnxruntime is installed")
def test_score_without_onnxruntime_skips_only_its_metrics(examples, capaudit_cli):
    result = capaudit_cli("score", "captions.csv", "references.csv", "--metrics", "bleu1,embedding")
    assert "BLEU-1" in result.stdout
    assert "onnxruntime, which has no build for Python 3.15" in result.stderr
