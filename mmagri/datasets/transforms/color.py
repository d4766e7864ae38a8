"""Photometric augmentations. They do not change ``instances``."""

from collections.abc import Sequence

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmyolo.registry import TRANSFORMS

from mmagri.datasets.dataset import Sample

_UINT8_VALUES = np.arange(256)
_HUE_PERIOD = 180  # OpenCV's 8-bit hue is in units of 2 degrees


@TRANSFORMS.register_module()
class RandomHSV(BaseTransform):
    """Shift the hue, and scale the saturation and the value.

    Args:
        hsv: The maximum hue shift as a fraction of 360 degrees, and the maximum relative changes of saturation and
            value.
    """

    def __init__(self, hsv: Sequence[float]) -> None:
        self.max_changes = np.array(hsv)

    def transform(self, results: Sample) -> Sample:
        hue_shift, *gains = results['rng'].uniform(-self.max_changes, self.max_changes)
        image = cv2.cvtColor(results['img'], cv2.COLOR_BGR2HSV)
        # Updating each plane in place takes half the time of one three-channel lookup table.
        hue, *scaled_planes = planes = cv2.split(image)
        cv2.LUT(hue, ((_UINT8_VALUES + round(hue_shift * _HUE_PERIOD)) % _HUE_PERIOD).astype(np.uint8), dst=hue)
        for plane, gain in zip(scaled_planes, gains, strict=True):
            cv2.convertScaleAbs(plane, dst=plane, alpha=1 + gain)
        return results | dict(img=cv2.cvtColor(cv2.merge(planes, dst=image), cv2.COLOR_HSV2BGR, dst=image))


@TRANSFORMS.register_module()
class RandomBrightness(BaseTransform):
    """Multiply all channels by one factor.

    Args:
        brightness: The factor is drawn from 1 +- ``brightness``.
    """

    def __init__(self, brightness: float) -> None:
        self.brightness = brightness

    def transform(self, results: Sample) -> Sample:
        factor = 1 + results['rng'].uniform(-self.brightness, self.brightness)
        return results | dict(img=cv2.convertScaleAbs(results['img'], alpha=factor))


@TRANSFORMS.register_module()
class RandomNoise(BaseTransform):
    """Add Gaussian noise.

    Args:
        noise: The maximum standard deviation, as a fraction of 255.
    """

    def __init__(self, noise: float) -> None:
        self.max_std = noise

    def transform(self, results: Sample) -> Sample:
        rng, image = results['rng'], results['img']
        noise = rng.standard_normal(image.shape, np.float32) * (255 * rng.uniform(0, self.max_std))
        return results | dict(img=cv2.add(image, noise, dtype=cv2.CV_8U))
