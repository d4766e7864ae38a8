"""Find the imaged part of an orthomosaic, at full resolution and in bounded memory."""

from collections.abc import Callable
from itertools import product

import cv2
import numpy as np
import rasterio.features
import shapely

from mmagri.io.rasters import MaskedImage

CHUNK_SIZE = 1024
# Smaller regions are imaged ground: highlights and shadows whose value equals nodata or the fill color.
_MIN_MASKED_AREA_M2 = 0.009
_MIN_FILL_AREA_M2 = 0.25


def find_imaged_region(
    read_window: Callable[[int, int, int, int], MaskedImage], width: int, height: int, pixel_m: float
) -> shapely.Geometry:
    """Return the region, in pixels, that is neither masked nor filled with a background color.

    Many exports have no mask, and fill the unimaged area with pure black or white. White is a fill color only if a
    corner has it, because overexposed ground is white too.

    Args:
        read_window: Maps left, top, width and height to pixels.
        width: Of the orthomosaic, in pixels.
        height: Of the orthomosaic, in pixels.
        pixel_m: The ground sample distance.
    """
    corners = [read_window(x, y, 1, 1).image for x, y in product((0, width - 1), (0, height - 1))]
    fill_values = (0, 255) if any(corner.min() == 255 for corner in corners) else (0,)
    holes = []
    for top, left in product(range(0, height, CHUNK_SIZE), range(0, width, CHUNK_SIZE)):
        image, valid_mask = read_window(left, top, min(CHUNK_SIZE, width - left), min(CHUNK_SIZE, height - top))
        is_hole = _remove_small_regions(~valid_mask, _MIN_MASKED_AREA_M2 / pixel_m**2)
        for value in fill_values:
            color = np.full(3, value, np.uint8)
            is_hole |= _remove_small_regions(cv2.inRange(image, color, color) > 0, _MIN_FILL_AREA_M2 / pixel_m**2)
        if is_hole.all():
            holes.append(shapely.box(left, top, left + is_hole.shape[1], top + is_hole.shape[0]))
        elif is_hole.any():
            transform = rasterio.Affine.translation(left, top)
            regions = rasterio.features.shapes(is_hole.view(np.uint8), is_hole, transform=transform)
            holes += [shapely.geometry.shape(region) for region, _ in regions]
    return shapely.box(0, 0, width, height).difference(shapely.disjoint_subset_union_all(holes))


def _remove_small_regions(mask: np.ndarray, min_pixel_count: float) -> np.ndarray:
    """Clear the small regions of a bool ``mask``. One at the edge is kept, because it may continue in another chunk."""
    if mask.all() or not mask.any():
        return mask
    labels = np.empty(mask.shape, np.int32)
    statistics = cv2.connectedComponentsWithStats(mask.view(np.uint8), labels)[2]
    is_kept = statistics[:, cv2.CC_STAT_AREA] >= min_pixel_count
    is_kept[labels[[0, -1]]] = is_kept[labels[:, [0, -1]]] = True
    return is_kept[labels] & mask
