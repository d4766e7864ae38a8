"""Exporters, one per file. To add a format, register it in ``EXPORTERS``, and its backend in ``EXPORT_FORMATS``."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mmagri.deploy.exporters.ncnn import write_ncnn
from mmagri.deploy.exporters.onnx import write_onnx
from mmagri.deploy.exporters.openvino import write_openvino
from mmagri.deploy.graph import DetectorGraph


@dataclass(frozen=True)
class Exporter:
    """The registration of an export format.

    Attributes:
        write: Writes a graph to a path that does not exist yet.
        packages: The optional packages that writing and then running the format requires.
        precisions: The reduced precisions that it supports.
    """

    write: Callable[[DetectorGraph, Path], None]
    packages: tuple[str, ...]
    precisions: tuple[str, ...] = ()


EXPORTERS = {
    'onnx': Exporter(write_onnx, ('onnx', 'onnxscript', 'onnxruntime')),
    'openvino': Exporter(write_openvino, ('onnx', 'onnxscript', 'openvino'), ('int8', 'bf16')),
    'ncnn': Exporter(write_ncnn, ('onnx', 'onnxscript', 'pnnx', 'ncnn')),
}
