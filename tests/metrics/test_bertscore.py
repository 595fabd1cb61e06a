"""BERTScore, against the bert-score package."""

from importlib.util import find_spec
from string import ascii_letters

import numpy as np
import pytest

from capaudit.errors import InputError, UnavailableError
from capaudit.metrics.base import Batch
from capaudit.metrics.learned import bertscore
from capaudit.metrics.learned.bertscore import BERTSCORE, TokenEncoder

CAPTIONS = ["A dog runs.", " Two cats  sleep ", "A dog runs.", "a bus</s>", "Dog"]
REFERENCES = [
    ("A brown dog is running.", "The dog plays."),
    ("Cats on a bed.",),
    ("A bus.", "A dog runs.", "Snow"),
    ("A red bus",),
    ("A dog.", "Puppy"),
]


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPAUDIT_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    """A random RoBERTa with one token for each character, and a limit of 32 tokens."""
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "Ġ", ".", *ascii_letters]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    config = transformers.RobertaConfig(
        vocab_size=len(tokens),
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=3,
        num_attention_heads=2,
        max_position_embeddings=34,
        initializer_range=0.5,
    )
    directory = tmp_path_factory.mktemp("model")
    torch.manual_seed(0)
    transformers.RobertaModel(config).save_pretrained(directory)
    tokenizer = transformers.RobertaTokenizer(vocab=vocabulary, merges=[], model_max_length=32)
    tokenizer.save_pretrained(directory)
    return directory


@pytest.fixture
def small_encoder(model_directory, monkeypatch):
    encoder = TokenEncoder(model_directory, layer_count=2)
    monkeypatch.setattr(bertscore, "load_token_encoder", lambda: encoder)
    return encoder


def compute_scores(captions=CAPTIONS, references=REFERENCES, **options):
    return BERTSCORE.compute(Batch(captions, references, ["1"] * len(captions), options=options))


def assert_equal_to_package(directory, layer_count):
    package = pytest.importorskip("bert_score")
    expected = package.score(
        CAPTIONS, [*map(list, REFERENCES)], model_type=str(directory), num_layers=layer_count
    )
    scores = compute_scores()
    actual = [scores.parts["precision"], scores.parts["recall"], scores.values]
    np.testing.assert_allclose(actual, [tensor.numpy() for tensor in expected], atol=1e-5)


@pytest.mark.parametrize("batch_size", [1, 1000])
def test_small_model_equals_package(model_directory, small_encoder, monkeypatch, batch_size):
    monkeypatch.setattr(bertscore, "TOKENS_PER_BATCH", batch_size)
    monkeypatch.setattr(bertscore, "CAPTIONS_PER_CHUNK", batch_size)
    assert_equal_to_package(model_directory, 2)


@pytest.mark.slow
def test_default_model_equals_package():
    try:
        bertscore.load_token_encoder()
    except UnavailableError as error:
        pytest.skip(str(error))
    from huggingface_hub import try_to_load_from_cache

    package = pytest.importorskip("bert_score.utils")
    config_path = try_to_load_from_cache(
        bertscore.MODEL, "config.json", revision=bertscore.REVISION
    )
    layer_count = package.model2layers[package.lang2model["en"]]
    assert_equal_to_package(config_path.removesuffix("config.json"), layer_count)


def test_long_text_is_scored_whole_and_counted(small_encoder):
    prefix = "a dog " * 10
    scores = compute_scores([f"{prefix}runs", f"{prefix}sits", "runs"], [("runs",)] * 3)
    assert scores.values[0] != scores.values[1]
    assert scores.notes[0].startswith("For 2 of 3 distinct captions")


def test_caption_without_words_scores_zero(small_encoder):
    scores = compute_scores(["", "...", "dog"], [("dog",)] * 3)
    assert scores.values == pytest.approx([0, 0, 1], abs=1e-6)


def test_prefix_space_changes_scores_and_signature(small_encoder):
    default = compute_scores()
    prefixed = compute_scores(bertscore_prefix_space=True)
    assert default.signature != prefixed.signature
    assert not np.allclose(default.values, prefixed.values)


def test_invalid_prefix_space_raises():
    with pytest.raises(InputError, match="true or false"):
        compute_scores(bertscore_prefix_space="yes")


@pytest.mark.skipif(find_spec("torch") is not None, reason="PyTorch is installed")
def test_missing_pytorch_names_extra():
    with pytest.raises(UnavailableError, match=r"\.\[clip\]"):
        compute_scores()
