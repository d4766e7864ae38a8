"""The user's settings for reading a survey. This module needs none of the geospatial packages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from mmagri.core.errors import ConfigError


@dataclass(frozen=True)
class SurveyOptions:
    """:func:`mmagri.count` documents the attributes."""

    bands: tuple[int | str, ...] = ()
    white_level: float | None = None
    gps_error_m: float | None = None

    @classmethod
    def from_arguments(
        cls, bands: Sequence[int | str] | int | None, white_level: float | None, gps_error_m: float | None
    ) -> Self:
        """Build the options from a command's arguments, where ``bands`` may be a single band."""
        return cls((bands,) if isinstance(bands, int | str) else tuple(bands or ()), white_level, gps_error_m)

    def __post_init__(self) -> None:
        if self.white_level is not None and not 0 < self.white_level < math.inf:
            raise ConfigError(f'--white-level must be a positive number, got {self.white_level}.')
        if self.gps_error_m is not None and not 0 <= self.gps_error_m <= 50:
            raise ConfigError(f'--gps-error must be from 0 to 50 meters, got {self.gps_error_m}.')
