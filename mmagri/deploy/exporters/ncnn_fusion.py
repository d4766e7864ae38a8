"""Layer fusion that pnnx omits when its input is ONNX."""

from dataclasses import dataclass
from typing import Self

_MULTIPLY = ['0=2']  # BinaryOp's parameters for the product of two blobs


@dataclass
class _Layer:
    """One line of an NCNN ``.param`` file."""

    type: str
    name: str
    inputs: list[str]
    outputs: list[str]
    parameters: list[str]

    @classmethod
    def parse_line(cls, line: str) -> Self:
        layer_type, name, input_count, output_count, *fields = line.split()
        input_end = int(input_count)
        output_end = input_end + int(output_count)
        return cls(layer_type, name, fields[:input_end], fields[input_end:output_end], fields[output_end:])

    def format_line(self) -> str:
        counts = f'{len(self.inputs)} {len(self.outputs)}'
        return ' '.join([self.type, self.name, counts, *self.inputs, *self.outputs, *self.parameters])


def fuse_swish_layers(param_text: str) -> str:
    """Replace each ``x * sigmoid(x)`` in an NCNN graph with one Swish layer.

    ONNX expresses SiLU as Sigmoid and Mul. pnnx fuses the pair, except where arithmetic such as a residual addition
    follows it. None of the replaced layers has weights, so the ``.bin`` file stays valid.

    Args:
        param_text: The contents of a ``.param`` file, in which each blob has at most one consumer.

    Returns:
        The contents of the fused ``.param`` file.
    """
    magic_number, _, *lines = param_text.splitlines()
    layers = [_Layer.parse_line(line) for line in lines]
    consumer_by_blob = {blob: layer for layer in layers for blob in layer.inputs}
    for split in [layer for layer in layers if layer.type == 'Split' and len(layer.outputs) == 2]:
        consumers = [consumer_by_blob[blob] for blob in split.outputs if blob in consumer_by_blob]
        match sorted(consumers, key=lambda layer: layer.type):
            case [_Layer(type='BinaryOp') as product, _Layer(type='Sigmoid') as sigmoid] if (
                product.parameters == _MULTIPLY and sigmoid.outputs[0] in product.inputs
            ):
                product.type, product.inputs, product.parameters = 'Swish', split.inputs, []
                layers.remove(split)
                layers.remove(sigmoid)
    blob_count = sum(len(layer.outputs) for layer in layers)
    return '\n'.join([magic_number, f'{len(layers)} {blob_count}', *(layer.format_line() for layer in layers), ''])
