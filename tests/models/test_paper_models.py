"""End-to-end tests of the papers' detectors."""

from functools import cache

import pytest
import torch
from mmengine.config import Config
from mmengine.structures import InstanceData

import mmagri
from mmagri.checkpoint.builder import build_model, build_model_from_cfg
from mmagri.checkpoint.format import load_checkpoint
from mmagri.config.loader import load_config
from mmagri.core.errors import ConfigError
from mmagri.engine.hooks.run_record import RunRecordHook
from mmagri.models.fusion import fuse_model
from mmagri.models.losses.wise_iou import WiseIoULoss

# isort: split
from mmdet.structures import DetDataSample

# Trainable parameters by config and class count, for every row of both papers' tables. See docs/papers.md.
PARAMETER_COUNTS = {
    'esppd_s_300e': {1: 3_412_397, 3: 3_412_397 + 2 * 387},
    'esppd_emo_300e': {1: 7_379_267},
    'esppd_emcbam_300e': {1: 8_930_123},
    'esppd_emse_300e': {1: 10_469_507},
    'esppd_emema_300e': {1: 8_349_135},
    'esppd_emca_300e': {1: 7_539_373},
    'esppd_yolov8s_300e': {1: 11_135_971},
    'esppd_efff_300e': {1: 6_986_467},
    'esppd_ifiou_300e': {1: 11_135_971},
    'esppd_emca_efff_300e': {1: 3_412_397},
    'yolo_ev_yolov8s_300e_voc': {20: 11_143_324},
    'yolo_ev_wiou_300e_voc': {20: 11_143_324},
    'yolo_ev_wiou_mgefa_300e_voc': {20: 11_185_636},
    'yolo_ev_wiou_p6_300e_voc': {20: 17_880_816},
    'yolo_ev_wiou_lska_300e_voc': {20: 12_213_404},
    'yolo_ev_wiou_mgefa_p6_300e_voc': {20: 17_940_044},
    'yolo_ev_wiou_p6_lska_300e_voc': {20: 18_950_896},
    'yolo_ev_wiou_mgefa_lska_300e_voc': {20: 12_255_716},
    'yolo_ev_s_300e_voc': {20: 19_010_124},
    'yolo_ev_n_300e_voc': {20: 5_090_804},
    'yolo_ev_m_300e_voc': {20: 46_272_796},
    'yolo_ev_s_300e_cottonweeddet12': {12: 19_005_996},
    'yolo_ev_s_300e_cropweed': {2: 19_000_836},
    'faster_rcnn_r50_300e': {1: 27_986_995},
    'ssd_vgg16_300e': {1: 23_745_908},
    'yolov3_300e': {12: 61_582_969, 2: 61_529_119},
    'yolov3_spp_300e': {12: 62_632_569, 2: 62_578_719},
    'yolov4_300e': {12: 63_996_921, 2: 63_943_071},
    'yolov5_s_300e': {1: 7_022_326},
    'yolov5_l_300e': {12: 46_197_529, 2: 46_143_679},
    'yolov6_m_300e': {12: 37_081_224, 2: 37_074_474},
    'yolov7_l_300e': {1: 37_196_556, 12: 37_255_890, 2: 37_201_950},
    'yolov7_x_300e': {12: 70_889_210, 2: 70_821_830},
    'yolov8_n_300e': {20: 3_014_732},
    'yolov8_s_300e': {1: 11_135_971, 12: 11_140_228, 2: 11_136_358},
    'yolov8_m_300e': {20: 25_867_884},
    'yolov9_s_300e': {1: 7_287_779},
    'yolov10_s_300e': {1: 8_067_110},
    'rtdetr_r18_300e': {12: 20_097_152, 2: 20_084_312},
}

load_cached_config = cache(load_config)


@pytest.fixture(autouse=True)
def seed_rng():
    torch.manual_seed(0)


def count_trainable_parameters(model):
    return sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)


