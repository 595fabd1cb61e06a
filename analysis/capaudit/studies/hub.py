"""Polaris, Composite and LongCap-Arena: Parquet files on the Hugging Face Hub, with images."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from capaudit.errors import InputError, UnavailableError
from capaudit.filesystem import create_temporary_directory
from capaudit.overwrite import compute_checksum
from capaudit.studies.download import find_in_mirror, require_downloads_allowed
from capaudit.study import Study
from capaudit.tables.build import read_study

# The branch on which the Hub keeps every data set as `default/SPLIT/*.parquet`.
REVISION = "refs/convert/parquet"


@dataclass(frozen=True)
class HubDataset:
    """A data set of rated captions. `splits` maps each split to the aspect it rates, if any."""

    repository: str
    splits: Mapping[str, str | None]
    title: str
    credit: str
    note: str

    def fetch_splits(self, directory: Path) -> None:
        """Fill `directory` from the mirror, else from the Hub, unless it has every split."""
        if self._has_all_splits(directory):
            return
        directory.mkdir(parents=True, exist_ok=True)
        with create_temporary_directory(directory, directory) as staging_directory:
            try:
                self._copy_or_download(find_in_mirror(directory.name), staging_directory)
            except UnavailableError as error:
                raise UnavailableError(
                    f"{error}. Allow downloads and try again, or save the directory `default` of "
                    f"the branch {REVISION} of https://huggingface.co/datasets/{self.repository} "
                    f"in {directory}."
                ) from error
            for split in self.splits:
                if not _list_split_files(directory, split):
                    (directory / "default").mkdir(exist_ok=True)
                    (staging_directory / "default" / split).replace(directory / "default" / split)

    def _has_all_splits(self, directory: Path) -> bool:
        return all(_list_split_files(directory, split) for split in self.splits)

    def _copy_or_download(self, mirror_directory: Path | None, staging_directory: Path) -> None:
        if mirror_directory:
            for split in self.splits:
                (staging_directory / "default" / split).mkdir(parents=True)
                for path in _list_split_files(mirror_directory, split):
                    shutil.copyfile(path, staging_directory / path.relative_to(mirror_directory))
        else:
            _download_snapshot(
                self.repository,
                [f"default/{split}/*.parquet" for split in self.splits],
                staging_directory,
            )
        if not self._has_all_splits(staging_directory):
            splits = ", ".join(
                split for split in self.splits if not _list_split_files(staging_directory, split)
            )
            raise UnavailableError(
                f"{mirror_directory or self.repository} lacks the split {splits}"
            )

    def load_ratings(self, directory: Path) -> Study:
        """Build the study in `directory`. As in published results, duplicate rows are kept."""
        try:
            return self._read_splits(directory)
        except (InputError, ValueError) as error:
            cause = f"Cannot read the study {directory.name}: {error}"
            raise UnavailableError(f"{cause} Remove {directory} to fetch it again.") from error

    def _read_splits(self, directory: Path) -> Study:
        aspect_by_path = {
            path: aspect
            for split, aspect in self.splits.items()
            for path in _list_split_files(directory, split)
        }
        tables = [
            pd.read_parquet(path).assign(aspect=aspect) for path, aspect in aspect_by_path.items()
        ]
        return replace(
            read_study(pd.concat(tables, ignore_index=True)),
            name=directory.name,
            title=self.title,
            credit=self.credit,
            protocol={"cider_frequencies": "rows"},
            statistics={aspect or "overall": "tau_c" for aspect in self.splits.values()},
            checksums={
                path.relative_to(directory).as_posix(): compute_checksum(path)
                for path in aspect_by_path
            },
            notes=(self.note, "The Hub's copy is not pinned, and may change."),
        )


def _list_split_files(directory: Path, split: str) -> list[Path]:
    return sorted((directory / "default" / split).glob("*.parquet"))


def _download_snapshot(repository: str, patterns: list[str], directory: Path) -> None:
    require_downloads_allowed()
    try:
        from huggingface_hub import snapshot_download
    except ImportError as error:
        raise UnavailableError("it needs the Hub's client: pip install huggingface-hub") from error
    try:
        snapshot_download(
            repository,
            repo_type="dataset",
            revision=REVISION,
            allow_patterns=patterns,
            local_dir=directory,
        )
    except Exception as error:  # The client propagates its HTTP library's exception types.
        raise UnavailableError(f"the download failed ({type(error).__name__})") from error


POLARIS = HubDataset(
    "yuwd/Polaris",
    {"test": None},
    "Polaris",
    "Wada et al. 2024",
    "People rated short captions by several models. This is the test split.",
)
COMPOSITE = HubDataset(
    "yuwd/Composite",
    {"test": None},
    "Composite",
    "Aditya et al. 2015",
    "People rated short captions, by models and by people, of COCO and Flickr images.",
)
LONGCAP_ARENA = HubDataset(
    "Ka2ukiMatsuda/LongCap-Arena",
    {
        f"{split}.{key}": f"{part} {aspect}"
        for split, part in (("dci_val", "TestA"), ("dci_test", "TestB"))
        for key, aspect in (("desc", "descriptiveness"), ("rel", "relevance"), ("flu", "fluency"))
    },
    "LongCap-Arena",
    "Matsuda et al. 2025",
    "People rated long captions on three aspects, in two test sets (TestA and TestB).",
)
