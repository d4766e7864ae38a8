"""The ONNX Runtime backend."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np

from mmagri.core.packages import import_without_telemetry
from mmagri.inference.backends.base import build_load_error, get_thread_count, to_network_input
from mmagri.inference.export_format import GRAPH_CHECKSUM_KEY, METADATA_KEY, ExportMetadata


def create_onnx_session(path: Path, content: bytes) -> tuple[Any, dict[str, str]]:
    """Return a CPU session and the metadata properties of the ONNX file at ``path``, whose bytes are ``content``."""
    ort = import_without_telemetry('onnxruntime', 'Running an ONNX export')
    options = ort.SessionOptions()
    options.intra_op_num_threads = get_thread_count()
    options.add_session_config_entry('session.force_spinning_stop', '1')  # frees the cores between frames
    options.log_severity_level = 3  # errors only
    try:
        session = ort.InferenceSession(content, options, providers=['CPUExecutionProvider'])
        return session, session.get_modelmeta().custom_metadata_map
    except Exception as error:  # ONNX Runtime's exceptions have no common base class
        raise build_load_error(path, error) from error


class OnnxBackend:
    """Runs the ONNX file at ``path`` on the CPU."""

    def __init__(self, path: Path) -> None:
        content = path.read_bytes()
        self._session, properties = create_onnx_session(path, content)
        self.metadata = ExportMetadata.from_yaml(properties.get(METADATA_KEY, ''), path)
        expected_checksum = self.metadata.checksums.get(GRAPH_CHECKSUM_KEY)  # None in format version 1
        if expected_checksum not in (None, zlib.crc32(memoryview(content)[: self.metadata.graph_size])):
            raise build_load_error(path, 'its graph is corrupt or was modified, and does not match its checksum')
        self._input_name = self._session.get_inputs()[0].name

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return self._session.run(None, {self._input_name: to_network_input(image)})[0][0]
