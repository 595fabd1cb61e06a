"""CapArena's annotations (Cheng et al. 2025), with each verdict file as an imported rater.

Neither the format nor the checksum of their archive is published.
"""

import os
import re
import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO

import pandas as pd

from capaudit.errors import InputError, UnavailableError
from capaudit.filesystem import write_atomically
from capaudit.studies.download import download_file, find_in_mirror
from capaudit.studies.judgments import format_rater_name
from capaudit.studies.published import CREDIT, read_battle_counts, read_human_order
from capaudit.study import Study
from capaudit.tables.build import read_study
from capaudit.tables.raters import add_verdicts

ARCHIVE_URL = "https://box.nju.edu.cn/f/0fd0a0d3dce243ab8c12/?dl=1"
VOTES_FILE = "caparena_annots_eval.json"
ANNOTATION_FILE_PATTERN = re.compile(r"caparena_annots_eval(_[\w.+() -]+)?\.json")
# The paper's 6,523 records of three long texts should take about 20 MB per file.
MAX_UNPACKED_BYTES = 2 * 10**9
# zipfile raises RuntimeError for an encrypted member or an unknown compression method.
ARCHIVE_ERRORS = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
# The suffixes of the verdict files that the authors' code names.
JUDGE_TITLES = {
    "gpt": "GPT-4o",
    "gpt_ref": "GPT-4o with a reference",
    "qwen25vl72b": "Qwen2.5-VL-72B",
    "length": "Length",
}


def build_caparena(directory: Path) -> Study:
    """Read the votes and verdicts in `directory`; the title reports a failed content check."""
    votes_path, *verdict_paths = _find_annotation_files(directory)
    try:
        study = _check_content(read_study(votes_path))
    except InputError as error:
        hint = "Replace the file, or remove it to fetch it again."
        raise UnavailableError(f"Cannot read the study caparena: {error} {hint}") from error
    for path in verdict_paths:
        suffix = path.stem.removeprefix(f"{votes_path.stem}_")
        rater = format_rater_name(suffix)
        label = f"{JUDGE_TITLES.get(suffix, suffix)} (imported)"
        try:
            study = add_verdicts(study, path, name=rater)
            study = replace(study, labels={**study.labels, rater: label})
        except InputError as error:
            study = replace(study, notes=(*study.notes, f"A verdict file is skipped: {error}"))
    # Notes appear in the paper, which must not contain absolute paths.
    path_prefix = f"{votes_path.parent}{os.sep}"
    return replace(study, notes=tuple(note.replace(path_prefix, "") for note in study.notes))


def _check_content(study: Study) -> Study:
    """Set the title and credit of `study` by comparing its battle counts with the paper's."""
    mismatch_count = _count_mismatched_battles(study.battles)
    is_match = mismatch_count <= 1
    status = "passed" if is_match else "FAILED, so these are not the paper's annotations"
    note = (
        f"Content check {status}: over all model pairs, the {len(study.battles):,} battles differ "
        f"from the counts printed in Figure 3 by {mismatch_count:,} (one is allowed)."
    )
    has_same_models = set(study.captions["model"]) == set(read_human_order())
    return replace(
        study,
        name="caparena",
        title="CapArena" if is_match else "Not CapArena's votes (other data in its file layout)",
        credit=CREDIT if is_match else "Unknown: the files differ from those of CapArena's paper",
        protocol={"human_order": read_human_order()} if has_same_models else {},
        notes=(note, *study.notes),
    )


def _count_mismatched_battles(battles: pd.DataFrame) -> int:
    published_counts = read_battle_counts()
    pairs = zip(battles["model_a"], battles["model_b"], strict=True)
    differences = Counter(map(frozenset, pairs))
    for pair in combinations(published_counts, 2):
        differences[frozenset(pair)] -= int(published_counts.at[pair])
    return sum(map(abs, differences.values()))


