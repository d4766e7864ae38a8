"""Tests of the modules in which the baselines differ from OpenMMLab's."""

import pytest
import timm
import torch
from torch.nn import functional as F

from mmagri.checkpoint.builder import build_model
from mmagri.config.loader import load_config
from mmagri.core.errors import ModelError
from mmagri.models.backbones.timm_backbone import TimmWeights
from mmagri.models.backbones.yolov6 import AgriYOLOv6CSPBep
from mmagri.models.dense_heads import global_batch_heads
from mmagri.models.necks.darknet_necks import SPPDetectionBlock

# isort: split
from mmdet.structures import DetDataSample
from mmengine.logging import MessageHub
from mmengine.structures import InstanceData
from mmyolo.models import YOLOv6CSPBep


def build_small_model(name, num_classes=2):
    torch.manual_seed(0)
    cfg = load_config(name, dict(img_size=64))
    return cfg, build_model(cfg, num_classes)


def create_batch(size, copies):
    image = torch.randint(255, (3, size, size), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    gt_instances = InstanceData(bboxes=torch.tensor([[9.0, 11, 50, 48]]), labels=torch.tensor([1]))
    meta = dict(img_shape=(size, size), ori_shape=(size, size), scale_factor=(1, 1))
    samples = [DetDataSample(metainfo=meta, gt_instances=gt_instances) for _ in range(copies)]
    return dict(inputs=[image] * copies, data_samples=samples)


def compute_total_loss(model, size, copies):
    MessageHub.get_current_instance().update_info('epoch', 0)
    with torch.no_grad():
        return float(
            model.parse_losses(model(**model.data_preprocessor(create_batch(size, copies), True), mode='loss'))[0]
        )


@pytest.mark.parametrize(
    'name', ['yolov3', 'yolov5_s', 'yolov6_m', 'yolov7_l', 'rtdetr_r18', 'ssd_vgg16', 'faster_rcnn_r50_scratch']
)
def test_loss_scales_with_batch_size_as_loss_reduction_declares(name):
    cfg, model = build_small_model(f'{name}_300e')
    model.init_weights()
    if 'roi_head' in cfg.model:
        model.roi_head.bbox_sampler.num = 4
    growth = compute_total_loss(model.train(), cfg.img_size, 2) / compute_total_loss(model, cfg.img_size, 1)
    assert growth == pytest.approx(dict(sum=2, mean=1)[cfg.family.loss_reduction], rel=0.1)


@pytest.mark.parametrize(('name', 'growth'), [('yolov3', 4), ('yolov6_m', 1)])
def test_world_size_4_gives_global_batch_loss(name, growth, monkeypatch):
    model = build_small_model(f'{name}_300e')[1].train()
    single_process_loss = compute_total_loss(model, 64, 2)
    monkeypatch.setattr(global_batch_heads, 'get_world_size', lambda: 4)
    monkeypatch.setattr('mmyolo.models.dense_heads.yolov6_head.get_dist_info', lambda: (0, 4))
    assert compute_total_loss(model, 64, 2) == pytest.approx(growth * single_process_loss)


@pytest.mark.parametrize('name', ['yolov5_s_300e', 'yolov7_l_300e'])
def test_single_class_score_equals_objectness_and_stdout_is_empty(name, capsys):
    model = build_small_model(name, num_classes=1)[
        1
    ].eval()  # class biases near zero, as a two-class checkpoint would leave them
    assert capsys.readouterr().out == ''
    data = model.data_preprocessor(create_batch(64, 1))
    with torch.no_grad():
        best_objectness = max(level.sigmoid().max() for level in model(data['inputs'])[2])
        torch.testing.assert_close(model(**data, mode='predict')[0].pred_instances.scores[0], best_objectness)


def test_spp_concatenates_pools_of_5_9_and_13():
    block, recorded = SPPDetectionBlock(8, 4).eval(), {}
    block.conv3.register_forward_hook(lambda module, inputs, output: recorded.update(before=output))
    block.spp.conv2.register_forward_pre_hook(lambda module, inputs: recorded.update(joined=inputs[0]))
    block(torch.randn(1, 8, 19, 15))
    pools = [F.max_pool2d(recorded['before'], kernel, 1, kernel // 2) for kernel in (1, 5, 9, 13)]
    torch.testing.assert_close(recorded['joined'], torch.cat(pools, dim=1))


def test_rois_stay_float32_with_bfloat16_features():
    extractor = build_small_model('faster_rcnn_r50_scratch_300e')[1].roi_head.bbox_roi_extractor
    columns = torch.arange(40.0).expand(1, 1, 40, 40).bfloat16()
    sampled = extractor([columns], torch.tensor([[0, 561.0, 561, 578, 578]]))
    assert float(sampled.mean()) == pytest.approx((561 + 578) / 2 / 16 - 0.5)


def test_faster_rcnn_backbone_matches_timm(monkeypatch):
    torch.manual_seed(0)
    source, requests = timm.create_model('resnet50.a1_in1k', zero_init_last=False).eval(), []
    monkeypatch.setattr(timm, 'create_model', lambda name, pretrained: requests.append((name, pretrained)) or source)
    model = build_small_model('faster_rcnn_r50_300e')[1].eval()
    assert not requests
    model.init_weights()
    assert set(requests) == {('resnet50.a1_in1k', True)}

    data = create_batch(64, 1)
    mean, std = (torch.tensor(source.pretrained_cfg[key])[:, None, None] for key in ('mean', 'std'))
    with torch.no_grad():
        actual = model.roi_head.shared_head(model.backbone(model.data_preprocessor(data)['inputs'])[0])
        expected = source.forward_features((data['inputs'][0].flip(0)[None] / 255 - mean) / std)
    torch.testing.assert_close(actual, expected, atol=1e-2, rtol=1e-3)


def test_timm_weights_with_missing_keys_are_rejected(monkeypatch):
    monkeypatch.setattr(timm, 'create_model', lambda name, pretrained: torch.nn.Linear(2, 2, bias=False))
    with pytest.raises(ModelError, match='1 of 2 tensors have no match, such as bias'):
        TimmWeights('other')(torch.nn.Linear(2, 2))


def test_download_error_suggests_alternatives(monkeypatch):
    def create_model_offline(name, pretrained):
        raise FileNotFoundError('not in the cache')

    monkeypatch.setattr(timm, 'create_model', create_model_offline)
    with pytest.raises(ModelError, match='trains from scratch'):
        TimmWeights('resnet50.a1_in1k')(torch.nn.Linear(2, 2))


def test_yolov6_stem_matches_mmyolo_in_channels_last():
    settings = dict(widen_factor=0.75, block_cfg=dict(type='mmyolo.RepVGGBlock'))
    stem, reference = AgriYOLOv6CSPBep(**settings).stem, YOLOv6CSPBep(**settings).stem
    reference.load_state_dict(stem.state_dict())
    image = torch.randn(2, 3, 128, 128)
    expected = reference(image)
    expected.square().mean().backward()
    output = stem.to(memory_format=torch.channels_last)(image.contiguous(memory_format=torch.channels_last))
    output.square().mean().backward()
    torch.testing.assert_close(output, expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(stem.rbr_1x1.conv.weight.grad, reference.rbr_1x1.conv.weight.grad, atol=1e-5, rtol=0)


def test_ssd_l2_norm_is_initialized_at_build():
    assert build_model(load_config('ssd_vgg16_300e')).neck.l2_norm.weight.unique().tolist() == [20]
