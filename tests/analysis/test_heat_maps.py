from dataclasses import replace

import numpy as np
import pytest
import torch

import mmagri
from mmagri.analysis.heat_maps import heat_map
from mmagri.checkpoint.builder import build_model_from_cfg
from mmagri.checkpoint.format import Checkpoint
from mmagri.config.loader import load_config
from mmagri.config.model_expansion import build_model_info, expand_model
from mmagri.config.statistics import DatasetStatistics
from mmagri.engine.predictor import CheckpointPredictor
from mmagri.io.images import read_image
from mmagri.synthetic import load_generated_dataset

IMAGE = np.random.default_rng(0).integers(0, 256, (90, 120, 3), dtype=np.uint8)
FEW_PROPOSALS = {'model.test_cfg.rpn.max_per_img': 8}


def build_untrained_predictor(name, overrides=None):
    torch.manual_seed(0)
    cfg, statistics = load_config(name, {'img_size': 128} | (overrides or {})), DatasetStatistics(('crop', 'weed'))
    model_cfg = expand_model(cfg, statistics)
    model = build_model_from_cfg(model_cfg)
    for norm in (module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)):
        norm.momentum = 1.0
    with torch.no_grad():  # without batch statistics, activations vanish in a deep untrained network
        model.train().extract_feat(torch.rand(2, 3, cfg.img_size, cfg.img_size))
    return CheckpointPredictor(Checkpoint(build_model_info(cfg, statistics), model_cfg, model.state_dict()))


@pytest.mark.parametrize(
    ('name', 'overrides'),
    [
        *((f'{name}_300e', None) for name in ('sprout', 'esppd_s', 'yolov5_s', 'yolov10_s', 'rtdetr_r18', 'ssd_vgg16')),
        *(
            pytest.param(f'{name}_300e', None, marks=pytest.mark.slow)
            for name in ('yolo_ev_s', 'yolov3', 'yolov4', 'yolov6_m', 'yolov7_l', 'yolov8_n', 'yolov9_s')
        ),
        ('faster_rcnn_r50_scratch_300e', FEW_PROPOSALS),
    ],
)
def test_map_is_scaled_down_without_detections_for_every_family(name, overrides):
    predictor = build_untrained_predictor(name, overrides)
    initial_detections = predictor(IMAGE, 0.0)
    max_score = float(initial_detections.scores.max())
    cam = heat_map(predictor, IMAGE, score=2 * max_score)
    assert cam.shape[0] / cam.shape[1] == pytest.approx(90 / 120, abs=0.01)
    assert 0 <= cam.min() < cam.max() / 2
    assert 0.499 < cam.max() <= 1  # the top candidate may lie in the padding, where the predictor drops it
    np.testing.assert_array_equal(predictor(IMAGE, 0.0).scores, initial_detections.scores)


@pytest.mark.parametrize(
    ('name', 'overrides', 'bias'),
    [
        ('yolov8_n_300e', None, 'bbox_head.head_module.cls_preds.0.2.bias'),
        ('faster_rcnn_r50_scratch_300e', FEW_PROPOSALS, 'roi_head.bbox_head.fc_cls.bias'),
    ],
    ids=['sigmoid', 'softmax'],
)
def test_saturated_score_has_a_gradient(name, overrides, bias):
    predictor = build_untrained_predictor(name, overrides)
    predictor.model.get_parameter(bias).data[0] = 500
    assert predictor(IMAGE).scores.max() == 1
    assert heat_map(predictor, IMAGE).max() == 1


def test_tiled_map_combines_the_maps_of_its_tiles():
    predictor = build_untrained_predictor('sprout_300e')
    image = np.random.default_rng(0).integers(0, 256, (256, 448, 3), dtype=np.uint8)
    left, right = heat_map(predictor, image[:, :256], 0.0), heat_map(predictor, image[:, 192:], 0.0)
    predictor.info, predictor.has_fixed_size = replace(predictor.info, tile_size=256), True
    cam = heat_map(predictor, image, 0.0)
    expected = np.hstack([left[:, :96], np.maximum(left[:, 96:], right[:, :32]), right[:, 32:]])
    np.testing.assert_allclose(cam, expected, atol=1e-5)
    assert heat_map(predictor, IMAGE).shape == (45, 60)  # an image smaller than a tile is padded, not enlarged


@pytest.mark.slow
def test_trained_model_map_peaks_inside_a_box(tmp_path):
    data = 'generated:train=64,val=8,test=0'
    mmagri.train('yolov8_n_300e', data, recipe='quick', img_size=128, epochs=25, work_dir=tmp_path / 'run')
    predictor = mmagri.load_model(tmp_path / 'run')
    for image in load_generated_dataset(data).get_split('val'):  # boxes cover about a quarter of an image
        cam = heat_map(predictor, read_image(image.path))
        y, x = (np.array(np.unravel_index(cam.argmax(), cam.shape)) + 0.5) * image.width / cam.shape[1]
        assert any(x1 <= x <= x2 and y1 <= y <= y2 for x1, y1, x2, y2 in image.boxes_xyxy)
    soil = np.full((90, 120, 3), (70, 100, 130), np.uint8)
    assert len(predictor(soil)) == 0
    assert heat_map(predictor, soil).max() < 1
    mmagri.analyze(tmp_path / 'run', condition_images=0, out=tmp_path / 'analysis')
    assert (tmp_path / 'analysis' / 'pictures' / 'heat_maps.jpg').is_file()
