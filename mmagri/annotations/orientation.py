"""Detect and correct annotations that a tool drew on the stored pixels, ignoring the EXIF orientation."""

from collections.abc import Sequence

import numpy as np

from mmagri.annotations.parsing.records import ImageRecord
from mmagri.io.images import ImageHeader

_SIZE_TOLERANCE = 1.1  # a box may extend this far beyond the image size
# The linear map from stored to oriented coordinates, by EXIF orientation.
_ORIENTATION_MAPS = {
    1: ((1, 0), (0, 1)),
    2: ((-1, 0), (0, 1)),
    3: ((-1, 0), (0, -1)),
    4: ((1, 0), (0, -1)),
    5: ((0, 1), (1, 0)),
    6: ((0, -1), (1, 0)),
    7: ((0, -1), (-1, 0)),
    8: ((0, 1), (-1, 0)),
}


def get_orientation_matrix(header: ImageHeader) -> np.ndarray:
    """Return the (2, 3) affine matrix from stored to EXIF-oriented pixel coordinates of the image with ``header``."""
    linear = np.array(_ORIENTATION_MAPS[header.orientation], float)
    return np.column_stack([linear, (linear.sum(axis=1) < 0) * (header.width, header.height)])


def detect_stored_coordinates(images: Sequence[tuple[ImageRecord, ImageHeader]]) -> list[bool]:
    """Return, for each of ``images``, whether its coordinates refer to the stored pixels.

    The evidence, in order of priority: boxes that fit only one frame, in this image or consistently in the dataset;
    the recorded image size; and the majority of the other images. Only the majority can decide for a square image or a
    rotation of 180 degrees. Without evidence, coordinates refer to the oriented image.
    """
    box_votes = [_vote_by_boxes(record, header) for record, header in images]
    size_votes = [_vote_by_size(record, header) for record, header in images]
    decisive_votes = [vote for vote in box_votes if vote is not None]
    unanimous_vote = decisive_votes[0] if len(decisive_votes) > 1 and len(set(decisive_votes)) == 1 else None
    majority_vote = (size_votes + box_votes).count(True) > (size_votes + box_votes).count(False)
    return [
        header.orientation != 1
        and size_vote is not False
        and next(vote for vote in (box_vote, unanimous_vote, size_vote, majority_vote) if vote is not None)
        for (_, header), box_vote, size_vote in zip(images, box_votes, size_votes, strict=True)
    ]


def _vote_by_size(record: ImageRecord, header: ImageHeader) -> bool | None:
    if header.stored_size == (header.width, header.height) or record.size is None:
        return None
    return record.size == header.stored_size


def _vote_by_boxes(record: ImageRecord, header: ImageHeader) -> bool | None:
    if header.stored_size == (header.width, header.height) or record.is_normalized:
        return None
    fits_stored, fits_oriented = (
        all(x2 <= width * _SIZE_TOLERANCE and y2 <= height * _SIZE_TOLERANCE for _, _, x2, y2 in record.boxes_xyxy)
        for width, height in (header.stored_size, (header.width, header.height))
    )
    return None if fits_stored == fits_oriented else fits_stored
