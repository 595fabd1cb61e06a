"""Benchmarks of BLEU, ROUGE-L, METEOR and CIDEr-D.

coco:     all four from raw text, as processes, beside pycocoevalcap. Needs Java; about 11 minutes.
packages: each metric alone, beside the fastest packages found for it.
scaling:  time and memory by input size; about 3 minutes.
scorer:   one step of self-critical training.

For `packages`, run `pip install bleuscore rouge-rust rouge-score-rs formeval` here, or elsewhere
and set BASELINE_PYTHON to that interpreter. Missing packages are skipped. They have their own
tokenizers and definitions, so they do not give the COCO scores, and bleuscore gives no per-caption
scores. The only other implementation of METEOR 1.5 that was found is its jar.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import pandas as pd
from pycocoevalcap.cider.cider import Cider
from timing import Run, measure_command, measure_median, run_jobs, scale_count

from capaudit import Scorer
from capaudit.coco import CiderD
from capaudit.metrics.ptb import tokenize
from capaudit.studies.coco_sentences import load_coco_sentences

# pycocoevalcap's tokens of a caption that ends in "A." depend on the next caption.
TOLERANCE = 1e-5
BASELINE_PYTHON = os.environ.get("BASELINE_PYTHON", sys.executable)
# Each metric's baselines and their modules. None is pycocoevalcap, which needs Java.
BASELINES = {
    "bleu4": {"bleuscore": "bleuscore"},
    "rouge-l": {"rouge-rust": "fast_rouge", "rouge-score-rs": "rouge_score_rs"},
    "cider": {"formeval": "formeval", "pycocoevalcap-cider": None},
    "meteor": {"pycocoevalcap-meteor": None},
}
IMAGES_PER_STEP, SAMPLES_PER_IMAGE, STEP_COUNT = 50, 5, 21
COCO_METRICS = "bleu1,bleu2,bleu3,bleu4,rouge-l,meteor,cider"

Files = tuple[Path, Path]
Row = tuple[str, ...]


def build_score_command(files: Files, metrics: str = COCO_METRICS) -> list[object]:
    return [sys.executable, "-m", "capaudit", "score", *files, "--metrics", metrics, "--json"]


def build_baseline_command(
    baseline: str, files: Files, python: str = sys.executable
) -> list[object]:
    return [python, Path(__file__).with_name("baselines.py"), "score", baseline, *files]


def write_short_captions(directory: Path, count: int) -> Files:
    """Write `count` COCO captions, each with four other captions of its image as references.

    Beyond COCO's 40,504 images, each sentence is spliced from two of one image and a random word,
    so that new n-grams keep appearing as they do in real text.
    """
    generator = random.Random(0)
    images = list(load_coco_sentences().values())
    words = [word for texts in images for word in texts[0].split()]

    def splice_sentences(texts: tuple[str, ...]) -> str:
        first, second = (text.split() for text in generator.sample(texts, 2))
        cut = generator.randint(2, 7)
        return " ".join([*first[:cut], generator.choice(words), *second[cut + 1 :]])

    entries = [
        images[index][:5]
        if index < len(images)
        else [splice_sentences(images[index % len(images)]) for _ in range(5)]
        for index in range(count)
    ]
    return _write_files(directory / f"short-{count}", entries)


def write_long_captions(directory: Path, count: int) -> Files:
    """Write `count` distinct captions of 100 to 400 words, each with one reference.

    Both texts join different people's sentences about the same images, which share a word. So they
    overlap as two descriptions of one scene do, and repeat many words.
    """
    generator = random.Random(0)
    images_by_word = defaultdict(list)
    for texts in load_coco_sentences().values():
        for word in dict.fromkeys(texts[0].lower().split()):
            images_by_word[word].append(texts)
    topics = [images for images in images_by_word.values() if 100 <= len(images) <= 2000]

    def join_sentences(sentences: list[str]) -> str:
        words = [word for text in sentences for word in f"{text.strip().rstrip('.')}.".split()]
        return " ".join(words[: generator.randint(100, 400)])

    entries = []
    for _ in range(count):
        pairs = [
            generator.sample(texts, 2) for texts in generator.sample(generator.choice(topics), 60)
        ]
        entries.append([join_sentences([pair[side] for pair in pairs]) for side in range(2)])
    return _write_files(directory / f"long-{count}", entries)


def _write_files(stem: Path, entries: list) -> Files:
    """Write `entries`, each a caption followed by its references, with one line for each text."""
    rows = [
        (image, position, " ".join(text.split()))
        for image, texts in enumerate(entries)
        for position, text in enumerate(texts)
    ]
    table = pd.DataFrame(rows, columns=["image", "position", "text"])
    files = Path(f"{stem}-captions.csv"), Path(f"{stem}-references.csv")
    for path, column, part in zip(
        files, ("caption", "reference"), (table.position == 0, table.position > 0), strict=True
    ):
        table.loc[part, ["image", "text"]].to_csv(path, header=["image", column], index=False)
    return files


def format_comparison(name: str, run: Run, baseline_run: Run) -> Row:
    """Format both runs' costs, and exit if their corpus scores differ by more than `TOLERANCE`."""
    actual = json.loads(run.output)["corpus"]
    expected = json.loads(baseline_run.output)["corpus"]
    difference = max(abs(actual[metric] - value) for metric, value in expected.items())
    if difference > TOLERANCE:
        raise SystemExit(f"{name}: the scores differ: {actual} against {expected}")
    costs = [f"{side.seconds:.2f} s, {side.megabytes:,.0f} MB" for side in (baseline_run, run)]
    speedup = baseline_run.seconds / run.seconds
    return name, *costs, f"{speedup:.1f}×", f"{difference:.0e}" if difference else "0"


