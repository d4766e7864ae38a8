"""Deterministic transforms: loading, letterboxing and packing."""

from pathlib import Path
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.datasets.transforms import PackDetInputs
from mmyolo.registry import TRANSFORMS

from mmagri.datasets.dataset import Sample
from mmagri.datasets.image_cache import ImageCache
from mmagri.datasets.transforms.geometry import transform_instances
from mmagri.datasets.windows import Window, compute_scaled_size
from mmagri.io.images import read_image
from mmagri.structures.dataset import AnnotatedImage
from mmagri.structures.letterbox import Letterbox


@TRANSFORMS.register_module(name='LoadPhoto')
class LoadImage(BaseTransform):
    """Read the whole image at full resolution.

    Args:
        white_level: The dataset's scale for samples of more than 8 bits.
    """

    def __init__(self, white_level: int | None = None) -> None:
        self.white_level = white_level

    def transform(self, results: Sample) -> Sample:
        image = read_image(Path(results['img_path']), white_level=self.white_level)
        return results | dict(img=image, ori_shape=image.shape[:2], img_shape=image.shape[:2])


@TRANSFORMS.register_module(name='LoadScaledPhoto')
class LoadWindow(BaseTransform):
    """Read the whole image at the training scale through the image cache, and scale its ``instances``.

    Args:
        long_side: Edge length of the network input, in pixels.
        cached_share: The fraction of the split's images that may be written to the cache.
        tile_size: The number of image pixels that is resized to ``long_side``. None means the image's longer edge.
        white_level: The dataset's scale for samples of more than 8 bits.
    """

    def __init__(
        self, long_side: int, cached_share: float = 1, tile_size: int | None = None, white_level: int | None = None
    ) -> None:
        self.input_size, self.cached_fraction, self.tile_size = long_side, cached_share, tile_size
        self.cache = ImageCache(white_level)

    def transform(self, results: Sample) -> Sample:
        image, matrix = self.read_window(results, Window(0, 0, *results['ori_shape']))
        instances = transform_instances(results['instances'], matrix)
        return results | dict(img=image, img_shape=image.shape[:2], instances=instances)

    def read_window(self, sample: Sample, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Return ``window`` of the sample's image at the training scale, and the (2, 3) matrix into its pixels."""
        image_size = sample['ori_shape']
        scaled_size = compute_scaled_size(image_size, self.input_size, self.tile_size)
        window = window.rescale(image_size, scaled_size)
        image = self.cache.read_window(sample['img_path'], scaled_size, window, self._is_cacheable(sample))
        scale_y, scale_x = np.divide(scaled_size, image_size).astype(np.float32)
        return image, np.array([[scale_x, 0, -window.left], [0, scale_y, -window.top]], np.float64)

    def _is_cacheable(self, sample: Sample) -> bool:
        return self.cached_fraction == 1 or sample['img_id'] < int(self.cached_fraction * len(sample['dataset']))

    def cache_image(self, sample: Sample) -> None:
        """Decode the sample's image into the cache, unless it is there or may not be stored. It is thread-safe."""
        if self._is_cacheable(sample):
            self.read_window(sample, Window(0, 0, 1, 1))

    def evict_image(self, image: AnnotatedImage) -> None:
        """Delete the cache entry of ``image``."""
        scaled_size = compute_scaled_size((image.height, image.width), self.input_size, self.tile_size)
        self.cache.evict(str(image.path), scaled_size)


@TRANSFORMS.register_module(name='LetterboxPhoto')
class LetterboxImage(BaseTransform):
    """Letterbox an image for evaluation, and record the ``scale_factor`` and ``pad_param`` that invert it.

    ``instances`` is removed: the metric reads the ground truth from the annotations.

    Args:
        size: Edge length of the network input, in pixels.
        centred: Whether the image is centered, or aligned to the top-left corner.
        tile_size: If set, the image is scaled by ``size / tile_size``, and padded at the bottom and on the right to
            a multiple of ``size``.
    """

    def __init__(self, size: int, centred: bool = True, tile_size: int | None = None) -> None:
        self.size, self.centered, self.tile_size = size, centred, tile_size

    def transform(self, results: Sample) -> Sample:
        if self.tile_size is None:
            letterbox = Letterbox.fit(results['ori_shape'], (self.size, self.size), self.centered)
        else:
            scaled_size = compute_scaled_size(results['ori_shape'], self.size, self.tile_size)
            height, width = (length + -length % self.size for length in scaled_size)
            letterbox = Letterbox(results['ori_shape'], (height, width), scaled_size, 0, 0)
        image = letterbox.apply(results['img'])
        return {key: value for key, value in results.items() if key != 'instances'} | dict(
            img=image,
            img_shape=image.shape[:2],
            scale_factor=letterbox.scale_xy,
            pad_param=np.array(letterbox.padding, np.float32),
        )


@TRANSFORMS.register_module(name='PackPhoto')
class PackDataSample(PackDetInputs):
    """Pack a training sample as MMDetection's ``inputs`` and ``data_samples``, for ``pseudo_collate``."""

    def transform(self, results: Sample) -> dict[str, Any]:
        instances = results['instances']
        return super().transform(results | dict(gt_bboxes=instances.boxes_xyxy, gt_bboxes_labels=instances.labels))
