"""Run MMDetection's and MMYOLO's transforms on mmagri's samples."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS as MMDET_TRANSFORMS
from mmdet.structures.bbox import BaseBoxes, HorizontalBoxes
from mmyolo.registry import TRANSFORMS

from mmagri.core.errors import ConfigError
from mmagri.datasets.dataset import Sample
from mmagri.datasets.transforms.geometry import replace_image
from mmagri.structures.instances import Instances
from mmagri.structures.letterbox import Letterbox

_MAX_ATTEMPTS = 100
_TUPLE_ARGUMENT = re.compile(r'(scales?|size|range|shape|border|border_val)$')


def _restore_tuples(value: Any) -> Any:
    """Convert each innermost list of numbers to a tuple. Transforms check the type, which JSON does not keep."""
    if not isinstance(value, list):
        return value
    return tuple(value) if all(isinstance(item, int | float) for item in value) else list(map(_restore_tuples, value))


def _qualify_types(tree: Any) -> Any:
    """Copy transform configs, with MMDetection's class for each name that MMYOLO does not register.

    In MMYOLO's scope, ``Resize`` and ``RandomFlip`` would be MMCV's, which cannot transform MMDetection's boxes.
    """
    if isinstance(tree, list | tuple):
        return list(map(_qualify_types, tree))
    if not isinstance(tree, dict):
        return tree
    cfg = {key: _restore_tuples(value) if _TUPLE_ARGUMENT.search(key) else value for key, value in tree.items()}
    if cfg.get('type') in ('RandomResize', 'RandomChoiceResize'):
        cfg.setdefault('resize_type', 'Resize')
    for key in 'type', 'resize_type':
        if cfg.get(key) in MMDET_TRANSFORMS.module_dict and cfg[key] not in TRANSFORMS.module_dict:
            cfg[key] = f'mmdet.{cfg[key]}'
    if cfg.get('type') != 'mmdet.Albu':  # whose transforms are not from the registry
        cfg |= {key: _qualify_types(cfg[key]) for key in cfg.keys() & {'pre_transform', 'transforms'}}
    return cfg


def _to_stock_results(sample: Sample) -> dict[str, Any]:
    instances = sample['instances']
    return {key: value for key, value in sample.items() if key not in ('instances', 'dataset')} | dict(
        img=np.array(sample['img']),  # some transforms write into it, and the cache owns the loaded pixels
        gt_bboxes=HorizontalBoxes(instances.boxes_xyxy, torch.float32),
        gt_bboxes_labels=instances.labels.copy(),
        gt_ignore_flags=instances.ignored.copy(),
    )


def _from_stock_results(results: dict[str, Any], sample: Sample) -> Sample:
    image = results['img']
    if image.dtype != np.uint8:
        image = np.rint(image).clip(0, 255).astype(np.uint8)
    ignored = np.asarray(results.pop('gt_ignore_flags'), bool)
    boxes = results.pop('gt_bboxes')
    boxes = np.asarray(boxes.numpy() if isinstance(boxes, BaseBoxes) else boxes, np.float32).reshape(-1, 4)
    instances = Instances(boxes, np.asarray(results.pop('gt_bboxes_labels'), np.int64), ignored)[~ignored]
    results.pop('mix_results', None)
    results |= dict(img=np.ascontiguousarray(image), img_shape=image.shape[:2], instances=instances)
    return results | dict(dataset=sample['dataset'], rng=sample['rng'])


class _MixingSource:
    """The dataset from which a stock transform draws further samples. They are already loaded.

    The index that it asks for is random, and is drawn again among the images in which the same classes are labeled.
    """

    def __init__(self, load: Any, sample: Sample) -> None:
        self.load, self.dataset, self.rng, self.epoch = load, sample['dataset'], sample['rng'], sample['epoch']
        self.first_index = sample['img_id']

    def __len__(self) -> int:
        return len(self.dataset)

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # the cached transforms copy their whole input

    def load_random_sample(self) -> Sample:
        """Load an image, or a window around one of its objects."""
        index = self.dataset.draw_mixing_index(self.first_index, self.rng)
        sample = self.dataset.create_sample(index, self.rng, self.epoch)
        if self.dataset.tile_size and len(boxes := sample['instances'].boxes_xyxy):
            sample['targets'] = [[index, *self.rng.choice(boxes).reshape(2, 2).mean(axis=0)]]
        return self.load(sample)

    def get_data_info(self, index: int) -> dict[str, Any]:
        """Return the results of MMDetection's load steps for a random image."""
        return _to_stock_results(self.load_random_sample())


