from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from support.judge_workspace import read_json


def test_select_balances_clusters_and_baselines(workspace):
    workspace.write_battles(40)
    clusters = {f"{n:03}": "few" if n < 2 else "some" if n < 10 else "many" for n in range(40)}
    pd.DataFrame(clusters.items(), columns=["image", "cluster"]).to_csv("clusters.csv", index=False)
    options = ["--clusters", "clusters.csv", "--size", 14, "--baseline", "x", "--baseline", "y"]
    workspace.run_select(*options)
    chosen = read_json("set.json")
    counts = Counter((clusters[image[:3]], entry["ref_model"]) for image, entry in chosen.items())
    assert counts == {(c, b): 1 if c == "few" else 3 for c in clusters.values() for b in "xy"}
    workspace.run_select(*options)
    assert read_json("set.json") == chosen
    workspace.run_select(*options, "--seed", 1)
    assert read_json("set.json") != chosen


def test_select_drops_duplicates_and_corrupt_files(workspace):
    for number in range(6):
        workspace.write_image(f"{number}.png", number, (160, 120))
        Image.open(f"my images/{number}.png").resize((80, 60)).save(f"my images/{number}b.jpg")
    Path("my images/broken.jpg").write_bytes(b"not an image")
    report = workspace.run_select("--size", 6, "--baseline", "x")
    assert sorted(image[0] for image in read_json("set.json")) == list("012345")
    assert report["dropped"]["unreadable"] == ["broken.jpg"]
    assert "near-duplicate: 6" in workspace.run_select("--size", 7, "--baseline", "x", exit_code=2)


@pytest.mark.parametrize("source", [["--features", "features.csv"], ["--clip", "stand-in"]])
def test_select_clusters_user_features(workspace, monkeypatch, source):
    workspace.write_battles(60)
    kind = np.repeat([0, 1, 2], [4, 6, 50])
    vectors = np.eye(8)[kind] + np.random.default_rng(0).normal(0, 0.02, (60, 8))
    features = pd.DataFrame(vectors).assign(image=[f"{n:03}.png" for n in range(60)])
    features.to_csv("features.csv", index=False)
    clip = SimpleNamespace(embed_images=lambda paths: dict(zip(paths, vectors, strict=True)))
    monkeypatch.setattr("capaudit.metrics.learned.clip_model.load_clip", lambda name: clip)
    workspace.run_select(
        *source, "--cluster-count", 3, "--similarity", 1, "--size", 9, "--baseline", "x"
    )
    assert Counter(kind[int(image[:3])] for image in read_json("set.json")) == {0: 3, 1: 3, 2: 3}
