import subprocess
import sys
from importlib import metadata
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capaudit.errors import UnavailableError
from capaudit.metrics.base import Batch
from capaudit.metrics.classic.meteor.wordnet import get_synsets
from capaudit.metrics.scene_graph import capture, parser, spice
from capaudit.metrics.scene_graph.graph import SceneGraph, match_graphs
from capaudit.metrics.scene_graph.parser import split_sentences
from capaudit.studies.coco_sentences import load_coco_sentences

needs_parser = pytest.mark.skipif(
    not (find_spec("spacy") and find_spec(parser.MODEL)), reason="needs spaCy's English model"
)


@pytest.fixture(scope="module", autouse=True)
def isolated_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAPAUDIT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


def build_batch(*rows):
    return Batch([row[0] for row in rows], [tuple(row[1:]) for row in rows], ["0"] * len(rows))


def parse_graph(text):
    return SceneGraph.from_facts(tuple(fact.split(",")) for fact in text.split("; ") if fact)


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        ("A fox. A hen!", ["A fox.", "A hen!"]),
        ("a red\r\nkite\u2028flies", ["a red kite flies"]),
        ("## Scene\nA **red** `kite`.\n\n- one\n- two", ["Scene", "A red kite.", "one", "two"]),
        ("1. A [fox](fox.html)\n2. A hen", ["A fox", "A hen"]),
        ("| a | b |\n|---|---|\n| fox | hen |", ["a", "b", "fox", "hen"]),
        ("Mr. Fox is 1.5 m tall, e.g. here.", ["Mr. Fox is 1.5 m tall, e.g. here."]),
        ("    a <red> kite", ["a <red> kite"]),
        ("<think>A hen?</think>A fox &amp; a kite.<|im_end|>", ["A fox & a kite."]),
        (" ... ", []),
    ],
)
def test_split_sentences_removes_markup(text, sentences):
    assert split_sentences(text) == sentences


WORDS = ["sofa", "couch", "lounge", "car", "auto", "cable car", "red", "on", "zzz"]
VOCABULARY = "a no goat goats red 's is of on top it and , - not rides there 2"
FACTS = st.lists(st.lists(st.sampled_from(WORDS), min_size=1, max_size=3).map(tuple), max_size=8)


def embed_randomly(texts):
    vectors = np.array([np.random.default_rng(list(t.encode())).normal(size=19) for t in texts])
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def find_unmatched_naively(candidate, reference):
    def is_synonymous(first, second):
        return len(first) == len(second) and all(
            a == b or get_synsets(a.replace(" ", "_")) & get_synsets(b.replace(" ", "_"))
            for a, b in zip(first, second, strict=True)
        )

    candidate, reference = list(candidate), list(reference)
    for same in (tuple.__eq__, is_synonymous):
        for fact in list(candidate):
            if match := next((other for other in reference if same(fact, other)), None):
                candidate.remove(fact)
                reference.remove(match)
    return candidate, reference


@given(FACTS, FACTS, FACTS)
def test_match_graphs_equals_naive_matcher(candidate, reference, other_graph):
    left, right = find_unmatched_naively(candidate, reference)
    matched = len(candidate) - len(left)
    graphs, pairs = [other_graph, candidate, reference], np.array([[1, 2]])
    hard, soft = match_graphs(graphs, pairs), match_graphs(graphs, pairs, embed_randomly)
    assert hard.candidate_credit == hard.reference_credit == matched
    assert hard.f1 == pytest.approx(2 * matched / max(len(candidate) + len(reference), 1))
    cosines = np.zeros((1, 1))
    if left and right:
        cosines = embed_randomly(map(" ".join, left)) @ embed_randomly(map(" ".join, right)).T
    for credit, axis in ((soft.candidate_credit, 1), (soft.reference_credit, 0)):
        assert credit == pytest.approx(matched + cosines.max(axis).clip(0).sum(), abs=1e-5)


def stub_parser(monkeypatch, module):
    """Make `module` read each text as a list of facts, so that it needs no parser."""
    monkeypatch.setattr(module, "parse_captions", lambda texts: {t: parse_graph(t) for t in texts})
    monkeypatch.setattr(module, "get_parser_signature", lambda: "given")


