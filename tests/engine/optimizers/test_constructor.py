import pytest
from torch import nn

from mmagri.core.errors import ConfigError
from mmagri.engine.optimizers.constructor import MatrixDecayConstructor
from mmagri.engine.tasks import DetectionTask


def test_all_parameters_are_optimized_and_only_matrices_decay():
    model = nn.ModuleDict(dict(attention=nn.MultiheadAttention(4, 1), norm=nn.LayerNorm(4), conv=nn.Conv2d(1, 1, 1)))
    task = DetectionTask(model, 'sum')
    task.adapter = nn.Linear(1, 1, bias=False)
    task.set_teacher(nn.Linear(1, 1))
    optimizer_cfg = dict(type='SGD', lr=0.1, weight_decay=0.5, lr_mult={'conv': 0.1, 'adapter': 2})
    groups = MatrixDecayConstructor(dict(optimizer=optimizer_cfg))(task).optimizer.param_groups
    names = {parameter: name for name, parameter in task.named_parameters()}
    assert {
        names[parameter]: (group['weight_decay'], group['lr_mult']) for group in groups for parameter in group['params']
    } == {
        'model.attention.in_proj_weight': (0.5, 1),
        'model.attention.in_proj_bias': (0, 1),
        'model.attention.out_proj.weight': (0.5, 1),
        'model.attention.out_proj.bias': (0, 1),
        'model.norm.weight': (0, 1),
        'model.norm.bias': (0, 1),
        'model.conv.weight': (0.5, 0.1),
        'model.conv.bias': (0, 0.1),
        'adapter.weight': (0.5, 2),
    }


@pytest.mark.parametrize(
    ('options', 'message'),
    [(dict(lr_mult=0.1), 'must map'), (dict(lr_mult={'neck': 2}), "'neck'"), (dict(betas=1), '_delete_=True')],
)
def test_invalid_optimizer_options_are_rejected(options, message):
    with pytest.raises(ConfigError, match=message):
        MatrixDecayConstructor(dict(optimizer=dict(type='SGD', lr=0.1, **options)))(nn.Linear(1, 1))
