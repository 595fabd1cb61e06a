"""The Hub's data sets, as synthetic Parquet files on a loopback server."""

import json
import os
import subprocess
import sys

import pandas as pd
import pytest

import capaudit
from capaudit.errors import UnavailableError
from capaudit.studies import hub
from capaudit.studies.registry import DEFAULT_STUDIES, load_study
from capaudit.tables.images import find_images
from capaudit.tables.references import get_file_names

COMMIT = "c" * 40
DOOR, CAT = ["A red door.", "A shut door."], ["A cat.", "A grey cat asleep."]
ROWS = [
    (b"door", "A door.", DOOR, 0.75),
    (b"door", "A door.", DOOR, 0.75),
    (b"door", "A red door.", DOOR[1:], 1.0),
    (b"cat", "A dog.", CAT, 0.0),
]


def build_tables(name):
    frame = pd.DataFrame(ROWS, columns=["img", "cand", "refs", "human_score"])
    names = frame["img"].map(bytes.decode) + ".jpg"
    frame["img"] = [{"bytes": image, "path": None} for image in frame["img"]]
    if name == "polaris":
        return {"test/0000": frame[:3], "test/0001": frame[3:], "train/0000": frame}
    frame = frame.rename(columns={"human_score": "score"})
    if name == "composite":
        return {
            "test/0000": frame.rename(columns={"cand": "mt"}).assign(refs=frame["refs"].map(str))
        }
    frame = frame.rename(columns={"img": "image"}).assign(file_name=names)
    return {f"{split}/0000": frame for split in hub.LONGCAP_ARENA.splits}


def encode_tables(name):
    return {f"default/{k}.parquet": v.to_parquet() for k, v in build_tables(name).items()}


def write_tables(name, root):
    for path, content in encode_tables(name).items():
        (root / name / path).parent.mkdir(parents=True, exist_ok=True)
        (root / name / path).write_bytes(content)


@pytest.fixture(autouse=True)
def isolated_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPAUDIT_CACHE", str(tmp_path / "cache"))


@pytest.mark.parametrize(
    ("name", "splits"), [("polaris", 1), ("composite", 1), ("longcap-arena", 6)]
)
def test_load_preserves_ratings_references_and_images(name, splits, tmp_path, monkeypatch):
    write_tables(name, tmp_path / "mirror")
    monkeypatch.setenv("CAPAUDIT_MIRROR", str(tmp_path / "mirror"))
    study = load_study(name, tmp_path / "raw")
    references = study.references.groupby("image")["reference"].agg(list)
    files = find_images(study.images, references.index, get_file_names(study.references))
    actual = [
        (files[row.image].read_bytes(), row.caption, references[row.image], row.rating)
        for row in study.ratings.merge(study.captions).itertuples()
    ]
    assert actual == ROWS * splits
    assert study.ratings["unit"].nunique() == 2
    assert list(study.statistics) == list(study.ratings["aspect"].fillna("overall").unique())
    assert name not in DEFAULT_STUDIES


@pytest.mark.slow
def test_fetch_downloads_only_test_split(server, tmp_path):
    api, files = "/api/datasets/yuwd/Polaris", encode_tables("polaris")
    tree = [{"type": "file", "path": k, "size": len(v), "oid": "0" * 40} for k, v in files.items()]
    metadata = {"id": "yuwd/Polaris", "sha": COMMIT, "siblings": [{"rfilename": k} for k in files]}
    server.headers = {"X-Repo-Commit": COMMIT, "ETag": '"0"'}
    server.files = {
        f"{api}/revision/refs%2Fconvert%2Fparquet": json.dumps(metadata).encode(),
        f"{api}/tree/{COMMIT}": json.dumps(tree).encode(),
        **{f"/datasets/yuwd/Polaris/resolve/{COMMIT}/{k}": v for k, v in files.items()},
    }
    # The client reads its address once, when it is imported.
    settings = {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0"}
    environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
    process = subprocess.run(
        [sys.executable, "-m", "capaudit", "fetch", "polaris", "composite"],
        env=environment | settings | {"HF_HUB_DISABLE_TELEMETRY": "1"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 2
    assert "study composite: the download failed" in process.stderr
    assert not any("train" in request for request in server.requests)
    raw = tmp_path / "cache" / "studies"
    assert not list((raw / "composite").iterdir())
    server.requests.clear()
    assert len(load_study("polaris", raw).ratings) == len(ROWS)
    assert server.requests == []


def test_corrupt_file_error_has_hint(tmp_path):
    write_tables("composite", tmp_path)
    (tmp_path / "composite/default/test/0000.parquet").write_bytes(b"<html>")
    with pytest.raises(UnavailableError, match=r"Cannot read the study composite.*fetch it again"):
        load_study("composite", tmp_path)


def test_longcap_arena_splits_join_published_results(tmp_path):
    write_tables("longcap-arena", tmp_path)
    results = capaudit.benchmark("length", studies=load_study("longcap-arena", tmp_path)).results
    assert results.groupby("part")["metric"].agg(list).tolist() == [["length", "VELA"]] * 6