def test_spice_equals_manual_calculation(monkeypatch):
    stub_parser(monkeypatch, spice)
    scores = spice.SPICE.compute(
        build_batch(
            ("cat; cat,red; couch; cat,on,couch", "cat; sofa; cat,on,sofa", "cat; cat,black; rug"),
            ("tennis ball", "ball"),
            ("", "ball"),
        )
    )
    # Three of the caption's four facts are among the references' five.
    assert scores.values == pytest.approx([2 * 3 / (4 + 5), 2 / 3, 0])
    expected = {"precision": 3 / 4, "recall": 3 / 5, "object": 4 / 5, "relation": 1, "colour": 0}
    assert {part: scores.parts[part][0] for part in expected} == pytest.approx(expected)
    assert np.isnan(scores.parts["count"]).all()
    assert "1" in scores.notes[0]


def test_split_compounds_adds_modifiers_and_materials():
    graph = parse_graph("tennis ball; front wall; front wall,stone; tennis ball,on,front wall")
    split = "ball; tennis; wall; stone; wall,front; wall,stone; ball,on,wall"
    assert spice.split_compounds(graph) == parse_graph(split)


def test_capture_equals_manual_calculation(monkeypatch):
    class Encoder:
        signature = "every cosine is a quarter"

        def embed(self, texts):
            return np.column_stack([np.full(len(texts), 0.5), np.eye(len(texts)) * 0.75**0.5])

    stub_parser(monkeypatch, capture)
    monkeypatch.setattr(capture, "load_encoder", Encoder)
    caption = "cat; couch; atmosphere; cat,red; cat,on,couch"
    other = "dog; sofa; sofa,red; dog,on,sofa"
    scores = capture.CAPTURE.compute(build_batch((caption, other), (caption, other, caption)))
    objects, attributes, relations = 1.25 / 2, 1, 0.25
    expected = (5 * objects + 5 * attributes + 2 * relations) / 12
    assert scores.values == pytest.approx([expected, (expected + 1) / 2])


@needs_parser
@pytest.mark.usefixtures("encoder")
def test_capture_incorrect_count_outscores_vague_count():
    """The paper explains a probe by this."""
    rows = [(f"There are {n} goats.", "Two goats.") for n in ("two", "five", "multiple")]
    right, incorrect, vague = capture.CAPTURE.compute(build_batch(*rows)).parts["attribute"]
    assert right > incorrect > vague == 0


@needs_parser
@pytest.mark.parametrize(
    ("caption", "facts"),
    [
        ("A white goat and a black hen.", "goat,white; hen,black"),
        ("Three goats are lying on top of a wall", "goat,3; goat,lay on top of,wall"),
        ("A goat bites a farmer.", "goat,bite,farmer"),
        ("A goat is chased by a farmer.", "farmer,chase,goat"),
        ("A herd of goats near the farmer's van", "farmer,have,van; goat,group of; goat,near,van"),
        ("A boy in a green coat holds a fork and a rake.",
         "boy,hold,fork; boy,hold,rake; boy,wear,coat; coat,green"),
        ("The barn is light blue and the goat is sleeping.", "barn,light blue; goat,sleeping"),
        ("A stone barn beside a fire truck", "barn,beside,fire truck; barn,stone"),
        ("On the shelf sits a lantern.", "lantern,sit on,shelf"),
        ("A shelf with a lantern on it", "lantern,on,shelf; shelf,with,lantern"),
        ("A farmer is not riding a mule.", "farmer,not ride,mule"),
        ("There is no goat in the barn.", ""),
    ],
)  # fmt: skip
def test_scene_graph_extracts_expected_facts(caption, facts):
    graph = parser.scene_graph(caption)
    assert SceneGraph.from_facts(graph.attributes + graph.relations) == parse_graph(facts)


@needs_parser
def test_scene_graph_ignores_markdown_and_case():
    plain = parser.scene_graph("A red barn stands on a hill. Two goats eat hay.")
    assert len(plain.facts) == 8
    assert parser.scene_graph("- A **RED** barn stands on a *hill*\n- two goats eat hay") == plain


