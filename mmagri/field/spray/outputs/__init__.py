"""Valve outputs, one per file. To make one selectable in a rig file, add its settings class to ``OUTPUT_TYPES``."""

from mmagri.field.spray.outputs.base import OutputSettings, ValveCommand, ValveOutput
from mmagri.field.spray.outputs.callback import CallbackOutput
from mmagri.field.spray.outputs.can_bus import CanSettings
from mmagri.field.spray.outputs.gpio import GpioSettings
from mmagri.field.spray.outputs.json_lines import JsonLinesOutput, JsonLinesSettings
from mmagri.field.spray.outputs.memory import MemoryOutput
from mmagri.field.spray.outputs.serial_port import SerialSettings

__all__ = [
    'OUTPUT_TYPES',
    'CallbackOutput',
    'JsonLinesOutput',
    'MemoryOutput',
    'OutputSettings',
    'ValveCommand',
    'ValveOutput',
]

OUTPUT_TYPES: dict[str, type[OutputSettings]] = {
    'json_lines': JsonLinesSettings,
    'gpio': GpioSettings,
    'serial': SerialSettings,
    'can': CanSettings,
}
