"""What makes a row a usable trip, and the reasons why a row is not."""

from enum import IntEnum
from typing import Literal, Self
from zoneinfo import available_timezones

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from tripspan.taxi.zones import CITY_BOX


class Rules(BaseModel):
    """The settings under `clean`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    min_duration_s: float = Field(default=10, gt=0)
    max_duration_s: float = Field(default=10_800, gt=0)
    min_distance_km: float = Field(default=0, ge=0)  # exclusive
    max_speed_kmh: float = Field(default=100, gt=0)  # exclusive
    city_box: tuple[float, float, float, float] = CITY_BOX  # west, south, east, north
    stray_share: float = Field(default=0.02, ge=0, le=0.25)
    max_rejected_share: float = Field(default=0.5, ge=0, le=1)
    date_order: Literal["auto", "month-first", "day-first"] = "auto"
    # The zone in which a Spark TIMESTAMP shows New York's wall clock.
    timestamp_zone: str | None = None
    check_distance_unit: bool = True

    @field_validator("timestamp_zone")
    @classmethod
    def _known_zone(cls, zone: str | None) -> str | None:
        if zone is not None and zone not in available_timezones():
            raise ValueError("it takes a zone's name, such as UTC or America/New_York")
        return zone

    @model_validator(mode="after")
    def _leaves_room_for_trips(self) -> Self:
        if self.min_duration_s >= self.max_duration_s:
            raise ValueError("min_duration_s must be under max_duration_s")
        west, south, east, north = self.city_box
        if not (-180 <= west < east <= 180 and -90 <= south < north <= 90):
            raise ValueError("city_box must be west, south, east, north, in degrees")
        return self


class Reason(IntEnum):
    """Why a row is rejected. Of several that apply, the row gets the first."""

    FINE = 0
    MALFORMED_ROW = 1
    UNREADABLE_TIME = 2
    UNREADABLE_PLACE = 3
    UNREADABLE_DISTANCE = 4
    UNKNOWN_ZONE = 5
    MISSING_COORDINATES = 6
    LATITUDE_AND_LONGITUDE_SWAPPED = 7
    OUTSIDE_THE_CITY = 8
    FAR_FROM_EVERY_ZONE = 9
    IMPOSSIBLE_DATE = 10
    CLOCK_CHANGE = 11
    DURATION_TOO_SHORT = 12
    DURATION_TOO_LONG = 13
    DISTANCE_TOO_SHORT = 14
    DISTANCE_TOO_LONG = 15
    TOO_FAST = 16
    REPEAT = 17
    STRAY_DATE = 18
    BROKEN_CLOCK = 19


# Each code's text.
REASONS = (None, *(reason.name.lower().replace("_", " ") for reason in Reason if reason))
