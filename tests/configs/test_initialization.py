import pytest
import torch

from mmagri.checkpoint.builder import build_model
from mmagri.config.loader import load_config


@pytest.mark.parametrize(('bias', 'is_balanced'), [(1, True), (0, False)])
def test_no_image_dominates_the_batch_statistics_of_yolov7(bias, is_balanced):
    torch.manual_seed(0)
    options = {'model.init_cfg': dict(type='Constant', layer='BatchNorm2d', val=1, bias=bias)}
    model = build_model(load_config('yolov7_l_300e', options), 2)
    model.init_weights()
    images = torch.randn(8, 3, 64, 64) * torch.tensor([1.5, *[1] * 7])[:, None, None, None]
    with torch.no_grad():
        features = model.train().backbone(images)[-1]
    variances = (features - features.mean(dim=(0, 2, 3), keepdim=True)).square().mean(dim=(1, 2, 3))
    assert (variances[0] / variances.sum() < 0.3) == is_balanced
