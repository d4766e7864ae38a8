"""The OpenVINO exporter."""

import io
from pathlib import Path

from mmagri.core.packages import import_without_telemetry
from mmagri.deploy.exporters.base import build_onnx_model, guard_conversion, write_directory_metadata
from mmagri.deploy.graph import DetectorGraph
from mmagri.deploy.quantization import quantize_model
from mmagri.inference.export_format import MODEL_FILES


def write_openvino(graph: DetectorGraph, directory: Path) -> None:
    """Write ``graph`` to the new ``directory``: in INT8 if it has calibration inputs, otherwise in float32."""
    ov = import_without_telemetry('openvino', 'Exporting to OpenVINO')
    with guard_conversion(graph, 'OpenVINO'):
        model = ov.convert_model(io.BytesIO(build_onnx_model(graph).SerializeToString()))
        if graph.calibration_images:
            model = quantize_model(model, graph.calibration_images)
    directory.mkdir()
    try:
        ov.save_model(model, directory / MODEL_FILES['openvino'][0], compress_to_fp16=False)
    except RuntimeError as error:  # how OpenVINO reports a full disk
        raise OSError('OpenVINO failed to write the model files') from error
    write_directory_metadata(graph, directory, 'openvino')
