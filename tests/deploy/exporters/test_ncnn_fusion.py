import pytest

from mmagri.deploy.exporters.ncnn_fusion import fuse_swish_layers

RESIDUAL_SILU = """7767517
6 8
Input input 0 1 in0
Split shortcut 1 2 in0 0 1
Split branch 1 2 1 2 3
Sigmoid sigmoid 1 1 3 4
BinaryOp product 2 1 2 4 5 0=2
BinaryOp sum 2 1 0 5 out0 0=0
"""


def test_sigmoid_times_its_input_becomes_swish():
    assert fuse_swish_layers(RESIDUAL_SILU).splitlines() == [
        '7767517',
        '4 5',
        'Input input 0 1 in0',
        'Split shortcut 1 2 in0 0 1',
        'Swish product 1 1 1 5',
        'BinaryOp sum 2 1 0 5 out0 0=0',
    ]


@pytest.mark.parametrize(
    'param_text',
    [
        RESIDUAL_SILU.replace('0=2', '0=1'),
        RESIDUAL_SILU.replace('Sigmoid', 'TanH'),
        RESIDUAL_SILU.replace('2 4 5', '2 0 5').replace('0 5 out0', '4 5 out0'),
    ],
    ids=['subtraction', 'other activation', 'other factor'],
)
def test_other_layers_are_unchanged(param_text):
    assert fuse_swish_layers(param_text) == param_text
