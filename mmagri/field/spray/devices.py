"""Select and open the devices of a run from the caller's arguments and the rig."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmagri.core.errors import ConfigError
from mmagri.core.logging import logger
from mmagri.field.spray.outputs import ValveOutput
from mmagri.field.spray.positions import PositionTrack
from mmagri.field.spray.record import reserve_record_path
from mmagri.field.spray.rig import Rig
from mmagri.field.spray.sensors import POSITION_SENSOR_TYPES, Sensor
from mmagri.field.spray.speed import SpeedArgument, SpeedLog, SpeedSource, open_speed_source
from mmagri.io.camera import CameraSource
from mmagri.io.frame_sources import FrameSource, open_frame_source
from mmagri.io.live_frames import PacedSource


@dataclass(frozen=True)
class Devices:
    """The inputs and outputs of a run.

    Attributes:
        sources: The frames of each camera.
        speed_source: The ground speed.
        output: The caller's valve output, or None.
        uses_rig_output: Whether the rig's ``output`` section receives the commands.
        record_path: The new file for the as-applied record, or None.
        positions: The positions for that record.
        has_live_positions: Whether their times are ``time.monotonic()`` values, and not seconds since the first frame.
    """

    sources: Sequence[FrameSource]
    speed_source: SpeedSource
    output: ValveOutput | None
    uses_rig_output: bool
    record_path: Path | None
    positions: PositionTrack | None
    has_live_positions: bool


def open_frame_sources(source: Any, rig: Rig) -> list[FrameSource]:
    """Return a frame source for each item of ``rig.cameras``. No device is opened before it is used.

    Args:
        source: One source, a list with one per camera, or None for those that the rig names.
        rig: The sprayer.
    """
    if source is None:
        if None in (source := [mount.source for mount in rig.cameras]):
            raise ConfigError("Pass SOURCE, or give each item of the rig's cameras a source.")
    elif not isinstance(source, list | tuple) or (source and isinstance(source[0], tuple)):
        source = [source]
    if len(source) != len(rig.cameras):
        raise ConfigError(f'The rig has {len(rig.cameras)} camera(s), but {len(source)} source(s) were given.')
    sources = list(map(open_frame_source, source))
    if len({source.is_live for source in sources}) > 1:
        raise ConfigError(f'The sources must be all live or all recorded, got {list(map(str, sources))}.')
    return sources


def uses_rig_output(rig: Rig, is_real_time: bool) -> bool:
    """Return whether a run without the caller's own output sends its commands to ``rig.output``."""
    return rig.output is not None and (is_real_time or not rig.output.drives_hardware)


def open_devices(
    stack: ExitStack,
    rig: Rig,
    sources: Sequence[FrameSource],
    speed: SpeedArgument | None,
    output: ValveOutput | None,
    record_path: Path | None,
    actuate: bool,
) -> Devices:
    """Open the sensors, which ``stack`` closes. :func:`mmagri.spray` documents the arguments."""
    is_live = sources[0].is_live
    if is_live:
        _validate_live_run(rig, sources, speed is not None, output is not None)
    elif actuate:
        if output is None and rig.output is None:
            raise ConfigError('--actuate requires an output section in the rig.')
        sources = list(map(PacedSource, sources))
    has_rig_output = output is None and uses_rig_output(rig, is_live or actuate)
    if rig.output and not uses_rig_output(rig, is_live or actuate):
        logger.info(f"A replay does not switch the rig's {rig.output.type} output. For a bench test, pass --actuate.")
    if record_path and record_path.exists():
        raise ConfigError(f'--record {record_path} exists. Give the path of a new file.')
    positions, speed_source = None, None
    if speed is None and is_live and rig.speed_source:
        speed_source = sensor = stack.enter_context(closing(Sensor(rig.speed_source)))
        positions = sensor.positions if rig.speed_source.type in POSITION_SENSOR_TYPES else None
    elif isinstance(other_source := open_speed_source(rig.speed_m_s if speed is None else speed, is_live), SpeedLog):
        positions = other_source.positions
    if record_path or (is_live and rig.record.directory):
        if is_live and rig.position_source and not (positions and rig.position_source == rig.speed_source):
            positions = stack.enter_context(closing(Sensor(rig.position_source))).positions
        if positions is None:
            remedy = 'Add a GNSS position_source to the rig.' if is_live else 'Pass an NMEA log as --speed.'
            raise ConfigError(f'The as-applied record requires positions. {remedy}')
        if record_path is None and rig.record.directory:
            record_path = stack.enter_context(reserve_record_path(rig.record.directory))
    return Devices(sources, speed_source or other_source, output, has_rig_output, record_path, positions, is_live)


def _validate_live_run(rig: Rig, sources: Sequence[FrameSource], has_speed: bool, has_output: bool) -> None:
    """Raise one ConfigError that lists every setting without a safe default on a live source."""
    errors, camera_rigs = [], [rig.select_camera(index) for index in range(len(sources))]
    if not has_speed and rig.speed_source is None:
        errors.append(
            'a speed source. Add speed_source to the rig, pass --speed - to read standard input or, only if the '
            f'machine never stops or changes speed, pass --speed {rig.speed_m_s:g}.'
        )
    if any('camera_delay_s' not in camera_rig.model_fields_set for camera_rig in camera_rigs):
        errors.append(
            'camera_delay_s in the rig. Measure it with `mmagri calibrate CAMERA --delay --rig RIG`: at '
            f'{rig.speed_m_s:g} m/s, an error of 0.05 s displaces the spray by {rig.speed_m_s * 0.05:g} m.'
        )
    errors += [
        f'camera.image_size in the rig, the [width, height] at which fov_deg was measured. Without it, {source} opens '
        "at the driver's default size, which may have another field of view."
        for source, camera_rig in zip(sources, camera_rigs, strict=True)
        if isinstance(source, CameraSource) and camera_rig.camera.image_size is None
    ]
    if not has_output and rig.output is None:
        errors.append('a valve output. Omit --json, add an output section to the rig or, in Python, pass on_command.')
    if errors:
        raise ConfigError('\n'.join(f'A live source requires {error}' for error in errors))
