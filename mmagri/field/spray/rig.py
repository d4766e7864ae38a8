"""A sprayer's geometry and delays, and the maximum speed that they allow.

The ranges admit any sprayer, and reject values given in centimeters or milliseconds.
"""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, StrictBool, StrictFloat, StrictInt, ValidationInfo, field_validator

from mmagri.core.errors import ConfigError
from mmagri.core.validation import Schema, parse_schema
from mmagri.field.geometry.camera import Camera, GroundView
from mmagri.field.spray.outputs import OUTPUT_TYPES, OutputSettings
from mmagri.field.spray.sensors import POSITION_SENSOR_TYPES, SPEED_SENSOR_TYPES, SensorSettings

_DEFAULT_MIN_SPEED_M_S = 0.2  # above the speed noise of a stationary GNSS receiver
_MIN_VISIBLE_LENGTH_M = 0.1  # length of a plant that is assumed to be in view before the model detects it

type _AntennaOffset = Annotated[StrictFloat, Field(ge=-30, le=30)]


class Nozzles(Schema):
    """A straight boom. Nozzle 0 is the leftmost when looking forward; its lane is the strip of ground below it.

    Attributes:
        count: Number of nozzles.
        spacing_m: Distance between adjacent nozzles.
        open_delay_s: Time from an open command to full flow.
        close_delay_s: Time from a close command to zero flow.
        fall_s: Flight time of a droplet from the nozzle to the plant.
        band_m: Width that one nozzle sprays, if it exceeds ``spacing_m``.
        min_off_s: Minimum time from a close command to the next open command, if it exceeds ``close_delay_s``.
        max_open_s: A valve that has been open for this long closes until its target ends.
    """

    count: StrictInt = Field(ge=1, le=1000)
    spacing_m: StrictFloat = Field(ge=0.005, le=3)
    open_delay_s: StrictFloat = Field(ge=0, le=0.9)
    close_delay_s: StrictFloat = Field(ge=0, le=0.9)
    fall_s: StrictFloat = Field(ge=0, le=0.9)
    band_m: StrictFloat = Field(default=0.0, ge=0.005, le=3)
    min_off_s: StrictFloat = Field(default=0.0, ge=0, le=0.9)
    max_open_s: StrictFloat = Field(default=10.0, gt=0, le=86_400)

    @field_validator('max_open_s')
    @classmethod
    def _validate_max_open(cls, max_open_s: float, info: ValidationInfo) -> float:
        if max_open_s <= (open_delay_s := info.data.get('open_delay_s', 0)):
            raise ValueError(f'must exceed open_delay_s ({open_delay_s:g}), got {max_open_s:g}.')
        return max_open_s

    @field_validator('band_m')
    @classmethod
    def _validate_band(cls, band_m: float, info: ValidationInfo) -> float:
        if band_m < (spacing_m := info.data.get('spacing_m', 0)):
            raise ValueError(f'must be at least spacing_m ({spacing_m:g}) to leave no unsprayed strip, got {band_m:g}.')
        return band_m

    @property
    def overspray_m(self) -> float:
        """The distance by which a nozzle's band extends beyond each edge of its lane."""
        return max(0, self.band_m - self.spacing_m) / 2

    @property
    def edges_m(self) -> np.ndarray:
        """(count + 1,), the lane boundaries in meters to the right of the boom's center."""
        return (np.arange(self.count + 1) - self.count / 2) * self.spacing_m

    def find_lanes(self, left_m: float, right_m: float) -> range:
        """Return the indices of the lanes that overlap the lateral range from ``left_m`` to ``right_m``."""
        first, last = left_m / self.spacing_m + self.count / 2, right_m / self.spacing_m + self.count / 2
        return range(max(0, math.floor(first + 1e-9)), min(self.count, math.ceil(last - 1e-9)))


class CameraMount(Schema):
    """One of the cameras on the boom.

    Attributes:
        source: What ``SOURCE`` would be on the command line, which overrides it. It may contain a password.
        right_m: The distance by which the camera's view is shifted to the right.
        camera: The camera model, if it differs from the rig's.
        camera_delay_s: The delay, if it differs from the rig's.
    """

    source: StrictInt | str | None = Field(default=None, repr=False)
    right_m: StrictFloat = Field(default=0.0, ge=-30, le=30)
    camera: Camera | None = None
    camera_delay_s: StrictFloat | None = Field(default=None, ge=0, le=2)


