"""The OpenVINO backend."""

import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmagri.core.packages import import_without_telemetry
from mmagri.inference.backends.base import build_load_error, get_thread_count, read_export_directory, split_rgb_planes


class OpenVinoNetwork:
    """An OpenVINO model that is compiled for the CPU.

    Args:
        path: The export, for error messages.
        model_paths: Its graph and its weights.
        bf16: Whether to compute in bfloat16 if the CPU supports it.
    """

    def __init__(self, path: Path, model_paths: Sequence[Path], bf16: bool = False) -> None:
        ov = import_without_telemetry('openvino', 'Running an OpenVINO export')
        core = ov.Core()
        use_bf16 = bf16 and 'BF16' in core.get_property('CPU', 'OPTIMIZATION_CAPABILITIES')
        settings = {'PERFORMANCE_HINT': 'LATENCY', 'INFERENCE_PRECISION_HINT': 'bf16' if use_bf16 else 'f32'}
        settings |= {'INFERENCE_NUM_THREADS': str(get_thread_count())} if get_thread_count() else {}
        try:
            # The graph's first kernel then also scales the pixels, which saves two passes over a float32 image.
            processor = ov.preprocess.PrePostProcessor(core.read_model(*model_paths))
            processor.input().tensor().set_element_type(ov.Type.u8)
            processor.input().preprocess().convert_element_type(ov.Type.f32).scale(255.0)
            self._request = core.compile_model(processor.build(), 'CPU', settings).create_infer_request()
        except RuntimeError as error:
            raise build_load_error(path, error) from error
        self._lock = threading.Lock()  # an infer request is not thread-safe

    def run_batch(self, planes: np.ndarray) -> np.ndarray:
        """Return the first output for (batch, 3, H, W) uint8 RGB ``planes``."""
        with self._lock:
            return self._request.infer(planes, share_inputs=True)[0]


class OpenVinoBackend(OpenVinoNetwork):
    """Runs the floating-point or INT8 OpenVINO directory at ``path`` on the CPU."""

    def __init__(self, path: Path) -> None:
        self.metadata, model_paths = read_export_directory(path, 'openvino')
        super().__init__(path, model_paths, self.metadata.bf16)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return self.run_batch(split_rgb_planes(image))[0]
