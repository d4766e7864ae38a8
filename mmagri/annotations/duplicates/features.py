"""Local image features that are invariant to flips, rotation, scale and color changes."""

from dataclasses import dataclass

import cv2
import numpy as np

THUMBNAIL_SIZE = 64
FEATURE_IMAGE_SIZE = 128
_MAX_BLOBS = 64
_MIN_STRENGTH = 0.3  # in gray levels
_SIGMAS = 1.5 * 2 ** (np.arange(9) / 3)
_RING_RADII = np.array([1.0, 2.0, 3.0, 4.2])  # radii, in units of a blob's scale
_ANGLES = np.arange(16) * np.pi / 8
_HARMONICS = np.arange(5)
_FOURIER_BASIS = np.exp(-1j * np.outer(_ANGLES, _HARMONICS)).astype(np.complex64)
_DESCRIPTOR_LENGTH = len(_RING_RADII) * (2 * len(_HARMONICS) - 1)


@dataclass(frozen=True, eq=False)
class ImageFeatures:
    """The local features and thumbnail of an image, about 11 kB in total.

    Attributes:
        points: (K, 2) blob centers, in pixels of ``thumbnail``.
        descriptors: (K, D) int8, unit vectors times 127.
        thumbnail: (64, 64) uint8 lightness.
        chroma: (64, 64) uint8, half the range of the channels. It separates plants from soil of equal lightness.
    """

    points: np.ndarray
    descriptors: np.ndarray
    thumbnail: np.ndarray
    chroma: np.ndarray


def extract_features(image: np.ndarray) -> ImageFeatures:
    """Extract features from an (H, W, 3) BGR ``image``. It is resized to a square for invariance to stretching."""
    resized = cv2.resize(image, (FEATURE_IMAGE_SIZE, FEATURE_IMAGE_SIZE), interpolation=cv2.INTER_AREA)
    blue, green, red = cv2.split(resized)
    # Lightness, unlike luma, is invariant to hue shifts.
    maximum, minimum = cv2.max(cv2.max(blue, green), red).astype(np.float32), cv2.min(cv2.min(blue, green), red)
    lightness = (maximum + minimum) / 2
    scale_space, blurred = np.empty((len(_SIGMAS), *lightness.shape), np.float32), lightness
    for layer, step in zip(scale_space, np.sqrt(np.diff(_SIGMAS**2, prepend=0)), strict=True):
        blurred = cv2.GaussianBlur(blurred, (0, 0), step, dst=layer)
    level, x, y = _detect_blobs(scale_space)
    thumbnail, chroma = (
        cv2.resize(channel, (THUMBNAIL_SIZE, THUMBNAIL_SIZE), interpolation=cv2.INTER_AREA).round().astype(np.uint8)
        for channel in (lightness, maximum - lightness)
    )
    points = ((np.stack([x, y], axis=1) + 0.5) * THUMBNAIL_SIZE / FEATURE_IMAGE_SIZE - 0.5).astype(np.float32)
    return ImageFeatures(points, _compute_descriptors(scale_space, level, x, y), thumbnail, chroma)


def _detect_blobs(scale_space: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the level, x and y of the strongest difference-of-Gaussians extrema, with subpixel refinement."""
    strength = np.diff(scale_space, axis=0)
    np.abs(strength, out=strength)
    is_peak = np.zeros(strength.shape, bool)
    for layer in range(1, len(strength) - 1):  # per layer, because large temporaries cause page faults
        local_max = cv2.dilate(strength[layer - 1 : layer + 2].max(axis=0), np.ones((3, 3), np.uint8))
        is_peak[layer] = strength[layer] >= np.maximum(local_max, _MIN_STRENGTH)
    level, y, x = np.unravel_index(np.flatnonzero(is_peak), is_peak.shape)
    inside = np.minimum(np.minimum(x, y), FEATURE_IMAGE_SIZE - 1 - np.maximum(x, y)) >= 2 * _SIGMAS[level]
    level, y, x = level[inside], y[inside], x[inside]
    # Reject edge responses, such as the border of a rotated image, by the ratio of principal curvatures.
    xx, yy, diagonal, antidiagonal = (
        strength[level, y + dy, x + dx] + strength[level, y - dy, x - dx] - 2 * strength[level, y, x]
        for dy, dx in ((0, 1), (1, 0), (1, 1), (1, -1))
    )
    is_blob = (xx + yy) ** 2 < 12 * (xx * yy - ((diagonal - antidiagonal) / 4) ** 2)
    level, y, x = level[is_blob], y[is_blob], x[is_blob]
    best = np.argsort(-strength[level, y, x], kind='stable')[:_MAX_BLOBS]
    indices = np.stack([level[best], y[best], x[best]])
    center, refined = strength[tuple(indices)], []
    for axis, step in enumerate(np.eye(3, dtype=int)[..., None]):
        before, after = strength[tuple(indices - step)], strength[tuple(indices + step)]
        refined.append(indices[axis] + (after - before) / np.maximum(2 * (2 * center - before - after), 1e-6))
    return refined[0], refined[2], refined[1]


def _compute_descriptors(scale_space: np.ndarray, level: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the Fourier coefficients of rings around each blob, normalized for rotation, reflection and contrast."""
    if not len(level):
        return np.zeros((0, _DESCRIPTOR_LENGTH), np.int8)
    radii = (_SIGMAS[0] * 2 ** (level / 3))[:, None, None] * _RING_RADII[:, None]  # (K, rings, 1)
    map_x, map_y = (
        (center[:, None, None] + radii * project(_ANGLES)).clip(0, FEATURE_IMAGE_SIZE - 1)
        for center, project in ((x, np.cos), (y, np.sin))
    )
    map_y += FEATURE_IMAGE_SIZE * (level.round() - 1).clip(min=0)[:, None, None]  # the levels are stacked vertically
    map_x, map_y = (grid.reshape(len(level), -1).astype(np.float32) for grid in (map_x, map_y))
    rings = cv2.remap(scale_space.reshape(-1, FEATURE_IMAGE_SIZE), map_x, map_y, cv2.INTER_LINEAR)
    rings -= rings.mean(axis=1, keepdims=True)
    coefficients = (rings.reshape(-1, len(_ANGLES)) @ _FOURIER_BASIS).reshape(len(level), len(_RING_RADII), -1)
    coefficients = coefficients * np.exp(-1j * np.angle(coefficients[..., 1].sum(axis=1))[:, None, None] * _HARMONICS)
    coefficients *= (0.4, 0.7, 1, 1.3, 1.6)  # low harmonics are strong in every blob, so less discriminative
    handedness = np.where(coefficients[..., 2].imag.sum(axis=1) < 0, -1, 1)[:, None, None]
    descriptors = np.concatenate([coefficients.real, coefficients.imag[..., 1:] * handedness], axis=2).reshape(
        len(level), -1
    )
    return (
        (127 * descriptors / np.maximum(np.linalg.norm(descriptors, axis=1, keepdims=True), 1e-6))
        .round()
        .astype(np.int8)
    )