@needs_parser
@given(
    st.text(max_size=30)
    | st.lists(
        st.sampled_from(VOCABULARY.split()),
        max_size=14,
    ).map(" ".join)
)
def test_scene_graph_any_text_is_well_formed(text):
    graph = parser.scene_graph(text)
    ends = {fact[0] for fact in graph.facts} | {fact[2] for fact in graph.relations}
    assert ends == set(graph.objects)
    assert spice.SPICE.compute(build_batch((text, text))).values == [bool(graph.facts)]


@needs_parser
def test_scene_graph_long_sentence_is_not_truncated():
    assert {"dog", "kite"} <= set(parser.scene_graph("a dog " * 1000 + "and a kite").objects)


@needs_parser
def test_parse_sentences_is_independent_of_batch():
    sentences = [texts[0].lower() for texts in list(load_coco_sentences().values())[:150]]
    alone = [next(parser.parse_sentences([sentence])) for sentence in sentences]
    assert list(parser.parse_sentences(sentences)) == alone


@needs_parser
def test_dependency_parser_equals_spacy_pipeline():
    sentences = [texts[0].lower() for texts in list(load_coco_sentences().values())[:150]]
    sentences += [".", "don't  stop\tat 3.5 km/h, ok?"]
    expected = list(parser._load_pipeline().pipe(sentences, disable=["lemmatizer"]))

    actual = parser._load_parser().parse_batch(sentences)

    columns = ["TAG", "DEP", "HEAD"]
    for document, reference in zip(actual, expected, strict=True):
        np.testing.assert_allclose(document.tensor, reference.tensor, atol=1e-4)
        np.testing.assert_array_equal(document.to_array(columns), reference.to_array(columns))


@needs_parser
def test_scene_graph_cache_hit_does_not_import_spacy():
    caption = "A tall crane lifts a crate."
    code = (
        "import sys; from capaudit.metrics.scene_graph.parser import scene_graph;"
        f"print(scene_graph({caption!r}), 'spacy' in sys.modules)"
    )
    fresh = parser.scene_graph(caption)
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == f"{fresh} False\n"


def test_spice_missing_model_names_install_command(monkeypatch):
    def raise_not_found(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "version", raise_not_found)
    with pytest.raises(UnavailableError, match="python -m spacy download en_core_web_sm"):
        spice.SPICE.compute(build_batch(("a goat", "a goat")))


@pytest.fixture
def original(monkeypatch, tmp_path):
    """pycocoevalcap's SPICE with no CoreNLP, and a download that fails the test."""
    monkeypatch.setattr(spice.corenlp, "SPICEDIR", str(tmp_path))
    monkeypatch.setattr(spice.corenlp, "urlretrieve", lambda *_, **__: pytest.fail("a download"))
    (tmp_path / "lib").mkdir()
    return tmp_path / "lib"


def test_java_spice_missing_corenlp_raises_without_download(original):
    with pytest.raises(UnavailableError, match="CoreNLP"):
        spice.SPICE_JAVA.compute(build_batch(("a goat", "a goat")))


def test_java_spice_receives_tokens_and_keeps_order(original, monkeypatch):
    def compute_score(_, references, candidates):
        assert candidates == {0: ["a goat"], 1: ["a hen"]}
        assert references == {0: ["goats"], 1: ["hens", "a bird"]}
        kinds = ("All", "Object", "Attribute", "Relation")
        return 0.5, [{kind: {"f": f, "pr": 1.0, "re": f} for kind in kinds} for f in (0.25, 0.75)]

    for end in ("", "-models"):
        (original / f"{spice.corenlp.JAR}{end}.jar").touch()
    monkeypatch.setattr(spice.shutil, "which", lambda name: name)
    monkeypatch.setattr("pycocoevalcap.spice.spice.Spice.compute_score", compute_score)
    batch = build_batch(("A goat.", "Goats!"), ("A hen", "Hens", "A bird."))
    assert list(spice.SPICE_JAVA.compute(batch).values) == [0.25, 0.75]
