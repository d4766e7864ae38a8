"""Transformations to WGS84, and their accuracy."""

import math

import pyproj


def build_wgs84_transformer(crs: pyproj.CRS) -> pyproj.Transformer:
    """Return the transformer from x and y in ``crs`` to WGS84 longitude and latitude."""
    return pyproj.Transformer.from_crs(crs, 'EPSG:4326', always_xy=True)


def estimate_datum_error_m(crs: pyproj.CRS, x: float, y: float) -> float:
    """Return the stated accuracy of the datum shift from ``crs`` to WGS84, or infinity if none is stated.

    Args:
        crs: A projected or geographic CRS.
        x: A position in ``crs``, for which PROJ selects the best installed transformation.
        y: See ``x``.
    """
    crs = crs.to_2d()
    if crs.datum and crs.datum.name.startswith('World Geodetic System 1984'):
        return 0.0
    transformer = build_wgs84_transformer(crs)
    transformer.transform(x, y)
    try:
        accuracy_m = transformer.get_last_used_operation().accuracy
    except pyproj.exceptions.ProjError:  # an identity transformation records no operation
        accuracy_m = transformer.accuracy
    if accuracy_m >= 0:
        return accuracy_m
    # Some stitching tools describe WGS84 only by its ellipsoid.
    return 0.0 if crs.ellipsoid and crs.ellipsoid.name == 'WGS 84' else math.inf
