import copy
import math

import pytest
import torch

from mmagri.checkpoint.builder import build_model
from mmagri.config.loader import load_config
from mmagri.models.dense_heads.rtdetr_head import DenoisingQueries, build_token_anchors
from mmagri.models.layers.deformable_decoder import BoxDeformableAttention
from mmagri.models.losses.rtdetr_loss import RTDETRLoss
from mmagri.models.necks.hybrid_encoder import build_sine_position_encoding

# isort: split
from mmcv.ops import MultiScaleDeformableAttention
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox_xyxy_to_cxcywh
from mmengine.structures import InstanceData

SIZE = (64, 96)
INPUT_SCALE = torch.tensor([96.0, 64, 96, 64])


@pytest.fixture(scope='module')
def initial_head():
    torch.manual_seed(0)
    head = build_model(load_config('rtdetr_r18_300e'), num_classes=2).bbox_head
    head.init_weights()
    return head


@pytest.fixture
def head(initial_head):
    torch.manual_seed(0)
    return copy.deepcopy(initial_head)


def create_features(batch=2):
    return [torch.randn(batch, 256, SIZE[0] // stride, SIZE[1] // stride) for stride in (8, 16, 32)]


def create_samples(*counts):
    boxes, labels = torch.tensor([[8.0, 8, 32, 40], [48, 16, 88, 56]]), torch.tensor([1, 0])
    meta = dict(batch_input_shape=SIZE, img_shape=(60, 90))
    return [
        DetDataSample(metainfo=meta, gt_instances=InstanceData(bboxes=boxes[:count], labels=labels[:count]))
        for count in counts
    ]


def test_position_encoding_is_sin_cos_of_row_then_column():
    row, column, low_frequency = 1, 2, 0.01
    expected = [
        wave(index * rate) for index in (row, column) for wave in (math.sin, math.cos) for rate in (1, low_frequency)
    ]
    assert build_sine_position_encoding(2, 3, 8, torch.device('cpu'))[row * 3 + column].tolist() == pytest.approx(
        expected
    )


def test_anchor_size_doubles_per_level_and_border_anchors_are_invalid():
    logits, valid_mask = build_token_anchors([(80, 80), (2, 4)], torch.device('cpu'))
    assert logits[6400 + 5].sigmoid().tolist() == pytest.approx([0.375, 0.75, 0.1, 0.1])
    assert valid_mask.sum() == 78 * 78 + 8
    assert (logits[0].sigmoid() == 1).all()


def test_deformable_attention_matches_mmcv():
    torch.manual_seed(0)
    attention = BoxDeformableAttention(16, 2, 2, 4)
    for parameter in attention.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    reference = MultiScaleDeformableAttention(16, 2, 2, 4, dropout=0, batch_first=True)
    reference.load_state_dict(attention.state_dict())
    query, memory, boxes, sizes = torch.randn(2, 5, 16), torch.randn(2, 30, 16), torch.rand(2, 5, 4), [(4, 6), (2, 3)]
    references = boxes[:, :, None].repeat(1, 1, 2, 1)
    expected = reference(query, value=memory, reference_points=references, spatial_shapes=torch.tensor(sizes)) - query
    torch.testing.assert_close(attention(query, memory, boxes, sizes), expected)


def test_loss_matches_worked_example_and_detaches_weights():
    logits = torch.zeros(1, 2, 1, requires_grad=True)
    boxes, gt = torch.tensor([[[0.5, 0.5, 0.2, 0.2], [0.1, 0.1, 0.1, 0.1]]]), torch.tensor([[0.5, 0.5, 0.2, 0.5]])
    first = torch.tensor([0])
    terms = RTDETRLoss()(logits, boxes, (first, first), first, gt)
    # IoU and GIoU are 0.4. At p = 0.5 every BCE is ln 2; the match weighs 0.4, the background 0.75 * 0.25.
    assert terms.tolist() == pytest.approx([(0.4 + 0.1875) * math.log(2), 5 * 0.3, 2 * 0.6])
    terms[0].backward()
    assert logits.grad.flatten().tolist() == pytest.approx([0.4 * (0.5 - 0.4), 0.1875 * 0.5])


def create_perfect_outputs(batch_gt, groups):
    """Four sets of predictions in which queries 5 and 2 are the boxes, as are the denoising positives."""
    num_denoising = 4 * groups
    logits, boxes = (
        torch.full((len(batch_gt), num_denoising + 6, 2), -30.0),
        torch.full((len(batch_gt), num_denoising + 6, 4), 0.05),
    )
    for image, gt in enumerate(batch_gt):
        for index, (box, label) in enumerate(zip(gt.bboxes, gt.labels, strict=True)):
            for query in (*range(index, num_denoising, 4), num_denoising + (5, 2)[index]):
                logits[image, query, label], boxes[image, query] = 30, bbox_xyxy_to_cxcywh(box / INPUT_SCALE)
    return [logits[:, num_denoising:], *[logits] * 3], [boxes[:, num_denoising:], *[boxes] * 3]


def test_seven_prediction_sets_are_normalized_by_gt_count(head):
    batch_gt = [sample.gt_instances for sample in create_samples(2, 1, 0)]
    logits, boxes = create_perfect_outputs(batch_gt, groups=3)
    losses = head.loss_by_feat(logits, boxes, batch_gt, SIZE, 3)
    assert {name: float(loss) for name, loss in losses.items()} == pytest.approx(dict.fromkeys(losses, 0), abs=1e-4)

    uncertain_logits = [scores.clamp(max=0) for scores in logits]  # each positive now costs ln 2
    losses = head.loss_by_feat(uncertain_logits, boxes, batch_gt, SIZE, 3)
    assert float(losses['loss_cls']) == pytest.approx(4 * math.log(2), rel=1e-4)
    assert float(losses['loss_denoising']) == pytest.approx(3 * math.log(2), rel=1e-4)


def test_denoising_queries_start_on_their_boxes_in_a_padded_batch(head):
    head.denoiser.box_noise_scale = 1e-6
    recorded = {}
    head.loss_by_feat = lambda logits, boxes, batch_gt, size, groups: recorded.update(boxes=boxes, groups=groups)
    head.loss(create_features(), create_samples(1, 2))
    assert recorded['groups'] == 50
    expected = bbox_xyxy_to_cxcywh(create_samples(2)[0].gt_instances.bboxes / INPUT_SCALE)
    torch.testing.assert_close(recorded['boxes'][1][1, 4:6], expected, atol=1e-4, rtol=0)


def test_matching_queries_do_not_attend_to_denoising_queries(head):
    head.eval()
    x = create_features()
    queries, box_logits, attention_mask, meta = head.denoiser(create_samples(2, 1))
    with_denoising = head._run_decoder(x, DenoisingQueries(queries, box_logits, attention_mask))[0][-1]
    torch.testing.assert_close(with_denoising[:, meta['num_denoising_queries'] :], head(x)[0], atol=1e-4, rtol=0)


def test_box_gradient_reaches_only_the_previous_layer(head):
    head.train()
    head._run_decoder(create_features())[1][-1].sum().backward()
    assert [box_head.layers[-1].bias.grad is not None for box_head in head.box_heads] == [False, False, True, True]


def test_nan_features_give_nan_loss(head):
    losses = head.loss([level * math.nan for level in create_features()], create_samples(2, 1))
    assert losses['loss_cls'].isnan()


def test_prediction_undoes_the_letterbox_and_keeps_overlapping_boxes(head):
    logits = torch.tensor([[[-20.0, 2], [1, -20]]])
    head.forward = lambda x: (logits, torch.tensor([[[0.5, 0.5, 0.25, 0.25], [0.5, 0.5, 0.25, 1]]]))
    meta = dict(batch_input_shape=SIZE, ori_shape=(96, 192), scale_factor=(0.5, 0.5), pad_param=(8, 8, 0, 0))
    (detections,) = head.predict(None, [DetDataSample(metainfo=meta)])
    assert detections.labels.tolist() == [1, 0]
    torch.testing.assert_close(detections.bboxes, torch.tensor([[72.0, 32, 120, 64], [72, 0, 120, 96]]))
