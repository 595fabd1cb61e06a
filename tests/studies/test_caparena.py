import io
import json
import tarfile
import zipfile
from functools import partial

import pytest

from capaudit.analyses.agreement import estimate_agreement
from capaudit.errors import UnavailableError
from capaudit.evaluation.outcomes import build_outcome_matrix
from capaudit.evaluation.protocol import resolve_protocol
from capaudit.studies import caparena, published
from capaudit.studies.caparena import VOTES_FILE
from capaudit.studies.registry import load_study


def build_record(index, first="alpha", second="human", **fields):
    return {
        "img": f"{index}.jpg",
        "source1": first,
        "source2": second,
        "caption1": "A red door.",
        "caption2": "A door, painted red.",
        "ref": "A door, painted red.",
        "winner": first,
        "cluster": "level 2",
        "in-400": False,
        **fields,
    }


def encode_records(records):
    return json.dumps(records).encode()


FILES = {
    VOTES_FILE: encode_records(
        [
            build_record(0),
            build_record(1, winner="equal"),
            build_record(2, winner="bad"),
            build_record(3),
        ]
    ),
    "caparena_annots_eval_cider.json": encode_records(
        [
            build_record(3, judge="Caption 2 is better."),
            build_record(2, judge="Caption 1 mentions a door"),
            build_record(1),
            build_record(0, judge="Tie"),
        ]
    ),
    "caparena_annots_eval_gpt_ref.json": encode_records(
        [build_record(1, judge="Caption 1 is better")]
    ),
}


def pack_zip(files, prefix=""):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(prefix + name, content)
    return buffer.getvalue()


