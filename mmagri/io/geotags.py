"""The position, attitude and focal length that a drone stores in an image's EXIF and XMP."""

import math
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image
from PIL.ExifTags import GPS, IFD
from PIL.ExifTags import Base as Tag

from mmagri.core.errors import DataError
from mmagri.io.images import read_header

# A pattern instead of an XML parser, because some firmware writes XMP with undeclared prefixes or trailing bytes.
_XMP_PROPERTY = re.compile(r"""[\s<]([\w-]{1,40}):(\w{1,40})(?:\s{0,9}=\s{0,9}["']|>)([^<>"']{1,200})""")
_SKYDIO_ATTITUDE = re.compile(r'<[\w-]{1,40}:CameraOrientationNED(.{1,600}?)(?:/>|:CameraOrientationNED>)', re.DOTALL)
_MM_BY_RESOLUTION_UNIT = {2: 25.4, 3: 10, 4: 1}
_MIN_HEIGHT_M = 1  # a lower value means a take-off point above the field
_RTK_FIXED_FLAG = 50
_VALUE_ERRORS = TypeError, ValueError, LookupError, ZeroDivisionError


@dataclass(frozen=True)
class Geotag:
    """The metadata of one aerial image. None means that the file does not state the value.

    Attributes:
        path: The file.
        size: (width, height) of the EXIF-oriented image, in pixels.
        orientation: The EXIF orientation. The attitude refers to the stored image.
        camera: The maker and model.
        longitude: WGS84 degrees.
        latitude: WGS84 degrees.
        position_std_m: The receiver's own estimate of its standard deviation along one axis.
        height_m: Above the take-off point or the ground.
        focal_ratio: The focal length divided by the longer image edge, which resizing preserves.
        yaw_deg: Clockwise from north. Without ``pitch_deg``, the direction of the top edge of the image.
        pitch_deg: Of a gimbal: 0 is level, and -90 is straight down.
        roll_deg: About the optical axis, applied after yaw and pitch.
        is_color: False for a thermal image, or one band of a multispectral camera.
    """

    path: Path
    size: tuple[int, int]
    orientation: int
    camera: str
    longitude: float
    latitude: float
    position_std_m: float | None
    height_m: float | None
    focal_ratio: float | None
    yaw_deg: float | None
    pitch_deg: float | None
    roll_deg: float
    is_color: bool


def read_geotag(path: Path) -> Geotag:
    """Read the tags of DJI, Autel, Parrot and Skydio, Pix4D's ``Camera`` namespace, and standard EXIF.

    Raises:
        DataError: If the file at ``path`` is not an image or has no GPS position.
    """
    header = read_header(path)
    try:
        with warnings.catch_warnings(action='ignore'), Image.open(path) as image:
            exif = image.getexif()
            tags, gps = dict(exif) | exif.get_ifd(IFD.Exif), exif.get_ifd(IFD.GPSInfo)
            packets = [content for _, content in getattr(image, 'applist', ()) if content.startswith(b'http://ns.')]
            packet = b''.join(packets) or image.info.get('xmp') or b''
    except (OSError, SyntaxError, Image.DecompressionBombError, *_VALUE_ERRORS) as error:
        raise DataError(f'{path} has no readable EXIF data.') from error
    text = packet.decode(errors='replace') if isinstance(packet, bytes) else str(packet)
    xmp = _parse_xmp(text)
    longitude = _parse_coordinate(gps, GPS.GPSLongitude, xmp.get('gpslongitude') or xmp.get('gpslongtitude'))
    latitude = _parse_coordinate(gps, GPS.GPSLatitude, xmp.get('gpslatitude'))
    if (
        longitude is None
        or latitude is None
        or abs(longitude) > 180
        or abs(latitude) > 90
        or longitude == latitude == 0
    ):
        raise DataError(f'{path} has no GPS position.')
    height_m = _find_number(xmp, 'abovegroundaltitude', 'relativealtitude')
    yaw_deg, pitch_deg, roll_deg = _parse_attitude(xmp, text, gps)
    return Geotag(
        path=path,
        size=(header.width, header.height),
        orientation=header.orientation,
        camera=' '.join(str(tags.get(tag, '')).strip('\0 ') for tag in (Tag.Make, Tag.Model)),
        longitude=longitude,
        latitude=latitude,
        position_std_m=_parse_position_std_m(xmp, gps),
        height_m=height_m if height_m and _MIN_HEIGHT_M <= height_m < 10_000 else None,
        focal_ratio=_parse_focal_ratio(tags, xmp, header.stored_size),
        yaw_deg=yaw_deg,
        pitch_deg=pitch_deg,
        roll_deg=roll_deg,
        is_color=not (xmp.get('bandname') or (':BandName>' in text and image.mode != 'RGB'))
        and 'infrared' not in xmp.get('imagesource', '').lower(),
    )


