"""A run's settings: conf/default.toml, then a named or given file, then single values."""

import tomllib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from importlib.resources import files
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from tripspan.errors import SettingsError
from tripspan.intervals.levels import check_levels
from tripspan.intervals.search_plan import NeighbourOptions
from tripspan.models.options import ModelOptions
from tripspan.pipeline.methods import METHODS
from tripspan.storage import Location
from tripspan.taxi.adaptive import AdaptiveOptions
from tripspan.taxi.download import TLC_URL
from tripspan.taxi.rules import Rules

CONFIGS = ("default", "paper")
MAX_SAMPLE_ROWS = 10_000_000
MAX_CONFIG_BYTES = 1_000_000


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class FeatureSettings(_Section):
    hourly: Literal["finished", "same-hour"]
    history_delay: float = Field(ge=0, le=24 * 60)


class TrainingSettings(_Section):
    rows: int = Field(ge=100, le=MAX_SAMPLE_ROWS)
    calibration_rows: int = Field(ge=100, le=MAX_SAMPLE_ROWS)
    reference_rows: int = Field(ge=100)
    where: Literal["auto", "driver", "workers"]
    noise_groups: int = Field(ge=1, le=10_000)


class NeighbourSettings(_Section):
    k: int = NeighbourOptions.k
    beta: float = NeighbourOptions.beta
    exact: bool = NeighbourOptions.exact
    max_local_rows: int | None = Field(default=None, ge=0)

    def options(self, seed: int) -> NeighbourOptions:
        return NeighbourOptions(k=self.k, beta=self.beta, exact=self.exact, seed=seed)


class DownloadSettings(_Section):
    mirror: str = TLC_URL
    cache: str | None = None


class Settings(_Section):
    methods: tuple[str, ...]
    confidence: tuple[float, ...]
    split: Literal["auto", "time", "random"]
    seed: int = Field(ge=0, lt=2**32)
    study: Literal["paper"] | None = None
    data_label: str | None = Field(default=None, max_length=200)
    predictions_table: str | None = None
    download: DownloadSettings = DownloadSettings()
    clean: Rules = Rules()
    features: FeatureSettings
    training: TrainingSettings
    neighbours: NeighbourSettings = NeighbourSettings()
    adaptive: AdaptiveOptions = AdaptiveOptions()
    models: ModelOptions = ModelOptions()

    @field_validator("methods", mode="before")
    @classmethod
    def _known_methods(cls, given: Any) -> tuple[str, ...]:
        names = [str(name).strip().lower() for name in _as_list(given)]
        if not names:
            raise SettingsError("Name at least one method.")
        return tuple(METHODS if "all" in names else dict.fromkeys(one_of(name, METHODS, "method") for name in names))

    @field_validator("confidence", mode="before")
    @classmethod
    def _valid_levels(cls, given: Any) -> tuple[float, ...]:
        return parse_levels(given)


def _as_list(given: Any) -> list[Any]:
    if isinstance(given, str):
        return [part for part in given.split(",") if part.strip()]
    return list(given) if isinstance(given, Iterable) else [given]


def parse_levels(given: Any) -> tuple[float, ...]:
    """From a number, a list or text such as "0.9,0.95"."""
    try:
        levels = [float(level) for level in _as_list(given)]
    except (TypeError, ValueError):
        raise SettingsError(f"Confidence levels are numbers such as 0.9,0.95, not {given!r}.") from None
    return check_levels(levels)


def one_of(name: str, choices: Iterable[str], what: str) -> str:
    choices = list(choices)
    if name not in choices:
        inside = [choice for choice in choices if choice.endswith(f".{name}")]
        near = inside or get_close_matches(name, choices, n=1, cutoff=0.5)
        hint = f"Did you mean {near[0]}?" if near else f"Choose from {', '.join(choices)}."
        raise SettingsError(f"There is no {what} named {name!r}. {hint}")
    return name


def setting_names(section: type[BaseModel] = Settings) -> list[str]:
    """Every setting by its dotted name."""
    names = []
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            names += [f"{name}.{inner}" for inner in setting_names(field.annotation)]
        else:
            names.append(name)
    return names


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """NAME=VALUE pairs, where a value is TOML or plain text."""
    values = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise SettingsError(f"A setting is given as NAME=VALUE, such as training.rows=50000, not {assignment!r}.")
        try:
            values[name.strip()] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            values[name.strip()] = text.strip()
    return values


def _flat(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in values.items():
        flat |= _flat(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {f"{prefix}{name}": value}
    return flat


def _read_config(config: str) -> dict[str, Any]:
    if config in CONFIGS:
        return tomllib.loads((files("tripspan.conf") / f"{config}.toml").read_text())
    file = Location.of(config)
    if not file.info().is_file:
        raise SettingsError(f"The config {config!r} is neither {' nor '.join(CONFIGS)}, nor a file.")
    if file.info().size > MAX_CONFIG_BYTES:
        raise SettingsError(f"{file} is over {MAX_CONFIG_BYTES:,} bytes, too large for a settings file.")
    try:
        return tomllib.loads(file.read().decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise SettingsError(f"{file} is not a TOML settings file: {error}.") from None


def load_settings(config: str | Mapping[str, Any] | None = None, changes: Mapping[str, Any] | None = None) -> Settings:
    """`config` is a name, a file or stored settings. `changes` has nested or dotted names."""
    given = config if isinstance(config, Mapping) else _read_config(str(config or "default"))
    nested: dict[str, Any] = {}
    names = setting_names()
    for name, value in (_flat(_read_config("default")) | _flat(given) | _flat(changes or {})).items():
        *sections, last = one_of(name, names, "setting").split(".")
        section = nested
        for part in sections:
            section = section.setdefault(part, {})
        section[last] = value
    try:
        settings = Settings(**nested)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        if isinstance(cause := first.get("ctx", {}).get("error"), SettingsError):
            raise cause from None
        name, problem = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        raise SettingsError(f"The setting {name} cannot be {first['input']!r}: {problem}.") from None
    settings.neighbours.options(settings.seed)
    return settings