def pack_tar(files, prefix="", mode="w"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(prefix + name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def write_files(files, directory):
    directory.mkdir(parents=True)
    for name, content in files.items():
        (directory / name).write_bytes(content)


def list_files(directory):
    return {path for path in directory.rglob("*") if path.is_file()}


PACKERS = [pack_zip, pack_tar, partial(pack_tar, mode="w:gz")]


@pytest.mark.parametrize("pack", PACKERS)
@pytest.mark.parametrize("prefix", ["", "data/eval/", "../../"])
def test_fetch_extracts_only_annotation_files(server, tmp_path, pack, prefix):
    extras = {"README.md": b"hello", f"__MACOSX/._{VOTES_FILE}": b"\0", f"old/{VOTES_FILE}": b"[]"}
    server.files["/archive"] = pack(FILES | extras, prefix)
    study = load_study("caparena", tmp_path / "raw")
    assert list_files(tmp_path) == {tmp_path / "raw" / "caparena" / name for name in FILES}
    assert study.battles["winner"].tolist() == ["a", "tie", "both_bad", "a"]
    assert set(study.battles["tier"]) == {"level 2"}
    assert len(study.references) == study.captions["by_human"].sum() == 4
    assert set(study.verdicts.itertuples(index=False)) == {
        (0, "cider-imported", "tie"),
        (3, "cider-imported", "b"),
        (1, "gpt_ref-imported", "a"),
    }
    assert study.labels["cider-imported"] == "cider (imported)"
    assert set(study.checksums) == set(FILES)


@pytest.mark.parametrize(
    ("response_body", "cause"),
    [
        (b"<!DOCTYPE html><html>This link has expired</html>", "not a valid zip or tar"),
        (b"", "not a valid zip or tar"),
        (pack_zip(FILES)[:-30], "not a valid zip or tar"),
        (pack_tar(FILES)[:2200], "not a valid zip or tar"),
        (pack_tar(FILES, mode="w:gz")[:-60], "not a valid zip or tar"),
        (pack_zip({"other.json": b"[]"}), f"contains no {VOTES_FILE}"),
    ],
    ids=["page", "empty", "truncated zip", "truncated tar", "truncated tar.gz", "other archive"],
)
def test_fetch_rejects_invalid_archive(server, tmp_path, response_body, cause):
    server.files["/archive"] = response_body
    with pytest.raises(UnavailableError, match=f"{cause}.*in a browser"):
        load_study("caparena", tmp_path)
    assert not list_files(tmp_path)
    server.files["/archive"] = pack_zip(FILES)
    assert len(load_study("caparena", tmp_path).battles) == 4


def test_fetch_rejects_links_and_oversized_members(server, tmp_path, monkeypatch):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        link = tarfile.TarInfo(VOTES_FILE)
        link.type, link.linkname = tarfile.SYMTYPE, "elsewhere.json"
        archive.addfile(link)
    server.files["/archive"] = buffer.getvalue()
    with pytest.raises(UnavailableError, match="contains no"):
        load_study("caparena", tmp_path)
    monkeypatch.setattr(caparena, "MAX_UNPACKED_BYTES", 1000)
    server.files["/archive"] = pack_zip(FILES)
    with pytest.raises(UnavailableError, match="over 1,000 bytes"):
        load_study("caparena", tmp_path)


@pytest.mark.parametrize("location", ["raw/caparena", "mirror/caparena"])
@pytest.mark.parametrize(
    ("subdirectory", "files"),
    [("", FILES), ("data/eval", FILES), ("", {"download": pack_zip(FILES), "a.txt": b"a note"})],
)
def test_fetch_uses_local_files_without_download(
    server, tmp_path, monkeypatch, location, subdirectory, files
):
    monkeypatch.setenv("CAPAUDIT_MIRROR", str(tmp_path / "mirror"))
    write_files(files, tmp_path / location / subdirectory)
    assert len(load_study("caparena", tmp_path / "raw").verdicts) == 3
    assert server.requests == []


def test_fetch_downloads_despite_unrelated_file(server, tmp_path):
    write_files({"notes.txt": b"a note"}, tmp_path / "caparena")
    with pytest.raises(UnavailableError, match=r"notes\.txt is not a valid.*answered 404"):
        load_study("caparena", tmp_path)
    server.files["/archive"] = pack_zip(FILES)
    assert len(load_study("caparena", tmp_path).battles) == 4


def test_corrupt_votes_raise_unavailable_error(tmp_path):
    write_files({VOTES_FILE: FILES[VOTES_FILE][:-20]}, tmp_path / "caparena")
    with pytest.raises(UnavailableError, match=f"{VOTES_FILE}.*Replace the file"):
        load_study("caparena", tmp_path)


def test_corrupt_verdict_file_is_skipped_with_note(tmp_path):
    write_files(FILES | {"caparena_annots_eval_cider.json": b"[{"}, tmp_path / "caparena")
    study = load_study("caparena", tmp_path)
    assert set(study.verdicts["rater"]) == set(study.labels) == {"gpt_ref-imported"}
    assert any("skipped: caparena_annots_eval_cider.json" in note for note in study.notes)


@pytest.mark.parametrize(("extra", "is_match"), [(0, True), (1, True), (2, False)])
def test_content_check_compares_published_counts(tmp_path, extra, is_match):
    pairs = published.build_published().battles[["model_a", "model_b"]].to_numpy().tolist()
    records = [build_record(index, *pair) for index, pair in enumerate(pairs + pairs[:extra])]
    write_files({VOTES_FILE: encode_records(records)}, tmp_path / "caparena")
    study = load_study("caparena", tmp_path)
    assert (study.title == "CapArena") == ("check passed" in study.notes[0]) == is_match
    assert study.protocol["human_order"][:2] == ("GPT-4o-0806", "human")


@pytest.mark.parametrize("pack", [pack_zip, pack_tar])
def test_content_check_retitles_other_data(mirror, server, tmp_path, pack):
    files = {path.name: path.read_bytes() for path in (mirror / "caparena-layout").iterdir()}
    server.files["/archive"] = pack(files, "eval/")
    study = load_study("caparena", tmp_path)
    assert (len(study.battles), len(study.verdicts)) == (1200, 739)
    assert study.title.startswith("Not CapArena's votes")
    assert "FAILED" in study.notes[0]
    assert not study.protocol


def test_verdict_files_get_labels_and_keep_repeated_battles(tmp_path):
    votes = [build_record(0), build_record(0), build_record(0), build_record(1, winner="human")]
    verdicts = encode_records([{**vote, "judge": "Caption 1 is better"} for vote in votes])
    names = ("gpt", "gpt_ref", "qwen25vl72b", "length")
    files = {f"caparena_annots_eval_{name}.json": verdicts for name in names}
    write_files({VOTES_FILE: encode_records(votes), **files}, tmp_path / "caparena")
    study = load_study("caparena", tmp_path)
    assert study.labels["qwen25vl72b-imported"] == "Qwen2.5-VL-72B (imported)"
    protocol = resolve_protocol("caparena", study, exclude_humans="none", rounds=10)
    actual = estimate_agreement(build_outcome_matrix(study, None, protocol))
    overall = actual.query("statistic == 'agreement' and tier == 'all'")
    assert overall[["n", "value"]].to_numpy().tolist() == [[4, 0.75]] * len(names)
