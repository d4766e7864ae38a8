"""Speed and position sensors, by the ``type`` that selects them in a rig file."""

from mmagri.field.spray.sensors.base import Sensor, SensorSettings
from mmagri.field.spray.sensors.gnss import GpsdSettings, NmeaSettings
from mmagri.field.spray.sensors.isobus import IsobusSettings

__all__ = ['POSITION_SENSOR_TYPES', 'SPEED_SENSOR_TYPES', 'Sensor', 'SensorSettings']

POSITION_SENSOR_TYPES: dict[str, type[SensorSettings]] = {'nmea': NmeaSettings, 'gpsd': GpsdSettings}
SPEED_SENSOR_TYPES: dict[str, type[SensorSettings]] = POSITION_SENSOR_TYPES | {'isobus': IsobusSettings}
