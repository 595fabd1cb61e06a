"""The baselines that the benchmarks run as subprocesses: other packages, scipy and plain loops.

    python benchmarks/baselines.py score BASELINE CAPTIONS REFERENCES
    python benchmarks/baselines.py audit BATTLES REFERENCES
    python benchmarks/baselines.py benchmark STUDIES_JSON

Each prints JSON. capaudit is not imported, and each library only where it is used, so that a
baseline pays for its own imports alone.
"""

import csv
import json
import sys
import time
from collections import defaultdict
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

Texts = dict[str, list[str]]

ROUNDS = 1000
OUTCOMES = {"a": 1.0, "tie": 0.5, "b": 0.0}


def bootstrap_elo(battles: pd.DataFrame) -> pd.Series:
    """Compute the median online Elo rating over resamples of `battles`, in a Python loop."""
    import pandas as pd

    votes = battles[["model_a", "model_b", "winner"]]
    resampled_ratings = []
    for seed in range(ROUNDS):
        ratings = defaultdict(lambda: 1000.0)
        sample = votes.sample(frac=1, replace=True, random_state=seed)
        for a, b, winner in sample.itertuples(index=False):
            expected_a = 1 / (1 + 10 ** ((ratings[b] - ratings[a]) / 400))
            expected_b = 1 / (1 + 10 ** ((ratings[a] - ratings[b]) / 400))
            ratings[a] += 4 * (OUTCOMES[winner] - expected_a)
            ratings[b] += 4 * (1 - OUTCOMES[winner] - expected_b)
        resampled_ratings.append(ratings)
    return pd.DataFrame(resampled_ratings).median().sort_index()


def create_scorers() -> dict:
    """Create pycocoevalcap's scorers other than BLEU; this starts METEOR's Java process."""
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.meteor.meteor import Meteor
    from pycocoevalcap.rouge.rouge import Rouge

    return {"rouge-l": Rouge(), "meteor": Meteor(), "cider": Cider()}


def tokenize_texts(texts_by_key: dict) -> dict:
    from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

    annotations = {
        key: [{"caption": " ".join(text.split())} for text in texts]
        for key, texts in texts_by_key.items()
    }
    return PTBTokenizer().tokenize(annotations)


def score_captions(references: dict, captions: dict, scorers: dict) -> dict:
    """Score tokenized `captions` with BLEU-1 to BLEU-4 and each of `scorers`."""
    from pycocoevalcap.bleu.bleu import Bleu

    _, bleu_scores = Bleu().compute_score(references, captions, verbose=0)
    scores = {f"bleu{order}": values for order, values in enumerate(bleu_scores, start=1)}
    for metric, scorer in scorers.items():
        _, scores[metric] = scorer.compute_score(references, captions)
    return scores


def compute_margins(battles: pd.DataFrame, references: pd.DataFrame) -> pd.DataFrame:
    """Compute score a minus score b for each metric, scoring each distinct caption once."""
    import pandas as pd

    sides = [tuple(row) for side in "ab" for row in battles[["image", f"caption_{side}"]].values]
    caption_indices, captions = pd.MultiIndex.from_tuples(sides).factorize()
    caption_tokens = tokenize_texts({index: [text] for index, (_, text) in enumerate(captions)})
    tokens_by_image = tokenize_texts(references.groupby("image")["reference"].agg(list).to_dict())
    reference_tokens = {index: tokens_by_image[image] for index, (image, _) in enumerate(captions)}
    scores = score_captions(reference_tokens, caption_tokens, create_scorers())
    scores["length"] = [len(text.split()) for _, text in captions]
    scores_a, scores_b = pd.DataFrame(scores).to_numpy()[caption_indices.reshape(2, -1)]
    return pd.DataFrame(scores_a - scores_b, columns=list(scores))


def run_audit(battles_path: str, references_path: str) -> dict:
    """Return each metric's agreement and rank correlation, and the seconds spent on scoring."""
    import numpy as np
    import pandas as pd

    battles = pd.read_csv(battles_path)
    start = time.perf_counter()
    margins = compute_margins(battles, pd.read_csv(references_path))
    scoring_seconds = time.perf_counter() - start
    golden_ranks = bootstrap_elo(battles).rank()
    tie_count = (battles["winner"] == "tie").sum()
    results = {}
    for metric, margin in margins.items():
        threshold = np.sort(margin.abs())[tie_count]
        is_tie = (margin.abs() < threshold) | (margin == 0)
        verdicts = np.select([is_tie, margin > 0], ["tie", "a"], "b")
        results[metric] = {
            "agreement": (battles["winner"] == verdicts).mean(),
            "spearman": bootstrap_elo(battles.assign(winner=verdicts)).rank().corr(golden_ranks),
        }
    return {"metrics": results, "scoring_seconds": scoring_seconds}


