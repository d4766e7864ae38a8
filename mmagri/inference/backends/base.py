"""The ``Backend`` protocol, and the functions that its implementations share."""

import os
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from mmagri.core.errors import ModelError
from mmagri.inference.export_format import EXPORT_FORMATS, METADATA_FILE, ExportMetadata, compute_checksum


class Backend(Protocol):
    """An export loaded in its runtime. The constructor takes the export's path.

    A backend computes in the precision in which the export was verified, even where its runtime defaults to 16 bits.

    Attributes:
        metadata: The export's metadata.
    """

    metadata: ExportMetadata

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """Map a letterboxed uint8 BGR image to (4 + classes, anchors): cx, cy, w, h in its pixels, then scores."""


def split_rgb_planes(image: np.ndarray) -> np.ndarray:
    """Convert an (H, W, 3) uint8 BGR image to (1, 3, H, W) uint8 RGB."""
    planes = np.empty((1, 3, *image.shape[:2]), np.uint8)
    cv2.split(image, list(planes[0, ::-1]))
    return planes


def to_network_input(image: np.ndarray) -> np.ndarray:
    """Convert an (H, W, 3) uint8 BGR image to the input of every export: (1, 3, H, W) float32 RGB from 0 to 1."""
    return np.multiply(split_rgb_planes(image), np.float32(1 / 255))


def get_thread_count() -> int:
    """Return ``OMP_NUM_THREADS``, or 0 for the runtime's default."""
    value = os.environ.get('OMP_NUM_THREADS', '').partition(',')[0].strip()
    return int(value) if value.isdecimal() else 0


def build_load_error(path: Path, cause: object) -> ModelError:
    """Return the error for the export at ``path``, with the last line of ``cause`` as the reason."""
    reason = str(cause).strip().splitlines()[-1].rstrip('.')
    return ModelError(f'{path} does not load: {reason}. Copy the whole export again, or export the model again.')


def read_export_directory(directory: Path, format: str) -> tuple[ExportMetadata, list[Path]]:
    """Return a directory export's metadata and the paths of its model files, after verifying their checksums.

    A runtime may crash on weights that do not match the graph, or silently compute wrong outputs.

    Args:
        directory: The export.
        format: Its key in ``EXPORT_FORMATS``.
    """
    model_paths = [directory / name for name in EXPORT_FORMATS[format].model_files]
    for path in (directory / METADATA_FILE, *model_paths):
        if not path.is_file():
            raise build_load_error(directory, f'it has no {path.name}')
    metadata = ExportMetadata.from_yaml((directory / METADATA_FILE).read_bytes(), directory)
    for path in model_paths:
        if metadata.checksums.get(path.name) != compute_checksum(path):
            raise build_load_error(directory, f'{path.name} is corrupt, or belongs to another export')
    return metadata, model_paths
