"""The ONNX exporter."""

import zlib
from dataclasses import replace
from pathlib import Path

from mmagri.deploy.exporters.base import build_onnx_model, guard_conversion
from mmagri.deploy.graph import DetectorGraph
from mmagri.inference.export_format import GRAPH_CHECKSUM_KEY, METADATA_KEY


def write_onnx(graph: DetectorGraph, path: Path) -> None:
    """Write ``graph`` and its metadata to the ONNX file ``path``."""
    with guard_conversion(graph, 'ONNX'):
        model = build_onnx_model(graph)
    for key, value in graph.metadata.get_ultralytics_keys().items():
        model.metadata_props.add(key=key, value=str(value))
    content = model.SerializeToString()
    metadata = replace(graph.metadata, checksums={GRAPH_CHECKSUM_KEY: zlib.crc32(content)}, graph_size=len(content))
    model.Clear()  # concatenated protobuf messages parse as their merge, so the metadata can follow what it checks
    model.metadata_props.add(key=METADATA_KEY, value=metadata.to_yaml())
    path.write_bytes(content + model.SerializeToString())
