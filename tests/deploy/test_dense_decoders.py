import pytest
import torch

from mmagri.checkpoint.builder import build_model_from_cfg
from mmagri.core.errors import ModelError
from mmagri.deploy.decoders import find_decoder_type

ANCHORS = dict(anchor_generator=dict(type='AnchorGenerator', scales=[2], ratios=[1], strides=[8, 16]))
FOCAL_LOSS = dict(loss_cls=dict(type='FocalLoss', use_sigmoid=True))
TEST_CFG = dict(nms_pre=1000, score_thr=0, nms=dict(type='nms', iou_threshold=0.5), max_per_img=1000)


def build_head(**head_cfg):
    common_cfg = dict(_scope_='mmdet', num_classes=2, in_channels=4, feat_channels=32, stacked_convs=1)
    return build_model_from_cfg(common_cfg | head_cfg | dict(test_cfg=TEST_CFG)).eval()


@pytest.mark.parametrize(
    'head_cfg',
    [
        dict(type='FCOSHead', strides=[8, 16], regress_ranges=[(-1, 9), (9, 99)]),
        dict(type='ATSSHead', **ANCHORS, **FOCAL_LOSS),
        dict(type='GFLHead', **ANCHORS, **FOCAL_LOSS),
    ],
    ids=lambda head_cfg: head_cfg['type'],
)
@torch.no_grad()
def test_decoder_equals_the_predictions_of_its_head(head_cfg):
    torch.manual_seed(0)
    head = build_head(**head_cfg)
    outputs = head((torch.randn(1, 4, 4, 6), torch.randn(1, 4, 2, 3)))
    boxes, scores = find_decoder_type(head, 'model')(head, outputs, (32, 48))(*outputs)
    expected = head.predict_by_feat(*outputs, batch_img_metas=[dict(img_shape=(32, 48))], with_nms=False)[0]
    expected = expected[expected.scores.argsort(descending=True)]
    sorted_scores, indices = scores.flatten().sort(descending=True)
    torch.testing.assert_close(sorted_scores, expected.scores)
    torch.testing.assert_close(boxes[0, indices // 2], expected.bboxes)


def test_head_with_its_own_decoding_is_rejected():
    head = build_head(type='FoveaHead', strides=[8, 16], base_edge_list=[8, 16])
    with pytest.raises(ModelError, match='FoveaHead cannot be exported'):
        find_decoder_type(head, 'model')(head, head((torch.zeros(1, 4, 4, 4), torch.zeros(1, 4, 2, 2))), (32, 32))
