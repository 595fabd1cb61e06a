"""Select a test set: a balanced sample from clusters of images, without near-duplicates."""

import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from capaudit.errors import InputError
from capaudit.judge.auto.testset import fill_test_set, read_captions_by_model, read_first_references
from capaudit.judge.images import load_image
from capaudit.progress import progress
from capaudit.stats.arrays import Codes, Floats
from capaudit.tables.images import list_images, match_images
from capaudit.tables.read import get_score_columns, read_columns, read_scores
from capaudit.tables.table import InputTable, Source, format_values, reject_rows

# CapArena-Auto has 600 images from 149 clusters.
CLUSTERS_PER_IMAGE = 149 / 600
MAX_POOL = 200_000
MAX_SIZE = 10_000

THUMBNAIL_SIDE = 64
COLOUR_LEVELS = 4
LAYOUT_CELLS = 8
EDGE_CELLS = 4
EDGE_DIRECTIONS = 8


@dataclass(frozen=True)
class Selection:
    """A test set with a `cluster` column, and the images that were dropped, by reason."""

    test_set: pd.DataFrame
    pool_size: int
    dropped: dict[str, list[str]]


def select_test_set(
    directory: Path,
    size: int,
    baselines: Sequence[str] = (),
    *,
    captions: Source | InputTable | None = None,
    references: Source | InputTable | None = None,
    features: Source | InputTable | None = None,
    clusters: Source | InputTable | int | None = None,
    similarity: float = 0.9,
    seed: int = 0,
) -> Selection:
    """Sample `size` images from `directory`, among those that every input table lists.

    Args:
        baselines: Their names; by default, the models in `captions`.
        features: `image` and columns of numbers, instead of pixel features.
        clusters: How many to find by k-means, or a table of `image, cluster`.
        similarity: The cosine of features from which two images are near-duplicates.
    """
    names = [path.relative_to(directory).as_posix() for path in list_images(directory)]
    images = pd.Series(names, dtype="str")
    if len(images) > MAX_POOL or size > MAX_SIZE:
        raise InputError(f"The limit is {MAX_SIZE:,} images from a directory of {MAX_POOL:,}.")
    model_captions = None if captions is None else read_captions_by_model(captions, images)
    baselines = _resolve_baselines(baselines, model_captions, size)
    first_references = None if references is None else read_first_references(references, images)
    vectors = None if features is None else _read_features(features, images)
    labels = None
    if clusters is not None and not isinstance(clusters, int):
        labels = _index_by_image(read_columns(clusters, "clusters", ["image", "cluster"]), images)

    required_tables = {
        "no caption from a baseline": None if model_captions is None else model_captions[baselines],
        "no reference": None if first_references is None else first_references.to_frame(),
        "no features": vectors,
        "no cluster": labels,
    }
    dropped: dict[str, list[str]] = {}
    pool = pd.Index(images)
    for reason, table in required_tables.items():
        if table is not None:
            dropped[reason] = list(pool[table.loc[pool].isna().any(axis=1)])
            pool = pool.difference(dropped[reason])
    if vectors is None:
        vectors = _compute_feature_table(directory, pool)
        dropped["unreadable"] = list(pool.difference(vectors.index))
        pool = vectors.index
    _validate_image_count(len(pool), size, directory, dropped)

    rng = np.random.default_rng(seed)
    points = _normalize_vectors(vectors.loc[pool].to_numpy(float))
    if labels is not None:
        cluster_ids = pd.factorize(labels.loc[pool, "cluster"], sort=True)[0]
    else:
        count = clusters if isinstance(clusters, int) else round(size * CLUSTERS_PER_IMAGE)
        cluster_ids = _cluster_points(points, count, rng)
    selected, duplicates = _sample_clusters(points, cluster_ids, size, similarity, rng)
    dropped["near-duplicate"] = list(pool[duplicates])
    _validate_image_count(len(selected), size, directory, dropped)

    # Round-robin assignment in cluster order balances the baselines within each cluster too.
    sample = pd.DataFrame({"image": pool[selected], "cluster": cluster_ids[selected]})
    sample = sample.sort_values("cluster", kind="stable", ignore_index=True)
    sample["baseline"] = np.resize(baselines, size)
    test_set = fill_test_set(sample, model_captions, first_references)
    test_set["cluster"] = sample["cluster"]
    dropped = {reason: names for reason, names in dropped.items() if names}
    return Selection(test_set, len(images), dropped)


def _sample_clusters(
    points: Floats, cluster_ids: Codes, size: int, similarity: float, rng: np.random.Generator
) -> tuple[list[int], list[int]]:
    """Sample clusters round-robin. Return the selected indices and the near-duplicates skipped."""
    shuffled = pd.Series(rng.permutation(len(points)))
    queues = [list(members) for _, members in shuffled.groupby(cluster_ids[shuffled])]
    queues = [queues[index] for index in rng.permutation(len(queues))]
    selected: list[int] = []
    duplicates: list[int] = []
    selected_points = np.empty((size, points.shape[1]))
    while queues:
        for queue in queues:
            while queue and len(selected) < size:
                image = queue.pop()
                cosines = selected_points[: len(selected)] @ points[image]
                if (cosines < similarity - 1e-9).all():
                    selected_points[len(selected)] = points[image]
                    selected.append(image)
                    break
                duplicates.append(image)
        queues = [queue for queue in queues if queue and len(selected) < size]
    return selected, duplicates


