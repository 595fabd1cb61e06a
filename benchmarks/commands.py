"""The speed of whole commands.

audit: 6,300 battles of `controlled`, as user files, beside pycocoevalcap and an Elo loop per
    metric. Needs Java, and about five minutes.
benchmark: the default studies, beside pycocoevalcap and scipy, which compute only the point
    estimates from prepared rows. capaudit's time includes reading the raw files, the intervals and
    the paired tests. Needs Java and the studies, and several minutes. A --scale below 1 runs only
    the study `hat`.
interfaces: each job as a command and as a Python call, on the examples and on ten copies of the
    audit's input. The timed call is the second in its process, as in a notebook.
judge: concurrent calls to a stub server on loopback, beside the latency of serial calls.
"""

import json
import resource
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import numpy as np
import pandas as pd
from PIL import Image
from timing import Run, measure_command, measure_median, run_jobs, scale_count

import capaudit
from capaudit.studies import controlled
from capaudit.studies.registry import load_study
from capaudit.study import Study
from support.judge_server import JudgeServer, choose_good_caption

EXAMPLES_DIRECTORY = Path(__file__).parents[1] / "examples"
COMMAND = [sys.executable, "-m", "capaudit"]
BASELINE_COMMAND = [sys.executable, Path(__file__).with_name("baselines.py")]
# At --scale 1. The default protocol's tie rule and CIDEr frequencies flip a few verdicts.
AGREEMENT_TOLERANCE = 0.01
JUDGE_BATTLE_COUNT = 600
LATENCY_SECONDS = 0.2


def write_audit_files(directory: Path, scale: float) -> tuple[Path, Path]:
    """Write battles.csv and references.csv of `scale` times CapArena's size to `directory`."""
    study = controlled.build_controlled(scenes=scale_count(573, scale))
    texts = study.captions.set_index("caption_id")["caption"]
    battles = study.battles[["image", "model_a", "model_b", "winner"]].assign(
        caption_a=study.battles["id_a"].map(texts), caption_b=study.battles["id_b"].map(texts)
    )
    battles_path = directory / "battles.csv"
    references_path = directory / "references.csv"
    battles.to_csv(battles_path, index=False)
    study.references[["image", "reference"]].to_csv(references_path, index=False)
    return battles_path, references_path


def format_cost(run: Run) -> tuple[str, str]:
    return f"{run.seconds:.1f} s", f"{run.megabytes:,.0f} MB"


def measure_audit(directory: Path, scale: float) -> Iterator[tuple[str, ...]]:
    yield "Program", "Time", "Memory", "Speed-up", "Largest difference in agreement"
    battles_path, references_path = write_audit_files(directory, scale)
    baseline_run = measure_command([*BASELINE_COMMAND, "audit", battles_path, references_path])
    expected = json.loads(baseline_run.output)
    baseline_name = f"pycocoevalcap ({expected['scoring_seconds']:.0f} s) and Elo loops"
    yield baseline_name, *format_cost(baseline_run), "", ""
    command = [*COMMAND, "audit", battles_path, "--references", references_path, "--json"]
    for protocol in ("default", "caparena"):
        run = measure_median([*command, "--protocol", protocol])
        actual = json.loads(run.output)["metrics"]
        differences = {
            metric: abs(actual[metric]["agreement"]["value"] - result["agreement"])
            for metric, result in expected["metrics"].items()
        }
        difference = max(differences.values())
        # Sampling error falls with the root of the battle count.
        if difference > AGREEMENT_TOLERANCE / scale**0.5:
            raise SystemExit(f"{protocol}: the agreements differ by {differences}")
        speed_up = f"{baseline_run.seconds / run.seconds:.1f}×"
        yield f"audit --protocol {protocol}", *format_cost(run), speed_up, f"{difference:.4f}"


