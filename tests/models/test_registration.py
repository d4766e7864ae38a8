import importlib
import sys

import torch

import mmagri.models.losses
from mmagri.checkpoint.builder import build_model
from mmagri.config.loader import load_config

# isort: split
from mmyolo.registry import MODELS

LOSS_SOURCE = """
from mmyolo.registry import MODELS

from mmagri.models.losses.box_loss import BoxLoss, compute_paired_iou


@MODELS.register_module()
class SquaredIoULoss(BoxLoss):
    def per_box(self, pred_xyxy, target_xyxy):
        return 1 - compute_paired_iou(pred_xyxy, target_xyxy) ** 2
"""


def test_new_loss_file_is_registered_without_other_edits(tmp_path, monkeypatch):
    (tmp_path / 'squared_iou.py').write_text(LOSS_SOURCE)
    monkeypatch.setattr(mmagri.models.losses, '__path__', [*mmagri.models.losses.__path__, str(tmp_path)])
    monkeypatch.setattr(MODELS, '_module_dict', dict(MODELS.module_dict))
    importlib.reload(mmagri.models)
    del sys.modules['mmagri.models.losses.squared_iou']

    options = {'model.bbox_head.loss_bbox': dict(_delete_=True, type='SquaredIoULoss', loss_weight=2.0)}
    loss = build_model(load_config('sprout_quick', options)).bbox_head.loss_bbox
    assert loss(torch.tensor([[0.0, 0, 4, 2]]), torch.tensor([[0.0, 0, 4, 4]])) == 2 * (1 - 0.5**2)
