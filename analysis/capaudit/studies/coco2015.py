"""The 2015 COCO captioning challenge: each team's human scores and leaderboard metrics."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from capaudit.studies.judgments import build_rater_labels, format_rater_name
from capaudit.study import Study

QUESTIONS = {
    "q1": "M1: as good as a person's",
    "q2": "M2: passes for a person's",
    "q3": "M3: correctness",
    "q4": "M4: detail",
    "q5": "M5: similar to a person's",
}
METRICS = {
    **{f"Bleu_{order}": f"BLEU-{order}" for order in range(1, 5)},
    "ROUGE_L": "ROUGE-L",
    "METEOR": "METEOR",
    "CIDEr": "CIDEr-D",
    "SPICE": "SPICE",
}


def build_coco2015(directory: Path) -> Study:
    """Build system-level scores for the teams that both files in `directory` list."""
    human_entries = _read_entries(directory / "cap_challenge2015.json")
    metric_entries = _read_entries(directory / "cap_c40.json")
    teams = [team for team in human_entries if team in metric_entries]
    rows = []
    for team in teams:
        human_scores = json.loads(human_entries[team]["results"])
        metric_scores = json.loads(metric_entries[team]["results"])
        for question in QUESTIONS:
            rows.append((team, question, human_scores[question], True))
        for key, title in METRICS.items():
            rows.append((team, format_rater_name(title), metric_scores[key], False))
    resubmitted_teams = [
        team for team in teams if metric_entries[team]["date"] > human_entries[team]["date"]
    ]
    return Study(
        "coco2015",
        title="COCO 2015 challenge",
        credit="COCO Consortium (CC BY 4.0)",
        model_scores=pd.DataFrame(rows, columns=["model", "rater", "score", "by_human"]),
        labels=QUESTIONS | build_rater_labels(METRICS.values()),
        dropped={"no leaderboard entry of that name": len(human_entries) - len(teams)},
        notes=(
            "Only scores of whole systems are public. The metrics used 40 references.",
            f"For {len(resubmitted_teams)} of {len(teams)} teams ({', '.join(resubmitted_teams)}) "
            "the metrics are of a later submission than the one that people judged.",
        ),
    )


def _read_entries(path: Path) -> dict[str, dict[str, Any]]:
    """Read each team's earliest entry from `path`, sorted by team name."""
    entries = sorted(json.loads(path.read_bytes()), key=lambda entry: entry["date"], reverse=True)
    return dict(sorted({entry["team"]["name"]: entry for entry in entries}.items()))
