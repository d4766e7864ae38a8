import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import torch
from mmengine.config import Config
from mmengine.logging import MessageHub
from mmengine.runner import CheckpointLoader, Runner

from mmagri.compat import warning_filters
from mmagri.compat.config_text import format_config
from mmagri.compat.float32_heads import keep_losses_in_float32
from mmagri.compat.l2_norm import initialize_l2_norms
from mmagri.compat.message_hub import limit_scalar_history
from mmagri.core.errors import MissingPackageError


def test_nms_works_without_the_compiled_module():
    from mmcv.ops import nms

    boxes, scores = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 9], [0, 0, 1, 1], [1, 0, 2, 1]]), torch.arange(4.0)
    assert nms(boxes, scores, 0.3)[1].tolist() == [3, 2, 1]
    assert nms(boxes, scores, 0.3, offset=1)[1].tolist() == [3, 1]  # the two small boxes then have an IoU of 2 / 6


def test_missing_compiled_operator_is_named_in_the_error():
    from mmcv.ops import box_iou_rotated

    with pytest.raises(MissingPackageError, match='box_iou_rotated is only in the compiled MMCV'):
        box_iou_rotated(torch.ones(1, 5), torch.ones(1, 5))


@pytest.mark.parametrize(
    ('base', 'backbone', 'scope'),
    [
        ('mmyolo::yolov8/yolov8_s_syncbn_fast_8xb16-500e_coco.py', 'YOLOv8CSPDarknet', 'mmyolo'),
        ('mmagri::esppd/esppd_s_300e.py', 'EMO', None),
    ],
)
def test_config_inherits_from_a_package(tmp_path, base, backbone, scope):
    (tmp_path / 'child.py').write_text(f'_base_ = {base!r}')
    model = Config.fromfile(tmp_path / 'child.py').model
    assert (model.backbone.type, model.get('_scope_')) == (backbone, scope)


def test_sync_batch_norm_is_reverted_without_pkgutil_find_loader():
    from mmcv.utils.ext_loader import check_ops_exist
    from mmengine.model import revert_sync_batchnorm

    assert not isinstance(revert_sync_batchnorm(torch.nn.SyncBatchNorm(2)), torch.nn.SyncBatchNorm)
    assert check_ops_exist()


def test_collate_function_inherited_from_a_package_is_callable(tmp_path):
    (tmp_path / 'child.py').write_text("_base_ = 'mmyolo::yolov8/yolov8_s_syncbn_fast_8xb16-500e_coco.py'")
    collate_cfg = Config.fromfile(tmp_path / 'child.py').train_dataloader.collate_fn
    collate_cfg.type = 'default_collate'
    loader = Runner.build_dataloader(dict(dataset=[1, 2], sampler=[0, 1], batch_size=2, collate_fn=collate_cfg))
    assert next(iter(loader)).tolist() == [1, 2]
    assert collate_cfg == dict(type='default_collate', _scope_='mmyolo')


def test_formatted_config_round_trips_template_delimiters(tmp_path):
    classes = ['{{$UNSET:default}}', '{{ fileDirname }}']
    (tmp_path / 'config.py').write_text(format_config(Config(dict(classes=classes))))
    assert Config.fromfile(tmp_path / 'config.py').classes == classes


def test_l2_norm_weight_is_filled_with_its_scale():
    from mmdet.models.necks import SSDNeck

    neck = SSDNeck([4], [4, 4], [2], [1], l2_norm_scale=17.0)
    initialize_l2_norms(neck)
    assert neck.l2_norm.weight.tolist() == [17] * 4


def test_scalar_history_keeps_only_the_latest_values():
    message_hub = MessageHub('history_test')
    for value in range(5):
        message_hub.update_scalar('loss', value)
        limit_scalar_history(message_hub, 2)
    assert message_hub.get_scalar('loss').data[0].tolist() == [3, 4]


def test_head_methods_compute_in_float32_under_autocast():
    head = torch.nn.Linear(1, 1)
    head.loss_by_feat = head.predict_by_feat = lambda levels, offset: levels[0] @ offset
    keep_losses_in_float32(head)
    value = torch.full((1, 1), 31, dtype=torch.bfloat16)
    with torch.autocast('cpu'):  # 961 is not representable in bfloat16
        assert head.loss_by_feat([value], value).item() == head.predict_by_feat([value], offset=value).item() == 961


def test_only_openmmlab_future_warnings_are_suppressed():
    with warnings.catch_warnings(record=True, action='always') as records:
        warning_filters.install_patch()
        for module in 'mmdet.models', 'user_code':
            warnings.warn_explicit(module, FutureWarning, 'file.py', 1, module)
        warnings.warn('torch.meshgrid: in an upcoming release, ...', stacklevel=1)
    assert [str(record.message) for record in records] == ['user_code']


def test_invalid_escape_sequences_are_reported_only_outside_openmmlab():
    with warnings.catch_warnings(record=True, action='always') as records:
        warning_filters.install_patch()
        for path in '/lib/mmdet/models/head.py', '/project/head.py':
            compile('"\\i"', path, 'exec')
    assert [record.filename for record in records] == ['/project/head.py']


def test_mmengine_loads_its_own_checkpoint(tmp_path):
    message_hub = MessageHub('checkpoint_test')
    message_hub.update_scalar('loss', 2.5)
    torch.save(dict(message_hub=message_hub.state_dict()), tmp_path / 'stock.pth')
    checkpoint = CheckpointLoader.load_checkpoint(str(tmp_path / 'stock.pth'))
    assert checkpoint['message_hub']['log_scalars']['loss'].statistics('mean') == 2.5

    torch.save(dict(method=MessageHub.update_info), tmp_path / 'other.pth')
    with pytest.raises(pickle.UnpicklingError):
        CheckpointLoader.load_checkpoint(str(tmp_path / 'other.pth'))


@pytest.mark.slow
def test_startup_file_lets_mmyolo_import_without_mmagri():
    startup_directory = Path(warning_filters.__file__).with_name('startup')
    code = (
        f'import site, sys; site.addsitedir({str(startup_directory)!r}); '
        'assert "mmagri" not in sys.modules; import mmyolo.utils'
    )
    subprocess.run([sys.executable, '-c', code], check=True)


def test_yolox_head_takes_instances_or_a_table():
    import mmagri.models  # noqa: F401

    # isort: split
    from mmyolo.models.dense_heads import YOLOXHead

    instances = YOLOXHead.gt_instances_preprocess(torch.tensor([[0.0, 1, 2, 3, 4, 5]]), 1)
    assert instances[0].bboxes.tolist() == [[2, 3, 4, 5]]
    assert YOLOXHead.gt_instances_preprocess(instances, 1) is instances