def write_workloads(directory: Path, scale: float) -> dict[str, Files]:
    short_count = scale_count(40_504, scale)
    long_count = scale_count(10_000, scale)
    return {
        f"{short_count:,} COCO captions": write_short_captions(directory, short_count),
        f"{long_count:,} captions of 100–400 words": write_long_captions(directory, long_count),
    }


def compare_with_pycocoevalcap(directory: Path, scale: float) -> Iterator[Row]:
    yield "Workload", "pycocoevalcap", "capaudit", "Speed-up", "Largest score difference"
    caches = {name: str(directory / name) for name in ("CAPAUDIT_CACHE", "NUMBA_CACHE_DIR")}
    files = write_short_captions(directory, 10)
    command = build_score_command(files)
    baseline_run = measure_median(build_baseline_command("pycocoevalcap", files))
    yield format_comparison(
        "10 captions, empty caches", measure_command(command, caches), baseline_run
    )
    yield format_comparison("10 captions", measure_median(command, 5, caches), baseline_run)
    for name, files in write_workloads(directory, scale).items():
        baseline_run = measure_command(build_baseline_command("pycocoevalcap", files))
        yield format_comparison(
            name, measure_median(build_score_command(files), env=caches), baseline_run
        )


def is_installed(module: str | None) -> bool:
    if module is None:
        return bool(shutil.which("java"))
    command = [BASELINE_PYTHON, "-c", f"import {module}"]
    return subprocess.run(command, capture_output=True).returncode == 0


def format_run(run: Run, metric: str) -> Row:
    score = json.loads(run.output)["corpus"][metric]
    return f"{run.seconds:.2f} s", f"{score:.4f}"


def compare_with_packages(directory: Path, scale: float) -> Iterator[Row]:
    yield "Workload", "Metric", "capaudit", "Score", "Package", "Its time", "Its score"
    for name, files in write_workloads(directory, scale).items():
        for metric, baselines in BASELINES.items():
            cells = format_run(measure_median(build_score_command(files, metric)), metric)
            for baseline, module in baselines.items():
                baseline_cells: Row = ("not installed", "")
                if is_installed(module):
                    python = BASELINE_PYTHON if module else sys.executable
                    run = measure_command(build_baseline_command(baseline, files, python))
                    baseline_cells = format_run(run, metric)
                yield name, metric, *cells, baseline.removesuffix(f"-{metric}"), *baseline_cells


