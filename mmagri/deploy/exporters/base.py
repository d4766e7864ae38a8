"""What the exporters share."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmagri.core.errors import MmagriError, ModelError
from mmagri.core.packages import import_without_telemetry
from mmagri.deploy.graph import DetectorGraph
from mmagri.inference.export_format import METADATA_FILE, MODEL_FILES, compute_checksum


@contextmanager
def guard_conversion(graph: DetectorGraph, format: str) -> Iterator[None]:
    """Suppress the converters' diagnostics, and raise any failure of theirs as a one-line ModelError."""
    disabled_level = logging.root.manager.disable
    logging.disable()
    try:
        # torch.export prints the partial graph when it fails, and NNCF prints progress bars.
        with warnings.catch_warnings(action='ignore'), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            yield
    except MmagriError, OSError:  # a full disk is not a conversion failure
        raise
    except Exception as error:  # torch.export runs the model's own code, so any type can occur
        cause: BaseException = error
        while cause.__cause__:  # torch.onnx wraps the cause in instructions for a bug report
            cause = cause.__cause__
        summary = ' '.join(str(cause).strip().partition('\n\n')[0].split())[:500].rstrip('.') or type(cause).__name__
        raise ModelError(
            f'{graph.metadata.info.name} does not convert to {format}: {summary}. Try another format.'
        ) from error
    finally:
        logging.disable(disabled_level)


def build_onnx_model(graph: DetectorGraph, for_pnnx: bool = False) -> Any:
    """Return ``graph`` as an ONNX ``ModelProto``; see :func:`convert_to_onnx`."""
    import_without_telemetry('onnxscript', 'Exporting')
    from mmagri.deploy.exporters.onnx_conversion import convert_to_onnx  # imports optional packages

    return convert_to_onnx(graph, graph.example, for_pnnx=for_pnnx)


def write_directory_metadata(graph: DetectorGraph, directory: Path, format: str) -> None:
    """Write the metadata file of an export directory, with the checksums of the model files of ``format``."""
    checksums = {name: compute_checksum(directory / name) for name in MODEL_FILES[format]}
    (directory / METADATA_FILE).write_text(replace(graph.metadata, checksums=checksums).to_yaml(), encoding='ascii')