def prepare_baseline_rows(study: Study) -> dict:
    """Return the captions of `study` to score, and each part's statistic, rows and ratings."""
    from capaudit.analyses.customary import get_customary_statistics
    from capaudit.api.study_scores import repeat_by_judgment_count
    from capaudit.evaluation.protocol import resolve_protocol
    from capaudit.evaluation.ratings import build_rating_matrix

    # Ratings that an imported rater lacks would otherwise be dropped.
    study = replace(study, scores=study.scores[:0])
    protocol = resolve_protocol("default", study)
    captions = study.captions
    if protocol.cider_frequencies == "rows":
        captions = repeat_by_judgment_count(captions, study)
    row_by_id = {caption_id: row for row, caption_id in enumerate(captions["caption_id"])}
    parts = []
    if study.ratings.empty:
        for part, battles in [("overall", study.battles), *study.battles.groupby("tier")]:
            ids = battles[["id_a", "id_b"]].to_numpy()
            winner_first_ids = np.where(battles[["winner"]] == "a", ids, ids[:, ::-1])
            rows = [row_by_id[caption_id] for caption_id in winner_first_ids.ravel()]
            parts.append((part, "accuracy", rows, []))
    else:
        statistics = get_customary_statistics(study)
        for part, ratings in build_rating_matrix(study, None, protocol).table.groupby("aspect"):
            rows = [row_by_id[caption_id] for caption_id in ratings["caption_id"]]
            parts.append((part, statistics[part], rows, ratings["rating"].tolist()))
    references = study.references.groupby("image")["reference"].agg(list)
    return {
        "name": study.name,
        "captions": captions["caption"].tolist(),
        "references": references[captions["image"]].tolist(),
        "corpus": captions["corpus"].tolist() if "corpus" in captions else [""] * len(captions),
        "parts": parts,
    }


def measure_cpu_time(command: list) -> tuple[Run, float]:
    """Run `command`, and also return the CPU seconds of all its processes."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run = measure_command(command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return run, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure_benchmark(directory: Path, scale: float) -> Iterator[tuple[str, ...]]:
    yield "", "Seconds", "CPU seconds"
    command = [*COMMAND, "benchmark", "--json"]
    if scale < 1:
        command += ["--studies", "hat"]
    measure_command(command)  # Compiles the metrics, once per installation.
    run, cpu_seconds = measure_cpu_time(command)
    yield "capaudit benchmark", f"{run.seconds:.1f}", f"{cpu_seconds:.1f}"
    actual = {
        (result["study"], result["part"], result["metric"]): result["value"]
        for result in json.loads(run.output)["results"]
        if "source" not in result
    }

    studies = {name: load_study(name) for name in dict.fromkeys(key[0] for key in actual)}
    rows_path = directory / "rows.json"
    rows_path.write_text(json.dumps([prepare_baseline_rows(study) for study in studies.values()]))
    baseline_run, baseline_cpu = measure_cpu_time([*BASELINE_COMMAND, "benchmark", rows_path])
    yield "pycocoevalcap and scipy", f"{baseline_run.seconds:.1f}", f"{baseline_cpu:.1f}"
    yield "Ratio", f"{baseline_run.seconds / run.seconds:.1f}", f"{baseline_cpu / cpu_seconds:.1f}"

    differences = {}
    for name, part, metric, expected in json.loads(baseline_run.output):
        # pycocoevalcap counts CIDEr's frequencies over rows, which not every study does.
        if metric != "cider" or studies[name].protocol.get("cider_frequencies") == "rows":
            differences[name, part, metric] = abs(actual[name, part, metric] - expected)
    print(f"\nThe largest differences among {len(differences)} results, ×100:")
    for key in sorted(differences, key=differences.get, reverse=True)[:5]:
        print(f"{100 * differences[key]:.3f}", *key)


def write_large_files(directory: Path, scale: float) -> None:
    """Write ten copies of the audit's input; a suffix on every text prevents cache hits."""
    for path in write_audit_files(directory, scale):
        table = pd.read_csv(path, dtype=str)
        texts = table.filter(regex="image|caption|reference")
        copies = [table.assign(**(texts + f" copy{index}")) for index in range(10)]
        pd.concat(copies).to_csv(path, index=False)
    battles = pd.read_csv(directory / "battles.csv")
    captions = battles.rename(columns={"model_a": "model", "caption_a": "caption"})
    captions = captions[["image", "model", "caption"]].drop_duplicates()
    captions.to_csv(directory / "captions.csv", index=False)