def measure_scaling(directory: Path, scale: float) -> Iterator[Row]:
    yield "Captions", "Count", "Input", "Time", "Time per caption", "Peak memory"
    workloads = {
        "Short, 4 references": (write_short_captions, (40_504, 405_040, 1_000_000)),
        "100–400 words, 1 reference": (write_long_captions, (10_000, 100_000)),
    }
    measure_command(build_score_command(write_short_captions(directory, 10)))
    for name, (write_captions, counts) in workloads.items():
        for full_count in counts:
            count = scale_count(full_count, scale)
            files = write_captions(directory, count)
            run = measure_command(build_score_command(files))
            byte_count = sum(path.stat().st_size for path in files)
            yield (
                name,
                f"{count:,}",
                f"{byte_count / 1e6:,.0f} MB",
                f"{run.seconds:.1f} s",
                f"{run.seconds / count * 1e6:,.0f} µs",
                f"{run.megabytes:,.0f} MB",
            )


def measure_training_step(_directory: Path, scale: float) -> Iterator[Row]:
    """Measure the CPU time of CIDEr-D on a batch of samples, with other images at each step.

    `Scorer` holds all of COCO val2014's references. pycocoevalcap is given tokens, and can only
    count its frequencies in the batch.
    """
    yield "Scorer", "Time per step", "Speed-up"
    generator = random.Random(0)
    references = dict(load_coco_sentences())
    tokenized = {image: tokenize(texts) for image, texts in references.items()}
    vocabulary: dict[str, int] = {}

    def encode_text(text: str) -> list[int]:
        return [vocabulary.setdefault(word, len(vocabulary)) for word in text.split()]

    def sample_caption(texts: tuple[str, ...]) -> str:
        """Splice two of `texts`, so that samples differ and overlap as a model's do."""
        first, second = (text.split() for text in generator.sample(texts, 2))
        cut = generator.randint(2, 7)
        return " ".join(first[:cut] + second[cut:])

    text_scorer = Scorer(references)
    token_scorer = Scorer(tokenized, tokenized=True)
    id_scorer = Scorer({image: [*map(encode_text, texts)] for image, texts in tokenized.items()})
    seconds = defaultdict(list)
    for _ in range(scale_count(STEP_COUNT, scale)):
        batch = generator.sample(list(references), IMAGES_PER_STEP)
        images = [image for image in batch for _ in range(SAMPLES_PER_IMAGE)]
        texts = [sample_caption(references[image]) for image in images]
        tokens = tokenize(texts)
        gts = {index: tokenized[image] for index, image in enumerate(images)}
        res = {index: [text] for index, text in enumerate(tokens)}
        entries = [{"image_id": index, "caption": caption} for index, caption in res.items()]
        calls = {
            "pycocoevalcap's `Cider`": partial(Cider().compute_score, gts, res),
            "`Scorer`, the same tokens": partial(token_scorer, tokens, images),
            "`Scorer`, raw text": partial(text_scorer, texts, images),
            "`Scorer`, token ids": partial(id_scorer, [*map(encode_text, tokens)], images),
            "The drop-in `CiderD`": partial(CiderD().compute_score, gts, entries),
        }
        for name, call in calls.items():
            start = time.process_time()
            call()
            seconds[name].append(time.process_time() - start)
    medians = {name: median(durations) for name, durations in seconds.items()}
    baseline = next(iter(medians.values()))
    for name, duration in medians.items():
        yield name, f"{duration * 1000:.1f} ms", f"{baseline / duration:.0f}×"


if __name__ == "__main__":
    jobs = {
        "coco": compare_with_pycocoevalcap,
        "packages": compare_with_packages,
        "scaling": measure_scaling,
        "scorer": measure_training_step,
    }
    run_jobs(jobs, __doc__)
