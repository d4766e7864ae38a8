"""Fixed-size image descriptors, by which a model recognizes its training images without their names or pixels.

A descriptor survives re-encoding, resizing, flips and right-angle rotations. A perceptual hash finds the candidates.
Under a fixed camera it describes mostly the background, so the small blobs and the vegetation must agree as well.

Descriptors are stored in models: changing how they are computed requires a new format version.
"""

import base64
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from mmagri.core.progress import track_progress
from mmagri.core.threads import map_in_threads
from mmagri.io.cache import FileIdentity, get_file_identity, get_or_compute_cached
from mmagri.io.images import read_image
from mmagri.structures.dataset import AnnotatedImage

_THUMBNAIL_SIZE, _GREENNESS_SIZE, _GRID_SIZE = 128, 32, 4
_FREQUENCIES = np.arange(5, 21)  # lower ones follow the layout of a scene, which different images share
_BLOB_COUNT, _GREEN_BLOB_COUNT = 12, 3
_RING_RADIUS_PX = 4
_RING = cv2.circle(np.zeros((2 * _RING_RADIUS_PX + 1,) * 2, np.uint8), (_RING_RADIUS_PX,) * 2, _RING_RADIUS_PX, [1])
_LUMA_NOISE, _GREENNESS_NOISE = 3, 10  # contrasts that re-encoding creates or removes, in gray levels
_CONTRAST_SCALE = 40
_DESCRIPTOR_DTYPE = np.dtype(
    [
        ('hash', np.uint8, len(_FREQUENCIES) ** 2 // 8),  # the signs of the luma's DCT coefficients
        ('blobs', np.uint8, (_BLOB_COUNT, 3)),  # x, y and log contrast, in descending order of contrast
        ('green_blobs', np.uint8, (_GREEN_BLOB_COUNT, 3)),  # the same for the greenness, at a coarser scale
        ('greenness', np.int8, (_GRID_SIZE, _GRID_SIZE)),  # half of the mean of G - (R + B) / 2 in each cell
    ]
)

_MAX_HASH_DISTANCE = 32  # of 256 bits
_MAX_BLOB_SHIFT_PX = 2
_MAX_CONTRAST_DIFFERENCE = _CONTRAST_SCALE * np.log(1.7)
_MAX_GREENNESS_DIFFERENCE = 2

_descriptor_by_file: dict[FileIdentity, np.ndarray] = {}


def compute_descriptor(image: np.ndarray) -> np.ndarray:
    """Return the (1,) descriptor array of an (H, W, 3) uint8 BGR ``image``."""
    thumbnail = cv2.resize(image, (_THUMBNAIL_SIZE,) * 2, interpolation=cv2.INTER_AREA).astype(np.float32)
    luma, (blue, green, red) = cv2.cvtColor(thumbnail, cv2.COLOR_BGR2GRAY), cv2.split(thumbnail)
    signs = cv2.dct(luma)[np.ix_(_FREQUENCIES, _FREQUENCIES)] > 0.01  # above the rounding error of a flat image
    greenness = cv2.resize(green - (red + blue) / 2, (_GREENNESS_SIZE,) * 2, interpolation=cv2.INTER_AREA)
    blobs = _find_blobs(luma, _BLOB_COUNT, _LUMA_NOISE)
    green_blobs = _find_blobs(greenness, _GREEN_BLOB_COUNT, _GREENNESS_NOISE)
    grid = (cv2.resize(greenness, (_GRID_SIZE,) * 2, interpolation=cv2.INTER_AREA) / 2).round().clip(-127, 127)
    return np.array([(np.packbits(signs), blobs, green_blobs, grid)], _DESCRIPTOR_DTYPE)


def _find_blobs(plane: np.ndarray, count: int, noise_contrast: float) -> np.ndarray:
    """Return the ``count`` points of highest contrast with a whole ring around them, which excludes edges."""
    blurred = cv2.GaussianBlur(plane, (0, 0), 1)
    contrast = np.maximum(blurred - cv2.dilate(blurred, _RING), cv2.erode(blurred, _RING) - blurred).clip(min=0)
    contrast[contrast < cv2.dilate(contrast, np.ones((3, 3), np.uint8))] = 0
    y, x = np.unravel_index(np.argsort(-contrast, axis=None, kind='stable')[:count], contrast.shape)
    return np.stack([x, y, (_CONTRAST_SCALE * np.log1p(contrast[y, x] / noise_contrast)).round()], axis=1)


def read_and_describe_image(path: Path) -> np.ndarray:
    """Return the image, reduced to at least 512 px, and memoize its descriptor for :func:`describe_images`."""
    identity, image = get_file_identity(path), read_image(path, 4 * _THUMBNAIL_SIZE)
    _descriptor_by_file[identity] = compute_descriptor(image)
    return image


def describe_images(images: Sequence[AnnotatedImage]) -> np.ndarray:
    """Return the (N,) descriptors of ``images``, from the disk cache if the files are unchanged."""

    def describe_image(image: AnnotatedImage) -> np.ndarray:
        if (identity := get_file_identity(image.path)) not in _descriptor_by_file:
            read_and_describe_image(image.path)
        return _descriptor_by_file[identity]

    def compute_encoded() -> str:
        descriptors = map_in_threads(describe_image, images, 'Describing images')
        return encode_descriptors(np.concatenate([np.zeros(0, _DESCRIPTOR_DTYPE), *descriptors]))

    return decode_descriptors(get_or_compute_cached('descriptors', (image.path for image in images), compute_encoded))


def encode_descriptors(descriptors: np.ndarray) -> str:
    """Serialize (N,) ``descriptors`` to Base64."""
    return base64.b64encode(descriptors.tobytes()).decode()


def decode_descriptors(encoded: str) -> np.ndarray:
    """Invert :func:`encode_descriptors`."""
    return np.frombuffer(base64.b64decode(encoded), _DESCRIPTOR_DTYPE)


def merge_descriptors(*descriptor_arrays: np.ndarray) -> np.ndarray:
    """Return the union of (N,) arrays, sorted so that it does not reveal the order of the file names."""
    descriptors = np.concatenate(descriptor_arrays)
    return np.unique(descriptors.view(f'V{descriptors.itemsize}')).view(_DESCRIPTOR_DTYPE)


def find_copies(queries: np.ndarray, gallery: np.ndarray) -> np.ndarray:
    """Return a (Q,) mask of the descriptors in ``queries`` that match one in ``gallery``, in any orientation."""
    index, orientations = _DescriptorIndex(gallery), list(_iter_orientations(queries))
    return np.array(
        [
            any(len(index.find_matches(oriented[query_index])) for oriented in orientations)
            for query_index in track_progress(range(len(queries)), 'Looking for training images')
        ],
        bool,
    )


def assign_copies(queries: np.ndarray, gallery: np.ndarray) -> list[int]:
    """Return the index in ``gallery`` of the nearest match of each of ``queries`` that has one, each index once."""
    index, assigned_indices = _DescriptorIndex(gallery), set[int]()
    # Exact matches first, so that a query whose own image is missing cannot take that of another.
    exact_values = {descriptor.tobytes() for descriptor in gallery}
    for query in sorted(queries, key=lambda descriptor: descriptor.tobytes() not in exact_values):
        matches = [match for match in index.find_matches(query).tolist() if match not in assigned_indices]
        exact_matches = [match for match in matches if gallery[match] == query]
        assigned_indices.update((exact_matches or matches)[:1])
    return sorted(assigned_indices)


def _iter_orientations(descriptors: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the descriptors of the images in all eight orientations, by transposing and mirroring in turn."""
    for step in range(8):
        yield descriptors
        descriptors = descriptors.copy()
        signs = np.unpackbits(descriptors['hash'], axis=1).reshape(-1, len(_FREQUENCIES), len(_FREQUENCIES))
        blobs, green_blobs, greenness = descriptors['blobs'], descriptors['green_blobs'], descriptors['greenness']
        if step % 2:
            signs, greenness[:] = signs.swapaxes(1, 2), greenness.swapaxes(1, 2)
            blobs[..., :2], green_blobs[..., :2] = blobs[..., 1::-1], green_blobs[..., 1::-1]
        else:  # mirroring negates the coefficients of odd horizontal frequency
            signs, greenness[:] = signs ^ (_FREQUENCIES % 2).astype(np.uint8), greenness[..., ::-1]
            blobs[..., 0] = _THUMBNAIL_SIZE - 1 - blobs[..., 0]
            green_blobs[..., 0] = _GREENNESS_SIZE - 1 - green_blobs[..., 0]
        descriptors['hash'] = np.packbits(signs).reshape(descriptors['hash'].shape)


class _DescriptorIndex:
    """A linear search of (N,) ``descriptors``, which reads only 8 bytes of most of them."""

    def __init__(self, descriptors: np.ndarray) -> None:
        self._descriptors = descriptors
        self._words = descriptors['hash'].copy().view(np.uint64).T.copy()  # (4, N)

    def find_matches(self, query: np.void) -> np.ndarray:
        """Return the indices of the descriptors that match ``query``, in ascending order of hash distance."""
        words = query['hash'].copy().view(np.uint64)
        # A quarter of the hash holds a quarter of the differing bits on average, and very rarely more than 5/8.
        indices = np.flatnonzero(np.bitwise_count(self._words[0] ^ words[0]) <= _MAX_HASH_DISTANCE * 5 // 8)
        distances = np.bitwise_count(self._words[:, indices] ^ words[:, None]).sum(axis=0)
        is_candidate = distances <= _MAX_HASH_DISTANCE
        indices = indices[is_candidate][np.argsort(distances[is_candidate], kind='stable')]
        if not len(indices):
            return indices
        candidates = self._descriptors[indices]
        return indices[
            (_compare_blobs(query['blobs'], candidates['blobs']) <= _MAX_CONTRAST_DIFFERENCE)
            & (_compare_blobs(query['green_blobs'], candidates['green_blobs']) <= _MAX_CONTRAST_DIFFERENCE)
            & (_compare_greenness(query['greenness'], candidates['greenness']) <= _MAX_GREENNESS_DIFFERENCE)
        ]


def _compare_blobs(query_blobs: np.ndarray, candidate_blobs: np.ndarray) -> np.ndarray:
    """Return, for (K, 3) and (N, K, 3) blobs, the (N,) largest log contrast by which either image lacks a blob."""
    first, second = query_blobs.astype(np.int16)[None, :, None], candidate_blobs.astype(np.int16)[:, None]
    is_near = (np.abs(first[..., :2] - second[..., :2]) <= _MAX_BLOB_SHIFT_PX).all(axis=3)  # (N, K, K)
    # A blob that the other image does not list has at most the contrast of the last one that it lists.
    first_deficits = first[..., 0, 2] - np.where(is_near, second[..., 2], second[..., -1:, 2]).max(axis=2)
    second_deficits = second[:, 0, :, 2] - np.where(is_near, first[..., 2], first[:, -1:, :, 2]).max(axis=1)
    return np.maximum(first_deficits, second_deficits).max(axis=1)


def _compare_greenness(query_grid: np.ndarray, candidate_grids: np.ndarray) -> np.ndarray:
    """Return the (N,) largest difference in any cell, apart from a color cast over the whole image."""
    differences = (candidate_grids.astype(np.int16) - query_grid).reshape(len(candidate_grids), -1)
    return np.abs(differences - np.median(differences, axis=1, keepdims=True)).max(axis=1)
