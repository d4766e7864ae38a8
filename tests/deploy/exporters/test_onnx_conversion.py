from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from onnx.reference import ReferenceEvaluator
from torch import nn

from mmagri.core.packages import import_without_telemetry
from mmagri.deploy.exporters import ncnn as ncnn_exporter
from mmagri.deploy.exporters.onnx_conversion import convert_to_onnx

pytestmark = pytest.mark.filterwarnings('ignore::FutureWarning')


class FunctionModule(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def convert_and_compare(function):
    """Assert that the ONNX graph computes ``function``, and return its operator counts."""
    example = torch.randn(1, 5, 6, 4, generator=torch.Generator().manual_seed(0))
    model = convert_to_onnx(FunctionModule(function).eval(), example)
    (actual,) = ReferenceEvaluator(model).run(None, {'images': example.numpy()})
    np.testing.assert_allclose(actual, function(example), atol=1e-5)
    return Counter(node.op_type for node in model.graph.node)


def test_operators_that_changed_in_opset_18_are_lowered():
    def apply_operators(x):
        first, second = x.chunk(2, dim=1)  # 3 and 2 channels
        x = F.mish(first).mean(dim=1, keepdim=True) + second.amax(dim=3, keepdim=True)
        return F.interpolate(F.pad(x, (0, 1, 0, 2)), scale_factor=2)

    assert convert_and_compare(apply_operators).keys() >= {'Split', 'ReduceMean', 'ReduceMax', 'Pad', 'Resize'}


def test_both_gelu_variants_match_torch():
    operator_counts = convert_and_compare(lambda x: torch.cat([F.gelu(x), F.gelu(x, approximate='tanh')]))
    assert (operator_counts['Erf'], operator_counts['Tanh']) == (1, 1)


def test_attention_key_is_transposed_without_reshapes():
    operator_counts = convert_and_compare(lambda x: F.scaled_dot_product_attention(x, x.sin(), x.cos()))
    assert (operator_counts['Transpose'], operator_counts['Reshape']) == (1, 0)


def test_slices_merge_only_across_different_axes():
    assert convert_and_compare(lambda x: x[:, :, 1:5, :3].sin()[:, 1:][:, :2])['Slice'] == 3


def test_single_axis_reductions_keep_their_axis_in_ncnn(tmp_path, monkeypatch):
    def reduce_channels(x):
        x = F.max_pool2d(x, 2)  # pnnx infers the batch axis from such a layer
        return torch.cat([x.sum(dim=1, keepdim=True), x.mean(dim=1, keepdim=True), x.amax(dim=1, keepdim=True)], dim=1)

    graph = FunctionModule(reduce_channels).eval()
    graph.example = torch.randn(1, 5, 6, 4, generator=torch.Generator().manual_seed(0))
    graph.metadata = SimpleNamespace(info=SimpleNamespace(name='reductions'))
    monkeypatch.setattr(ncnn_exporter, 'write_directory_metadata', lambda *_: None)
    ncnn_exporter.write_ncnn(graph, tmp_path / 'model')
    ncnn = import_without_telemetry('ncnn', 'This test')
    network = ncnn.Net()
    network.opt.use_fp16_storage = network.opt.use_bf16_storage = False
    network.load_param(str(tmp_path / 'model/model.ncnn.param'))
    network.load_model(str(tmp_path / 'model/model.ncnn.bin'))
    with network.create_extractor() as extractor:
        extractor.input('in0', ncnn.Mat(graph.example[0].numpy()).clone())
        actual = np.array(extractor.extract('out0')[1])
    np.testing.assert_allclose(actual, graph(graph.example)[0], atol=1e-5)
