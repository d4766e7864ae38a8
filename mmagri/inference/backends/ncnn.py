"""The NCNN backend."""

from pathlib import Path

import numpy as np

from mmagri.core.packages import import_without_telemetry
from mmagri.inference.backends.base import build_load_error, get_thread_count, read_export_directory, to_network_input


class NcnnNetwork:
    """Runs the graph and the weights of the NCNN directory at ``path`` on the CPU, in float32."""

    def __init__(self, path: Path, graph_path: Path, weights_path: Path) -> None:
        self._ncnn = import_without_telemetry('ncnn', 'Running an NCNN export')
        self._path, self._net = path, self._ncnn.Net()
        options = self._net.opt
        options.use_fp16_packed = options.use_fp16_storage = options.use_fp16_arithmetic = False
        options.use_bf16_storage = options.use_vulkan_compute = False
        options.num_threads = get_thread_count() or options.num_threads
        if self._net.load_param(str(graph_path)) or self._net.load_model(str(weights_path)):
            raise build_load_error(path, f'NCNN {self._ncnn.__version__} rejects it, and may need an upgrade')
        if (output_count := len(self._net.output_names())) != 1:  # OpenWeedLocator would read the wrong output
            raise build_load_error(
                path, f'its graph has {output_count} outputs, because a block computes a value that it never uses'
            )

    def __call__(self, image: np.ndarray) -> np.ndarray:
        planes = to_network_input(image)[0]
        with self._net.create_extractor() as extractor:
            extractor.input(self._net.input_names()[0], self._ncnn.Mat(planes).clone())
            status, output = extractor.extract(self._net.output_names()[0])
        if status:
            raise build_load_error(self._path, f'NCNN failed with status {status}')
        return np.array(output)


class NcnnBackend(NcnnNetwork):
    """Runs the NCNN directory at ``path`` on the CPU."""

    def __init__(self, path: Path) -> None:
        self.metadata, model_paths = read_export_directory(path, 'ncnn')
        super().__init__(path, *model_paths)
