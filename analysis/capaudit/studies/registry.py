"""The registry of studies. A new one needs an adapter module, rows in pins.csv and an entry."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from capaudit.errors import InputError, UnavailableError
from capaudit.filesystem import find_project_root, get_cache_directory
from capaudit.studies import (
    caparena,
    coco2015,
    controlled,
    factvc,
    faithscore,
    flickr8k,
    hat,
    hub,
    imageinwords,
    llmfao,
    mllm_judge,
    nebula,
    opera,
    pascal50s,
    published,
    sugarcrepe,
    thumb,
)
from capaudit.studies.download import fetch_pinned, read_pins
from capaudit.study import Study


def _fetch_pins(directory: Path) -> None:
    fetch_pinned(read_pins(directory.name), directory)


@dataclass(frozen=True)
class Adapter:
    """The functions that `build` a study from its directory and `fetch` its files, if it has any.

    An `on_request` study is large, and is fetched only when it is named.
    """

    build: Callable[[Path], Study]
    fetch: Callable[[Path], None] | None = _fetch_pins
    on_request: bool = False


def _create_hub_adapter(dataset: hub.HubDataset) -> Adapter:
    return Adapter(dataset.load_ratings, dataset.fetch_splits, on_request=True)


STUDIES = {
    "caparena": Adapter(caparena.build_caparena, caparena.fetch_annotations),
    "caparena-published": Adapter(lambda _: published.build_published(), fetch=None),
    "controlled": Adapter(lambda _: controlled.build_controlled(), fetch=None),
    "thumb": Adapter(thumb.build_thumb),
    "pascal50s": Adapter(pascal50s.build_pascal50s),
    "flickr8k-expert": Adapter(flickr8k.build_expert),
    "flickr8k-cf": Adapter(flickr8k.build_crowdflower),
    "nebula": Adapter(nebula.build_nebula),
    "imageinwords": Adapter(imageinwords.build_imageinwords),
    "sugarcrepe": Adapter(sugarcrepe.build_sugarcrepe),
    "hat": Adapter(hat.build_hat),
    "faithscore": Adapter(faithscore.build_faithscore),
    "factvc": Adapter(factvc.build_factvc),
    "mllm-judge": Adapter(mllm_judge.build_mllm_judge),
    "opera": Adapter(opera.build_opera),
    "llmfao": Adapter(llmfao.build_llmfao),
    "coco2015": Adapter(coco2015.build_coco2015),
    "polaris": _create_hub_adapter(hub.POLARIS),
    "composite": _create_hub_adapter(hub.COMPOSITE),
    "longcap-arena": _create_hub_adapter(hub.LONGCAP_ARENA),
}
DEFAULT_STUDIES = tuple(name for name, adapter in STUDIES.items() if not adapter.on_request)


def fetch_study(name: str, raw_root: Path | str | None = None) -> Path:
    """Fetch the files of the study `name`, and return its directory under `raw_root`.

    `raw_root` defaults to the project's data/raw, and outside a project to the user's cache.
    No directory is created for a study without files.
    """
    if name not in STUDIES:
        raise InputError(f"There is no study {name!r}. The studies are {', '.join(STUDIES)}.")
    if raw_root is None:
        project_root = find_project_root()
        raw_root = project_root / "data" / "raw" if project_root else get_cache_directory("studies")
    directory = Path(raw_root, name)
    if fetch_files := STUDIES[name].fetch:
        try:
            fetch_files(directory)
        except UnavailableError as error:
            raise UnavailableError(f"Cannot get the study {name}: {error}") from error
        except OSError as error:
            hint = f"Check that {directory} can be read and written"
            raise UnavailableError(f"Cannot get the study {name}: {error}. {hint}.") from error
    return directory


def load_study(name: str, raw_root: Path | str | None = None) -> Study:
    """Fetch and build the study `name`. `UnavailableError` states the cause and a hint."""
    directory = fetch_study(name, raw_root)
    study = STUDIES[name].build(directory)
    checksums = {pin.name: pin.sha256 for pin in read_pins(name)}
    return replace(study, checksums={**study.checksums, **checksums})
