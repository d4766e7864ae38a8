import pytest

from mmagri.config.loader import load_config
from mmagri.core.errors import ConfigError

LETTERBOX = """[
    dict(type='LoadImageFromFile'),
    dict(type='YOLOv5KeepRatioResize', scale=(96, 96)),
    dict(type='LetterResize', scale=(96, 96), allow_scale_up=False, pad_val=dict(img=114)),
    dict(type='LoadAnnotations', with_bbox=True),
    dict(type='mmdet.PackDetInputs'),
]"""


@pytest.fixture
def load_text(tmp_path):
    def load_config_text(text, overrides=None, recipe=None, base='yolov8/yolov8_s_300e.py'):
        (tmp_path / 'child.py').write_text(f"_base_ = 'mmagri::baselines/{base}'\n{text}")
        return load_config(tmp_path / 'child.py', overrides, recipe)

    return load_config_text


def test_stock_keys_give_the_same_settings_as_their_own_names(load_text):
    stock = load_text("""
max_epochs = 7
load_from, resume, param_scheduler = None, False, None
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=max_epochs, val_interval=2)
train_dataloader = dict(batch_size=4, num_workers=3)
randomness = dict(seed=5)
optim_wrapper = dict(
    type='OptimWrapper', optimizer=dict(type='AdamW', lr=0.5), clip_grad=dict(max_norm=3, norm_type=2),
    accumulative_counts=2)
vis_backends = [dict(type='TensorboardVisBackend')]
""")
    native = load_text("""
epochs, batch_size, seed = 7, 8, 5
schedule = dict(val_interval=2, max_grad_norm=3)
machine = dict(workers=3, micro_batch=4)
optimizer = dict(_delete_=True, type='AdamW', lr=0.5)
visualizer = dict(type='Visualizer', vis_backends=[dict(type='TensorboardVisBackend')])
""")
    assert stock.to_dict() == native.to_dict()


def test_overrides_take_precedence_under_either_name(load_text):
    text = 'train_cfg = dict(max_epochs=7)\noptim_wrapper = dict(optimizer=dict(lr=0.5), clip_grad=None)'
    settings = load_text(text, {'epochs': 2, 'optim_wrapper.optimizer.momentum': 0.25})
    assert (settings.epochs, settings.optimizer['lr'], settings.optimizer['momentum']) == (2, 0.5, 0.25)
    assert settings.schedule.max_grad_norm is None


@pytest.mark.parametrize(('text', 'lr'), [('', 0.005), ('auto_scale_lr = dict(base_batch_size=4)', 0.02)])
def test_learning_rate_scales_linearly_with_batch_size(load_text, text, lr):
    assert load_text(text, {'batch_size': 8, 'auto_scale_lr.enable': True}).optimizer['lr'] == lr
    assert load_text(text, {'batch_size': 8}).optimizer['lr'] == 0.01


def test_amp_wrapper_selects_16_bits_unless_precision_is_overridden(load_text):
    text = "optim_wrapper = dict(type='AmpOptimWrapper', loss_scale='dynamic')\nmachine = dict(device='cpu')"
    assert load_text(text).machine.precision == 'bfloat16'
    assert load_text(text, {'machine.precision': 'float32'}).machine.precision == 'float32'


def test_recipe_replaces_param_scheduler(load_text):
    assert load_text("param_scheduler = dict(type='StepLR', step_size=1)", recipe='quick').param_scheduler is None


def test_test_pipeline_sets_the_letterbox(load_text, capsys):
    settings = load_text(f'test_pipeline = {LETTERBOX}', recipe='quick')
    assert (settings.img_size, settings.family.centered, settings.plan.auto) == (96, True, ['epochs'])
    assert 'warning' not in capsys.readouterr().err

    settings = load_text("test_pipeline = [dict(type='Resize', scale=(64, 64), keep_ratio=True)]")
    assert (settings.img_size, settings.family.centered) == (64, False)
    assert 'pad to a square' in capsys.readouterr().err


@pytest.mark.parametrize(
    ('text', 'overrides', 'message'),
    [
        ("test_pipeline = [dict(type='mmdet.Resize', scale=(64, 64))]", {}, 'changes the aspect ratio'),
        ("test_pipeline = [dict(type='LetterResize', scale=(64, 32))]", {}, 'one square size'),
        (f"test_pipeline = {LETTERBOX} + [dict(type='mmdet.Equalize')]", {}, 'does not apply it'),
        ('train_pipeline = []', {'augment.mosaic': 1}, 'augment.mosaic would have no effect'),
        ('train_pipeline = []\naugment = dict(mosaic=1)', {}, 'replaces augment'),
        ("train_dataloader = dict(dataset=dict(data_root='a'))", {}, 'train_dataloader.dataset.data_root'),
        ("train_cfg = dict(type='IterBasedTrainLoop')", {}, 'IterBasedTrainLoop'),
        ('optim_wrapper = dict(clip_grads=1)', {}, 'clip_grads is unknown'),
        ('max_epochs = 7  # max_epochs is never read', {}, 'max_epochs is unknown'),
        ('', {'optim_wrapper.type': 'AmpOptimWrapper', 'machine.precision': 'float32'}, '--amp conflicts'),
    ],
)
def test_value_without_effect_is_rejected(load_text, text, overrides, message):
    with pytest.raises(ConfigError, match=message):
        load_text(text, overrides)
