"""Geometric augmentations. Each applies one affine matrix to the image and to its ``instances``."""

from dataclasses import replace

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmyolo.registry import TRANSFORMS
from numpy.typing import ArrayLike, DTypeLike

from mmagri.datasets.dataset import Sample
from mmagri.structures.boxes import box_area, box_intersection, clip_boxes
from mmagri.structures.instances import Instances
from mmagri.structures.letterbox import PAD_VALUE

_MIN_VISIBLE_FRACTION = 0.15
_MIN_BOX_EDGE_PX = 1.0
_MAX_OCCLUDED_FRACTION = 2 / 3
_UNIT_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])


def transform_instances(instances: Instances, matrix: ArrayLike, dtype: DTypeLike = np.float32) -> Instances:
    """Apply a (2, 3) affine ``matrix`` in float64, so that the boxes are rounded only once, to ``dtype``."""
    instances = replace(instances, boxes_xyxy=instances.boxes_xyxy.astype(np.float64))
    instances = instances.transform(np.asarray(matrix, np.float64))
    return replace(instances, boxes_xyxy=instances.boxes_xyxy.astype(dtype, copy=False))


def replace_image(sample: Sample, image: np.ndarray, instances: Instances) -> Sample:
    """Return ``sample`` with a new image, and with its boxes clipped to that image.

    Args:
        sample: The sample to copy.
        image: (H, W, 3) pixels.
        instances: In pixels of ``image``. Those with under 15% of their area or under 1 px inside it are dropped.
    """
    boxes = clip_boxes(instances.boxes_xyxy.astype(np.float32), image.shape[1], image.shape[0])
    keep = box_area(boxes) >= _MIN_VISIBLE_FRACTION * box_area(instances.boxes_xyxy)
    keep &= (boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= _MIN_BOX_EDGE_PX
    return sample | dict(img=image, img_shape=image.shape[:2], instances=replace(instances, boxes_xyxy=boxes)[keep])


def draw_linear_transform(scale: float, rotate: float, rng: np.random.Generator) -> np.ndarray:
    """Draw a (2, 2) matrix that scales by 1 +- ``scale`` and rotates by up to ``rotate`` degrees."""
    angle, factor = np.radians(rng.uniform(-rotate, rotate)), 1 + rng.uniform(-scale, scale)
    return factor * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def _fit_boxes_to_polygons(instances: Instances, size_xy: tuple[int, int]) -> Instances:
    """Replace each box with the bounds of its polygon's part inside an image of ``size_xy``, and drop the polygons.

    A box is kept as it is without a polygon, and is emptied if too little of its polygon is inside.
    """
    if instances.polygons is None:
        return instances
    boxes, frame = instances.boxes_xyxy.copy(), (_UNIT_SQUARE * size_xy).astype(np.float32)
    for index, rings in enumerate(instances.polygons):
        if rings:
            hull = cv2.convexHull(np.concatenate(rings).astype(np.float32))
            area, vertices = cv2.intersectConvexConvex(hull, frame)
            is_visible = area > _MIN_VISIBLE_FRACTION * cv2.contourArea(hull)
            boxes[index] = (*vertices.min(axis=(0, 1)), *vertices.max(axis=(0, 1))) if is_visible else 0
    return replace(instances, boxes_xyxy=boxes, polygons=None)


def warp_sample(sample: Sample, linear: np.ndarray, offset: np.ndarray, output_size_xy: tuple[int, int]) -> Sample:
    """Map each point p of the image and its instances to ``linear @ p + offset``, in an image of the given size."""
    pixel_matrix = np.column_stack([linear, offset + linear.sum(axis=1) / 2 - 0.5])  # OpenCV's origin is a pixel center
    image = cv2.warpAffine(sample['img'], pixel_matrix, output_size_xy, borderValue=(PAD_VALUE,) * 3)
    instances = sample['instances'].transform(np.column_stack([linear, offset]))
    return replace_image(sample, image, _fit_boxes_to_polygons(instances, output_size_xy))


@TRANSFORMS.register_module()
class RandomZoomCrop(BaseTransform):
    """Crop a random region with the image's aspect ratio, and resize it to the image's size.

    Args:
        crop: The maximum fraction of the width and of the height that is removed.
    """

    def __init__(self, crop: float) -> None:
        self.crop = crop

    def transform(self, results: Sample) -> Sample:
        rng, (height, width) = results['rng'], results['img'].shape[:2]
        kept_fraction = 1 - rng.uniform(0, self.crop)
        corner = rng.uniform(0, 1 - kept_fraction, 2) * (width, height)
        return warp_sample(results, np.eye(2) / kept_fraction, -corner / kept_fraction, (width, height))


@TRANSFORMS.register_module(name='RandomPlacement')
class RandomAffine(BaseTransform):
    """Warp the image onto the square network input with a random scale, rotation and translation.

    Args:
        size: Edge length of the network input, in pixels.
        scale: The scale is drawn from 1 +- ``scale``.
        shift: The maximum translation, as a fraction of ``size``.
        rotate: The maximum rotation, in degrees.
        centred: Whether the untransformed image is centered, or aligned to the top-left corner.
    """

    def __init__(self, size: int, scale: float = 0, shift: float = 0, rotate: float = 0, centred: bool = True) -> None:
        self.size, self.scale, self.shift, self.rotate, self.centered = size, scale, shift, rotate, centred

    def transform(self, results: Sample) -> Sample:
        rng, image_size_xy = results['rng'], np.array(results['img'].shape[1::-1])
        linear = draw_linear_transform(self.scale, self.rotate, rng)
        margin = (self.size - image_size_xy) // 2
        corner = margin if self.centered else np.minimum(margin, 0)  # a mosaic exceeds the input, and is centered
        center = corner + image_size_xy / 2 + rng.uniform(-self.shift, self.shift, 2) * self.size
        return warp_sample(results, linear, center - linear @ image_size_xy / 2, (self.size, self.size))


@TRANSFORMS.register_module()
class RandomFlips(BaseTransform):
    """Apply up to three independent flips, which together generate all eight symmetries of a square.

    Args:
        flip_horizontal: The probability of mirroring x.
        flip_vertical: The probability of mirroring y.
        flip_diagonal: The probability of transposing x and y.
    """

    def __init__(self, flip_horizontal: float = 0, flip_vertical: float = 0, flip_diagonal: float = 0) -> None:
        self.axis_probabilities, self.transpose_probability = (flip_horizontal, flip_vertical), flip_diagonal

    def transform(self, results: Sample) -> Sample:
        rng, image, matrix = results['rng'], results['img'], np.eye(2, 3)
        for axis, probability in enumerate(self.axis_probabilities):
            if rng.random() < probability:
                image = cv2.flip(image, 1 - axis)
                matrix[axis, [axis, 2]] = -1, image.shape[1 - axis]
        if self.transpose_probability and rng.random() < self.transpose_probability:
            image, matrix = cv2.transpose(image), matrix[::-1]
        instances = transform_instances(results['instances'], matrix)
        return results | dict(img=image, img_shape=image.shape[:2], instances=instances)


@TRANSFORMS.register_module()
class RandomCutout(BaseTransform):
    """Erase one to four rectangles, each 5 to 15% of the width and height, and drop boxes that are over 2/3 erased.

    Args:
        cutout: The probability of applying the transform.
    """

    def __init__(self, cutout: float) -> None:
        self.probability = cutout

    def transform(self, results: Sample) -> Sample:
        rng, instances = results['rng'], results['instances']
        if rng.random() >= self.probability:
            return results
        image = results['img'].copy()
        sizes = rng.uniform(0.05, 0.15, (rng.integers(1, 5), 2))
        corners = rng.uniform(0, 1 - sizes)
        rectangles_xyxy = (np.hstack([corners, corners + sizes]) * (image.shape[1::-1] * 2)).astype(int)
        for x1, y1, x2, y2 in rectangles_xyxy:
            image[y1:y2, x1:x2] = PAD_VALUE
        occluded_areas = box_intersection(instances.boxes_xyxy, rectangles_xyxy).sum(axis=1)
        keep = occluded_areas <= _MAX_OCCLUDED_FRACTION * box_area(instances.boxes_xyxy)
        return results | dict(img=image, instances=instances[keep])
