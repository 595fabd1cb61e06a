"""Every choice that an analysis makes, as one value."""

import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from numbers import Integral, Real
from typing import Any

from capaudit.errors import InputError
from capaudit.study import Study

CHOICES = {
    "ties": ("cross-fitted", "in-sample", "exact"),
    "skip": ("drop", "tie"),
    "exclude_humans": ("leaked", "all", "none"),
    "cider_frequencies": ("images", "rows"),
    "rating": ("bradley-terry", "elo"),
    "golden": ("fitted", "fixed"),
    "unit": ("image", "row"),
}
RANGES = {
    "prior": (Real, 0.0001, 100),
    "max_missing": (Real, 0, 1),
    "rounds": (Integral, 10, 100_000),
    "seed": (Integral, 0, 2**32 - 1),
    "tier_count": (Integral, 1, 20),
}
DEFAULT_TIER_COUNT = 4
# `resolve_protocol` reads these fields from the study.
STUDY_FIELDS = ("study_unit", "weighted")


@dataclass(frozen=True)
class Protocol:
    """The settings of an analysis. The defaults are the preset `default`.

    Attributes:
        ties: How a metric's tie threshold is fitted: on other images, on the battles that it
            is applied to, or not at all, so that only equal scores tie.
        skip: Whether a skipped vote is dropped or is a tie.
        exclude_humans: Which human-written captions are left out of comparisons with raters:
            those that are among their image's references, all, or none.
        max_missing: At most this share of the battles is left out for all raters because some
            lack them. By default none is, and each rater is measured on the battles that it has.
        cider_frequencies: What CIDEr's document frequencies count.
        rating: How verdicts become a ranking.
        prior: The share of a win and of a loss that Bradley-Terry adds to each model.
        golden: Whether the human ranking is refitted in every resample, or is `human_order`.
            A fixed ranking is fitted after all if `human_order` lacks one of the models.
        human_order: Models in a published human ranking, best first.
        unit: What intervals resample: the study's unit, as a rule the image, or the row.
            With `row`, a judge's repeated verdicts on one battle are not combined.
        tier_count: The number of difficulty tiers. Any but the default also replaces the tiers
            that the votes state.
        study_unit, weighted: What the study's unit is, and whether its votes have sampling
            weights. They are not settings: `resolve_protocol` reads them from the study.
    """

    name: str = "default"
    ties: str = "cross-fitted"
    skip: str = "drop"
    exclude_humans: str = "leaked"
    cider_frequencies: str = "images"
    rating: str = "bradley-terry"
    prior: float = 0.1
    golden: str = "fitted"
    human_order: tuple[str, ...] = ()
    unit: str = "image"
    rounds: int = 1000
    seed: int = 0
    max_missing: float = 0
    study_unit: str = "image"
    weighted: bool = False
    tier_count: int = DEFAULT_TIER_COUNT

    def __post_init__(self) -> None:
        object.__setattr__(self, "human_order", tuple(self.human_order))
        for field, choices in CHOICES.items():
            if (value := getattr(self, field)) not in choices:
                raise InputError(f"Protocol: {field} is {value!r}; use {' or '.join(choices)}.")
        for field, (kind, minimum, maximum) in RANGES.items():
            value = getattr(self, field)
            if not (isinstance(value, kind) and minimum <= float(value) <= maximum):
                number = "whole number" if kind is Integral else "number"
                raise InputError(
                    f"Protocol: {field} is {value!r}; use a {number} from {minimum} to {maximum:,}."
                )

    @property
    def signature(self) -> str:
        """One line that states every choice, to print beside a result."""
        order = zlib.crc32("\n".join(self.human_order).encode())
        parts = {
            "protocol": self.name,
            "ties": self.ties,
            "skip": self.skip,
            "exclude-humans": self.exclude_humans,
            "max-missing": f"{self.max_missing:g}",
            "cider": self.cider_frequencies,
            "rating": "elo" if self.rating == "elo" else f"{self.rating}(prior={self.prior:g})",
            "golden": f"fixed({order:08x})" if self.fixed_order else "fitted",
            "weights": "1/probability" if self.weighted else "none",
            "unit": self.resampled,
            "rounds": self.rounds,
            "seed": self.seed,
        }
        if self.tier_count != DEFAULT_TIER_COUNT:
            parts["tiers"] = self.tier_count
        return "|".join(f"{key}:{value}" for key, value in parts.items())

    @property
    def resampled(self) -> str:
        """What intervals really resample: `image`, `question`, `pair` or `row`."""
        return "row" if self.unit == "row" else self.study_unit

    @property
    def fixed_order(self) -> tuple[str, ...]:
        """The human ranking that is taken as given; empty if it is to be fitted."""
        return self.human_order if self.golden == "fixed" else ()


PRESETS = {
    "default": Protocol(),
    "caparena": Protocol(
        name="caparena",
        ties="in-sample",
        skip="tie",
        exclude_humans="all",
        rating="elo",
        golden="fixed",
        unit="row",
    ),
}


def parse_protocol_fields(fields: Mapping[str, Any] | None) -> dict[str, Any]:
    """Validate the names in `fields`, and convert each string to its field's type."""
    defaults = {
        name: value for name, value in asdict(Protocol()).items() if name not in STUDY_FIELDS
    }
    parsed = {}
    for name, value in (fields or {}).items():
        if name not in defaults:
            raise InputError(f"Unknown protocol field {name!r}; use one of {', '.join(defaults)}.")
        parsed[name] = _parse_value(value, defaults[name]) if isinstance(value, str) else value
    return parsed


def _parse_value(text: str, default: object) -> object:
    """Convert `text` to the type of `default`. `Protocol` rejects text that is no number."""
    if isinstance(default, tuple):
        return tuple(item.strip() for item in text.split(",") if item.strip())
    try:
        return type(default)(text) if isinstance(default, int | float) else text
    except ValueError:
        return text


def resolve_protocol(
    protocol: str | Protocol = "default", study: Study | None = None, **fields: Any
) -> Protocol:
    """Resolve a preset's name, with the study's fields, or a `Protocol`; then apply `fields`.

    The result's signature names the study's resampling unit and weights.
    """
    if isinstance(protocol, str):
        if protocol not in PRESETS:
            raise InputError(f"Unknown protocol {protocol!r}; use {' or '.join(PRESETS)}.")
        protocol, fields = PRESETS[protocol], {**(study.protocol if study else {}), **fields}
    fields = parse_protocol_fields(fields)
    if study is not None:
        probability = study.battles.filter(["probability"])
        fields |= {"study_unit": study.unit, "weighted": bool(probability.notna().any(axis=None))}
    return replace(protocol, **fields)
