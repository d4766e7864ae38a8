"""The camera of a rig file that a calibration step reads and writes. The rig may still be incomplete."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from mmagri.core.errors import ConfigError
from mmagri.field.calibration.rig_editor import find_key, read_rig_document, set_rig_value
from mmagri.io.camera import CameraSource
from mmagri.io.frame_sources import FrameSource, open_frame_source


class RigTarget:
    """Selects the top level of a rig, or an item of its ``cameras``.

    Args:
        path: The rig file, which need not exist. With None, nothing is read or written.
        camera_index: The item of ``cameras``. It is required if there are several.

    Attributes:
        name: The path as text, or None.
        right_m: The lateral shift that the rig adds to this camera's section.
    """

    def __init__(self, path: str | os.PathLike[str] | None, camera_index: int | None) -> None:
        self._path = None if path is None else Path(path).expanduser()
        self.name = None if self._path is None else str(self._path)
        self._document = read_rig_document(self._path) if self._path else {}
        mounts = _get_value(self._document, 'cameras') or []
        if not isinstance(mounts, list) or not all(isinstance(mount, dict) for mount in mounts):
            raise ConfigError(f'cameras in {self.name} must be a list of mappings.')
        if camera_index not in (*range(len(mounts)), *([None, 0] if len(mounts) < 2 else [])):
            raise ConfigError(
                f'--camera-index must select one of the {max(1, len(mounts))} cameras of --rig, counting from 0; got '
                f'{camera_index}.'
            )
        self._mount = mounts[camera_index or 0] if mounts else {}
        self._key_prefix: list[str | int] = ['cameras', camera_index or 0] if mounts else []
        self.right_m = self._parse_value(float, _get_value(self._mount, 'right_m') or 0, 'right_m')

    def set_value(self, key: str, value: Any) -> None:
        """Write ``camera`` or ``camera_delay_s``, if there is a file."""
        if self._path:
            set_rig_value(self._path, [*self._key_prefix, key], value)

    def open_camera(self, source: str | int | FrameSource) -> FrameSource:
        """Return a live source. A local camera is set to the rig's ``camera.image_size``."""
        camera = open_frame_source(source)
        if not camera.is_live:
            raise ConfigError(f'--capture and --delay need a live camera or stream, got {camera}.')
        image_size = _get_value(_get_value(self._mount, 'camera') or _get_value(self._document, 'camera'), 'image_size')
        if image_size is None or not isinstance(camera, CameraSource):
            return camera
        return replace(camera, frame_size=self._parse_value(tuple[int, int], image_size, 'camera.image_size'))

    def validate_light_pin(self, pin: int | None) -> None:
        """Raise ConfigError if flashing ``pin`` would switch a valve."""
        valve_pins = _get_value(_get_value(self._document, 'output'), 'pins')
        if isinstance(valve_pins, list) and pin in valve_pins:
            raise ConfigError(
                f'--light-pin {pin} is a valve in output.pins of {self.name}. Use a free pin for the LED.'
            )

    def _parse_value[T](self, value_type: type[T], value: object, key: str) -> T:
        try:
            return TypeAdapter(value_type).validate_python(value)
        except ValidationError as error:
            raise ConfigError(f'{key} in {self.name} is invalid: {error.errors()[0]["msg"]}, got {value!r}.') from error


def _get_value(section: object, key: str) -> Any:
    return section.get(find_key(section, key)) if isinstance(section, dict) else None
