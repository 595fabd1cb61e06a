import json
from importlib.util import find_spec
from string import ascii_lowercase

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import capaudit
from capaudit.errors import InputError, UnavailableError
from capaudit.metrics.base import Batch
from capaudit.metrics.learned import clip_model, clipscore, pretrained
from capaudit.metrics.learned.clipscore import CLIPSCORE, PROMPT, REFCLIPSCORE, split_to_fit


class FakeClip:
    """Embeds the counts of dog, cat and sky. Its limit is eight words, including the prompt."""

    version, token_limit = "test", 8

    def count_tokens(self, text):
        return len(text.split())

    def embed_texts(self, texts):
        assert all(text.startswith(PROMPT) for text in texts)
        vectors = {}
        for text in texts:
            truncated = " ".join(text.split()[: self.token_limit])
            counts = [truncated.count(word) for word in ("dog", "cat", "sky")]
            vectors[text] = counts / np.linalg.norm(counts)
        return vectors

    def embed_images(self, paths):
        return dict.fromkeys(paths, np.array([0.6, -0.8, 0]))


@pytest.fixture
def create_batch(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPAUDIT_CACHE", str(tmp_path / "cache"))
    (tmp_path / "1.png").touch()

    def create(*captions, references=("dog sky", "sky"), **options):
        count = len(captions)
        return Batch(captions, [references] * count, ["1"] * count, tmp_path, options)

    return create


@pytest.fixture
def fake_clip(monkeypatch):
    monkeypatch.setattr(clipscore, "load_clip", lambda name: FakeClip())


def test_clipscore_matches_paper_definition(create_batch, fake_clip):
    assert CLIPSCORE.compute(create_batch("dog", "cat")).values == pytest.approx([1.5, 0])
    closest = 0.5**0.5
    expected = [2 * 1.5 * closest / (1.5 + closest), 0]
    assert REFCLIPSCORE.compute(create_batch("dog", "cat")).values == pytest.approx(expected)


def test_negative_cosine_is_counted_and_kept_as_sub_score(create_batch, fake_clip):
    scores = CLIPSCORE.compute(create_batch("dog", "cat"))
    assert scores.parts["cosine"] == pytest.approx([0.6, -0.8])
    assert scores.notes[0].startswith("1 of 2 captions have a negative cosine")


def test_label_names_non_default_model(create_batch, fake_clip):
    assert CLIPSCORE.compute(create_batch("dog")).label == "CLIPScore"
    other = create_batch("dog", clip_model="google/siglip")
    assert REFCLIPSCORE.compute(other).label == "RefCLIPScore (siglip)"


def test_long_caption_is_split_or_reported_as_truncated(create_batch, fake_clip):
    captions = "dog", "It is a blue sky. It is a grey dog."
    whole, cut = (
        CLIPSCORE.compute(create_batch(*captions, clip_long=m)) for m in ("pieces", "cut")
    )
    assert whole.values == pytest.approx([1.5, 0.75])
    assert cut.values == pytest.approx([1.5, 0])
    assert cut.parts["too_long"].tolist() == [0, 1]
    assert cut.notes == ("1 of 2 distinct texts exceed the model's 8 tokens, and were truncated.",)


@given(st.text("ab .", max_size=200), st.integers(1, 30))
def test_split_to_fit_preserves_letters_within_limit(text, limit):
    pieces = split_to_fit(text, lambda piece: len(piece) <= limit)
    assert all(len(piece) <= limit for piece in pieces)
    assert [*filter(str.isalpha, "".join(pieces))] == [*filter(str.isalpha, text)]


def test_image_lookup_uses_coco_file_name(tmp_path, fake_clip):
    (tmp_path / "beach.png").touch()
    coco = {
        "images": [{"id": 7, "file_name": "beach.png"}],
        "annotations": [{"image_id": 7, "id": 1, "caption": "dog sky"}],
    }
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    captions = pd.DataFrame({"image": ["7"], "caption": ["dog"]})
    scored = capaudit.score(captions, tmp_path / "coco.json", images=tmp_path, metrics="clipscore")
    assert scored.corpus == {"clipscore": pytest.approx(1.5)}


def test_unknown_clip_long_raises(create_batch):
    with pytest.raises(InputError, match="pieces or cut"):
        CLIPSCORE.compute(create_batch("dog", clip_long="all"))


@pytest.mark.skipif(find_spec("torch") is not None, reason="PyTorch is installed")
def test_missing_pytorch_names_extra(create_batch):
    with pytest.raises(UnavailableError, match=r"\.\[clip\]"):
        CLIPSCORE.compute(create_batch("dog"))


def test_import_error_names_cause(create_batch, monkeypatch):
    def raise_import_error(source, **settings):
        raise ModuleNotFoundError("AutoProcessor") from RuntimeError("no torchvision::nms")

    monkeypatch.setattr(pretrained, "find_spec", bool)
    monkeypatch.setattr(clip_model, "ClipModel", raise_import_error)
    monkeypatch.setattr(pretrained, "_find_directory", lambda name, revision: name)
    with pytest.raises(UnavailableError, match=r"torchvision::nms.*\.\[clip\]"):
        CLIPSCORE.compute(create_batch("dog"))


def save_clip(directory, alphabet=ascii_lowercase):
    """Save a small random CLIP whose tokens are the letters of `alphabet`, in that order."""
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    letters = [letter + end for letter in alphabet for end in ("", "</w>")]
    tokens = [*letters, "<|startoftext|>", "<|endoftext|>"]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = transformers.CLIPTokenizer(vocab=vocabulary, merges=[])
    processor = transformers.CLIPProcessor(transformers.CLIPImageProcessor(), tokenizer)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    text_config = {**sizes, "vocab_size": 54, "bos_token_id": 52, "eos_token_id": 53}
    torch.manual_seed(0)
    config = transformers.CLIPConfig(text_config=text_config, vision_config=sizes)
    model = transformers.CLIPModel(config).eval()
    model.visual_projection.weight.data *= -1  # This seed alone gives only negative cosines.
    model.save_pretrained(directory)
    processor.save_pretrained(directory)
    return model, processor


@pytest.mark.parametrize("pattern", ["tokenizer*", "tokenizer.json"])
def test_load_clip_without_tokenizer_files_raises(tmp_path, pattern):
    save_clip(tmp_path)
    for path in tmp_path.glob(pattern):
        path.unlink()
    with pytest.raises(UnavailableError, match="tokenizer files are missing"):
        clip_model.load_clip(str(tmp_path))


def test_cache_key_depends_on_tokenizer(tmp_path):
    alphabets = {"first": ascii_lowercase, "copy": ascii_lowercase, "other": ascii_lowercase[::-1]}
    versions = {}
    for name, alphabet in alphabets.items():
        save_clip(tmp_path / name, alphabet)
        versions[name] = clip_model.load_clip(str(tmp_path / name)).version
    assert versions["first"] == versions["copy"] != versions["other"]


def test_clipscore_equals_forward_pass(create_batch, tmp_path):
    model, processor = save_clip(tmp_path / "model")
    from PIL import Image

    image = Image.radial_gradient("L")
    image.save(tmp_path / "1.png")

    captions = [f"a {letter * 3} dog" for letter in ascii_lowercase] + ["one", "a longer one"]
    prompts = [PROMPT + caption for caption in captions]
    output = model(**processor(text=prompts, images=image, padding=True, return_tensors="pt"))
    cosines = (output.text_embeds @ output.image_embeds[0]).detach().numpy()
    scores = CLIPSCORE.compute(create_batch(*captions, "", clip_model=tmp_path / "model"))
    assert cosines.max() > 0
    assert scores.values == pytest.approx([*2.5 * cosines.clip(min=0), 0], abs=1e-5)

    (tmp_path / "1.png").write_text("not an image")
    with pytest.raises(InputError, match=r"1\.png cannot be read"):
        CLIPSCORE.compute(create_batch("dog", clip_model=tmp_path / "model"))
    with pytest.raises(UnavailableError, match="cannot be loaded"):
        CLIPSCORE.compute(create_batch("dog", clip_model=tmp_path / "cache"))
