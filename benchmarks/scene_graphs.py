"""Accuracy and speed of the scene-graph metrics. Prints two Markdown tables."""

import json
import os
import re
import tempfile
import time
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import kendalltau, pearsonr, spearmanr

from capaudit.filesystem import get_cache_directory
from capaudit.metrics.base import Batch
from capaudit.metrics.scene_graph.capture import CAPTURE
from capaudit.metrics.scene_graph.graph import SceneGraph, match_graphs
from capaudit.metrics.scene_graph.parser import load_dictionary, parse_captions
from capaudit.metrics.scene_graph.spice import SPICE, split_compounds
from capaudit.studies.coco_sentences import load_coco_sentences
from capaudit.studies.download import Pin, fetch_pinned

GITHUB = "https://raw.githubusercontent.com"
FACTUAL_FILES = f"{GITHUB}/zhuang-li/FactualSceneGraph/79effff4f53b9625f2068c585cbc1fe08bc15c50"
FACTUAL = Pin(
    "factual/random_dev.csv",
    f"{FACTUAL_FILES}/data/factual_sg/random/dev.csv",
    "bce25bba00c26fe7665e199e6320d4f2c95320abfbee39c1eef35b62e606eab9",
)
EXPERT = Pin(
    "flickr8k/flickr8k.json",
    f"{FACTUAL_FILES}/tests/test_data/flickr8k.json",
    "cfe2b986d55b5b1b3cb6a3eccf483e14aad4869b1fb94a5ac13cd9734029e957",
)
JAVA_SCORES = Pin(
    "spice-reference/flickr8k_SPICE_test_out.json",
    f"{GITHUB}/yychai74/modified-SPICE-score/c556a3b8c9ed643a5d3fdc9256b3ec812dba691a"
    "/results/flickr8k_SPICE_test_out.json",
    "67388cb74f87bb8e2bb089c976766f8684085d50fc843e12adb813ede4d83f6d",
)


def read_graph(text: str) -> SceneGraph:
    """Parse FACTUAL's "( a , is , b ) , ( a , on , c )" into a graph."""
    facts = []
    for segment in re.findall(r"\((.*?)\)", text):
        subject, *rest = (part.strip() for part in segment.split(","))
        facts.append((subject,))
        if len(rest) == 1 or rest[:1] == ["is"]:
            facts.append((subject, rest[-1]))
        elif rest:
            facts += [(rest[-1],), (subject, " ".join(rest[:-1]), rest[-1])]
    return SceneGraph.from_facts(facts)


def lemmatize_graph(graph: SceneGraph) -> SceneGraph:
    """Lemmatize every word of `graph` as a noun, as FACTUAL's scorer does."""
    lemmatize_word = load_dictionary().lemmatize_word
    return SceneGraph.from_facts(
        tuple(" ".join(lemmatize_word(word, "noun") for word in term.split()) for term in fact)
        for fact in graph.facts
    )


def compute_tuple_f1(parsed: list[SceneGraph], annotated: list[SceneGraph]) -> float:
    """Compute the mean F1 of `parsed` against `annotated`, matching exactly, then by synonym."""
    graphs = [lemmatize_graph(graph).facts for graph in (*parsed, *annotated)]
    rows = np.arange(len(parsed))
    return float(match_graphs(graphs, np.column_stack([rows, rows + len(parsed)])).f1.mean())


def evaluate_parser(path: Path) -> dict[str, float]:
    table = pd.read_csv(path, keep_default_na=False)
    graphs = parse_captions(table["caption"])
    parsed = [graphs[caption] for caption in table["caption"]]
    annotated = [read_graph(text) for text in table["scene_graph"]]
    is_equal = [
        lemmatize_graph(actual) == lemmatize_graph(expected)
        for actual, expected in zip(parsed, annotated, strict=True)
    ]
    split = [split_compounds(graph) for graph in parsed]
    return {
        "FACTUAL dev, tuple F1": compute_tuple_f1(parsed, annotated),
        "FACTUAL dev, tuple F1 with our compounds split, as SPICE scores them": compute_tuple_f1(
            split, annotated
        ),
        "FACTUAL dev, whole graph right": float(np.mean(is_equal)),
    }


def read_expert_ratings(path: Path) -> tuple[Batch, list[float]]:
    """Read Flickr8k-Expert with one row for each rating, in the order of the Java scores."""
    images = json.loads(path.read_text(encoding="utf-8"))
    rows = [
        (rated["caption"], tuple(entry["ground_truth"]), image, rated["rating"])
        for image, entry in images.items()
        for rated in entry["human_judgement"]
        if not np.isnan(rated["rating"])
    ]
    captions, references, ids, ratings = zip(*rows, strict=True)
    return Batch(captions, references, ids), list(ratings)


def evaluate_metrics(batch: Batch, ratings: list[float], java_path: Path) -> dict[str, float]:
    java = [row["scores"]["All"]["f"] for row in json.loads(java_path.read_text(encoding="utf-8"))]
    spice = SPICE.compute(batch).values
    scores = {SPICE.label: spice, CAPTURE.label: CAPTURE.compute(batch).values, "Java SPICE": java}
    return {
        **{
            f"Flickr8k-Expert, tau-c of {label}": kendalltau(values, ratings, variant="c").statistic
            for label, values in scores.items()
        },
        f"{SPICE.label} against Java SPICE, Pearson": pearsonr(spice, java).statistic,
        f"{SPICE.label} against Java SPICE, Spearman": spearmanr(spice, java).statistic,
    }


def build_long_captions(count: int) -> Batch:
    """Build `count` pairs of texts of about 400 words, each from 40 unique COCO sentences."""
    sentences = (text.strip(" .\n") + "." for text in chain(*load_coco_sentences().values()))
    texts = [" ".join(islice(sentences, 40)) for _ in range(2 * count)]
    return Batch(texts[::2], [(text,) for text in texts[1::2]], [str(i) for i in range(count)])


def print_speed(name: str, batch: Batch) -> None:
    """Print the CPU times on `batch`. CAPTURE runs second, so it reuses SPICE's parses."""
    for metric in (SPICE, CAPTURE):
        seconds = []
        for _ in ("cold", "warm"):
            start = time.process_time()
            metric.compute(batch)
            seconds.append(time.process_time() - start)
        print(f"| {name} | {metric.name} | {seconds[0]:.1f} | {seconds[1]:.2f} |", flush=True)


def main() -> None:
    directory = get_cache_directory("scene-graph-benchmark")
    fetch_pinned([FACTUAL, EXPERT, JAVA_SCORES], directory)
    expert, ratings = read_expert_ratings(directory / EXPERT.name)
    # Loading the models and compiling are not timed.
    CAPTURE.compute(Batch(["a red kite"], [("a blue kite",)], ["0"]))
    load_dictionary()
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["CAPAUDIT_CACHE"] = cache_directory
        print("| Captions | Metric | First run (CPU s) | Cached (CPU s) |\n|---|---|--:|--:|")
        print_speed(f"Flickr8k-Expert, {len(ratings):,} rows", expert)
        print_speed("50 pairs of 400 words", build_long_captions(50))
        accuracy = evaluate_parser(directory / FACTUAL.name)
        accuracy |= evaluate_metrics(expert, ratings, directory / JAVA_SCORES.name)
    print("\n| Measure | ×100 |\n|---|--:|")
    for measure, value in accuracy.items():
        print(f"| {measure} | {100 * value:.1f} |")


if __name__ == "__main__":
    main()