def create_samples(height, width, count=2):
    """Create samples with one ground-truth box per head level."""
    boxes = torch.tensor([[0, 0, width, height], [0, 0, width / 2, height / 2], [70.0, 70, 100, 90]])
    shapes = dict(ori_shape=(height, width), img_shape=(height, width), scale_factor=(1.0, 1.0))
    instances = InstanceData(bboxes=boxes, labels=torch.tensor([0, 1, 0]))
    return [DetDataSample(metainfo=shapes, gt_instances=instances) for _ in range(count)]


@pytest.mark.parametrize('name', PARAMETER_COUNTS)
def test_trainable_count(name):
    with torch.device('meta'):
        assert {
            classes: count_trainable_parameters(build_model(load_cached_config(name), classes))
            for classes in PARAMETER_COUNTS[name]
        } == PARAMETER_COUNTS[name]


@pytest.mark.parametrize(
    ('name', 'loss'),
    [
        ('esppd_s_300e', 'IFIoULoss'),
        ('esppd_ifiou_300e', 'IFIoULoss'),
        ('esppd_emca_efff_300e', 'IoULoss'),
        ('esppd_emca_300e', 'IoULoss'),
        ('yolo_ev_yolov8s_300e_voc', 'IoULoss'),
        *((name, 'WiseIoULoss') for name in PARAMETER_COUNTS if name.startswith('yolo_ev') and 'yolov8s' not in name),
    ],
)
def test_ablation_config_has_expected_box_loss(name, loss):
    assert load_cached_config(name).model['bbox_head']['loss_bbox']['type'] == loss


@pytest.mark.parametrize(
    ('name', 'options'),
    [
        *(('esppd_s_300e', {'model.backbone.gate_cfg.type': gate}) for gate in ('CBAMGate', 'SEGate', 'EMAGate')),
        *((name, {}) for name in ('esppd_s_300e', 'yolo_ev_n_300e_voc', 'yolov9_s_300e', 'yolov10_s_300e')),
    ],
)
def test_all_gradients_are_finite_for_non_square_input(name, options):
    model = build_model(load_config(name, options), num_classes=2)
    sum(model.loss(torch.rand(2, 3, 128, 192), create_samples(128, 192)).values()).backward()
    assert [
        name
        for name, parameter in model.named_parameters()
        if parameter.grad is None or not parameter.grad.isfinite().all()
    ] == []
    assert [
        name
        for name, parameter in model.backbone.named_parameters()
        if parameter.dim() > 1 and not parameter.grad.any()
    ] == []


def test_emo_accepts_odd_sizes_and_drop_path_rate_increases():
    backbone = build_model_from_cfg(dict(type='EMO', gate_cfg=dict(type='CoordinateAttention')))
    assert [level.shape[1:] for level in backbone(torch.rand(2, 3, 75, 41))] == [(48, 10, 6), (80, 5, 3), (512, 3, 2)]
    blocks = [module for module in backbone.modules() if hasattr(module, 'drop_path')]
    rates = {index: block.drop_path.drop_prob for index, block in enumerate(blocks) if block.residual}
    assert rates == pytest.approx({index: 0.04036 * index / 14 for index in range(15) if index not in (0, 2, 4, 12)})


def test_unsupported_backbone_argument_is_rejected():
    with pytest.raises(ConfigError, match='does not accept widen_factor'):
        build_model_from_cfg(dict(type='EMO', widen_factor=0.5))


@torch.no_grad()
def test_yolo_ev_backbone_without_options_matches_yolov8():
    reference = build_model_from_cfg(dict(type='YOLOv8CSPDarknet', deepen_factor=0.33, widen_factor=0.125))
    backbone = build_model_from_cfg(
        dict(type='YOLOEVBackbone', widths=[8, 16, 32, 64, 128], num_blocks=[1, 2, 2, 1], mgefa=False, lska=False)
    )
    backbone.load_state_dict(reference.state_dict())
    x = torch.rand(2, 3, 64, 96)
    torch.testing.assert_close(backbone(x), reference(x))


