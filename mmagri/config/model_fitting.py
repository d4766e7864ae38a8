"""Fit the values of a model config that depend on the dataset or the input size.

A family lists its steps in ``family.fit``, such as ``dict(step='yolo_anchors', at='bbox_head.prior_generator')``,
where ``at`` is a dotted path into ``model``. Anchor steps fill in only the values that are ``None``, so anchors that a
user sets are kept.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mmagri.config.schema import FitStep
from mmagri.config.statistics import DatasetStatistics
from mmagri.core.errors import ConfigError, format_suggestion

type FitFunction = Callable[[dict[str, Any], DatasetStatistics, int], None]

_MAX_BOX_COUNT = 2000
_ANCHORS_PER_LEVEL = 3
# Training rescales its images, so each box represents a range of sizes. This also gives one box nine distinct anchors.
_SCALE_FACTORS = np.geomspace(2 / 3, 3 / 2, 9)
# SSD300's anchor sizes for COCO, as fractions of the input size: level i spans entries i and i + 1.
_SSD_ANCHOR_FRACTIONS = (0.07, 0.15, 0.33, 0.51, 0.69, 0.87, 1.05)

_fit_functions: dict[str, FitFunction] = {}


def register_fit_step(name: str) -> Callable[[FitFunction], FitFunction]:
    """Return a decorator that registers a function as a step of ``family.fit``.

    Args:
        name: The ``step`` in a config. The function receives the dict at the step's path, which it modifies in place,
            the dataset statistics, and ``img_size``. It must be deterministic.
    """

    def register_function(function: FitFunction) -> FitFunction:
        _fit_functions[name] = function
        return function

    return register_function


def _sample_box_sizes(statistics: DatasetStatistics, img_size: int) -> np.ndarray:
    """Return the (N, 2) widths and heights, in input pixels, that occur in training, sorted by area."""
    sizes = np.asarray(statistics.box_sizes, dtype=np.float64).reshape(-1, 2)
    if not len(sizes):
        sizes = np.geomspace((0.02, 0.02), (0.6, 0.6), 32)
    sizes = sizes[np.lexsort((sizes[:, 0], sizes.prod(axis=1)))]
    sizes = sizes[np.linspace(0, len(sizes) - 1, min(len(sizes), _MAX_BOX_COUNT)).round().astype(int)]
    sizes = np.maximum(sizes * img_size, 2.0)  # a sub-pixel box would be an outlier with a cluster of its own
    sizes = (sizes[:, None] * _SCALE_FACTORS[:, None]).reshape(-1, 2)
    return sizes[np.argsort(sizes.prod(axis=1), kind='stable')]


def _cluster_sizes(sizes: np.ndarray, cluster_count: int) -> np.ndarray:
    """Return the k-means centers of ``sizes``, sorted by area. It works on logarithms, as anchors match by ratio."""
    points = np.log(sizes)
    centers = points[((np.arange(cluster_count) + 0.5) / cluster_count * len(points)).astype(int)]
    for _ in range(50):
        assignments = np.square(points[:, None] - centers).sum(axis=2).argmin(axis=1)
        for index in np.unique(assignments):
            centers[index] = points[assignments == index].mean(axis=0)
    return np.exp(centers[np.argsort(centers.sum(axis=1), kind='stable')])


@register_fit_step('yolo_anchors')
def _fit_yolo_anchors(generator_cfg: dict[str, Any], statistics: DatasetStatistics, img_size: int) -> None:
    """Assign three anchors to each level, the smallest to the smallest stride."""
    if generator_cfg['base_sizes'] is None:
        strides = generator_cfg['strides']
        anchors = _cluster_sizes(_sample_box_sizes(statistics, img_size), _ANCHORS_PER_LEVEL * len(strides))
        levels = anchors.round(1).reshape(len(strides), _ANCHORS_PER_LEVEL, 2).tolist()
        generator_cfg['base_sizes'] = [levels[sorted(strides).index(stride)] for stride in strides]


@register_fit_step('rpn_anchors')
def _fit_rpn_anchors(generator_cfg: dict[str, Any], statistics: DatasetStatistics, img_size: int) -> None:
    """Assign three anchor scales, in units of its stride, to a single-level region proposal network."""
    if generator_cfg['scales'] is None:
        edge_lengths = np.sqrt(_sample_box_sizes(statistics, img_size).prod(axis=1, keepdims=True))
        scales = _cluster_sizes(edge_lengths, _ANCHORS_PER_LEVEL)[:, 0] / generator_cfg['strides'][0]
        generator_cfg['scales'] = scales.round(3).tolist()


@register_fit_step('ssd_anchors')
def _fit_ssd_anchors(generator_cfg: dict[str, Any], statistics: DatasetStatistics, img_size: int) -> None:
    """Scale SSD300's anchors to the input size, and space those of the two unpadded levels evenly."""
    cell_count = math.ceil(img_size / 64)
    fitted_values = dict(
        strides=[8, 16, 32, 64, math.ceil(img_size / (cell_count - 2)), math.ceil(img_size / (cell_count - 4))],
        min_sizes=[round(fraction * img_size) for fraction in _SSD_ANCHOR_FRACTIONS[:-1]],
        max_sizes=[round(fraction * img_size) for fraction in _SSD_ANCHOR_FRACTIONS[1:]],
    )
    generator_cfg.update({key: value for key, value in fitted_values.items() if generator_cfg[key] is None})


@register_fit_step('yolov5_loss_weights')
def _fit_yolov5_loss_weights(head_cfg: dict[str, Any], statistics: DatasetStatistics, img_size: int) -> None:
    """Rescale loss weights that assume 80 classes at 640 px: these losses are means over classes and over cells."""
    head_cfg['loss_cls']['loss_weight'] *= len(statistics.classes) / 80
    head_cfg['loss_obj']['loss_weight'] *= (img_size / 640) ** 2


@register_fit_step('detr_queries')
def _fit_detr_queries(head_cfg: dict[str, Any], statistics: DatasetStatistics, img_size: int) -> None:
    """Raise ``num_queries`` for dense images, since each query detects one object."""
    head_cfg['num_queries'] = max(head_cfg['num_queries'], 2 * statistics.max_box_count)


def fit_model(
    model_cfg: dict[str, Any], steps: Sequence[FitStep], statistics: DatasetStatistics, img_size: int
) -> None:
    """Apply a family's ``fit`` steps. The result depends on the arguments alone.

    Args:
        model_cfg: The model config, which is modified in place.
        steps: The steps, in order.
        statistics: The dataset that the model is for.
        img_size: The input size in pixels.
    """
    for step in steps:
        if step.step not in _fit_functions:
            raise ConfigError(
                f'family.fit has the unknown step {step.step!r}{format_suggestion(step.step, _fit_functions)}. '
                f'Registered steps: {", ".join(_fit_functions)}.'
            )
        try:
            module_cfg = model_cfg
            for key in step.path.split('.'):
                module_cfg = module_cfg[key]
            _fit_functions[step.step](module_cfg, statistics, img_size)
        except KeyError as error:
            raise ConfigError(
                f'The family.fit step {step.step!r} at model.{step.path} needs the key {error}. Add the key, or remove '
                'the step.'
            ) from error
