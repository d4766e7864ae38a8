import numpy as np

from mmagri.engine.predictor import build_configured_predictor
from mmagri.inference.predictor import NO_DETECTION_LIMIT

IMAGE = np.zeros((64, 64, 3), np.uint8)


def test_checkpoint_keeps_every_box_and_the_original_keeps_its_limit(short_run):
    limits = {'model.test_cfg.max_per_img': 2, 'model.test_cfg.nms_pre': 4}
    predictor = build_configured_predictor(short_run.work_dir, None, limits)
    unlimited = predictor.without_detection_limit(separate_classes=True)
    assert unlimited.info.max_detections == NO_DETECTION_LIMIT
    assert len(predictor(IMAGE, 1e-9)) <= 2 < 4 < len(unlimited(IMAGE, 1e-9))
