"""The transform that builds a training sample from windows of large images."""

import math
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
from mmyolo.registry import TRANSFORMS

from mmagri.datasets.dataset import Sample
from mmagri.datasets.transforms.geometry import draw_linear_transform, transform_instances, warp_sample
from mmagri.datasets.transforms.loading import LoadWindow
from mmagri.datasets.windows import Window
from mmagri.structures.instances import Instances

_MAX_EDGE_JITTER = 0.2  # of a cell's edge length
_MAX_TARGET_OFFSET = 0.35  # from the cell's center, as a fraction of its edge length


@TRANSFORMS.register_module()
class LoadWindowGrid(LoadWindow):
    """Fill the network input with a square grid of windows, one around each of the sample's ``targets``.

    Each window has its own scale and rotation. Only the pixels that it shows are read, and it stays inside its image
    where it fits, so the input has little padding.

    Args:
        long_side: Edge length of the network input, in pixels.
        tile_size: The number of image pixels that is resized to ``long_side``.
        scale: A window's scale is drawn from 1 +- ``scale``.
        rotate: The maximum rotation of a window, in degrees.
        white_level: The dataset's scale for samples of more than 8 bits.
        store: Whether decoded images are written to the cache.
    """

    def __init__(
        self,
        long_side: int,
        tile_size: int,
        scale: float = 0,
        rotate: float = 0,
        white_level: int | None = None,
        store: bool = True,
    ) -> None:
        super().__init__(long_side, float(store), tile_size, white_level)
        self.scale, self.rotate, self.base_scale = scale, rotate, long_side / tile_size

    def transform(self, results: Sample) -> Sample:
        rng, targets, size = results['rng'], results['targets'], self.input_size
        if targets is None:  # a sample that a mixing transform has drawn
            targets = [[results['img_id'], *(rng.random(2) * results['ori_shape'][::-1])]]
        grid = math.isqrt(len(targets))
        jitter = np.pad(rng.uniform(-_MAX_EDGE_JITTER, _MAX_EDGE_JITTER, (2, grid - 1)), ((0, 0), (1, 1)))
        x_edges, y_edges = ((np.arange(grid + 1) + jitter) * size / grid).round().astype(int).tolist()
        image, instances = np.empty((size, size, 3), np.uint8), []
        cells = product(pairwise(x_edges), pairwise(y_edges))
        for (index, *point), ((left, right), (top, bottom)) in zip(targets, cells, strict=True):
            source = results['dataset'].create_sample(int(index), rng, results['epoch'])
            cell = self._load_cell(source, np.array(point), np.array([right - left, bottom - top]))
            image[top:bottom, left:right] = cell['img']
            boxes = cell['instances'].boxes_xyxy + np.array([left, top, left, top], np.float32)
            instances.append(replace(cell['instances'], boxes_xyxy=boxes))  # the warp has dropped the polygons
        return results | dict(img=image, img_shape=(size, size), instances=Instances.concatenate(instances))

    def _load_cell(self, source: Sample, point: np.ndarray, cell_size: np.ndarray) -> Sample:
        """Warp the image of ``source`` into a cell that shows ``point``. Both arguments are (x, y), in pixels."""
        rng, image_size = source['rng'], np.array(source['ori_shape'][::-1])
        linear = draw_linear_transform(self.scale, self.rotate, rng)
        inverse = np.linalg.inv(linear) / self.base_scale  # from cell pixels to image pixels
        center = point + inverse @ (rng.uniform(-_MAX_TARGET_OFFSET, _MAX_TARGET_OFFSET, 2) * cell_size)
        margin = np.minimum(np.linalg.norm(inverse * cell_size / 2, axis=1), image_size / 2)
        center = np.clip(center, margin, image_size - margin)
        extent = np.abs(inverse) @ cell_size / 2 + 2 / self.base_scale  # with a border for the interpolation
        start = np.maximum(center - extent, 0).astype(int)
        end = np.minimum(np.ceil(center + extent), image_size).astype(int)
        instances = source['instances']
        instances = instances[((instances.boxes_xyxy[:, :2] < end) & (instances.boxes_xyxy[:, 2:] > start)).all(axis=1)]
        image, matrix = self.read_window(source, Window(*start[::-1].tolist(), *(end - start)[::-1].tolist()))
        source = source | dict(img=image, instances=transform_instances(instances, matrix, np.float64))
        return warp_sample(source, linear, cell_size / 2 - linear @ matrix @ (*center, 1), tuple(cell_size.tolist()))