def fetch_annotations(directory: Path) -> None:
    """Fill `directory` from an archive inside it, else from the mirror, else by download."""
    if _find_annotation_files(directory):
        return
    url = os.environ.get("CAPAUDIT_CAPARENA_URL") or ARCHIVE_URL
    causes = []
    for read_source in _iter_sources(directory, url):
        try:
            return _write_files(read_source(), directory)
        except UnavailableError as error:
            causes.append(str(error))
    raise UnavailableError(
        f"{'; '.join(causes)}. Download {url} in a browser, and put the archive or its "
        f"caparena_annots_eval*.json files in {directory}."
    )


def _find_annotation_files(directory: Path) -> list[Path]:
    """Return the shallowest votes file under `directory`, then its sibling verdict files."""
    votes_path = min(directory.rglob(VOTES_FILE), key=_get_depth_key, default=None)
    if votes_path is None:
        return []
    siblings = sorted(votes_path.parent.iterdir(), key=str)
    return [path for path in siblings if ANNOTATION_FILE_PATTERN.fullmatch(path.name)]


def _get_depth_key(path: Path | PurePosixPath) -> tuple[int, tuple[str, ...]]:
    return len(path.parts), path.parts


def _iter_sources(directory: Path, url: str) -> Iterator[Callable[[], dict[str, bytes]]]:
    """Yield functions that return file contents by name, local sources first."""
    for source_directory in filter(None, (directory, find_in_mirror("caparena"))):
        if paths := _find_annotation_files(source_directory):
            yield partial(_read_files, paths)
        # An archive may have any name.
        for path in sorted(filter(Path.is_file, source_directory.glob("[!.]*"))):
            yield partial(_unpack_archive, path, str(path))
    yield partial(_download_archive, url)


def _read_files(paths: list[Path]) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in paths}


def _write_files(contents: dict[str, bytes], directory: Path) -> None:
    # The votes file marks the set as complete, so it is written last.
    for name in sorted(contents, key=lambda name: name == VOTES_FILE):
        with write_atomically(directory / name) as temporary_path:
            temporary_path.write_bytes(contents[name])


def _download_archive(url: str) -> dict[str, bytes]:
    with TemporaryDirectory() as temporary_directory:
        archive_path = Path(temporary_directory, "archive")
        download_file(url, archive_path)
        return _unpack_archive(archive_path, "the download")


def _unpack_archive(archive_path: Path, source_name: str) -> dict[str, bytes]:
    """Read the annotation files by base name, so that no member's path is ever written to."""
    contents = {}
    total_bytes = 0
    try:
        for path, size, stream in _iter_annotation_members(archive_path):
            total_bytes += size
            if total_bytes > MAX_UNPACKED_BYTES:
                message = f"{source_name} unpacks to over {MAX_UNPACKED_BYTES:,} bytes"
                raise UnavailableError(message)
            contents[path] = stream.read()
    except ARCHIVE_ERRORS as error:
        raise UnavailableError(
            f"{source_name} is not a valid zip or tar archive (it may be a web page, or truncated)"
        ) from error
    votes_paths = [path for path in contents if path.name == VOTES_FILE]
    if not votes_paths:
        raise UnavailableError(f"{source_name} contains no {VOTES_FILE}")
    parent = min(votes_paths, key=_get_depth_key).parent
    return {path.name: content for path, content in contents.items() if path.parent == parent}


def _iter_annotation_members(archive_path: Path) -> Iterator[tuple[PurePosixPath, int, IO[bytes]]]:
    """Yield the path, size and stream of each regular file that has an annotation file's name."""
    if zipfile.is_zipfile(archive_path):
        with zipfile.ZipFile(archive_path) as zip_archive:
            for entry in zip_archive.infolist():
                path = PurePosixPath(entry.filename.replace("\\", "/"))
                if ANNOTATION_FILE_PATTERN.fullmatch(path.name):
                    with zip_archive.open(entry) as stream:
                        yield path, entry.file_size, stream
        return
    with tarfile.open(archive_path) as tar_archive:
        for member in tar_archive:
            path = PurePosixPath(member.name)
            is_annotation = member.isfile() and ANNOTATION_FILE_PATTERN.fullmatch(path.name)
            if is_annotation and (member_stream := tar_archive.extractfile(member)):
                yield path, member.size, member_stream
