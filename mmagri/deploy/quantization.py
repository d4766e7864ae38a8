"""INT8 quantization of an OpenVINO model, except for the layers where it is slower or inaccurate."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmagri.core.packages import import_without_telemetry
from mmagri.inference.backends import to_network_input

# Gates, attention and LayerNorm take little of the time: in INT8 they are both slower and less exact.
_FLOAT_TYPES = {'MVN', 'MatMul', 'Multiply', 'ReduceMean', 'ScaledDotProductAttention', 'Softmax'}


def quantize_model(model: Any, images: Sequence[np.ndarray]) -> Any:
    """Quantize an OpenVINO ``model``, calibrating on letterboxed BGR ``images``."""
    nncf = import_without_telemetry('nncf', 'Exporting in INT8')
    float_node_names = _find_decoding_nodes(model) | {
        node.get_friendly_name() for node in model.get_ops() if _stays_in_float(node)
    }
    # SmoothQuant evens out the ranges of a convolution's input channels, which share one scale. NNCF applies it only
    # to what it is told is a transformer.
    smoothing = nncf.AdvancedSmoothQuantParameters(convolution=0.5, matmul=-1)
    return nncf.quantize(
        model,
        nncf.Dataset(images, to_network_input),
        preset=nncf.QuantizationPreset.MIXED,
        model_type=nncf.ModelType.TRANSFORMER,
        advanced_parameters=nncf.AdvancedQuantizationParameters(smooth_quant_alphas=smoothing),
        subset_size=len(images),
        ignored_scope=nncf.IgnoredScope(names=sorted(float_node_names), validate=False),
    )


def _stays_in_float(node: Any) -> bool:
    if node.get_type_name() in ('AvgPool', 'Convolution'):
        return 1 in list(node.output(0).get_shape())[2:]  # on a gate's pooled row, column or pixel
    return node.get_type_name() in _FLOAT_TYPES


def _find_decoding_nodes(model: Any) -> set[str]:
    """Return the last convolutions and all later nodes. On one 8-bit scale with pixel boxes, scores would be 0."""
    names, pending = set(), [model.output(0).get_node()]
    while pending:
        node = pending.pop()
        if node.get_friendly_name() not in names:
            names.add(node.get_friendly_name())
            if node.get_type_name() != 'Convolution':
                pending += [value.get_node() for value in node.input_values()]
    return names
