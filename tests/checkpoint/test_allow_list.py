from collections import OrderedDict

import pytest

import mmagri
from mmagri.checkpoint.allow_list import allowed_types, merge_trusted_cfg, sanitize_model_cfg
from mmagri.checkpoint.format import load_checkpoint
from mmagri.core.errors import ModelError
from mmagri.engine.allowed_parts import allow_model_part


@pytest.mark.parametrize('type_name', ['canary.Module', 'mmdet.TIMMBackbone', 'mmdet.LAD', 'mmdet.GLIP', ['BN']])
def test_unlisted_type_is_neither_imported_nor_built(content, save_content, tmp_path, monkeypatch, type_name):
    (tmp_path / 'canary.py').write_text('raise SystemExit("imported")')
    monkeypatch.syspath_prepend(tmp_path)
    content['mmagri']['model']['backbone']['plugins'] = [dict(cfg=dict(type=type_name))]
    with pytest.raises(ModelError, match='not in the checkpoint allow-list'):
        mmagri.load_model(save_content(content))


@pytest.mark.parametrize(
    'module_cfg',
    [
        dict(type='ConvModule', padding_mode='absent.Module'),
        dict(type='mmdet.FPN', act_cfg=[('type', 'absent.Module')]),
    ],
)
def test_type_under_another_key_is_rejected(module_cfg):
    with pytest.raises(ModelError, match=r'absent\.Module.*not in the checkpoint allow-list'):
        sanitize_model_cfg(module_cfg)


def test_stock_modules_keep_their_scope():
    model_cfg = dict(_scope_='mmdet', type='FCOS', neck=dict(type='FPN'), backbone=dict(type='mmyolo.CSPNeXt'))
    assert sanitize_model_cfg(model_cfg) == model_cfg


def test_trusted_config_supplies_custom_modules_and_checkpoint_supplies_fitted_anchors():
    def build_head_cfg(option, anchors):
        return dict(type='CustomHead', option=option, priors=dict(type='mmdet.YOLOAnchorGenerator', base_sizes=anchors))

    merged_cfg = merge_trusted_cfg(dict(head=build_head_cfg('trusted', [1])), dict(head=build_head_cfg('stored', [2])))
    assert merged_cfg == dict(head=build_head_cfg('trusted', [2]))


def test_ordered_dict_attribute_cannot_hide_type(content, save_content):
    backbone_cfg = OrderedDict(content['mmagri']['model']['backbone'], act_cfg=dict(type='absent.Module'))
    backbone_cfg.values = OrderedDict
    content['mmagri']['model']['backbone'] = backbone_cfg
    with pytest.raises(ModelError, match=r"'absent\.Module'.*not in the checkpoint allow-list"):
        mmagri.load_model(save_content(content))


def test_keys_that_download_or_import_are_dropped(content, save_content):
    content['mmagri']['model']['backbone'].update(
        init_cfg=dict(type='Pretrained', checkpoint='absent.pth'),
        pretrained='absent',
        custom_imports=dict(imports=['absent']),
        _scope_='absent',
    )
    assert load_checkpoint(save_content(content)).build_model().backbone.init_cfg is None


def test_allow_model_part_adds_class_or_name(request):
    class CustomNeck:
        pass

    model_cfg = dict(type='CustomNeck', block=dict(type='CustomBlock'))
    with pytest.raises(ModelError, match=r"'CustomBlock'.*'CustomNeck'"):
        sanitize_model_cfg(model_cfg)
    request.addfinalizer(lambda: allowed_types.difference_update({'CustomNeck', 'CustomBlock'}))
    assert (allow_model_part(CustomNeck), allow_model_part('CustomBlock')) == (CustomNeck, 'CustomBlock')
    assert sanitize_model_cfg(model_cfg) == model_cfg