def time_second_call(function: Callable[[], object]) -> float:
    function()
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def measure_jobs(input_directory: Path, output_directory: Path) -> Iterator[tuple[str, ...]]:
    captions = input_directory / "captions.csv"
    battles = input_directory / "battles.csv"
    references = input_directory / "references.csv"
    audit_arguments = ["audit", battles, "--references", references]
    jobs = {
        "score": (["score", captions, references], lambda: capaudit.score(captions, references)),
        "rank": (["rank", battles], lambda: capaudit.rank(battles)),
        "audit": (
            audit_arguments,
            lambda: capaudit.audit(battles, references=references).to_json(),
        ),
        "audit --out": (
            [*audit_arguments, "--out", output_directory],
            lambda: capaudit.audit(battles, references=references).save(output_directory),
        ),
    }
    for job, (arguments, function) in jobs.items():
        run = measure_command([*COMMAND, *arguments])
        yield job, *format_cost(run), f"{time_second_call(function):.2f} s"


def measure_interfaces(directory: Path, scale: float) -> Iterator[tuple[str, ...]]:
    yield "Input", "Job", "Command", "Its memory", "Python"
    yield (
        "",
        "import click",
        *format_cost(measure_median([sys.executable, "-c", "import click"], 9)),
        "",
    )
    yield "", "--help", *format_cost(measure_median([*COMMAND, "--help"], 9)), ""
    write_large_files(directory, scale)
    for input_directory in (EXAMPLES_DIRECTORY, directory):
        battle_count = len(pd.read_csv(input_directory / "battles.csv"))
        for row in measure_jobs(input_directory, directory / "report"):
            yield f"{battle_count:,} battles", *row


def respond_after_latency(request):
    time.sleep(LATENCY_SECONDS)
    return choose_good_caption(request)


def write_judge_files(directory: Path, battle_count: int) -> Path:
    """Write `battle_count` battles, each with its own image, and return the table's path."""
    rng = np.random.default_rng(0)
    for index in range(battle_count):
        cells = rng.integers(0, 256, (28, 28, 3), dtype=np.uint8)
        Image.fromarray(cells).resize((224, 224)).save(directory / f"{index}.jpg")
    captions = {"caption_a": "a good kite " * 40, "caption_b": "a poor kite " * 40}
    battles = {"image": range(battle_count), "model_a": "x", "model_b": "y", **captions}
    path = directory / "battles.csv"
    pd.DataFrame(battles).to_csv(path, index=False)
    return path


def measure_judge(directory: Path, scale: float) -> Iterator[tuple[object, ...]]:
    battle_count = scale_count(JUDGE_BATTLE_COUNT, scale)
    serial_seconds = battle_count * LATENCY_SECONDS
    yield f"{battle_count} battles, {LATENCY_SECONDS} s a reply", "Calls", "Seconds", "Speed-up"
    yield "Serial calls: the latency alone, computed", battle_count, f"{serial_seconds:.1f}", "1×"
    cases = {
        "A tenth in both orders": ["--log", directory / "default.jsonl"],
        "With `--swap-share 0`": ["--log", directory / "once.jsonl", "--swap-share", "0"],
        "Again, from the log": ["--log", directory / "default.jsonl"],
    }
    battles_path = write_judge_files(directory, battle_count)
    command = [*COMMAND, "judge", battles_path, "--images", directory, "--model", "stub", "--json"]
    command += ["--out", directory / "verdicts.csv"]
    with JudgeServer(respond_after_latency) as server:
        for name, options in cases.items():
            run = measure_command([*command, "--base-url", server.url, *options])
            call_count = json.loads(run.output)["usage"]["calls"]
            yield name, call_count, f"{run.seconds:.1f}", f"{serial_seconds / run.seconds:.1f}×"


if __name__ == "__main__":
    jobs = {
        "audit": measure_audit,
        "benchmark": measure_benchmark,
        "interfaces": measure_interfaces,
        "judge": measure_judge,
    }
    run_jobs(jobs, __doc__)
