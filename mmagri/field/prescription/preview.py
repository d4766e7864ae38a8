"""Draw a prescription on its imagery."""

from typing import Any

import cv2
import numpy as np
import rasterio.features
import shapely

from mmagri.field.geometry.survey import Survey
from mmagri.field.prescription.zones import Prescription
from mmagri.field.spray.overlay import PROTECTED_BGR, SPRAY_BGR, TARGET_BGR

_BOUNDARY_BGR = (0, 255, 255)


def draw_preview(survey: Survey, prescription: Prescription, targets: np.ndarray, protected: np.ndarray) -> np.ndarray:
    """Return a reduced BGR image with the sprayed area tinted, and the plants and the field boundary outlined.

    Args:
        survey: The background.
        prescription: The sprayed area and the field.
        targets: (N,) geometries in longitude and latitude.
        protected: (M,) geometries, likewise.
    """
    image, scale_xy = survey.read_preview()

    def project_polygons(geometry: Any) -> np.ndarray:
        return shapely.get_parts(shapely.transform(geometry, lambda lonlat: survey.to_pixels(lonlat) * scale_xy))

    if polygons := [polygon for polygon in project_polygons(prescription.sprayed) if polygon.area]:
        is_sprayed = rasterio.features.rasterize(polygons, image.shape[:2], dtype=np.uint8).view(bool)
        image[is_sprayed] = image[is_sprayed] // 2 + np.array(SPRAY_BGR, np.uint8) // 2
    for geometry, color in (targets, TARGET_BGR), (protected, PROTECTED_BGR), (prescription.field, _BOUNDARY_BGR):
        rings = shapely.get_rings(project_polygons(geometry))
        cv2.polylines(image, [shapely.get_coordinates(ring).astype(np.int32) for ring in rings], True, color)
    return image
