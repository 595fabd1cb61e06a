"""Other scripts and languages, and the markup in language models' captions."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capaudit.coco import PTBTokenizer
from capaudit.errors import InputError
from capaudit.metrics.classic.encoding import (
    count_ngrams,
    count_tokenized,
    encode_raw,
    encode_tokenized,
)
from capaudit.metrics.language import find_non_english_texts, tokenize_texts
from capaudit.metrics.markup import blank_markup, find_markup, find_texts_with_markup, strip_markup
from capaudit.metrics.scoring import score_captions
from capaudit.studies.coco_sentences import load_coco_sentences

WORDS = "a dog The Mr. A. no. 5 1/2 ٣ . ... , ' n't can not <b> < http://x.com/a 狗 ಕಾ 🐕 ("
PIECES = [*WORDS.split(), *"   \xa0\t\n\r\u2028\u2003"]
MARKUP = "<think> </think> <|eot|> </s> ** * _ ` # - 1. > | dog [a](b) --- ```"
MARKS = [*MARKUP.split(), " ", "\n"]


def generate_texts(pieces):
    return st.lists(st.sampled_from(pieces), max_size=12).map("".join)


def score_pairs(pairs, metrics, models=None, **settings):
    captions, references = zip(*pairs, strict=True)
    images = [*map(str, range(len(pairs)))]
    return score_captions(
        pd.DataFrame({"image": images, "caption": captions, "model": models}),
        pd.DataFrame({"image": images, "reference": references}),
        metrics,
        **settings,
    )


@pytest.mark.parametrize(
    ("word", "other"),
    [("ಕಾಲು", "ಕೋಲು"), ("මල", "මාල"), ("ଫୁଲ", "ଫିଲ"), ("കോഴി", "കുഴി"), ("काम", "कीम"), ("བོད", "བུད")],
)
def test_tokenize_texts_vowel_signs_distinguish_words(word, other):
    table = score_pairs([(word, other), (f"{word} {other}.", word)], ["bleu1", "length"]).table
    assert table["bleu1"].tolist() == pytest.approx([0, 1 / 2], abs=1e-8)
    assert PTBTokenizer().tokenize({1: [{"caption": f"{word}, {other}"}]})[1] == [f"{word} {other}"]


def test_tokenize_texts_drops_variation_selectors():
    assert tokenize_texts(["a dog\ufe0f, 1\ufe0f\u20e3"], by_character=False) == ["a dog 1"]


@pytest.mark.parametrize(
    "pairs",
    [
        [("염소가 돌담 위에 있다", "염소는 돌담 위에 있다")],
        [("山羊 站 在 石墙", "绵羊 站 在 石墙"), ("山羊", "山羊")],
    ],
)
def test_score_segmented_text_compares_words(pairs):
    result = score_pairs(pairs, None)
    assert result.table.loc[0, ["length", "rouge-l"]].tolist() == pytest.approx([4, 3 / 4])
    assert "cjk-char" not in result.signature and "English only" in result.left_out["meteor"]


def test_score_unsegmented_captions_compare_characters():
    result = score_pairs([("山羊站在石墙上", "山羊 站 在 石墙 上")], ["rouge-l"])
    assert result.corpus["rouge-l"] == 1 and "cjk-char" in result.signature


@given(st.lists(generate_texts(PIECES), min_size=1, max_size=5))
def test_encode_raw_equals_tokenizing_then_encoding(texts):
    def decode_texts(encoded):
        return [encoded.words[word] for word in encoded.ids], encoded.starts.tolist()

    expected = encode_tokenized(tokenize_texts(texts, by_character=False))
    assert decode_texts(encode_raw(False, pa.array(texts, pa.large_string()))) == decode_texts(
        expected
    )
    assert all(
        map(
            np.array_equal,
            count_tokenized(texts),
            count_ngrams(encode_tokenized(texts)),
            strict=True,
        )
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<think>Is it a *cat*?\nNo.</think>\nA dog.<|im_end|>", "A dog."),
        ("The template opened it.</think> A dog.", "A dog."),
        ("A dog. <think>cut short", "A dog."),
        ("<s>A dog.</s><pad><pad>", "A dog."),
        ("[CLS] a dog [SEP] <end_of_turn><｜end▁of▁sentence｜>", "a dog"),
        (
            "### Scene\n- A **big**, _red_ `dog`.\n2. A [cat](https://x.org)",
            "Scene A big, red dog. A cat",
        ),
    ],
)
def test_strip_markup_and_blank_markup_keep_only_text(text, expected):
    assert " ".join(strip_markup(text).split()) == expected
    assert all(new in (old, " ") for old, new in zip(text, blank_markup(text), strict=True))
    assert "".join(blank_markup(text).split()) == expected.replace(" ", "")


@pytest.mark.parametrize(
    "text",
    ["A 4 * 4 * 2 box.", "Jersey #7, size_x_l.", "x < 3 and y > 2", "2.5 m - tall", "a <red> kite"],
)
def test_strip_markup_plain_text_is_unchanged(text):
    assert strip_markup(text) == text and not find_texts_with_markup(pa.array([text]))


@given(generate_texts(MARKS))
def test_find_markup_agrees_with_vectorized_search(text):
    assert len(blank_markup(text)) == len(text)
    assert bool(find_markup(text)) == bool(find_texts_with_markup(pa.array([text])))


def test_score_markup_is_counted_by_model_unless_stripped():
    texts = ["a red car<|im_end|>", "a red car", "<think>hm</think> a **red** car", "a red car"]
    pairs, models = [(text, "a red car") for text in texts], ["oak", "oak", "elm", "elm"]
    unstripped = score_pairs(pairs, ["rouge-l"], models)
    assert (unstripped.table["rouge-l"] < 1).tolist() == [True, False, True, False]
    assert [note.split(". ")[0].rstrip(".") for note in unstripped.notes] == [
        "1 of 4 captions have control tokens (<|im_end|>): 1 of 2 by oak",
        "1 of 4 captions have <think> blocks: 1 of 2 by elm",
        "1 of 4 captions have Markdown: 1 of 2 by elm",
    ]
    stripped = score_pairs(pairs, ["rouge-l"], models, options={"markup": "strip"})
    assert stripped.corpus["rouge-l"] == 1
    assert "markup:stripped" in stripped.signature and "markup" not in unstripped.signature
    with pytest.raises(InputError, match="keep or strip"):
        score_pairs(pairs, ["rouge-l"], options={"markup": "yes"})


FOREIGN_CAPTIONS = {
    "German": [
        "Ein Hund läuft auf dem Strand mit einem Ball",
        "Zwei Katzen schlafen auf dem Sofa",
        "Ein Radfahrer auf der Straße",
    ],
    "German, upper case": ["EIN HUND RENNT AUF DEM STRAND"],
    "French": ["Un chien court sur la plage.", "Un chat sur une table", "Deux hommes à vélo"],
    "Spanish": ["Un perro corre por la playa"],
    "Spanish, terse": ["un perro negro", "dos gatos durmiendo", "una mujer sonriente"],
    "Italian": ["Un cane corre sulla spiaggia", "Due gatti dormono sul divano"],
    "Portuguese": ["A menina corre na praia", "Um homem anda de bicicleta"],
    "Dutch": ["Een man met een hond op het strand", "Twee katten slapen op de bank"],
    "Swedish": ["En hund springer på stranden", "Två katter sover på en soffa"],
    "Polish": ["Pies biegnie po plaży z piłką", "Dwa koty śpią na kanapie"],
    "Czech": ["Pes běží po pláži s míčem", "Dvě kočky spí na pohovce"],
    "Turkish": ["Bir köpek sahilde koşuyor", "İki kedi kanepede uyuyor"],
    "Finnish": ["Koira juoksee rannalla", "Kaksi kissaa nukkuu sohvalla"],
    "Indonesian": ["Seekor anjing berlari di pantai", "Dua kucing tidur di sofa"],
    "Vietnamese": ["Một con chó đang chạy trên bãi biển"],
    "Estonian, no listed words": ["Koer jookseb rannas palliga", "Kaks kassi magavad diivanil"],
}
ENGLISH_CAPTIONS = [
    "dog",
    "red car, blue sky",
    "Rio de Janeiro",
    "Los Angeles, Las Vegas, El Paso",
    "Arc de Triomphe de l'Étoile",
    "plaza de toros de la Maestranza",
    "chili con carne",
    "coq au vin, pain au chocolat",
    "crème brûlée, café au lait, jalapeño",
    "nigiri maki edamame gyoza",
    "Canis lupus familiaris",
    "dgo runs on teh baech",
    "MAN ON A HORSE",
    "iPhone 15 Pro, USB-C, 256 GB",
    'A sign says "Bitte nicht auf dem Rasen mit dem Hund".',
    "A poster for Der Himmel über Berlin on a wall",
]


@pytest.mark.parametrize("language", FOREIGN_CAPTIONS)
def test_english_only_metric_latin_script_language_is_refused(language):
    pairs = [(caption, "a dog runs") for caption in FOREIGN_CAPTIONS[language]]
    with pytest.raises(InputError, match=r"row \d.*not English"):
        score_pairs(pairs, ["meteor"])


def test_default_metrics_german_references_skip_only_meteor():
    result = score_pairs([("a dog", reference) for reference in FOREIGN_CAPTIONS["German"]], None)
    assert "English" in result.left_out["meteor"]
    assert "rouge-l" in result.table


@pytest.mark.parametrize("english_texts", [ENGLISH_CAPTIONS, ["the dog"] * 3])
def test_find_non_english_texts_one_foreign_sentence_is_found(english_texts):
    texts = [*english_texts, "Un perro corre por la playa"]
    assert find_non_english_texts(pa.array(texts)) == {len(texts) - 1: texts[-1]}


@pytest.mark.parametrize("texts", [ENGLISH_CAPTIONS, *([text] for text in ENGLISH_CAPTIONS)])
def test_find_non_english_texts_terse_english_is_accepted(texts):
    assert find_non_english_texts(pa.array(texts)) == {}


def test_find_non_english_texts_coco_is_accepted():
    texts = [text for sentences in load_coco_sentences().values() for text in sentences]
    assert find_non_english_texts(pa.array(texts)) == {}


def test_find_non_english_texts_placeholder_words_are_accepted():
    texts = ["bab dek fiz gop", "kuv lom nib", "pax qel ruz siv tob"]
    assert find_non_english_texts(pa.array(texts)) == {}
