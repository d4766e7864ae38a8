"""Convert a module to ONNX through ``torch.export``. The OpenVINO and NCNN converters also read this graph."""

import math
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass, LiftConstantsToInitializersPass, NameFixPass
from onnxscript import opset18, optimizer, rewriter
from onnxscript.rewriter.rules.common import transpose_transpose_rule
from torch import Tensor, nn

# The first opset with LayerNorm as one operator, which TensorRT needs to avoid overflow in FP16, and the last whose
# ReduceMean and ReduceMax pnnx converts correctly.
_OPSET_VERSION = 17
_IR_VERSION = 8  # the version that opset 17 was released with
_EXPORTER_OPSET_VERSION = 18  # the lowest that torch.onnx implements
# Attributes that opset 18 added, with the values under which each operator behaves as in opset 17.
_OPSET_18_DEFAULTS = {'antialias': 0, 'keep_aspect_ratio_policy': 'stretch', 'noop_with_empty_axes': 0}


def convert_to_onnx(module: nn.Module, example: Tensor, *, for_pnnx: bool = False) -> onnx.ModelProto:
    """Convert a module to an optimized opset 17 graph with static shapes and no debugging metadata.

    Args:
        module: A module in eval mode with one input, named ``images`` in the graph, and one output, ``output0``.
        example: An input of the shape to export.
        for_pnnx: Produce the variant of the graph that pnnx converts correctly and fuses best.
    """
    # Given a module, torch.onnx.export would retry a failed capture with TorchDynamo, which is slow.
    with torch.no_grad():
        exported_program = torch.export.export(module, (example,), strict=False)
    onnx_program = torch.onnx.export(
        exported_program,
        input_names=['images'],
        output_names=['output0'],
        opset_version=_EXPORTER_OPSET_VERSION,
        custom_translation_table={
            torch.ops.aten.gelu.default: _translate_gelu,
            torch.ops.aten.mish.default: _translate_mish,
        },
        optimize=False,
        verbose=False,
    )
    assert onnx_program is not None
    model = onnx_program.model
    optimizer.optimize(model, num_iterations=1)
    if not for_pnnx:  # pnnx fuses attention into one SDPA layer only in the exporter's own form
        rewriter.rewrite(model, [_TransposeKey.rule(), _MergeSlices.rule(), transpose_transpose_rule])
    _lower_to_opset_17(model)
    ir.passes.Sequential(
        LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        NameFixPass(),
        ClearMetadataAndDocStringPass(),  # each node's stack trace holds local source paths
    )(model)
    model_proto = ir.to_proto(model)
    onnx.checker.check_model(model_proto)  # rejects any operator or attribute that opset 17 lacks
    if for_pnnx:
        _repeat_single_sum_axes(model_proto)
    return model_proto


