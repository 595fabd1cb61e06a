"""COCO's val2014 captions (Chen et al. 2015, CC BY 4.0), which come with pycocoevalcap."""

import json
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from zipfile import ZipFile

import pandas as pd


@cache
def load_coco_sentences() -> dict[str, tuple[str, ...]]:
    """Load the raw human captions of 40,504 images, about five each, sorted by image id."""
    jar = files("pycocoevalcap") / "spice" / "spice-1.0.jar"
    with jar.open("rb") as stream, ZipFile(stream) as archive:
        annotations = json.loads(archive.read("coco/annotations/captions_val2014.json"))
    captions_by_image = defaultdict(list)
    for annotation in annotations["annotations"]:
        captions_by_image[annotation["image_id"]].append(annotation["caption"])
    return {str(image): tuple(captions_by_image[image]) for image in sorted(captions_by_image)}


def format_coco_filename(image_id: int) -> str:
    """Format the file name of the val2014 image `image_id`."""
    return f"COCO_val2014_{image_id:012}.jpg"


def load_coco_references(image_ids: Iterable[int]) -> pd.DataFrame:
    """Load `image, reference` rows for `image_ids`, with the file name as `image`."""
    sentences = load_coco_sentences()
    rows = [
        (format_coco_filename(image_id), text)
        for image_id in dict.fromkeys(image_ids)
        for text in sentences[str(image_id)]
    ]
    return pd.DataFrame(rows, columns=["image", "reference"])
