import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mmagri.checkpoint.builder import build_model
from mmagri.config.loader import load_config
from mmagri.config.model_expansion import expand_model
from mmagri.config.model_fitting import fit_model, register_fit_step
from mmagri.config.schema import FitStep
from mmagri.config.statistics import DatasetStatistics
from mmagri.core.errors import ConfigError


def build_statistics(sizes=(), classes=('crop',), max_box_count=0):
    return DatasetStatistics(classes, box_sizes=np.array(sizes, np.float32).reshape(-1, 2), max_box_count=max_box_count)


def fit_anchors(sizes, img_size=640, strides=(8, 16, 32), base_sizes=None):
    model = dict(anchors=dict(base_sizes=base_sizes, strides=list(strides)))
    fit_model(model, [FitStep(step='yolo_anchors', at='anchors')], build_statistics(sizes), img_size)
    return np.array(model['anchors']['base_sizes'])


def test_each_level_matches_one_size_cluster():
    cluster_sizes = np.array([(12, 8), (50, 50), (200, 300)])
    fitted = fit_anchors(np.repeat(cluster_sizes, 40, axis=0) / 640)
    np.testing.assert_allclose(fitted[:, 1], cluster_sizes, rtol=0.01)


def test_levels_follow_the_order_of_the_strides():
    sizes = np.random.default_rng(0).uniform(0.02, 0.4, (200, 2))
    np.testing.assert_array_equal(fit_anchors(sizes, strides=(32, 16, 8)), fit_anchors(sizes)[::-1])


def test_anchors_scale_with_the_input_and_ignore_the_order_of_boxes():
    sizes = np.random.default_rng(0).uniform(0.02, 0.4, (5000, 2))
    np.testing.assert_allclose(fit_anchors(sizes[::-1], 1280), 2 * fit_anchors(sizes, 640), atol=0.15)


@given(arrays(np.float64, st.tuples(st.integers(0, 12), st.just(2)), elements=st.floats(0.0001, 1)))
def test_any_boxes_give_nine_distinct_anchors(sizes):
    fitted = fit_anchors(sizes).reshape(-1, 2)
    assert len(np.unique(fitted, axis=0)) == 9
    assert (fitted > 1).all()


def test_fitted_anchors_match_boxes_too_small_for_coco_anchors():
    sizes = np.random.default_rng(0).uniform(2, 3, (300, 2))

    def compute_matched_fraction(anchor_sizes):  # YOLOv5's rule: within a factor of 4 in width and height
        return (np.abs(np.log(sizes[:, None] / anchor_sizes)).max(axis=2).min(axis=1) < math.log(4)).mean()

    assert compute_matched_fraction(np.array([(10, 13), (16, 30), (33, 23)])) == 0
    assert compute_matched_fraction(fit_anchors(sizes / 640).reshape(-1, 2)) == 1


def test_explicit_anchors_are_kept():
    expected = np.arange(1, 19).reshape(3, 3, 2).tolist()
    assert fit_anchors([(0.5, 0.5)], base_sizes=expected).tolist() == expected


def test_rpn_scales_are_edge_lengths_in_strides():
    model = expand_model(
        load_config('faster_rcnn_r50_300e'), build_statistics(np.array([(16, 16), (40, 160), (320, 320)]) / 600)
    )
    assert model['rpn_head']['anchor_generator']['scales'] == pytest.approx([1, 5, 20], rel=0.01)


def test_ssd_at_300_matches_mmdetection_anchors():
    from mmdet.models.task_modules import SSDAnchorGenerator

    actual = build_model(load_config('ssd_vgg16_300e')).bbox_head.prior_generator
    ratios = [[2], [2, 3], [2, 3], [2, 3], [2], [2]]
    expected = SSDAnchorGenerator(
        [8, 16, 32, 64, 100, 300], ratios, basesize_ratio_range=(0.15, 0.9), scale_major=False
    )
    assert actual.strides == expected.strides
    torch.testing.assert_close(actual.base_anchors, expected.base_anchors)


@pytest.mark.parametrize('size', [260, 320, 324, 512, 640])
def test_ssd_anchors_cover_the_input_on_every_level(size):
    model = build_model(load_config('ssd_vgg16_300e', dict(img_size=size))).to('meta')
    feature_maps = model.extract_feat(torch.zeros(1, 3, size, size, device='meta'))
    for level, (stride, _) in zip(feature_maps, model.bbox_head.prior_generator.strides, strict=True):
        assert size <= level.shape[2] * stride < size + stride


def test_yolov5_loss_weights_follow_classes_and_size():
    head = expand_model(load_config('yolov5_s_300e', dict(img_size=320)), build_statistics(classes=('crop', 'weed')))[
        'bbox_head'
    ]
    assert head['loss_cls']['loss_weight'] == pytest.approx(0.0125)
    assert head['loss_obj']['loss_weight'] == pytest.approx(0.25)


@pytest.mark.parametrize(('max_box_count', 'queries'), [(20, 300), (400, 800)])
def test_rtdetr_query_count_follows_max_box_count(max_box_count, queries):
    assert (
        expand_model(load_config('rtdetr_r18_300e'), build_statistics(max_box_count=max_box_count))['bbox_head'][
            'num_queries'
        ]
        == queries
    )


@pytest.mark.parametrize(
    ('step', 'message'),
    [
        (dict(step='yolo_anchor', at='head'), "did you mean 'yolo_anchors'"),
        (dict(step='yolo_anchors', at='head.anchors'), "model.head.anchors needs the key 'anchors'"),
    ],
)
def test_error_names_invalid_step(step, message):
    with pytest.raises(ConfigError, match=message):
        fit_model(dict(head={}), [FitStep(**step)], build_statistics(), 640)


def test_registered_step_is_applied_in_expansion(monkeypatch):
    monkeypatch.setattr('mmagri.config.model_fitting._fit_functions', {})

    @register_fit_step('topk')
    def fit_topk(assigner_cfg, statistics, img_size):
        assigner_cfg['topk'] = statistics.max_box_count + img_size

    settings = load_config('yolov8_s_300e', {'family.fit': [dict(step='topk', at='train_cfg.assigner')]})
    assert expand_model(settings, build_statistics(max_box_count=3))['train_cfg']['assigner']['topk'] == 643
    assert settings.model['train_cfg']['assigner']['topk'] == 10