def compute_statistic(name: str, scores: np.ndarray, ratings: np.ndarray) -> float:
    import numpy as np
    from scipy import stats

    if name == "accuracy":
        # Rows alternate between a battle's winner and its loser.
        return np.mean((1 + np.sign(scores[::2] - scores[1::2])) / 2)
    if name in ("tau_b", "tau_c"):
        return stats.kendalltau(scores, ratings, variant=name[-1]).statistic
    if name in ("pearson", "spearman"):
        return getattr(stats, f"{name}r")(scores, ratings).statistic
    is_false = ratings == 0
    if name == "auc":
        u_statistic = stats.mannwhitneyu(scores[~is_false], scores[is_false]).statistic
        return u_statistic / is_false.sum() / (~is_false).sum()
    precisions = [is_false[scores <= threshold].mean() for threshold in scores[is_false]]
    return np.mean(precisions)


def run_benchmark(studies_path: str) -> list:
    """Return `[study, part, metric, value]` for each result of the studies in `studies_path`."""
    import numpy as np

    scorers = create_scorers()
    results = []
    for study in json.loads(Path(studies_path).read_bytes()):
        captions = tokenize_texts({row: [text] for row, text in enumerate(study["captions"])})
        references = tokenize_texts(dict(enumerate(study["references"])))
        corpora = np.array(study["corpus"])
        scores = {}
        for corpus in np.unique(corpora):
            rows = np.flatnonzero(corpora == corpus).tolist()
            corpus_references = {row: references[row] for row in rows}
            corpus_captions = {row: captions[row] for row in rows}
            corpus_scores = score_captions(corpus_references, corpus_captions, scorers)
            for metric, values in corpus_scores.items():
                scores.setdefault(metric, np.zeros(len(corpora)))[rows] = values
        for part, statistic, rows, ratings in study["parts"]:
            for metric, values in scores.items():
                value = compute_statistic(statistic, values[rows], np.array(ratings))
                results.append([study["name"], part, metric, value])
    return results


def run_pycocoevalcap(families: str, captions: Texts, references: Texts) -> dict[str, float]:
    """Run the steps of `COCOEvalCap.evaluate` for the space-separated `families`."""
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.meteor.meteor import Meteor
    from pycocoevalcap.rouge.rouge import Rouge

    gts, res = tokenize_texts(references), tokenize_texts(captions)
    classes = {"bleu": Bleu, "meteor": Meteor, "rouge-l": Rouge, "cider": Cider}
    scorers = {name: classes[name]() for name in families.split()}
    scores = {name: scorer.compute_score(gts, res)[0] for name, scorer in scorers.items()}
    return {f"bleu{n}": value for n, value in enumerate(scores.pop("bleu", []), 1)} | scores


def run_bleuscore(captions: Texts, references: Texts) -> dict[str, float]:
    from bleuscore import compute

    predictions = [texts[0].lower() for texts in captions.values()]
    targets = [[text.lower() for text in references[image]] for image in captions]
    return {"bleu4": compute(targets, predictions, ref_len_method="closest")["bleu"]}


def run_rouge_rust(captions: Texts, references: Texts) -> dict[str, float]:
    from fast_rouge import score_batch_flat

    values = score_batch_flat(*_flatten_pairs(captions, references)).rougeL_fmeasure
    return _compute_mean_of_maxima(values, captions, references)


def run_rouge_score_rs(captions: Texts, references: Texts) -> dict[str, float]:
    from rouge_score_rs.rouge_scorer import RougeScorer

    values = RougeScorer(["rougeL"]).score_batch(*_flatten_pairs(captions, references))
    return _compute_mean_of_maxima(
        [result["rougeL"].fmeasure for result in values], captions, references
    )


def run_formeval(captions: Texts, references: Texts) -> dict[str, float]:
    from formeval.cider import CiderEvaluator

    return {"cider": CiderEvaluator(references).evaluate(captions)[0]}


def _flatten_pairs(captions: Texts, references: Texts) -> tuple[list[str], list[str]]:
    return (
        [text for image in captions for text in references[image]],
        [texts[0] for image, texts in captions.items() for _ in references[image]],
    )


def _compute_mean_of_maxima(
    values: list[float], captions: Texts, references: Texts
) -> dict[str, float]:
    scores = iter(values)
    best = [max(next(scores) for _ in references[image]) for image in captions]
    return {"rouge-l": sum(best) / len(best)}


def _read_texts(path: str) -> Texts:
    texts = defaultdict(list)
    with Path(path).open(encoding="utf-8", newline="") as stream:
        for image, text in list(csv.reader(stream))[1:]:
            texts[image].append(text)
    return dict(texts)


BASELINES = {
    "pycocoevalcap": partial(run_pycocoevalcap, "bleu meteor rouge-l cider"),
    "pycocoevalcap-meteor": partial(run_pycocoevalcap, "meteor"),
    "pycocoevalcap-cider": partial(run_pycocoevalcap, "cider"),
    "bleuscore": run_bleuscore,
    "rouge-rust": run_rouge_rust,
    "rouge-score-rs": run_rouge_score_rs,
    "formeval": run_formeval,
}


def run_score(baseline: str, captions_path: str, references_path: str) -> dict:
    """Return the corpus scores by `baseline`, a key of `BASELINES`."""
    return {"corpus": BASELINES[baseline](_read_texts(captions_path), _read_texts(references_path))}


if __name__ == "__main__":
    run_job = {"score": run_score, "audit": run_audit, "benchmark": run_benchmark}[sys.argv[1]]
    with redirect_stdout(sys.stderr):
        job_result = run_job(*sys.argv[2:])
    print(json.dumps(job_result))
