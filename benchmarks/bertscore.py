"""BERTScore against the bert-score package: CPU time and the largest difference in scores.

The test set is THumB's four models, with five COCO references for each image. All runs use one
thread and exclude loading the model. Needs the `clip` extra and `pip install bert-score`.

    python benchmarks/bertscore.py [IMAGE_COUNT]
"""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from bert_score import BERTScorer
from huggingface_hub import try_to_load_from_cache

from capaudit.metrics.learned import bertscore
from capaudit.metrics.scoring import score_captions
from capaudit.studies.coco_sentences import load_coco_sentences
from capaudit.studies.download import fetch_pinned_file


def load_test_set(image_count: int) -> pd.DataFrame:
    """Load `image, model, caption, references` for THumB's first `image_count` images."""
    rows = pd.read_json(fetch_pinned_file("thumb/mscoco_THumB-1.0.jsonl"), lines=True, dtype=False)
    rows = rows.rename(columns={"image": "file", "seg_id": "image", "SYS": "model"})
    is_selected = rows["image"].isin(rows["image"].unique()[:image_count])
    rows = rows[is_selected & (rows["model"] != "Human")].reset_index(drop=True)
    sentences = load_coco_sentences()
    references = [list(sentences[image][:5]) for image in rows["image"]]
    return rows[["image", "model"]].assign(caption=rows["hyp"], references=references)


def score_with_capaudit(rows: pd.DataFrame) -> np.ndarray:
    references = rows.drop_duplicates("image").explode("references")
    references = references.rename(columns={"references": "reference"})[["image", "reference"]]
    with TemporaryDirectory() as cache_directory:
        os.environ["CAPAUDIT_CACHE"] = cache_directory
        result = score_captions(rows[["image", "caption"]], references, ["bertscore"])
    return np.column_stack([result.parts, result.table])


def score_with_package(scorer: BERTScorer, groups: list[pd.DataFrame]) -> np.ndarray:
    tables = []
    for rows in groups:
        scores = scorer.score(rows["caption"].tolist(), rows["references"].tolist())
        tables.append(pd.DataFrame(np.column_stack(scores), rows.index))
    return pd.concat(tables).sort_index().to_numpy()


def main() -> None:
    torch.set_num_threads(1)
    rows = load_test_set(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
    bertscore.load_token_encoder()
    config_path = try_to_load_from_cache(
        bertscore.MODEL, "config.json", revision=bertscore.REVISION
    )
    scorer = BERTScorer(model_type=str(Path(config_path).parent), num_layers=17, device="cpu")
    by_model = [group for _, group in rows.groupby("model")]
    runs = {
        "capaudit": lambda: score_with_capaudit(rows),
        "bert-score, one call for all models": lambda: score_with_package(scorer, [rows]),
        "bert-score, one call for each model": lambda: score_with_package(scorer, by_model),
    }
    print(f"{rows['image'].nunique()} images, {len(by_model)} models\n")
    print("| Run | CPU seconds | Ratio | Largest difference |\n|---|---|---|---|")
    baseline = None
    for name, run in runs.items():
        start = time.process_time()
        scores = run()
        seconds = time.process_time() - start
        baseline = baseline or (seconds, scores)
        difference = np.abs(scores - baseline[1]).max()
        ratio = seconds / baseline[0]
        print(f"| {name} | {seconds:.1f} | {ratio:.2f} | {difference:.1e} |", flush=True)


if __name__ == "__main__":
    main()
