"""The NCNN exporter."""

import re
import subprocess
import tempfile
from pathlib import Path

from mmagri.core.packages import import_without_telemetry
from mmagri.deploy.exporters.base import build_onnx_model, guard_conversion, write_directory_metadata
from mmagri.deploy.exporters.ncnn_fusion import fuse_swish_layers
from mmagri.deploy.graph import DetectorGraph
from mmagri.inference.export_format import MODEL_FILES

_PNNX_FAILURE = re.compile('.*(unsupported|not supported).*', re.IGNORECASE)


def _validate_ncnn_layers(param_text: str) -> None:
    """Raise RuntimeError for layer types that NCNN lacks: pnnx copies an unknown ONNX operator without a message."""
    ncnn = import_without_telemetry('ncnn', 'Exporting to NCNN')
    layer_types = {line.split()[0] for line in param_text.splitlines()[2:]}
    if missing_types := sorted(layer_type for layer_type in layer_types if ncnn.create_layer(layer_type) is None):
        raise RuntimeError(f'pnnx wrote layer types that NCNN does not implement: {", ".join(missing_types)}')


def write_ncnn(graph: DetectorGraph, directory: Path) -> None:
    """Write ``graph`` to the new ``directory``, with float32 weights."""
    pnnx = import_without_telemetry('pnnx', 'Exporting to NCNN')
    with guard_conversion(graph, 'NCNN'), tempfile.TemporaryDirectory(dir=directory.parent) as scratch:
        # pnnx reads TorchScript and ONNX, but no torch.export program.
        Path(scratch, 'model.onnx').write_bytes(build_onnx_model(graph, for_pnnx=True).SerializeToString())
        command = [pnnx.EXEC_PATH, 'model.onnx', 'fp16=0', 'device=cpu']
        process = subprocess.run(command, cwd=scratch, capture_output=True, text=True, errors='replace')
        # pnnx exits with 0 after writing a model that NCNN cannot run.
        if (failure := _PNNX_FAILURE.search(process.stderr + process.stdout)) or process.returncode:
            raise RuntimeError(f'pnnx says "{failure[0]}".' if failure else f'pnnx exited with {process.returncode}.')
        param_path = Path(scratch, MODEL_FILES['ncnn'][0])
        param_text = fuse_swish_layers(param_path.read_text())
        _validate_ncnn_layers(param_text)
        param_path.write_text(param_text, newline='\n')
        directory.mkdir()
        for name in MODEL_FILES['ncnn']:
            Path(scratch, name).rename(directory / name)
    write_directory_metadata(graph, directory, 'ncnn')
