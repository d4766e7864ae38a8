import math

import pytest
import timm
import torch
from mmengine.structures import InstanceData
from mmyolo.models.dense_heads import YOLOv5Head
from torch import nn

import mmagri
from mmagri.checkpoint.builder import build_model
from mmagri.checkpoint.format import load_checkpoint
from mmagri.config.loader import load_config
from mmagri.core.errors import ConfigError
from mmagri.engine.hooks.run_record import RunRecordHook
from mmagri.models.backbones.timm_backbone import TimmBackbone
from mmagri.models.fusion import fuse_model
from mmagri.models.layers.depthwise import DepthwiseConv2d
from mmagri.reports import run_report as report

MOBILENET = 'mobilenetv4_conv_small.e2400_r224_in1k'


def compute_losses(boxes, distance):
    """Return the losses of a 32 px image where all scores are 0.5 and all edge distances are ``distance`` strides."""
    options = {'model.bbox_head.side_weight': 1.0, 'model.train_cfg.assigner.topk': 1}
    options['model.bbox_head.loss_bbox.version'] = 1
    head = build_model(load_config('sprout_quick', options), 1).bbox_head
    logits = [torch.zeros(1, 1, size, size, requires_grad=True) for size in (4, 2, 1)]
    distances = [torch.full((1, 4, size, size), distance, requires_grad=True) for size in (4, 2, 1)]
    gt_instances = InstanceData(bboxes=torch.tensor(boxes).view(-1, 4), labels=torch.zeros(len(boxes)).long())
    loss_by_name = head.loss_by_feat(logits, distances, [gt_instances], [{}])
    sum(loss_by_name.values()).backward()
    assert all(level.grad is not None for level in logits + distances)  # otherwise distributed training deadlocks
    return {name: float(loss.detach()) for name, loss in loss_by_name.items()}


def test_losses_of_a_worked_example():
    # The coarsest prior predicts (0, 0, 32, 32), with the ground truth's center and aspect ratio, and IoU 0.765625.
    iou = 28**2 / 32**2
    expected = dict(loss_cls=0.5 * 21 * math.log(2), loss_bbox=7.5 * (1 - iou) * iou, loss_side=4 * 2 / 28 * iou)
    assert compute_losses([[2.0, 2, 30, 30]], 0.5) == pytest.approx(expected, rel=1e-4)


def test_image_without_boxes_has_only_classification_loss():
    assert compute_losses([], 0.5) == pytest.approx(dict(loss_cls=0.5 * 21 * math.log(2), loss_bbox=0, loss_side=0))


def test_fused_model_has_same_outputs_and_no_batch_norm():
    torch.manual_seed(0)
    model, images = build_model(load_config('sprout_quick')), torch.rand(2, 3, 64, 96)
    with torch.no_grad():
        model(images)  # updates BatchNorm's statistics
        expected = model.eval()(images)
        torch.testing.assert_close(fuse_model(model)(images), expected, atol=1e-4, rtol=0)
    assert not any(isinstance(module, nn.BatchNorm2d) for module in model.modules())


@pytest.mark.parametrize('name', [MOBILENET, 'resnet18', 'tf_efficientnet_lite0', 'convnext_atto'])
def test_timm_backbone_is_selected_by_name(name):
    model = build_model(load_config('sprout_imagenet_quick', {'model.backbone.name': name}), 3)
    logits, _ = model(torch.rand(2, 3, 64, 96))
    assert [tuple(level.shape) for level in logits] == [(2, 3, 8, 12), (2, 3, 4, 6), (2, 3, 2, 3)]


def test_pretrained_backbone_matches_timm(monkeypatch):
    create_model = timm.create_model
    source = create_model(MOBILENET, features_only=True, out_indices=(2, 3, 4))
    monkeypatch.setattr(
        timm,
        'create_model',
        lambda name, pretrained=False, **kwargs: source if pretrained else create_model(name, **kwargs),
    )
    backbone, images = TimmBackbone(MOBILENET, [8, 8, 8], pretrained=True), torch.rand(4, 3, 64, 64)
    backbone.init_weights()
    assert any(isinstance(module, DepthwiseConv2d) for module in backbone.modules())
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    expected = [adapter(level) for adapter, level in zip(backbone.adapters, source((images - mean) / std), strict=True)]
    torch.testing.assert_close(list(backbone(images)), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ('name', 'message'),
    [
        ('resnet188', 'did you mean'),
        ('hf-hub:someone/model', 'no model'),
        ('resnet18.x:local-dir', 'no model'),
        ('vit_tiny_patch16_224', r'strides \[16, 16, 16\]'),
    ],
)
def test_invalid_timm_name_is_rejected(name, message):
    with pytest.raises(ConfigError, match=message):
        build_model(load_config('sprout_imagenet_quick', {'model.backbone.name': name}))


def test_resumed_run_has_same_weights_and_does_not_download_again(tmp_path, monkeypatch):
    create_model, downloads = timm.create_model, []

    def create_model_offline(name, pretrained=False, **options):
        downloads.extend([name] * pretrained)
        return create_model(name, **options)

    def run_training(run_name, **overrides):
        settings = dict(epochs=2, img_size=64, batch_size=2, work_dir=tmp_path / run_name, **overrides)
        mmagri.train('sprout_imagenet_quick', 'generated:train=2,val=1,test=0', **settings)
        return load_checkpoint(tmp_path / run_name).state_dict

    def interrupt_after_epoch(hook, runner):
        after_epoch(hook, runner)
        raise KeyboardInterrupt

    monkeypatch.setattr(timm, 'create_model', create_model_offline)
    monkeypatch.setattr(report, 'write_run_report', lambda *args, **kwargs: None)
    expected, after_epoch = run_training('uninterrupted'), RunRecordHook.after_whole_epoch
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunRecordHook, 'after_whole_epoch', interrupt_after_epoch)
        run_training('stopped')
    torch.testing.assert_close(run_training('stopped', resume=True), expected, atol=0, rtol=0)
    assert downloads == [MOBILENET] * 2


@pytest.mark.parametrize(('max_distance', 'limit'), [(1, 20), (30, 20), (30, 300), (2, 5000)])
def test_truncated_nms_equals_the_stock_head(monkeypatch, max_distance, limit):
    torch.manual_seed(0)
    head = build_model(load_config('sprout_quick', {'model.test_cfg.max_per_img': limit}), 2).bbox_head
    logits = [torch.randn(1, 2, size, size) for size in (24, 12, 6)]
    distances = [max_distance * (1 + torch.rand(1, 4, size, size)) / 2 for size in (24, 12, 6)]
    arguments = dict(batch_img_metas=[dict(ori_shape=(192, 192), scale_factor=(1.0, 1.0))])
    (actual,) = head.predict_by_feat(logits, distances, **arguments)
    monkeypatch.setattr(type(head), '_bbox_post_process', YOLOv5Head._bbox_post_process)
    (expected,) = head.predict_by_feat(logits, distances, **arguments)
    assert len(expected) and all(torch.equal(actual[key], expected[key]) for key in ('bboxes', 'scores', 'labels'))