def _resolve_baselines(
    requested: Sequence[str], captions: pd.DataFrame | None, size: int
) -> list[str]:
    available = [] if captions is None else [model for model in captions.columns if model]
    baselines = list(dict.fromkeys(requested)) or available
    if not 0 < len(baselines) <= size:
        raise InputError(
            f"Name from 1 to {size} baselines, with --baseline or as the models of --captions."
        )
    absent = [baseline for baseline in baselines if baseline not in available]
    if captions is not None and absent:
        raise InputError(
            f"The captions have no model {format_values(absent)}, only {format_values(available)}."
        )
    if reserved := sorted({"human", "gpt", "cog", "cpm"}.intersection(baselines)):
        raise InputError(
            f"A baseline cannot be named {format_values(reserved)}, which is reserved in"
            " CapArena's files. Rename it, or choose other baselines with --baseline."
        )
    return baselines


def _read_features(source: Source | InputTable, images: pd.Series) -> pd.DataFrame:
    table = read_scores(source)
    return _index_by_image(table, images)[get_score_columns(table)]


def _index_by_image(table: InputTable, images: pd.Series) -> pd.DataFrame:
    ids = table.frame.set_index("row")["image"]
    reject_rows(table.name, ids.isna(), "the image is missing.")
    reject_rows(table.name, ids.duplicated(), "the image {} is listed twice.", ids)
    source_ids = images.map(match_images(images, ids, table.name))
    return table.frame.set_index("image").reindex(source_ids.array).set_axis(images.array)


def _compute_feature_table(directory: Path, images: pd.Index) -> pd.DataFrame:
    def try_features(image: str) -> Floats | None:
        try:
            return _compute_pixel_features(directory / image)
        except InputError:
            return None

    with ThreadPoolExecutor() as pool:
        vectors = progress(pool.map(try_features, images), "Reading images", len(images))
        pairs = zip(images, vectors, strict=True)
        features = {image: vector for image, vector in pairs if vector is not None}
    return pd.DataFrame(np.array(list(features.values())), index=list(features))


def _cluster_points(points: Floats, count: int, rng: np.random.Generator) -> Codes:
    from scipy.cluster.vq import kmeans2

    # k-means++ in linear time: SciPy's recomputes the distance to every centre at each step.
    centres = [rng.choice(points)]
    distances = np.full(len(points), np.inf)
    while len(centres) < count:
        distances = np.minimum(distances, np.maximum(1 - points @ centres[-1], 0))
        if distances.max() < 1e-9:
            break
        centres.append(rng.choice(points, p=distances / distances.sum()))
    with warnings.catch_warnings():
        # An empty cluster is never sampled.
        warnings.filterwarnings("ignore", "One of the clusters is empty")
        _, cluster_ids = kmeans2(points, np.array(centres), iter=20, minit="matrix")
    return np.asarray(cluster_ids, dtype=np.intp)


def _validate_image_count(
    count: int, size: int, directory: Path, dropped: dict[str, list[str]]
) -> None:
    if count < size:
        reasons = "".join(
            f"; {reason}: {len(names):,}" for reason, names in dropped.items() if names
        )
        raise InputError(
            f"{directory} has {count:,} images that can be used{reasons}. Ask for fewer than"
            f" {size:,} with --size."
        )


def _compute_pixel_features(path: Path) -> Floats:
    """Compute equally weighted colour, layout and edge features, without a model.

    They separate scene types and detect resized copies, but do not identify objects.
    """
    thumbnail = load_image(path, 2 * THUMBNAIL_SIDE).resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    pixels = np.asarray(thumbnail, dtype=float) / 256
    parts = [
        _compute_colour_histogram(pixels),
        _compute_colour_layout(pixels),
        _compute_edge_histogram(pixels.mean(axis=2)),
    ]
    return np.concatenate([_normalize_vectors(part - part.mean()) for part in parts])


def _normalize_vectors(vectors: Floats) -> Floats:
    """Scale `vectors` to unit length along the last axis. Near-zero vectors stay near zero."""
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(norms, 1e-6))


def _compute_colour_histogram(pixels: Floats) -> Floats:
    counts, _ = np.histogramdd(pixels.reshape(-1, 3), COLOUR_LEVELS, [(0, 1)] * 3)
    return np.asarray(np.sqrt(counts.ravel()))


def _compute_colour_layout(pixels: Floats) -> Floats:
    step = THUMBNAIL_SIDE // LAYOUT_CELLS
    cells = pixels.reshape(LAYOUT_CELLS, step, LAYOUT_CELLS, step, 3).mean(axis=(1, 3))
    return np.ravel(cells - cells.mean(axis=(0, 1)))


def _compute_edge_histogram(grey: Floats) -> Floats:
    gradient_y, gradient_x = np.gradient(grey)
    angle = np.arctan2(gradient_y, gradient_x)
    direction = np.round(angle / np.pi * EDGE_DIRECTIONS) % EDGE_DIRECTIONS
    row, column = np.indices(grey.shape) * EDGE_CELLS // THUMBNAIL_SIDE
    bins = (row * EDGE_CELLS + column) * EDGE_DIRECTIONS + direction.astype(int)
    magnitude = np.hypot(gradient_y, gradient_x).ravel()
    return np.sqrt(np.bincount(bins.ravel(), magnitude, EDGE_CELLS**2 * EDGE_DIRECTIONS))