def _parse_xmp(text: str) -> dict[str, str]:
    """Return the simple properties, attributes and elements alike, by lowercase ``name`` and ``prefix:name``."""
    return {
        key.lower(): value.strip()
        for prefix, name, value in _XMP_PROPERTY.findall(text)
        for key in (name, f'{prefix}:{name}')
        if value.strip()
    }


def _parse_number(value: Any) -> float | None:
    """Parse an EXIF rational, or XMP text such as ``+39.80`` or ``3980/100``."""
    with suppress(*_VALUE_ERRORS):
        numerator, _, denominator = value.partition('/') if isinstance(value, str) else (value, '', '')
        if math.isfinite(number := float(numerator) / float(denominator or 1)):
            return number
    return None


def _find_number(values: dict[Any, Any], *keys: object) -> float | None:
    return next((number for key in keys if (number := _parse_number(values.get(key))) is not None), None)


def _parse_coordinate(gps: dict[int, Any], tag: int, xmp_value: str | None) -> float | None:
    """Return signed degrees from EXIF, where ``tag - 1`` is the hemisphere, or else from a decimal XMP value."""
    exif_deg = None
    with suppress(*_VALUE_ERRORS):
        parts = gps[tag] if isinstance(gps[tag], tuple) else (gps[tag],)
        sign = {'N': 1, 'E': 1, 'S': -1, 'W': -1}[gps[tag - 1][:1].upper()]
        exif_deg = _parse_number(sign * sum(float(part) / 60**index for index, part in enumerate(parts)))
    # EXIF takes precedence, because post-processing tools write their corrected positions only there.
    return _parse_number(xmp_value) if exif_deg is None else exif_deg


def _parse_position_std_m(xmp: dict[str, str], gps: dict[int, Any]) -> float | None:
    if _find_number(xmp, 'rtkflag') == _RTK_FIXED_FLAG:  # a float solution understates its error
        std_m = max(_find_number(xmp, key) or 0 for key in ('rtkstdlon', 'rtkstdlat'))
    else:
        std_m = _find_number(xmp, 'gpsxyaccuracy') or _find_number(gps, GPS.GPSHPositioningError) or 0
    return std_m if 0 < std_m < 100 else None


def _parse_attitude(xmp: dict[str, str], text: str, gps: dict[int, Any]) -> tuple[float | None, float | None, float]:
    candidates = [(xmp, 'gimbal{}degree'), (xmp, 'camera{}degree')]
    if skydio := _SKYDIO_ATTITUDE.search(text):
        candidates.append((_parse_xmp(skydio[1]), '{}'))
    body_yaw_deg = _find_number(xmp, 'flightyawdegree', 'camera:yaw')
    for values, pattern in candidates:
        yaw, pitch, roll = (_find_number(values, pattern.format(axis)) for axis in ('yaw', 'pitch', 'roll'))
        if pitch is not None and (yaw or pitch or roll):  # some DJI models write zero for every gimbal angle
            return (yaw if yaw or body_yaw_deg is None else body_yaw_deg), pitch, roll or 0
    # Camera:Pitch and Camera:Roll are not read: makers disagree on their zero and sign.
    return _find_number(gps, GPS.GPSImgDirection) if body_yaw_deg is None else body_yaw_deg, None, 0


def _parse_focal_ratio(tags: dict[int, Any], xmp: dict[str, str], size: tuple[int, int]) -> float | None:
    ratios = []
    if (focal_px := _find_number(xmp, 'calibratedfocallength')) and (
        x := _find_number(xmp, 'calibratedopticalcenterx')
    ):
        ratios.append(focal_px / (2 * x))
    if equivalent_mm := _find_number(tags, Tag.FocalLengthIn35mmFilm):
        # The equivalent is defined on the diagonal. A format wider than 3:2 is a crop of unknown diagonal.
        ratios.append(equivalent_mm / min(36, math.hypot(36, 24) * max(size) / math.hypot(*size)))
    focal_mm, resolution = _find_number(tags, Tag.FocalLength), _find_number(tags, Tag.FocalPlaneXResolution)
    unit_mm = _MM_BY_RESOLUTION_UNIT.get(int(_find_number(tags, Tag.FocalPlaneResolutionUnit) or 2))
    if focal_mm and resolution and unit_mm:  # the resolution refers to the size before any resizing
        ratios.append(focal_mm * resolution / unit_mm / (_find_number(tags, Tag.ExifImageWidth) or size[0]))
    return next((ratio for ratio in ratios if 0.2 <= ratio <= 20), None)