def _repeat_single_sum_axes(model: onnx.ModelProto) -> None:
    """Rewrite each ReduceSum's ``axes=[a]`` as ``[a, a]``, in place.

    pnnx drops an ``axes`` input of length 1, and NCNN then reduces over every axis.
    """
    initializer_by_name = {initializer.name: initializer for initializer in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == 'ReduceSum' and len(node.input) == 2 and initializer_by_name[node.input[1]].dims == [1]:
            axes = onnx.numpy_helper.to_array(initializer_by_name[node.input[1]])
            node.input[1] = f'{node.output[0]}_axes'  # other nodes may share the original
            model.graph.initializer.append(onnx.numpy_helper.from_array(axes.repeat(2), node.input[1]))


def _translate_gelu(x: Any, approximate: str = 'none') -> Any:
    """GELU as ``(x * (1 + erf)) * 0.5``. pnnx does not fuse the exporter's default, ``x * (0.5 * (1 + erf))``."""
    op: Any = opset18
    if approximate == 'tanh':
        erf = op.Tanh(op.Mul(op.Add(x, op.Mul(op.Pow(x, 3.0), 0.044715)), math.sqrt(2 / math.pi)))
    else:
        erf = op.Erf(op.Div(x, math.sqrt(2)))
    return op.Mul(op.Mul(x, op.Add(erf, 1.0)), 0.5)


def _translate_mish(x: Any) -> Any:
    """Mish without the operator of that name, which opset 17 lacks."""
    return opset18.Mul(x, opset18.Tanh(opset18.Softplus(x)))


class _TransposeKey(rewriter.RewriteRuleClassBase):
    """Swap the last two axes of an attention key with one Transpose, where the exporter goes through rank 3."""

    def pattern(self, op: Any, key: Any) -> Any:
        flattened = op.Reshape(key, rewriter.pattern.ANY_VALUE, _outputs=['flattened'])
        return op.Reshape(op.Transpose(flattened, perm=[0, 2, 1]), rewriter.pattern.ANY_VALUE, _outputs=['transposed'])

    def check(self, context: Any, key: Any, flattened: Any, transposed: Any) -> Any:
        if key.shape is None or flattened.shape is None or len(key.shape) != 4:
            return False
        batch, heads, tokens, channels = key.shape
        return flattened.shape[1:] == (tokens, channels) and transposed.shape == (batch, heads, channels, tokens)

    def rewrite(self, op: Any, key: Any, **_: Any) -> Any:
        return op.Transpose(key, perm=[0, 1, 3, 2])


class _MergeSlices(rewriter.RewriteRuleClassBase):
    """Crop two axes with one Slice, which saves a copy."""

    def pattern(self, op: Any, x: Any) -> Any:
        any_bounds = [rewriter.pattern.ANY_VALUE] * 4
        return op.Slice(op.Slice(x, *any_bounds, _outputs=['first']), *any_bounds, _outputs=['second'])

    def check(self, context: Any, x: Any, first: Any, second: Any) -> Any:
        if any(value.const_value is None for output in (first, second) for value in output.producer().inputs[1:]):
            return False
        axes = self._concatenate_bounds(first, second)[2]
        return x.shape is not None and len(set(axes % len(x.shape))) == len(axes)

    def rewrite(self, op: Any, x: Any, first: Any, second: Any) -> Any:
        return op.Slice(x, *(op.Constant(value=ir.tensor(bound)) for bound in self._concatenate_bounds(first, second)))

    @staticmethod
    def _concatenate_bounds(first: Any, second: Any) -> list[np.ndarray]:
        """Return the starts, ends, axes and steps of the two Slice nodes that produce ``first`` and ``second``."""
        pairs = zip(first.producer().inputs[1:], second.producer().inputs[1:], strict=True)
        return [np.concatenate([value.const_value.numpy() for value in pair]) for pair in pairs]


def _lower_to_opset_17(model: Any) -> None:
    """Rewrite the operators whose signatures changed in opset 18, in place. ONNX's version converter fails on Split."""
    for node in model.graph:
        for name, default in _OPSET_18_DEFAULTS.items():
            if name in node.attributes and node.attributes[name].value == default:
                del node.attributes[name]
        if node.op_type.startswith('Reduce') and node.op_type != 'ReduceSum' and len(node.inputs) == 2:
            if node.inputs[1] is not None:
                node.attributes['axes'] = ir.AttrInt64s('axes', node.inputs[1].const_value.numpy().tolist())
            node.resize_inputs(1)
        elif node.op_type == 'Split' and node.attributes.pop('num_outputs', None) is not None:
            # Without explicit sizes, opset 17 requires equal ones.
            axis = node.attributes.get_int('axis', 0)
            sizes = ir.node('Constant', [], {'value_ints': [output.shape[axis] for output in node.outputs]})
            node.prepend(sizes)
            node.resize_inputs(2)
            node.replace_input_with(1, sizes.outputs[0])
    optimizer.remove_unused_nodes(model)
    model.opset_imports[''] = _OPSET_VERSION
    model.ir_version = _IR_VERSION