class RecordSettings(Schema):
    """The as-applied record.

    Attributes:
        directory: Each live run writes a new file there.
        antenna_m: The GNSS antenna's position, in meters to the right of and ahead of the boom's center.
        rate_l_ha: The application rate of an open nozzle, which converts areas to volumes.
    """

    directory: Path | None = None
    antenna_m: tuple[_AntennaOffset, _AntennaOffset] = (0.0, 0.0)
    rate_l_ha: StrictFloat | None = Field(default=None, gt=0, le=10_000)


class Rig(Schema):
    """The cameras, and the nozzles behind them.

    Attributes:
        camera: The camera model.
        cameras: The source and position of each camera; by default one, at the position that ``camera`` states.
        nozzles: The boom.
        speed_m_s: The working speed, at which the timing is validated. A replay without a speed source assumes it.
        min_speed_m_s: All valves close below this speed; see :meth:`get_min_speed` for the default.
        margin_m: Padding on every edge of a target and of a protected plant.
        camera_delay_s: Time from exposure until the frame reaches the computer. A live run requires it.
        processing_s: Model latency per frame on the sprayer. A replay assumes it; a live run measures it.
        stale_s: All valves close when the latest processed frame is older than this.
        heartbeat_s: Interval between the heartbeats that the valve output receives.
        heartbeat_records: Whether standard output, ``on_command`` and ``commands`` include the heartbeats.
        output: The valve output, unless the caller passes one.
        speed_source: The sensor that gives a live run's speed, unless the caller passes one.
        position_source: The GNSS receiver for the record, if it is not the speed source.
        record: The as-applied record.
    """

    camera: Camera
    cameras: list[CameraMount] = Field(default=[CameraMount.model_construct()], min_length=1, max_length=32)
    nozzles: Nozzles
    speed_m_s: StrictFloat = Field(ge=0.05, le=100)
    min_speed_m_s: StrictFloat | None = Field(default=None, ge=0.01)
    margin_m: StrictFloat = Field(default=0.03, ge=0, le=0.9)
    camera_delay_s: StrictFloat = Field(default=0.0, ge=0, le=2)
    processing_s: StrictFloat = Field(default=0.05, ge=0, le=5)
    stale_s: StrictFloat = Field(default=0.5, ge=0.01, le=10)
    heartbeat_s: StrictFloat = Field(default=0.05, ge=0.01, le=1)
    heartbeat_records: StrictBool = False
    output: OutputSettings | None = None
    speed_source: SensorSettings | None = None
    position_source: SensorSettings | None = None
    record: RecordSettings = RecordSettings.model_construct()

    @field_validator('min_speed_m_s')
    @classmethod
    def _validate_min_speed(cls, min_speed_m_s: float | None, info: ValidationInfo) -> float | None:
        if min_speed_m_s and min_speed_m_s > (speed_m_s := info.data.get('speed_m_s', math.inf)):
            raise ValueError(f'must be at most speed_m_s ({speed_m_s:g}), got {min_speed_m_s:g}.')
        return min_speed_m_s

    @field_validator('cameras')
    @classmethod
    def _validate_cameras(cls, mounts: list[CameraMount]) -> list[CameraMount]:
        for index, mount in enumerate(mounts):
            if any((mount.right_m, mount.camera) == (other.right_m, other.camera) for other in mounts[:index]):
                raise ValueError(f'item {index} has the same view as an earlier one. Give its right_m or its camera.')
        return mounts

    @field_validator('output', mode='plain')
    @classmethod
    def _parse_output(cls, section: Any, info: ValidationInfo) -> OutputSettings:
        output = _parse_typed_section(OUTPUT_TYPES, section)
        if {'nozzles', 'heartbeat_s'} <= info.data.keys():
            output.validate_rig(info.data['nozzles'].count, info.data['heartbeat_s'])
        return output

    @field_validator('speed_source', 'position_source', mode='plain')
    @classmethod
    def _parse_sensor(cls, section: Any, info: ValidationInfo) -> SensorSettings:
        is_speed = info.field_name == 'speed_source'
        return _parse_typed_section(SPEED_SENSOR_TYPES if is_speed else POSITION_SENSOR_TYPES, section)

    def select_camera(self, index: int) -> Rig:
        """Return a copy whose ``camera`` and ``camera_delay_s`` are those of ``cameras[index]``."""
        overrides = {'camera': self.cameras[index].camera, 'camera_delay_s': self.cameras[index].camera_delay_s}
        return self.model_copy(update={key: value for key, value in overrides.items() if value is not None})

    def get_camera_delay(self, index: int) -> float:
        """Return the ``camera_delay_s`` of ``cameras[index]``."""
        delay_s = self.cameras[index].camera_delay_s
        return self.camera_delay_s if delay_s is None else delay_s

    def get_min_speed(self) -> float:
        """Return ``min_speed_m_s``, which defaults to 0.2 m/s or half of ``speed_m_s``, whichever is lower."""
        return self.min_speed_m_s or min(_DEFAULT_MIN_SPEED_M_S, self.speed_m_s / 2)

    def compute_visible_ranges(
        self, view: GroundView, frame_size: tuple[int, int], whole_band: bool, right_m: float = 0.0
    ) -> np.ndarray:
        """Return (nozzles, 2), the distances ahead of the boom between which each lane is in view, or two zeros.

        Args:
            view: The camera's view of the ground.
            frame_size: (width, height) in pixels.
            whole_band: Whether the full width that the nozzle sprays must be in view, or only the lane's center.
            right_m: The distance by which ``view`` is shifted to the right.
        """
        nozzles, distances_m = self.nozzles, np.linspace(view.near_m, view.far_m, 256)
        half_width_m = nozzles.spacing_m / 2 + nozzles.overspray_m if whole_band else 0
        centers_m = nozzles.edges_m[:-1] + nozzles.spacing_m / 2 - right_m
        is_visible = np.ones((len(distances_m), nozzles.count), bool)
        for lateral_m in centers_m - half_width_m, centers_m + half_width_m:
            pixels = view.to_pixels(np.stack(np.meshgrid(lateral_m, distances_m), axis=-1))  # (distances, nozzles, 2)
            is_visible &= ((pixels >= -0.5) & (pixels <= np.add(frame_size, 0.5))).all(axis=2)
        # With barrel distortion, an outer lane can leave the view and reenter it. Only its farthest part is used.
        precedes_reentry = np.diff(is_visible.astype(int), axis=0, append=0) > 0
        is_visible &= ~np.logical_or.accumulate(precedes_reentry[::-1], axis=0)[::-1]
        ranges_m = np.c_[distances_m[is_visible.argmax(axis=0)], distances_m[::-1][is_visible[::-1].argmax(axis=0)]]
        return ranges_m * is_visible.any(axis=0)[:, None]

    def validate_timing(self, view: GroundView, frame_interval_s: float, speed_m_s: float) -> float:
        """Return the maximum speed, in m/s, at which all ground is observed and every valve opens in time.

        Args:
            view: The camera's view of the ground.
            frame_interval_s: Time between frames.
            speed_m_s: The speed that the rig must support.

        Raises:
            ConfigError: If ``speed_m_s`` exceeds the maximum, or frames would become stale in normal operation.
        """
        period_s = max(frame_interval_s, self.processing_s)
        max_age_s = period_s + self.camera_delay_s + self.processing_s  # of the latest result, just before the next
        if max_age_s >= self.stale_s:
            raise ConfigError(
                f'A frame is up to {max_age_s:.2f} s old before the next is processed, but stale_s closes the valves '
                f'at {self.stale_s:g} s. Use a faster model or camera, or increase stale_s.'
            )
        latency_s = max_age_s + max(self.nozzles.open_delay_s, self.nozzles.close_delay_s) + self.nozzles.fall_s
        latency_limit_m_s = (view.far_m - _MIN_VISIBLE_LENGTH_M - self.margin_m) / latency_s
        coverage_limit_m_s = (view.far_m - view.near_m) / period_s
        max_speed_m_s = max(0, math.floor(min(latency_limit_m_s, coverage_limit_m_s) * 100) / 100)
        if speed_m_s <= max_speed_m_s:
            return max_speed_m_s
        cause = (
            f'the view ends {view.far_m:.2f} m ahead of the nozzles, and the latency of camera, model, valve and '
            f'droplets is {latency_s * 1000:.0f} ms'
            if latency_limit_m_s < coverage_limit_m_s
            else f'the view is {view.far_m - view.near_m:.2f} m long and the frame period is {period_s * 1000:.0f} ms'
        )
        raise ConfigError(
            f'The rig cannot spray in time at {speed_m_s:g} m/s: {cause}. The maximum speed is {max_speed_m_s:.2f} m/s '
            f'({max_speed_m_s * 3.6:.1f} km/h). Reduce the speed, extend the view forward, or use a faster model.'
        )


def _parse_typed_section[T: Schema](schema_by_type: Mapping[str, type[T]], section: Any) -> T:
    """Validate ``section`` against the settings class that is registered for its ``type``."""
    type_name = str(section.get('type')) if isinstance(section, dict) else ''
    if type_name not in schema_by_type:
        raise ValueError(f'must be a mapping whose type is one of {list(schema_by_type)}, got {section!r:.80}.')
    try:
        return parse_schema(schema_by_type[type_name], section, f'the {type_name} section')
    except ConfigError as error:
        raise ValueError(str(error).replace('\n', '\n  ')) from error
