"""Flickr8k (Hodosh et al. 2013): experts' and crowd workers' ratings of retrieved captions.

Both are prepared as Hessel et al. 2021 did, whose figures later papers compare with.
"""

import csv
from pathlib import Path

import pandas as pd

from capaudit.studies.judgments import add_imported_scores, read_fleur_scores
from capaudit.study import Study
from capaudit.tables.build import build_study

CREDIT = "Hodosh et al. 2013"
PROTOCOL = {"cider_frequencies": "rows"}


def build_expert(directory: Path) -> Study:
    """Build three ratings of 1 to 4 per caption. They are sorted, so annotators are unknown."""
    rating_columns = ["lowest", "middle", "highest"]
    annotations, references = _read_annotations(directory, "ExpertAnnotations.txt", rating_columns)
    is_reference = _has_matching_row(annotations, references)
    ratings = annotations[~is_reference].set_index(["image", "caption"])[rating_columns]
    study = build_study(
        "flickr8k-expert",
        references=references.rename(columns={"caption": "reference"}),
        ratings=ratings.stack().droplevel(-1).reset_index(name="rating"),
        title="Flickr8k-Expert",
        credit=f"{CREDIT}; FLEUR's scores by Lee et al. 2024",
        protocol=PROTOCOL,
        dropped={
            "the caption is one of its references": len(rating_columns) * int(is_reference.sum())
        },
        statistics={"overall": "tau_c"},
        notes=(
            "Three experts rated each caption from 1 to 4, and each rating counts on its own. The "
            "captions were written by people, most of them for other images.",
        ),
    )
    return add_imported_scores(study, read_fleur_scores(directory / "fleur_flickr8k_expert.txt"))


def build_crowdflower(directory: Path) -> Study:
    """Build ratings that are the share of crowd workers who accepted the caption."""
    annotations, references = _read_annotations(
        directory, "CrowdFlowerAnnotations.txt", ["rating", "yes", "no"]
    )
    # One image lists a candidate twice; the published figures remove only the first.
    is_candidate = _has_matching_row(references, annotations) & ~references.duplicated()
    return build_study(
        "flickr8k-cf",
        references=references[~is_candidate].rename(columns={"caption": "reference"}),
        ratings=annotations[["image", "caption", "rating"]],
        title="Flickr8k-CF",
        credit=CREDIT,
        protocol=PROTOCOL,
        statistics={"overall": "tau_b"},
        notes=(
            "A rating is the share of crowd workers who said that the caption describes the image. "
            "The captions were written by people, most of them for other images.",
            f"{is_candidate.sum()} references are excluded, because they are also rated captions "
            "of the same image.",
        ),
    )


def _read_annotations(
    directory: Path, name: str, columns: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read the rated captions in the file `name`, and the references of their images."""
    captions = pd.read_table(
        directory / "Flickr8k.token.txt", names=["key", "caption"], quoting=csv.QUOTE_NONE
    )
    annotations = pd.read_table(directory / name, names=["image", "key", *columns]).merge(captions)
    captions["image"] = captions["key"].str.replace("#.*", "", regex=True)
    is_rated_image = captions["image"].isin(annotations["image"].unique())
    return annotations, captions.loc[is_rated_image, ["image", "caption"]]


def _has_matching_row(rows: pd.DataFrame, other_rows: pd.DataFrame) -> pd.Series:
    """Return which of `rows` have an image and caption that occur in `other_rows`."""
    keys = ["image", "caption"]
    has_match = rows.set_index(keys).index.isin(other_rows.set_index(keys).index)
    return pd.Series(has_match, rows.index)
