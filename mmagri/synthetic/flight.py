"""Drone images of a flat ground image, with the errors and the tags of a real flight."""

import math
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from PIL.ExifTags import GPS, IFD
from PIL.ExifTags import Base as Tag

from mmagri.io.files import write_atomically

_EQUIVALENT_FOCAL_MM = 24
_XMP_TEMPLATE = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/" drone-dji:RelativeAltitude="{:+.2f}" '
    'drone-dji:GimbalRollDegree="+0.00" drone-dji:GimbalYawDegree="{:+.2f}" drone-dji:GimbalPitchDegree="-90.00"/>'
    '</rdf:RDF></x:xmpmeta>'
)


@dataclass(frozen=True)
class FlightPlan:
    """Passes that run north and south in turn, with a 24 mm lens. Errors are standard deviations.

    Attributes:
        pass_count: The number of passes.
        images_per_pass: The number of images in each.
        size: (width, height) of an image in pixels. The width lies across the pass.
        pixel_m: The ground sample distance.
        overlap: Along and across the passes.
        gps_error_m: Along each axis, independently for each image.
        heading_error_deg: Of the tag, once for the flight and again for each image.
        height_error: Likewise, as a fraction.
        tilt_deg: Of the camera, which the tags do not report.
        distortion: The radial coefficient k1 of the lens.
    """

    pass_count: int = 4
    images_per_pass: int = 5
    size: tuple[int, int] = (900, 600)
    pixel_m: float = 0.01
    overlap: float = 0.7
    gps_error_m: float = 2.0
    heading_error_deg: float = 3.0
    height_error: float = 0.03
    tilt_deg: float = 1.5
    distortion: float = -0.03

    @property
    def focal_px(self) -> float:
        """The focal length."""
        return _EQUIVALENT_FOCAL_MM * math.hypot(*self.size) / math.hypot(36, 24)

    @property
    def step_m(self) -> np.ndarray:
        """(2,), the distance between passes and between the images of a pass."""
        return np.multiply(self.size, self.pixel_m * (1 - self.overlap))

    @property
    def ground_size_m(self) -> np.ndarray:
        """(2,), the width and height of the ground that contains every image."""
        return self.step_m * (self.pass_count - 1, self.images_per_pass - 1) + 1.4 * self.pixel_m * np.array(self.size)


@dataclass(frozen=True, eq=False)
class Exposure:
    """One image. Positions are meters east and south of the ground's northwest corner.

    Attributes:
        plan: Gives the camera.
        homography: (3, 3), from undistorted pixels, relative to the image center, to the ground.
        tagged_position_m: (2,), as the receiver reports it.
        tagged_height_m: As the barometer reports it.
        tagged_yaw_deg: As the compass reports it.
    """

    plan: FlightPlan
    homography: np.ndarray
    tagged_position_m: np.ndarray
    tagged_height_m: float
    tagged_yaw_deg: float

    def to_ground(self, pixels_xy: np.ndarray) -> np.ndarray:
        """Return the true ground positions of (..., 2) pixels, with (0, 0) at the outer corner."""
        offsets = (pixels_xy - np.divide(self.plan.size, 2)).reshape(-1, 1, 2)
        matrix = np.diag([self.plan.focal_px, self.plan.focal_px, 1])
        undistorted = cv2.undistortPoints(offsets, matrix, np.array([self.plan.distortion, 0, 0, 0]), P=matrix)
        return cv2.perspectiveTransform(undistorted, self.homography).reshape(pixels_xy.shape)

    def compute_outline(self) -> np.ndarray:
        """Return (32, 2) ground positions around the border of the image."""
        square = np.outer(1j ** np.arange(4), np.linspace(-0.5, 0.5, 8, endpoint=False) - 0.5j).ravel()
        return self.to_ground((np.c_[square.real, square.imag] + 0.5) * self.plan.size)

    def render_image(self, ground: np.ndarray, ground_pixel_m: float) -> np.ndarray:
        """Render the view of ``ground``, a BGR image with pixels of ``ground_pixel_m``."""
        step, (width, height) = 10, self.plan.size
        nodes = np.meshgrid(*((np.arange(-1, length // step + 2) + 0.5) * step for length in (width, height)))
        mesh = (self.to_ground(np.stack(nodes, axis=-1)) / ground_pixel_m - 0.5).astype(np.float32)
        mesh = cv2.resize(mesh, None, fx=step, fy=step)[step : step + height, step : step + width]
        return cv2.remap(ground, mesh[..., 0], mesh[..., 1], cv2.INTER_LINEAR)

    def write_image(self, path: Path, image: np.ndarray, longitude: float, latitude: float) -> None:
        """Write a BGR ``image`` as a JPEG with the EXIF and XMP tags of a DJI drone."""
        exif = Image.Exif()
        exif[Tag.Make], exif[Tag.Model] = 'mmagri', 'generated'
        exif.get_ifd(IFD.Exif)[Tag.FocalLengthIn35mmFilm] = _EQUIVALENT_FOCAL_MM
        for tag, degrees, hemispheres in (GPS.GPSLongitude, longitude, 'EW'), (GPS.GPSLatitude, latitude, 'NS'):
            minutes, seconds = divmod(round(abs(degrees) * 3600, 4), 60)
            exif.get_ifd(IFD.GPSInfo).update(
                {tag - 1: hemispheres[int(degrees < 0)], tag: (*divmod(minutes, 60), seconds)}
            )
        xmp = _XMP_TEMPLATE.format(self.tagged_height_m, (self.tagged_yaw_deg + 180) % 360 - 180).encode()
        with write_atomically(path) as temporary_path:
            Image.fromarray(image[..., ::-1]).save(temporary_path, 'JPEG', quality=92, exif=exif, xmp=xmp)


def simulate_flight(plan: FlightPlan, seed: int) -> list[Exposure]:
    """Return the exposures of ``plan``, in the order of the flight."""
    rng, exposures = np.random.default_rng(seed), []
    heading_bias, height_bias = rng.normal(size=2)
    for pass_index, image_index in np.ndindex(plan.pass_count, plan.images_per_pass):
        row = plan.images_per_pass - 1 - image_index if pass_index % 2 == 0 else image_index
        position_m = 0.7 * plan.pixel_m * np.array(plan.size) + plan.step_m * rng.normal((pass_index, row), 0.03)
        height_m, yaw_deg = plan.focal_px * plan.pixel_m * rng.normal(1, 0.01), 180 * pass_index + rng.normal(0, 2)
        tilt = cv2.Rodrigues(np.radians([*rng.normal(0, plan.tilt_deg, 2), 0]))[0]
        rotation = cv2.Rodrigues(np.radians([0, 0, yaw_deg]))[0] @ tilt  # to east, south and down
        to_ground = np.array([[height_m, 0, position_m[0]], [0, height_m, position_m[1]], [0, 0, 1]])
        exposures.append(
            Exposure(
                plan,
                to_ground @ rotation @ np.diag([1, 1, plan.focal_px]),
                position_m + rng.normal(0, plan.gps_error_m, 2),
                height_m * (1 + plan.height_error * (height_bias + rng.normal())),
                yaw_deg + plan.heading_error_deg * (heading_bias + rng.normal()),
            )
        )
    return exposures
