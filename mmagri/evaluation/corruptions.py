"""Simulated fog, sensor noise, motion blur and low light, and a model's mAP under each."""

import zlib
from collections.abc import Callable, Sequence
from functools import partial

import cv2
import numpy as np

from mmagri.core.logging import logger
from mmagri.evaluation.metrics import evaluate_detections
from mmagri.evaluation.predictions import predict_images
from mmagri.inference.predictor import Predictor
from mmagri.io.images import read_image
from mmagri.structures.dataset import AnnotatedImage
from mmagri.structures.letterbox import Letterbox, resize_image
from mmagri.structures.results.evaluation import MeanAveragePrecision

type Corruption = Callable[[np.ndarray, float, np.random.Generator], np.ndarray]
"""Maps (H, W, 3) float32 BGR pixels from 0 to 1, a strength and a seeded generator to pixels of the same shape."""

SEVERITIES = ('clear', 'light', 'moderate', 'heavy')
_GAMMA = 2.2
_FOG_BRIGHTNESS = 0.85
_FULL_WELL_ELECTRONS = 4000  # typical of a small sensor


def _add_fog(pixels: np.ndarray, contrast_loss: float, rng: np.random.Generator) -> np.ndarray:
    """Apply Koschmieder's model with a spatially varying depth. ``contrast_loss`` is a fraction."""
    depth = cv2.resize(rng.uniform(0.8, 1.2, (4, 4)), pixels.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    transmission = ((1 - contrast_loss) ** depth)[..., None].astype(np.float32)
    return pixels * transmission + _FOG_BRIGHTNESS * (1 - transmission)


def _add_noise(pixels: np.ndarray, std: float, rng: np.random.Generator) -> np.ndarray:
    """Add Gaussian noise. ``std`` is a fraction of full scale."""
    return pixels + std * rng.standard_normal(pixels.shape, dtype=np.float32)


def _add_motion_blur(pixels: np.ndarray, length: float, _: np.random.Generator) -> np.ndarray:
    """Blur vertically. ``length`` is a fraction of the longer edge."""
    radius = length * max(pixels.shape[:2]) / 2
    kernel = (radius + 0.5 - np.abs(np.arange(-np.ceil(radius), np.ceil(radius) + 1))).clip(0, 1)
    return cv2.filter2D(pixels, -1, (kernel / kernel.sum())[:, None])


def _reduce_exposure(pixels: np.ndarray, stops: float, rng: np.random.Generator) -> np.ndarray:
    """Divide the linear intensity by ``2 ** stops``, and add the corresponding shot noise."""
    intensity = pixels**_GAMMA / 2**stops
    intensity += np.sqrt(intensity / _FULL_WELL_ELECTRONS) * rng.standard_normal(pixels.shape, dtype=np.float32)
    return intensity.clip(min=0) ** (1 / _GAMMA)


CORRUPTIONS: dict[str, tuple[Corruption, tuple[float, float, float]]] = {  # strengths: light, moderate, heavy
    'fog': (_add_fog, (0.25, 0.5, 0.75)),
    'noise': (_add_noise, (0.03, 0.08, 0.16)),
    'blur': (_add_motion_blur, (0.01, 0.025, 0.05)),
    'low light': (_reduce_exposure, (2, 4, 6)),
}


def read_corrupted_image(
    image: AnnotatedImage, long_edge: int | None, corruption: str, severity: str, white_level: int | None = None
) -> np.ndarray:
    """Read an image as (H, W, 3) uint8 BGR and corrupt it.

    The generator is seeded by the image's name, so every model receives the same pixels. The image is resized first,
    since resizing afterward would average out the noise.

    Args:
        image: The image to read.
        long_edge: The length of the result's longer edge, in pixels; None keeps the full resolution.
        corruption: A key of ``CORRUPTIONS``.
        severity: An item of ``SEVERITIES``. ``clear`` applies no corruption.
        white_level: The model's scale for samples of more than 8 bits.
    """
    pixels = read_image(image.path, long_edge, white_level)
    if long_edge is not None:
        height, width = Letterbox.fit((image.height, image.width), (long_edge, long_edge)).scaled_size
        pixels = resize_image(pixels, width, height)
    if severity == 'clear':
        return pixels
    apply_corruption, strengths = CORRUPTIONS[corruption]
    rng = np.random.default_rng(zlib.crc32(ascii(image.name).encode()))
    corrupted = apply_corruption(pixels.astype(np.float32) / 255, strengths[SEVERITIES.index(severity) - 1], rng)
    return (corrupted.clip(0, 1) * 255).round().astype(np.uint8)


def evaluate_corruptions(
    predictor: Predictor, images: Sequence[AnnotatedImage], classes: Sequence[str], long_edge: int | None
) -> dict[str, dict[str, MeanAveragePrecision]]:
    """Return the mAP by corruption and severity.

    Args:
        predictor: The model.
        images: The images and their ground truth.
        classes: The dataset's class names.
        long_edge: As in :func:`read_corrupted_image`. It must be None for a tiled model.
    """

    def compute_map(corruption: str, severity: str) -> MeanAveragePrecision:
        read_pixels = partial(
            read_corrupted_image,
            long_edge=long_edge,
            corruption=corruption,
            severity=severity,
            white_level=predictor.info.white_level,
        )
        evaluation = evaluate_detections(images, classes, predict_images(predictor, images, read_pixels))
        return MeanAveragePrecision(mAP50=evaluation.mAP50, mAP50_95=evaluation.mAP50_95)

    baseline, results = {'clear': compute_map('', 'clear')}, {}
    for corruption in CORRUPTIONS:
        logger.info(f'Evaluating {len(images)} images with {corruption}')
        results[corruption] = baseline | {severity: compute_map(corruption, severity) for severity in SEVERITIES[1:]}
    return results