def test_yolov10_heads_share_initial_weights_and_one_to_one_input_is_detached():
    model = build_model(load_cached_config('yolov10_s_300e'), num_classes=2)
    model.init_weights()
    head = model.bbox_head
    torch.testing.assert_close(head.head_module.state_dict(), head.one_to_many.head_module.state_dict())
    assert (head.assigner.topk, head.one_to_many.assigner.topk) == (1, 10)
    losses = model.loss(torch.rand(2, 3, 128, 128), create_samples(128, 128))
    sum(loss for name, loss in losses.items() if name.endswith('_one')).backward()
    assert {name.split('.')[1] for name, parameter in model.named_parameters() if parameter.grad is not None} == {
        'head_module'
    }


@torch.no_grad()
def test_yolov10_selects_top_scores_without_nms():
    head = fuse_model(build_model(load_cached_config('yolov10_s_300e'), num_classes=2)).bbox_head
    logits = [torch.randn(1, 2, size, size) for size in (16, 8, 4)]
    whole_image = [torch.full((1, 4, size, size), 500.0) for size in (16, 8, 4)]
    (detections,) = head.predict_by_feat(logits, whole_image, batch_img_metas=[create_samples(128, 128)[0].metainfo])
    torch.testing.assert_close(
        detections.scores, torch.cat([level.flatten() for level in logits]).sigmoid().topk(300).values
    )


def test_mmyolo_config_accepts_mmagri_modules(tmp_path):
    (tmp_path / 'stock.py').write_text("""
_base_ = 'mmyolo::yolov8/yolov8_n_syncbn_fast_8xb16-500e_coco.py'
custom_imports = dict(imports=['mmagri.models'])
model = dict(
    backbone=dict(_delete_=True, type='EMO', gate_cfg=dict(type='CoordinateAttention')),
    neck=dict(_delete_=True, type='EFFF', in_channels=[48, 80, 512]),
    bbox_head=dict(
        head_module=dict(in_channels=[128, 128, 128], widen_factor=1.0),
        loss_bbox=dict(_delete_=True, type='WiseIoULoss'),
    ),
)
""")
    model = build_model_from_cfg(Config.fromfile(tmp_path / 'stock.py').model)
    assert count_trainable_parameters(model) == 3_412_397 + 79 * 387
    assert model.loss(torch.rand(2, 3, 128, 128), create_samples(128, 128))['loss_bbox'] > 0


def test_wise_iou_running_mean_is_restored_on_resume(tmp_path, monkeypatch):
    per_box, after_epoch, means = WiseIoULoss.per_box, RunRecordHook.after_whole_epoch, []

    def record_running_mean(self, *boxes):
        before = float(self.running_mean)
        losses = per_box(self, *boxes)
        means.append((before, float(self.running_mean)))
        return losses

    def interrupt_after_epoch(self, runner):
        after_epoch(self, runner)
        raise KeyboardInterrupt

    def run_training(**overrides):
        options = {'model.bbox_head.loss_bbox.momentum': 0.3}
        arguments = dict(epochs=2, img_size=128, batch_size=2, work_dir=tmp_path / 'run', cfg_options=options)
        mmagri.train('yolo_ev_n_300e_voc', 'generated:train=6,val=1,test=0', **arguments, **overrides)

    monkeypatch.setattr(WiseIoULoss, 'per_box', record_running_mean)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunRecordHook, 'after_whole_epoch', interrupt_after_epoch)
        run_training()
    step_count, saved_mean = len(means), means[-1][1]
    run_training(resume=True)
    assert means[step_count][0] == saved_mean < 1
    assert load_checkpoint(tmp_path / 'run').build_model().bbox_head.loss_bbox.running_mean < 1
