"""Augmentations that combine several samples."""

from abc import abstractmethod
from collections.abc import Sequence

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.dataset import Compose
from mmyolo.registry import TRANSFORMS

from mmagri.datasets.dataset import Sample
from mmagri.datasets.transforms.geometry import replace_image, transform_instances
from mmagri.structures.instances import Instances
from mmagri.structures.letterbox import PAD_VALUE


class MixingTransform(BaseTransform):
    """Base class of transforms that combine a sample with random samples of its dataset.

    Args:
        probability: The probability of applying the transform.
        until_epoch: The first zero-based epoch in which it is disabled.
        pre_transform: Configs of the transforms that are applied to each additional sample.
    """

    def __init__(self, probability: float, until_epoch: int, pre_transform: Sequence[dict]) -> None:
        self.probability, self.until_epoch, self.pre_transform = probability, until_epoch, Compose(pre_transform)

    def transform(self, results: Sample) -> Sample:
        if results['epoch'] >= self.until_epoch or results['rng'].random() >= self.probability:
            return results
        return self.mix_samples(results)

    @abstractmethod
    def mix_samples(self, sample: Sample) -> Sample:
        """Combine ``sample`` with the results of :meth:`load_random_sample`."""

    def load_random_sample(self, sample: Sample) -> Sample:
        """Draw another sample from the dataset of ``sample``, and apply ``pre_transform``."""
        dataset, rng = sample['dataset'], sample['rng']
        return self.pre_transform(
            dataset.create_sample(dataset.draw_mixing_index(sample['img_id'], rng), rng, sample['epoch'])
        )


@TRANSFORMS.register_module(name='PhotoMosaic')
class Mosaic(MixingTransform):
    """Arrange four images around a random center, on a square of twice the first image's longer edge."""

    def mix_samples(self, sample: Sample) -> Sample:
        size = 2 * max(sample['img'].shape[:2])
        mosaic = np.full((size, size, 3), PAD_VALUE, np.uint8)
        center_x, center_y = sample['rng'].integers(size // 4, 3 * size // 4, 2)
        instances = []
        for quadrant in range(4):
            source = self.load_random_sample(sample) if quadrant else sample
            height, width = source['img'].shape[:2]
            left, top = center_x - width * (quadrant % 2), center_y - height * (quadrant // 2)
            target = mosaic[max(top, 0) : top + height, max(left, 0) : left + width]
            target[:] = source['img'][max(-top, 0) :, max(-left, 0) :][: target.shape[0], : target.shape[1]]
            instances.append(transform_instances(source['instances'], [[1, 0, left], [0, 1, top]], np.float64))
        return replace_image(sample, mosaic, Instances.concatenate(instances))


@TRANSFORMS.register_module(name='PhotoMixUp')
class MixUp(MixingTransform):
    """Blend two images of equal size with a weight drawn from Beta(32, 32), and keep the instances of both."""

    def mix_samples(self, sample: Sample) -> Sample:
        other, weight = self.load_random_sample(sample), sample['rng'].beta(32, 32)
        image = cv2.addWeighted(sample['img'], weight, other['img'], 1 - weight, 0)
        return replace_image(sample, image, Instances.concatenate([sample['instances'], other['instances']]))
