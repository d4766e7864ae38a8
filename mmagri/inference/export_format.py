"""The registry of export formats, their layout on disk, and their metadata.

An ONNX export is one file, with the metadata among the model's properties. An OpenVINO or NCNN export is a directory
with a ``metadata.yaml``. The metadata also has the keys that Ultralytics, and through it OpenWeedLocator, reads.
"""

import hashlib
import json
import zlib
from dataclasses import asdict, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import yaml
from pydantic import ValidationError
from pydantic.dataclasses import dataclass

from mmagri.core.errors import ModelError
from mmagri.inference.local_metadata import LocalMetadata, anonymize_info, get_index_path
from mmagri.inference.postprocessing import Postprocessor
from mmagri.structures.model_info import METADATA_CONFIG, ModelInfo, format_validation_error

FORMAT_VERSION = 2  # version 1 has no image descriptors, and no checksum of its metadata or of an ONNX graph
METADATA_KEY = 'mmagri'
METADATA_FILE = 'metadata.yaml'
GRAPH_CHECKSUM_KEY = 'graph'


class ExportFormat(NamedTuple):
    """How an export format is recognized and run.

    Attributes:
        backend: The ``module:Class`` name of its ``Backend``, imported on first use.
        suffix: The lowercase file suffix, if an export is a single file.
        model_files: The names of the model files, graph first, if an export is a directory.
    """

    backend: str
    suffix: str | None = None
    model_files: tuple[str, ...] = ()

    def matches_path(self, path: Path) -> bool:
        """Return whether ``path`` is an export of this format."""
        if self.model_files:
            return (path / self.model_files[0]).is_file()
        return path.suffix.lower() == self.suffix and path.is_file()


EXPORT_FORMATS = {
    'onnx': ExportFormat('mmagri.inference.backends.onnx:OnnxBackend', suffix='.onnx'),
    'openvino': ExportFormat(
        'mmagri.inference.backends.openvino:OpenVinoBackend', model_files=('model.xml', 'model.bin')
    ),
    'ncnn': ExportFormat(
        'mmagri.inference.backends.ncnn:NcnnBackend', model_files=('model.ncnn.param', 'model.ncnn.bin')
    ),
}
MODEL_FILES = {name: format.model_files for name, format in EXPORT_FORMATS.items() if format.model_files}


@dataclass(frozen=True, config=METADATA_CONFIG)
class ExportMetadata:
    """Everything besides the graph that running an export requires. Field names are the stored keys.

    Attributes:
        info: The classes, input size and score threshold.
        selection: The post-processing of the graph's output.
        checksums: The CRC-32 of each model file of a directory, by name. For an ONNX file, that of its first
            ``graph_size`` bytes, under ``GRAPH_CHECKSUM_KEY``.
        bf16: Whether OpenVINO computes in bfloat16 on a CPU that supports it.
        graph_size: The number of bytes that precede this metadata in an ONNX file.
        checksum: The SHA-256 of the rest of the stored metadata, which identifies the export. :meth:`to_yaml`
            computes it.
    """

    info: ModelInfo
    selection: Postprocessor
    checksums: dict[str, int] = field(default_factory=dict)
    bf16: bool = False
    graph_size: int | None = None
    checksum: str | None = field(default=None, compare=False)

    def get_ultralytics_keys(self) -> dict[str, Any]:
        """Return the metadata keys that Ultralytics reads."""
        names, size = dict(enumerate(self.info.classes)), list(self.info.input_size)
        return {'task': 'detect', 'stride': self.info.stride, 'batch': 1, 'imgsz': size, 'names': names}

    def to_yaml(self) -> str:
        """Serialize to the content of ``METADATA_FILE``, without paths or file names."""
        serialized = {'format_version': FORMAT_VERSION, **asdict(self), 'info': anonymize_info(self.info).to_dict()}
        document = self.get_ultralytics_keys() | {METADATA_KEY: serialized}
        serialized['checksum'] = _compute_document_checksum(document)
        return yaml.safe_dump(document, sort_keys=False)

    @classmethod
    def from_yaml(cls, text: str | bytes, path: Path) -> Self:
        """Invert :meth:`to_yaml`. Paths and file names are restored if the local index has the export.

        Args:
            text: The YAML document.
            path: The export, for error messages.

        Raises:
            ModelError: If the metadata is missing, invalid, corrupt, or of a later format version.
        """
        try:
            document = yaml.load(text, getattr(yaml, 'CSafeLoader', yaml.SafeLoader))
            serialized = dict(document[METADATA_KEY])
            if (version := serialized.pop('format_version')) > FORMAT_VERSION:
                raise ModelError(
                    f'{path} is in export format {version}, and this mmagri reads up to {FORMAT_VERSION}. '
                    'Upgrade mmagri, or export the model again.'
                )
            metadata = cls(**serialized)
            if version == 1 and metadata.checksum is None:
                return metadata
            if metadata.checksum != (checksum := _compute_document_checksum(document)):
                raise ModelError(
                    f'The metadata of {path} is corrupt or was edited: it does not match its checksum. Copy the whole '
                    'export again, or export the model again.'
                )
        except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
            details = f' ({format_validation_error(error)})' if isinstance(error, ValidationError) else ''
            raise ModelError(
                f'{path} was not written by `mmagri export`, or its metadata is corrupt{details}. '
                'Export the model again.'
            ) from error
        local_metadata = LocalMetadata.load(get_index_path(checksum))
        return replace(metadata, info=local_metadata.restore_info(metadata.info)) if local_metadata else metadata


def _compute_document_checksum(document: dict[str, Any]) -> str:
    """Hash the values rather than the text, whose line endings change when it is copied between systems."""
    values = document | {METADATA_KEY: document[METADATA_KEY] | {'checksum': None}}
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def compute_checksum(path: Path) -> int:
    """Return the CRC-32 of a file."""
    return zlib.crc32(path.read_bytes())


def get_export_name(model_name: str, format: str, precision: str | None = None) -> str:
    """Return the name of an export's file or directory. Ultralytics detects the format from its ending.

    Args:
        model_name: ``ModelInfo.name``.
        format: A key of ``EXPORT_FORMATS``.
        precision: Such as ``int8``; None for float32.
    """
    stem = f'{model_name}_{precision}' if precision else model_name
    return stem + (EXPORT_FORMATS[format].suffix or f'_{format}_model')


def detect_export_format(path: Path) -> ExportFormat | None:
    """Return the format of the export at exactly ``path``, or None if it is not an export."""
    return next((format for format in EXPORT_FORMATS.values() if format.matches_path(path)), None)


def find_export(path: Path) -> Path | None:
    """Resolve a user's path to an export, or return None.

    Args:
        path: An export, a file of an export directory, or a directory with one export and no checkpoint.

    Raises:
        ModelError: If ``path`` is a directory with several exports.
    """
    if detect_export_format(path):
        return path
    if path.is_file():
        format = detect_export_format(path.parent)
        return path.parent if format and path.name in (METADATA_FILE, *format.model_files) else None
    if not path.is_dir() or any(path.glob('*.pth')):
        return None
    exports = sorted(
        child for child in path.iterdir() if not child.name.startswith('.') and detect_export_format(child)
    )
    if len(exports) > 1:
        raise ModelError(f'{path} contains several exports. Name one: {", ".join(map(str, exports))}.')
    return exports[0] if exports else None
