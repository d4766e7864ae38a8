"""The windows that cover an image which has been resized to a model's scale. Sizes are in network input pixels."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from mmagri.structures.model_info import ModelInfo

MAX_WINDOW_EDGE = 1280  # bounds the memory of feature maps, and the quadratic time of NMS
_SINGLE_WINDOW_AREA_RATIO = 1.5  # an image that exceeds one window by less than this, such as 1080p, is not divided
_MAX_OVERLAP = 0.25  # of a window's shorter edge
_CONTEXT_OVERLAP = 0.5  # of a training window's edge
_CANDIDATE_SIZE_COUNT = 32


@dataclass(frozen=True)
class WindowLayout:
    """Equal, overlapping windows over an image.

    Attributes:
        size: (height, width) of each window.
        tops: The offset of each row of windows. The last row may extend beyond the image.
        lefts: The offset of each column, likewise.
    """

    size: tuple[int, int]
    tops: tuple[int, ...]
    lefts: tuple[int, ...]

    @classmethod
    def from_window_size(
        cls, image_size: tuple[int, int], size: tuple[int, int], overlap: int, stride: int = 1
    ) -> Self:
        """Cover ``image_size`` with the fewest windows of ``size``, both (height, width), that share ``overlap`` px.

        Offsets are multiples of ``stride`` where possible. An object then has the same position within a feature map's
        cell in every window, so that its box hardly depends on the layout.
        """
        unit = stride if overlap >= stride and not (size[0] % stride or size[1] % stride) else 1
        offsets = []
        for length, window_length in zip(image_size, size, strict=True):
            last_offset = math.ceil(max(0, length - window_length) / unit)
            step_count = math.ceil(last_offset / ((window_length - overlap) // unit))
            offsets.append(tuple(unit * (index * last_offset // max(1, step_count)) for index in range(step_count + 1)))
        return cls(size, *offsets)

    @property
    def pixel_count(self) -> int:
        """The number of pixels that the network processes."""
        return len(self.tops) * len(self.lefts) * math.prod(self.size)


def compute_scaled_size(image_size: tuple[int, ...], scale: float) -> tuple[int, int]:
    """Return the (height, width) of an image of ``image_size`` after resizing by ``scale``."""
    return max(1, round(image_size[0] * scale)), max(1, round(image_size[1] * scale))


def round_up_size(size: tuple[int, int], info: ModelInfo) -> tuple[int, int]:
    """Return the smallest (height, width) that contains ``size`` and that a convolutional network accepts."""
    height, width = (math.ceil(max(length, info.min_size) / info.stride) * info.stride for length in size)
    return height, width


def plan_windows(
    info: ModelInfo, scaled_size: tuple[int, int], accepts_any_size: bool, max_edge: int | None = None
) -> WindowLayout:
    """Return the windows for one image.

    Args:
        info: The model's metadata.
        scaled_size: (height, width) of the image at the model's scale.
        accepts_any_size: Whether the network takes inputs other than ``info.input_size``. The windows are then as few
            as ``MAX_WINDOW_EDGE`` allows, and no larger than needed.
        max_edge: A further limit on the windows' edges. It does not go below the edge of a training window.
    """
    is_small = math.prod(scaled_size) <= _SINGLE_WINDOW_AREA_RATIO * MAX_WINDOW_EDGE**2
    if accepts_any_size and max_edge is None and is_small and max(scaled_size) <= 2 * MAX_WINDOW_EDGE:
        return WindowLayout(round_up_size(scaled_size, info), (0,), (0,))
    size = (max(MAX_WINDOW_EDGE, *info.input_size),) * 2 if accepts_any_size else info.input_size
    if max_edge is not None:
        max_edge = max(max_edge // info.stride * info.stride, info.tile_edge)
        size = min(size[0], max_edge), min(size[1], max_edge)
    layout = WindowLayout.from_window_size(scaled_size, size, _compute_overlap(info, size), info.stride)
    if not accepts_any_size:
        return layout
    overlap = math.ceil(_compute_overlap(info, size) / info.stride) * info.stride
    height, width = (
        math.ceil((length + (len(offsets) - 1) * overlap) / len(offsets))
        for length, offsets in zip(scaled_size, (layout.tops, layout.lefts), strict=True)
    )
    size = round_up_size((height, width), info)
    return WindowLayout.from_window_size(scaled_size, size, _compute_overlap(info, size), info.stride)


def _compute_overlap(info: ModelInfo, size: tuple[int, int]) -> int:
    return int(min(_CONTEXT_OVERLAP * info.tile_edge, _MAX_OVERLAP * min(size)))


def compute_frame_size(info: ModelInfo, image_size: tuple[int, int]) -> tuple[int, int]:
    """Return the input size (height, width) at which a convolutional network processes images of ``image_size``."""
    return plan_windows(info, compute_scaled_size(image_size, info.get_scale(image_size)), True).size


def select_typical_size(info: ModelInfo, image_sizes: Iterable[tuple[int, int]]) -> tuple[int, int]:
    """Return the image size whose :func:`compute_frame_size` covers all ``image_sizes`` with the fewest pixels."""
    counts = Counter(image_sizes)
    quantiles = np.quantile(list(counts.elements()), [0.5, 0.75, 0.9, 1], axis=0, method='higher').tolist()
    candidates = [*(size for size, _ in counts.most_common(_CANDIDATE_SIZE_COUNT)), *map(tuple, quantiles)]
    scaled_counts: Counter[tuple[int, int]] = Counter()
    for size, count in counts.items():
        scaled_counts[round_up_size(compute_scaled_size(size, info.get_scale(size)), info)] += count

    def count_pixels(image_size: tuple[int, int]) -> int:
        size = compute_frame_size(info, image_size)
        overlap = _compute_overlap(info, size)
        return sum(
            count * WindowLayout.from_window_size(scaled_size, size, overlap, info.stride).pixel_count
            for scaled_size, count in scaled_counts.items()
        )

    return min(candidates, key=count_pixels)