@TRANSFORMS.register_module()
class StockPipeline(BaseTransform):
    """Load a sample, apply any registered transforms, and letterbox the result to the network input.

    A transform from outside mmagri receives MMDetection's ``gt_bboxes``, ``gt_bboxes_labels`` and ``gt_ignore_flags``.
    Such transforms draw from the global random generators, so those are seeded from the sample's own.

    Args:
        load: The config of the transform that loads the image.
        transforms: The configs of the other transforms. If one returns None, another image is drawn.
        size: Edge length of the network input, in pixels.
        centered: Whether the result is centered, or aligned to the top-left corner.
        allow_scale_up: Whether a smaller result is enlarged, or only padded.
    """

    def __init__(
        self, load: dict, transforms: Sequence[dict], size: int, centered: bool = True, allow_scale_up: bool = True
    ) -> None:
        for registry in TRANSFORMS, MMDET_TRANSFORMS:
            registry.import_from_location()
        self.load = TRANSFORMS.build(load)
        self.transforms = [TRANSFORMS.build(cfg) for cfg in _qualify_types(transforms)]
        self.size, self.centered, self.allow_scale_up = size, centered, allow_scale_up

    def transform(self, results: Sample) -> Sample:
        seed = int(results['rng'].integers(2**32))
        for set_seed in (random.seed, np.random.seed, torch.default_generator.manual_seed):
            set_seed(seed)
        source, sample = _MixingSource(self.load, results), self.load(results)
        for _ in range(_MAX_ATTEMPTS):
            if (output := self._apply_transforms(sample, source)) is not None:
                return self._fit_to_input(output)
            sample = source.load_random_sample()
        raise ConfigError(f'train_pipeline has dropped {_MAX_ATTEMPTS} samples in a row. Check its crops and filters.')

    def _apply_transforms(self, sample: Sample, source: _MixingSource) -> Sample | None:
        for transform in self.transforms:
            try:
                output = _apply_transform(transform, sample, source)
            except Exception as error:  # a transform is the user's code, and can raise any exception
                raise ConfigError(
                    f'{type(transform).__name__} in train_pipeline fails on {sample["img_path"]}. '
                    f'{type(error).__name__}: {error}'
                ) from error
            if output is None:
                return None
            sample = output
        return sample

    def _fit_to_input(self, sample: Sample) -> Sample:
        sample, image_size = replace_image(sample, sample['img'], sample['instances']), sample['img'].shape[:2]
        letterbox = Letterbox.fit(image_size, (self.size, self.size), self.centered)
        if max(image_size) < self.size and not self.allow_scale_up:
            top, left = ((self.size - length) // 2 * self.centered for length in image_size)
            letterbox = replace(letterbox, scaled_size=image_size, top=top, left=left)
        instances = replace(sample['instances'], boxes_xyxy=letterbox.to_input(sample['instances'].boxes_xyxy))
        return replace_image(sample, letterbox.apply(sample['img']), instances) | dict(pipeline_shape=image_size)


def _apply_transform(transform: Any, sample: Sample, source: _MixingSource) -> Sample | None:
    if type(transform).__module__.startswith('mmagri.'):
        return transform(sample)
    results = _to_stock_results(sample) | dict(dataset=source)
    # MMDetection's uncached mixing transforms expect the other samples from MultiImageMixDataset.
    if hasattr(transform, 'get_indexes') and not hasattr(transform, 'results_cache'):
        results['mix_results'] = list(map(source.get_data_info, np.ravel(transform.get_indexes(source))))
    if (output := transform(results)) is None:
        return None
    cached_masks = [cached['unlabeled'] for cached in getattr(transform, 'results_cache', ())]  # it mixes any of them
    output['unlabeled'] = np.any([sample['unlabeled'], *cached_masks], axis=0)
    return _from_stock_results(output, sample)
